"""The corridor's decisions, and tunnels at the level of bytes."""

import hashlib
import os
import queue
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from wire import (BAD_REQUEST, CORRIDOR, ESTABLISHED, REFUSED, Wire, client_hello, echo, is_dropped,
                  read_all, read_exactly, read_until, reset)

from probes.lab import Caller, Lab, wait_for

MOCK = "mock.example.org"
TARGET = f"{MOCK}:443"


def test_every_refusal_looks_the_same_and_is_recorded(lab: Lab, caller: Caller) -> None:
    rows = [
        ("auth.openai.com:443", "auth.openai.com", 443, "deny:always-refused"),
        ("bad.example.org:22", "bad.example.org", 22, "deny:always-refused"),
        ("203.0.113.10:80", "203.0.113.10", 80, "deny:not-a-name"),
        ("[2001:db8:1::10]:443", "2001:db8:1::10", 443, "deny:not-a-name"),
        ("localhost:443", "localhost", 443, "deny:not-a-name"),
        ("a_b.example.org:443", "a_b.example.org", 443, "deny:not-a-name"),
        ("api.example.org:80", "api.example.org", 80, "deny:port"),
        ("other.example.org:22", "other.example.org", 22, "deny:port"),
        ("OTHER.example.org.:443", "other.example.org", 443, "deny:not-on-allowlist"),
        ("sub.api.example.org:443", "sub.api.example.org", 443, "deny:not-on-allowlist"),
        ("none.example.org:443", "none.example.org", 443, "deny:unresolved:ENOTFOUND"),
        ("private.example.org:443", "private.example.org", 443, "deny:blocked-address"),
    ]
    allowed = [f"--allow={name}.example.org" for name in ("api", "none", "private")]
    with Wire(caller.create(*allowed, "--deny", "bad.example.org")) as wire:
        for target, *_ in rows:
            assert read_all(wire.connect(target)) == REFUSED, target
        wire.tunnel("API.Example.org.:443")
        assert wire.decisions() == [("corridor", *row[1:]) for row in rows] + [
            ("corridor", "api.example.org", 443, "allow")]


def test_other_methods_bad_targets_and_dead_servers(lab: Lab, user: Caller) -> None:
    lab.dns.add(MOCK, lab.new_address())
    with Wire(user.create("--allow", MOCK)) as wire:
        for url in (f"http://{MOCK}/secret?x", f"http://{MOCK}:443/", f"ftp://{MOCK}/", "/"):
            answer = read_all(wire.send(CORRIDOR, f"GET {url} HTTP/1.1\r\n\r\n".encode()))
            assert answer.startswith(b"HTTP/1.1 403 ") and b"application/json" in answer
            assert answer.endswith(b'\r\n\r\n{"error":"the corridor takes CONNECT only"}')
        for target in (MOCK, f"{MOCK}:0", f"{MOCK}:65536", f"u@{TARGET}", f"{'a' * 256}:443"):
            assert read_all(wire.connect(target)) == REFUSED.replace(
                b"403 Forbidden", b"400 Bad Request"), target
        assert read_all(wire.connect(TARGET)) == (
            b"HTTP/1.1 502 Bad Gateway\r\nx-gatekeeper-reason: unreachable\r\n"
            b"Connection: close\r\n\r\n")
        assert wire.decisions() == (
            [("corridor", MOCK, 0, "deny:not-connect")] * 3
            + [("corridor", "", 0, "deny:not-connect")]
            + [("corridor", "", 0, "deny:malformed")] * 5
            + [("corridor", MOCK, 443, "allow"), ("corridor", MOCK, 443, "failed:ECONNREFUSED")])


def test_unreadable_requests_get_a_bare_400_and_one_record(lab: Lab, user: Caller) -> None:
    lab.serve_tcp(echo, MOCK)
    start = f"CONNECT {TARGET} HTTP/1.1\r\nx: ".encode()
    with Wire(user.create("--allow", MOCK)) as wire:
        for request in (client_hello(MOCK), b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
                        f"CONNECT {TARGET} HTTP/1.1\n\n".encode(),
                        start.ljust(16384 - 3, b"a") + b"\r\n\r\n"):
            assert read_all(wire.send(CORRIDOR, request)) == BAD_REQUEST
        largest = wire.send(CORRIDOR, start.ljust(16384 - 4, b"a") + b"\r\n\r\n")
        assert read_until(largest) == ESTABLISHED
        assert wire.decisions() == [("corridor", "", 0, "deny:unreadable-request"),
                                    ("corridor", MOCK, 443, "allow")]


