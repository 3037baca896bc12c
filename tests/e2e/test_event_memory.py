"""No backlog and no behaviour of clients takes the process past its stated memory."""

import concurrent.futures
import socket
import time

import pytest
from harness import Crowd, wait_until
from harness.admin_api import EventStream
from harness.messages import (
    KIB,
    MIB,
    Receiver,
    numbered,
    publish,
    publishing,
    push,
    wait_delivered,
)
from harness.scenes import Repeating

pytestmark = pytest.mark.heavy

BASE = 64_000_000
MAX_BUFFERED = 256 * MIB
# The log in memory, and what is on its way there.
QUEUES = (32 + 8) * MIB
TINY_MESSAGES = b"x\n" * (8 * KIB)
LARGE = 15 * MIB
# JSON spells each of these bytes with six. The log may hold the event once, and a sink twice.
ESCAPED_MESSAGE, ESCAPED_COPIES = b"\x01" * LARGE + b"\n", 3 * 6 * LARGE


def capped(bound):
    """Allocations fail at this cap, which also counts stacks and pages that are never touched."""
    return ["prlimit", f"--data={bound + 256 * MIB}"]


def text_size(event):
    return len(event.get("text", ""))


def test_a_million_messages_wait_on_disk_and_outlast_a_crash(gateway, own, tmp_path):
    hook = own(Receiver(up=False, keep=lambda event: int(event.get("text", "-1").split()[0])))
    config = publishing(hook, tmp_path / "state")
    g = gateway(config, prefix=capped(BASE))
    sender, beating, pings = own(g.connect()), own(Crowd()), []
    beating.join(g.address(), 100)
    with Repeating(lambda: pings.append([member.send("PING\n") for member in beating.members])):
        for first in range(0, 1_000_000, 10_000):
            publish(sender, numbered(10_000, 200, first))
    pongs = b"PONG\n" * len(pings)
    wait_until(lambda: all(member.received == pongs for member in beating.members), "every pong")
    assert g.peak_rss() < BASE
    g.let_rest()
    g.kill()

    hook.up = True
    g = gateway(config, prefix=capped(BASE))
    wait_delivered(g, timeout=120)
    assert [number for number in hook.taken if number >= 0] == list(range(1_000_000))
    assert g.peak_rss() < BASE


def test_a_thousand_floods_of_tiny_messages(gateway, own, any_state):
    hook = own(Receiver(delay=0.05, keep=text_size))
    bound = BASE + QUEUES + 1000 * len(TINY_MESSAGES)
    g = gateway(publishing(hook, any_state, max_size="64MiB"), prefix=capped(bound))
    push([own(g.connect()) for _ in range(1000)], TINY_MESSAGES)
    wait_until(lambda: sum(hook.taken) > 100_000, "the flood to flow")
    assert g.peak_rss() < bound
    assert not g.events("close")
    g.kill()


def test_large_messages_that_json_makes_six_times_larger(gateway, own, any_state):
    hook = own(Receiver(up=False, keep=text_size))
    bound = BASE + QUEUES + MAX_BUFFERED + ESCAPED_COPIES
    g = gateway(publishing(hook, any_state, max_size="256MiB"), prefix=capped(bound))
    senders = [own(g.connect()) for _ in range(35)]
    with concurrent.futures.ThreadPoolExecutor(len(senders)) as pool:
        for sender in senders:
            pool.submit(sender.send, ESCAPED_MESSAGE)
        try:
            g.wait_metric("idlegate_sink_queued_bytes", 6 * LARGE, sink="webhook")
            g.let_rest()
            hook.up = True
            wait_until(lambda: hook.taken.count(LARGE) >= 2, "two whole messages")
            assert g.peak_rss() < bound
        finally:
            g.kill()


def test_stalled_readers_share_one_large_message(gateway, own, any_state):
    hook = own(Receiver(keep=text_size))
    # The message is assembled once, and the webhook may hold it twice.
    bound = BASE + QUEUES + 3 * LARGE
    g = gateway(publishing(hook, any_state), prefix=capped(bound))
    readers = [own(EventStream(g, receive_buffer=4096)) for _ in range(89)]
    readers.append(own(EventStream(g)))
    publish(own(g.connect()), ["m" * LARGE])
    wait_until(lambda: LARGE in hook.taken, "the message")
    g.let_rest()
    assert readers[-1].until(type="message")[-1]["text"] == "m" * LARGE
    assert g.peak_rss() < bound


def test_all_of_it_at_ten_times_the_size_and_then_everyone_hangs_up(gateway, own, any_state):
    hook = own(Receiver(up=False, keep=text_size))
    bound = BASE + QUEUES + MAX_BUFFERED + ESCAPED_COPIES
    g = gateway(publishing(hook, any_state, max_size="256MiB"), prefix=capped(bound))
    for _ in range(90):
        own(EventStream(g, receive_buffer=4096))
    bystander = own(g.connect())
    large = [own(g.connect()) for _ in range(350)]
    for client in large:
        # This spares the machine the kernel's share of 5 GB.
        client.sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 64 * KIB)
    push(large, ESCAPED_MESSAGE)
    small = [own(g.connect(source=f"127.0.0.{2 + index // 250}")) for index in range(10_000)]
    push(small, TINY_MESSAGES)
    publish(bystander, [])

    for index, client in enumerate(large + small):
        client.reset() if index % 2 else client.close()
    time.sleep(1)
    publish(bystander, [])
    hook.up = True
    wait_until(lambda: sum(hook.taken), "messages to flow again")
    assert g.peak_rss() < bound
    g.kill()
