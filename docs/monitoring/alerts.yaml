# Prometheus alert rules. They expect the scrape job to be called `idlegate`.
groups:
  - name: idlegate
    rules:
      - alert: IdlegateDown
        expr: up{job="idlegate"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: IdlegateNoUpstream
        expr: max without (upstream) (idlegate_upstream_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.listener }}{{ with $labels.route }}/{{ . }}{{ end }} on {{ $labels.instance }} can reach no upstream."

      # A planned move holds a session for milliseconds, so two scrapes in a row seldom see one.
      - alert: IdlegateSessionsHeld
        expr: idlegate_held_sessions > 0.05 * idlegate_sessions
        for: 15s
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.listener }}{{ with $labels.route }}/{{ . }}{{ end }} on {{ $labels.instance }} holds clients that have no upstream."

      - alert: IdlegateUpstreamFailing
        expr: rate(idlegate_upstream_connect_failures_total[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps failing to reach {{ $labels.upstream }}."

      - alert: IdlegateAtCapacity
        expr: rate(idlegate_refusals_total{cause=~"connections|descriptors"}[2m]) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.listener }} on {{ $labels.instance }} is out of {{ $labels.cause }}."

      # Sessions are counted at their peak, since those that timed out have gone.
      - alert: IdlegateMassTimeout
        expr: >
          sum without (reason) (increase(idlegate_closes_total{reason="heartbeat_timeout"}[5m]))
          > clamp_min(0.25 * max_over_time(idlegate_sessions[5m]), 20)
        labels: {severity: warning}
        annotations:
          summary: "Over a quarter of the clients of {{ $labels.listener }}{{ with $labels.route }}/{{ . }}{{ end }} fell silent."

      - alert: IdlegateOverloaded
        expr: increase(idlegate_closes_total{reason="overloaded"}[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} closed sessions because max_buffered was full."

      - alert: IdlegateWorkersLagging
        expr: histogram_quantile(0.99, rate(idlegate_loop_lag_seconds_bucket[5m])) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Workers on {{ $labels.instance }} run over 100 ms late; they need more CPU."

      - alert: IdlegateSinkDown
        expr: idlegate_sink_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot deliver events to {{ $labels.sink }}."

      - alert: IdlegateEventsLost
        expr: increase(idlegate_sink_dropped_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} dropped events that were meant for {{ $labels.sink }}."

      - alert: IdlegateEventsSetAside
        expr: increase(idlegate_sink_set_aside_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.sink }} refuses some events of {{ $labels.instance }}; see idlegate events --undelivered."

      - alert: IdlegateMessagesPaused
        expr: idlegate_messages_paused == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The event log of {{ $labels.instance }} is full or cannot be written."

      - alert: IdlegateAuthHookFailing
        expr: >
          sum without (outcome) (rate(idlegate_auth_total{outcome!~"admitted|denied"}[2m])) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} denies clients because its auth hook does not answer."

      - alert: IdlegateCertificateExpiring
        expr: >
          0 < idlegate_certificate_expiry_seconds{kind!="crl"} < 14 * 86400
          or 0 < idlegate_certificate_expiry_seconds{kind="crl"} < 6 * 3600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.file }} on {{ $labels.instance }} is about to expire."

      - alert: IdlegateCertificateExpired
        expr: idlegate_certificate_expiry_seconds <= 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.file }} on {{ $labels.instance }} has expired."

      - alert: IdlegateReloadFailed
        expr: increase(idlegate_reload_failures_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused a new configuration; its log has the cause."

      - alert: IdlegateLogLinesLost
        expr: increase(idlegate_log_lines_dropped_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The reader of the log of {{ $labels.instance }} does not keep up."