def test_a_connect_that_announces_a_body_is_unreadable(lab: Lab, user: Caller) -> None:
    server = lab.serve_tcp(echo, MOCK)
    with Wire(user.create("--allow", MOCK)) as wire:
        for framing, answer in (("Transfer-Encoding: chunked", BAD_REQUEST),
                                ("Content-Length: 5", BAD_REQUEST),
                                ("Content-Length: 0", ESTABLISHED)):
            request = f"CONNECT {TARGET} HTTP/1.1\r\n{framing}\r\n\r\n".encode()
            assert read_until(wire.send(CORRIDOR, request)) == answer, framing
        wait_for(lambda: server.connections == 1, "the one tunnel")


def test_a_refusal_survives_a_client_that_keeps_sending(user: Caller) -> None:
    with Wire(user.create()) as wire:
        assert read_all(wire.connect(TARGET, early=bytes(8 << 20))) == REFUSED


def test_at_most_sixteen_refused_clients_linger(user: Caller) -> None:
    with Wire(user.create()) as wire:
        descriptors = Path(f"/proc/{wire.pids['gatekeeper']}/fdinfo")
        wire.resolve(MOCK)
        idle = len(list(descriptors.iterdir()))
        for _ in range(40):
            assert read_all(wire.connect(TARGET)) == REFUSED
        assert len(list(descriptors.iterdir())) <= idle + 17


def test_early_bytes_and_an_early_half_close_are_forwarded(lab: Lab, user: Caller) -> None:
    lab.serve_tcp(lambda peer: peer.sendall(read_all(peer)[::-1]), MOCK)
    early = b"early" + os.urandom(100_000)
    with Wire(user.create("--allow", MOCK)) as wire:
        for data in (b"short", early):
            client = wire.connect(TARGET, data)
            client.shutdown(socket.SHUT_WR)
            assert read_all(client) == ESTABLISHED + data[::-1]


@pytest.mark.parametrize("slow", ["client", "server"])
def test_64_mib_each_way_with_a_half_close_and_a_slow_reader(lab: Lab, user: Caller,
                                                             slow: str) -> None:
    block = b"data" + os.urandom((1 << 20) - 12)

    def send(peer: socket.socket, salt: bytes) -> str:
        digest = hashlib.sha256()
        for number in range(64):
            data = block + salt + number.to_bytes(4, "big")
            peer.sendall(data)
            digest.update(data)
        peer.shutdown(socket.SHUT_WR)
        return digest.hexdigest()

    def exchange(peer: socket.socket, role: str) -> tuple[str, str, int]:
        with ThreadPoolExecutor() as pool:
            sent = pool.submit(send, peer, role[:4].encode())
            digest, total = hashlib.sha256(), 0
            while data := peer.recv(1 << 18):
                digest.update(data)
                total += len(data)
                time.sleep(0.001 if role == slow else 0)
            return sent.result(), digest.hexdigest(), total

    results: queue.Queue[tuple[str, str, int]] = queue.Queue()
    lab.serve_tcp(lambda peer: results.put(exchange(peer, "server")), MOCK)
    with Wire(user.create("--allow", MOCK)) as wire:
        sent, received, total = exchange(wire.tunnel(TARGET), "client")
        assert results.get(timeout=60) == (received, sent, total)
        assert total == 64 << 20 and sent != received


def test_the_server_can_finish_first(lab: Lab, user: Caller) -> None:
    heard: queue.Queue[bytes] = queue.Queue()

    def serve(peer: socket.socket) -> None:
        peer.sendall(b"banner")
        peer.shutdown(socket.SHUT_WR)
        heard.put(read_all(peer))

    lab.serve_tcp(serve, MOCK)
    with Wire(user.create("--allow", MOCK)) as wire:
        with wire.tunnel(TARGET) as client:
            assert read_all(client) == b"banner"
            client.sendall(b"after the end")
        assert heard.get(timeout=30) == b"after the end"


def test_an_upstream_reset_is_flushed_and_recorded_and_a_clients_is_not(lab: Lab,
                                                                        user: Caller) -> None:
    client_gone = threading.Event()

    def serve(peer: socket.socket) -> None:
        if peer.recv(1) == b"r":
            peer.sendall(b"last words")
            reset(peer)
        client_gone.set()

    lab.serve_tcp(serve, MOCK)
    with Wire(user.create("--allow", MOCK)) as wire:
        reset(wire.tunnel(TARGET))
        assert client_gone.wait(30)
        assert read_all(wire.tunnel(TARGET, b"r")) == b"last words"
        wire.expect(("corridor", MOCK, 443, "failed:ECONNRESET"))
        assert [decision for *_, decision in wire.decisions()] == [
            "allow", "allow", "failed:ECONNRESET"]


