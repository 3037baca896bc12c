"""A charger on ocpp-rpc, through a restart of its central system."""

from harness import free_port
from harness.node import Node


def test_a_charger_stays_connected_while_its_central_system_restarts(gateway, own):
    port = free_port()
    first = own(Node("ocpp"))
    listener = {
        "preset": "ocpp",
        "upstream": first.serve(port=port, interval=2).address,
        "identity": {"trust_client": True},
        "reconnect": True,
    }
    gw = gateway({"listeners": [listener]})
    charger = own(Node("ocpp")).connect(gw.port(), "CP 7")
    assert charger.echo("before") == "before"

    # Just after a heartbeat, so that none is lost with the process.
    charger.wait_reports("answered", len(charger.reports("answered")) + 1)
    first.close()
    charger.wait_reports("answered", len(charger.reports("answered")) + 1)
    second = own(Node("ocpp")).serve(port=port, interval=2)

    assert charger.echo("after") == "after"
    second.wait_reports("beat")
    assert second.reports("joined") == ["CP 7"]
    assert charger.reports("trouble") == second.reports("trouble") == []
    session = gw.wait_event("reconnect", identity="CP 7")["session"]
    assert [event["session"] for event in gw.events("open")] == [session]
    assert gw.events("close") == []
