"""The control routes, called as the web server calls them, and at the level of bytes."""

import json
import socket
import time
from typing import Any

import pytest
from wire import BAD_REQUEST, REFUSED, Wire, echo, is_dropped, read_all

from probes.lab import Caller, Lab, Space, network, wait_for

CURL = ["/usr/bin/curl", "--disable", "--noproxy", "*", "--silent", "--show-error", "--include",
        "--max-time", "20", "--config", "-"]
MOCK = "mock.example.org"


def by_curl(space: Space, method: str, path: str, body: object = None) -> tuple[int, Any]:
    lines = [("url", f"http://127.0.0.1:9099{path}"), ("request", method), ("header", "Expect:")]
    if body is not None:
        lines += [("header", "Content-Type: application/json"), ("data-raw", json.dumps(body))]
    config = "".join(f"{key} = {json.dumps(value)}\n" for key, value in lines)
    result = space.caller.spacerun("exec", "--target", "gatekeeper", space.id, "--", *CURL,
                                   input=config)
    return parse(result.ok().stdout_bytes)


def parse(answer: bytes) -> tuple[int, Any]:
    head, _, body = answer.partition(b"\r\n\r\n")
    assert b"\r\ncontent-type: application/json\r\n" in head, answer
    return int(head.split()[1]), json.loads(body)


class Control:
    def __init__(self, space: Space):
        self.pid = space.inspect()["pids"]["gatekeeper"]

    def open(self) -> socket.socket:
        with network.beside(self.pid):
            return socket.create_connection(("127.0.0.1", 9099), 90)

    def send(self, data: bytes) -> bytes:
        with self.open() as peer:
            peer.sendall(data)
            return read_all(peer)

    def ask(self, method: str, path: str, body: object = b"") -> tuple[int, Any]:
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        head = f"{method} {path} HTTP/1.1\r\ncontent-length: {len(data)}\r\n\r\n"
        return parse(self.send(head.encode() + data))


def test_the_web_servers_calls_take_effect_until_a_restart(lab: Lab, caller: Caller) -> None:
    mock = lab.serve_http(lambda request: request.reply("hi"), MOCK)
    space = caller.create("--proxy-only")
    assert by_curl(space, "GET", "/health?x=1") == (
        200, {"ready": True, "mode": "allowlist", "domains": 0, "grants": 0})
    names = {"mode": "allowlist", "domains": ["API.example.org.", "api.example.org"]}
    grant = {"id": "m", "upstream": f"https://u:pw@{MOCK}/v1?q", "header": "Authorization",
             "secret": 'du"mmy', "headers": {"X-Org": "o"}}
    assert by_curl(space, "POST", "/network", names) == (200, {"ok": True})
    assert by_curl(space, "POST", "/grants", grant) == (200, {"ok": True})
    assert by_curl(space, "GET", "/policy") == (
        200, {"mode": "allowlist", "domains": ["api.example.org"], "grants": ["m"]})
    assert space.inspect()["grants"] == [
        {"id": "m", "upstream": f"https://{MOCK}/v1", "state": "active"}]

    space.exec("curl", "-sf", "https://api.example.org/", "http://gatekeeper:8080/model/m/a").ok()
    request, = mock.requests
    assert (request.path, request.headers["authorization"], request.headers["x-org"]) == (
        "/v1/a", 'Bearer du"mmy', "o")
    _, journal = by_curl(space, "GET", "/journal")
    assert (set(journal), journal["dropped"]) == ({"records", "dropped", "since"}, 0)
    assert all(record.pop("at") >= journal["since"] for record in journal["records"])
    assert journal["records"] == [
        {"listener": "corridor", "host": "api.example.org", "port": 443, "decision": "allow"},
        {"listener": "window", "host": MOCK, "port": 443, "decision": "allow"}]

    caller.spacerun("restart", space.id).ok()
    assert by_curl(space, "GET", "/policy")[1] == {"mode": "allowlist", "domains": [], "grants": []}
    assert len(space.journal()) == 2