def test_urgent_data_does_not_stall_a_tunnel(lab: Lab, user: Caller) -> None:
    lab.serve_tcp(echo, MOCK)
    with Wire(user.create("--allow", MOCK)) as wire:
        client = wire.tunnel(TARGET, b"before")
        assert read_exactly(client, 6) == b"before"
        client.send(b"!", socket.MSG_OOB)
        client.sendall(b"after")
        client.shutdown(socket.SHUT_WR)
        assert read_all(client) == b"after"


def test_disallow_cuts_an_open_tunnel(lab: Lab, user: Caller) -> None:
    lab.serve_tcp(echo, MOCK)
    lab.serve_tcp(echo, "kept.example.org")
    with Wire(user.create("--allow", MOCK, "--allow", "kept.example.org")) as wire:
        cut, kept = wire.tunnel(TARGET), wire.tunnel("kept.example.org:443")
        user.spacerun("disallow", wire.space.id, MOCK).ok()
        assert is_dropped(cut)
        kept.sendall(b"alive")
        assert read_exactly(kept, 5) == b"alive"


def as_records(hello: bytes, size: int) -> bytes:
    pieces = [hello[at:at + size] for at in range(5, len(hello), size)]
    return b"".join(hello[:3] + len(piece).to_bytes(2, "big") + piece for piece in pieces)


def test_a_hello_must_name_the_allowed_host_however_it_is_split(lab: Lab, user: Caller) -> None:
    heard: queue.Queue[bytes] = queue.Queue()
    lab.serve_tcp(lambda peer: heard.put(read_all(peer)), MOCK)
    good, bad = client_hello(MOCK), client_hello("other.example.org")
    alert = b"\x15\x03\x01\x00\x02\x01\x5a"
    cases = [(good, True), (client_hello(MOCK.upper()), True), (client_hello(None), True),
             (as_records(good, 1), True), (b"SSH-2.0-x\r\n", True), (bad, False),
             (as_records(bad, 1), False), (alert + bad, False), (good[:100], False)]
    with Wire(user.create("--allow", MOCK)) as wire:
        for data, passes in cases:
            client = wire.tunnel(TARGET, data[:1])
            for piece in (data[1:3], data[3:60], data[60:]):
                time.sleep(0.002)  # usually apart; the test holds either way
                try:
                    client.sendall(piece)
                except ConnectionError:
                    break
            client.close()
            assert heard.get(timeout=30) == (data if passes else b"")
        wait_for(lambda: wire.decisions().count(("corridor", MOCK, 443, "deny:sni-mismatch")) == 3)


def test_open_mode_checks_no_server_name(lab: Lab, user: Caller) -> None:
    lab.serve_tcp(echo, MOCK)
    hello = client_hello("other.example.org")
    with Wire(user.create("--network", "open")) as wire:
        assert read_exactly(wire.tunnel(TARGET, hello), len(hello)) == hello


def test_plain_requests_on_one_connection_are_each_judged(lab: Lab, user: Caller) -> None:
    server = lab.serve_http(lambda request: request.reply(request.body + b"!"), MOCK, 80)
    with Wire(user.create("--allow", f"{MOCK}:80")) as wire:
        proxy = wire.http(CORRIDOR)
        for body in (b"one", b"two"):
            proxy.request("POST", f"http://{MOCK}?q", body, {
                "Host": "other.example.org", "Proxy-Authorization": "Basic x", "X-Kept": "yes"})
            assert proxy.getresponse().read() == body + b"!"
        proxy.request("GET", "http://other.example.org/")
        assert proxy.getresponse().status == 403
        assert wire.decisions() == [("corridor", MOCK, 80, "allow")] * 2 + [
            ("corridor", "other.example.org", 0, "deny:not-connect")]
    seen = server.requests[1]
    assert (seen.path, seen.headers.get_all("host"), seen.headers["x-kept"]) == (
        "/?q", [MOCK], "yes")
    assert "proxy-authorization" not in seen.headers and not lab.web.requests()


@pytest.mark.slow
def test_a_head_gets_ten_seconds_however_it_drips(user: Caller) -> None:
    with Wire(user.create()) as wire:
        silent, dripping = wire.open(CORRIDOR), wire.send(CORRIDOR, b"CONNECT ")
        for _ in range(12):
            time.sleep(1)
            dripping.sendall(b"a")
        dripping.settimeout(5)
        assert read_all(silent) == read_all(dripping) == BAD_REQUEST
