# For `promtool test rules`: the alerts whose queries join or fold series.
rule_files: [../../docs/monitoring/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'idlegate_sessions{listener="cut-off"}', values: 1000 1000 1000 400 400 400}
      - series: 'idlegate_closes_total{listener="cut-off",reason="heartbeat_timeout"}'
        values: 0 0 0 600 600 600
      - {series: 'idlegate_sessions{listener="churning"}', values: 1000x5}
      - series: 'idlegate_closes_total{listener="churning",reason="heartbeat_timeout"}'
        values: 0+20x5
      - {series: 'idlegate_sessions{listener="tiny"}', values: 3 3 3 0 0 0}
      - series: 'idlegate_closes_total{listener="tiny",reason="heartbeat_timeout"}'
        values: 0 0 0 3 3 3
      - {series: 'idlegate_upstream_up{instance="gw",listener="half",upstream="a"}', values: 0x5}
      - {series: 'idlegate_upstream_up{instance="gw",listener="half",upstream="b"}', values: 1x5}
      - {series: 'idlegate_upstream_up{instance="gw",listener="none",upstream="a"}', values: 0x5}
      - series: 'idlegate_certificate_expiry_seconds{instance="gw",kind="certificate",file="soon"}'
        values: 86400x5
      - series: 'idlegate_certificate_expiry_seconds{instance="gw",kind="certificate",file="fresh"}'
        values: 8640000x5
      - series: 'idlegate_certificate_expiry_seconds{instance="gw",kind="crl",file="daily"}'
        values: 80000x5
      - series: 'idlegate_certificate_expiry_seconds{instance="gw",kind="crl",file="stale"}'
        values: -60x5
      - {series: 'idlegate_sessions{instance="gw",listener="outage"}', values: 1000x5}
      - {series: 'idlegate_held_sessions{instance="gw",listener="outage"}', values: 1000x5}
      - {series: 'idlegate_held_sessions{listener="churning"}', values: 3x5}
    alert_rule_test:
      - eval_time: 5m
        alertname: IdlegateSessionsHeld
        exp_alerts:
          - exp_labels: {severity: warning, instance: gw, listener: outage}
            exp_annotations: {summary: outage on gw holds clients that have no upstream.}
      - eval_time: 5m
        alertname: IdlegateCertificateExpiring
        exp_alerts:
          - exp_labels: {severity: warning, instance: gw, kind: certificate, file: soon}
            exp_annotations: {summary: soon on gw is about to expire.}
      - eval_time: 5m
        alertname: IdlegateCertificateExpired
        exp_alerts:
          - exp_labels: {severity: critical, instance: gw, kind: crl, file: stale}
            exp_annotations: {summary: stale on gw has expired.}
      - eval_time: 5m
        alertname: IdlegateMassTimeout
        exp_alerts:
          - exp_labels: {severity: warning, listener: cut-off}
            exp_annotations: {summary: Over a quarter of the clients of cut-off fell silent.}
      - eval_time: 5m
        alertname: IdlegateNoUpstream
        exp_alerts:
          - exp_labels: {severity: critical, instance: gw, listener: none}
            exp_annotations: {summary: none on gw can reach no upstream.}