def test_a_bad_request_changes_nothing(lab: Lab, user: Caller) -> None:
    control = Control(user.create("--allow", "api.example.org"))
    grant: dict[str, object] = {"id": "m", "upstream": "https://a.example.org"}
    networks: list[object] = [
        b"", b"[]", b'{"mode": "open"', {}, {"mode": "OPEN"},
        {"mode": "open", "padding": "x" * (1 << 20)},
        {"mode": "open", "domains": [f"n{number}.org" for number in range(501)]},
        *[{"mode": "open", "domains": ["a.org", name]} for name in (
            "*.a.org", "a.org:22", "@npm", "https://a.org/", "203.0.113.10", "a.org\0", "", 1)]]
    grants: list[dict[str, object]] = [
        {"id": "a/b"}, {"id": "x" * 65}, {"upstream": "file:///etc"}, {"header": "x"},
        {"secret": "hunter2"}, {"header": "x", "secret": "hunter2\r\nx: y"},
        {"header": "x", "secret": " \n"}, {"header": "x", "secret": "hunter2\nx\n"},
        {"header": "x", "secret": "x" * 8193}, {"headers": {"host": "b.org"}},
        {"headers": {f"x{number}": "1" for number in range(33)}},
        {"header": "x", "file": "/etc/hostname"}, {"header": "x", "command": "echo key"}]
    for path, body in [*[("/network", body) for body in networks],
                       *[("/grants", {**grant, **change}) for change in grants]]:
        status, answer = control.ask("POST", path, body)
        assert (status, list(answer)) == (400, ["error"]), str(body)[:200]
        assert "hunter2" not in answer["error"]
    for method, path in (("GET", "/network"), ("DELETE", "/grants"), ("POST", "/health"),
                         ("GET", "/health/"), ("GET", "/policy" + "x" * 100)):
        assert control.ask(method, path)[0] == 404
    assert control.ask("GET", "/policy")[1] == {
        "mode": "allowlist", "domains": ["api.example.org"], "grants": []}

    assert control.ask("POST", "/network", {"mode": "open", "domains": "a.org"})[0] == 200
    assert control.ask("GET", "/policy")[1] == {"mode": "open", "domains": [], "grants": []}


def test_the_largest_grant_arrives_and_is_replaced_by_id(lab: Lab, user: Caller) -> None:
    mock = lab.serve_http(lambda request: request.reply(), MOCK)
    space = user.create()
    control = Control(space)
    headers = {f"x-{number}": "é" * 8192 if number < 2 else "1" for number in range(32)}
    grant: dict[str, object] = {"id": "m", "upstream": f"https://{MOCK}", "header": "x-key",
                                "headers": headers}
    with Wire(space) as wire:
        for secret in ("k" * 8192, "second", "third\n", "\ufeff four th\t\r\n"):
            body = json.dumps({**grant, "secret": secret}).encode()
            answer = control.send(
                b"POST /grants HTTP/1.1\r\nExpect: 100-continue\r\ntransfer-encoding: chunked\r\n"
                b"\r\n%x\r\n%s\r\n0\r\n\r\n" % (len(body), body))
            assert answer.startswith(b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 ")
            assert wire.fetch("/model/m")[0] == 200
            assert mock.requests[-1].headers["x-key"] == secret.strip("\ufeff \t\r\n")
    assert mock.requests[0].headers["x-1"] == headers["x-1"]
    assert control.ask("GET", "/health")[1]["grants"] == 1


def test_a_change_spares_open_tunnels_and_a_denial(lab: Lab, user: Caller) -> None:
    lab.serve_tcp(echo, MOCK)
    space = user.create("--allow", MOCK, "--deny", "git.example.org")
    with Wire(space) as wire:
        tunnel = wire.tunnel(f"{MOCK}:443")
        Control(space).ask("POST", "/network",
                           {"mode": "allowlist", "domains": ["git.example.org"]})
        for name in (MOCK, "git.example.org"):
            assert read_all(wire.connect(f"{name}:443")) == REFUSED
        tunnel.sendall(b"x")
        assert tunnel.recv(1) == b"x"


def test_the_listeners_limits(lab: Lab, user: Caller) -> None:
    space = user.create()
    control = Control(space)
    idle = [control.open() for _ in range(8)]
    with control.open() as ninth:
        assert is_dropped(ninth)
    for peer in idle:
        peer.shutdown(socket.SHUT_WR)
        wait_for(lambda: is_dropped(peer))
        peer.close()
    start = b"GET /health HTTP/1.1\r\nx: "
    assert control.send(start.ljust(16380, b"x") + b"\r\n\r\n").startswith(b"HTTP/1.1 200 ")
    for request in (start.ljust(16381, b"x") + b"\r\n\r\n", b"\x16\x03\x01 garbage\r\n\r\n"):
        assert control.send(request) == BAD_REQUEST
    assert [(each["listener"], each["host"], each["decision"]) for each in space.journal()] == [
        ("control", "", "deny:too-many-connections"), ("control", "", "deny:unreadable-request")]


@pytest.mark.slow
@pytest.mark.parametrize("start, seconds", [
    (b"GET /health", 10), (b"POST /network HTTP/1.1\r\ncontent-length: 9\r\n\r\n{", 60)])
def test_a_late_request_gets_a_bare_400(lab: Lab, user: Caller, start: bytes, seconds: int) -> None:
    control, started = Control(user.create()), time.monotonic()
    assert control.send(start) == BAD_REQUEST
    assert time.monotonic() - started > seconds - 0.1
