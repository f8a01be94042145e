"""The window's decisions and header rules."""

import json
import socket
import ssl
import subprocess
import threading

from wire import BAD_REQUEST, WINDOW, Wire, read_all, read_until

from probes.lab import Caller, Lab, wait_for
from probes.lab.authority import Authority
from probes.lab.servers import Request

MOCK = "mock.example.org"
KEY = "dummy-key-6f1c"


def grant(caller: Caller, *specs: str, options: tuple[str, ...] = ()) -> Wire:
    return Wire(caller.create(*(f"--grant={spec}" for spec in specs), *options, env={"KEY": KEY}))


def keyed(header: str = "x-api-key", more: str = "") -> str:
    return f"id=m,upstream=https://{MOCK}/v1/,header={header},env=KEY{more}"


def say_hi(request: Request) -> None:
    request.reply("hi")


def error(status: int, text: str) -> tuple[int, bytes]:
    return status, json.dumps({"error": text}, separators=(",", ":")).encode()


def test_the_rest_is_forwarded_as_sent_and_never_walks_out(lab: Lab, caller: Caller) -> None:
    server = lab.serve_http(say_hi, MOCK)
    passing = ["", "/", "?a=b", "/@scope%2fname", "/100%25", "/a..b/...", "/x?y=%20&z",
               "/x?q=100%", "?%zz&%"]
    escaping = ["/..", "/../x", "/%2e%2E/x", "/%252e%252e%252fx", "/a\\..\\b", "/..;x", "?../x",
                "/a%2f..%2fb", "/%zz", "/a%", "/100%25/%252e%252e"]
    with grant(caller, keyed(), f"id=bare,upstream=https://{MOCK}") as wire:
        for rest in passing:
            assert wire.fetch(f"/model/m{rest}") == (200, b"hi"), rest
        assert wire.fetch("/model/bare") == wire.fetch("/model/bare?q") == (200, b"hi")
        for path in [f"/model/m{rest}" for rest in escaping] + [
                "/", "/model", "/model/other", "/model/mm", f"https://{MOCK}/model/m"]:
            assert wire.fetch(path) == error(403, "no such grant"), path
        expected = ([("window", MOCK, 443, "allow")] * (len(passing) + 2)
                    + [("window", "grant-path", 0, "deny:path-walks-out")] * len(escaping)
                    + [("window", "unknown-grant", 0, "deny:no-grant")] * 5)
        assert wire.decisions() == expected
    assert [seen.path for seen in server.requests] == [
        *(f"/v1{rest}" for rest in passing), "/", "/?q"]


def test_upstreams_that_are_refused_or_fail(lab: Lab, user: Caller) -> None:
    lab.dns.add("dead.example.org", lab.new_address())
    lab.serve_tcp(read_until, "mute.example.org", 80)
    lab.serve_tcp(lambda peer: peer.sendall(read_until(peer)), "garbled.example.org", 80)
    no_answer = error(502, "the upstream did not answer")
    rows = [
        ("none.example.org", error(502, "the upstream of this grant does not resolve"),
         "deny:unresolved:ENOTFOUND"),
        ("dead.example.org", no_answer, "failed:ECONNREFUSED"),
        ("mute.example.org", no_answer, "failed:ECONNRESET"),
        ("garbled.example.org", no_answer, "failed:EPROTO"),
    ]
    with grant(user, *(f"id={host},upstream=http://{host}" for host, *_ in rows)) as wire:
        for host, answer, decision in rows:
            assert wire.fetch(f"/model/{host}") == answer
            wire.expect(("window", host, 80, decision))


def post_grant(wire: Wire, **fields: object) -> None:
    answer = wire.space.caller.spacerun(
        "exec", "--target", "gatekeeper", wire.space.id, "--", "curl", "-sS", "--noproxy", "*",
        "--data-binary", "@-", "http://127.0.0.1:9099/grants", input=json.dumps(fields))
    assert answer.json() == {"ok": True}


def test_no_grant_opens_the_login_host_or_the_gatekeeper(lab: Lab, user: Caller) -> None:
    with Wire(user.create()) as wire:
        for host, decision in [("auth.openai.com", "deny:always-refused"),
                               ("gatekeeper", "deny:own-listener")]:
            post_grant(wire, id="m", upstream=f"http://{host}:9099")
            assert wire.fetch("/model/m") == error(403, "refused destination")
            wire.expect(("window", host, 9099, decision))
    assert lab.dns.queries() == []


def test_a_replaced_grant_serves_the_request_under_way(lab: Lab, user: Caller) -> None:
    replaced = threading.Event()

    def serve(request: Request) -> None:
        replaced.wait(60)
        say_hi(request)

    server = lab.serve_http(serve, MOCK)
    with grant(user, keyed()) as wire:
        under_way = wire.http()
        under_way.request("GET", "/model/m")
        wait_for(lambda: server.requests, "the first request")
        post_grant(wire, id="m", upstream=f"https://u:p@{MOCK}/v2?unused", header="x-api-key",
                   secret="dummy-new", headers={"X-Team": "caf\xe9"})
        replaced.set()
        assert under_way.getresponse().read() == b"hi"
        assert wire.fetch("/model/m/a", headers={"x-team": "the agent's"}) == (200, b"hi")
    seen = server.requests[1]
    assert (seen.path, seen.headers["x-api-key"], seen.headers.get_all("x-team")) == (
        "/v2/a", "dummy-new", ["caf\xe9"])
    assert server.connections == 2 and "authorization" not in seen.headers


def test_certificates_are_verified_and_a_grants_ca_is_its_own(lab: Lab, user: Caller) -> None:
    company = Authority("company")
    authority = user.write("company.pem", company.path.read_text())
    private = lab.serve_http(say_hi, MOCK, tls=company.issue(MOCK))
    misnamed = lab.serve_http(say_hi, "misnamed.example.org", tls=lab.authority.issue(MOCK))
    literal = lab.serve_http(say_hi)
    with grant(user, keyed(), f"id=ca,upstream=https://{MOCK},ca={authority}",
               f"id=both,upstream=https://api.example.org,ca={authority}",
               "id=misnamed,upstream=https://misnamed.example.org",
               f"id=literal,upstream=https://{literal.address}") as wire:
        assert [wire.fetch(f"/model/{name}")[0] for name in ("ca", "both", "literal")] == [200] * 3
        assert wire.fetch("/model/m") == error(502, "the upstream did not answer")
        assert wire.fetch("/model/misnamed")[0] == 502
        wire.expect(("window", MOCK, 443, "failed:UNABLE_TO_VERIFY_LEAF_SIGNATURE"),
                    ("window", "misnamed.example.org", 443, "failed:ERR_TLS_CERT_ALTNAME_INVALID"))
    assert len(private.requests) == 1 and not misnamed.requests


def test_ssl_cert_file_replaces_the_hosts_store(lab: Lab, user: Caller) -> None:
    company = Authority("company")
    lab.serve_http(say_hi, MOCK, tls=company.issue(MOCK))
    damaged = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
    user.env["SSL_CERT_FILE"] = str(user.write("store.pem", damaged + company.path.read_text()))
    with grant(user, keyed(), "id=lab,upstream=https://api.example.org") as wire:
        assert (wire.fetch("/model/m")[0], wire.fetch("/model/lab")[0]) == (200, 502)


def test_every_listed_certificate_is_an_anchor_and_a_name_is_not(lab: Lab, user: Caller) -> None:
    old, new, impostor = (Authority("company") for _ in range(3))
    pinned = Authority("unlisted").issue("pinned.example.org")
    user.env["SSL_CERT_FILE"] = str(user.write("store.pem", old.path.read_text()))
    with_trust = subprocess.check_output(["openssl", "x509", "-trustout", "-in", new.path])
    der = ssl.PEM_cert_to_DER_cert(impostor.path.read_text())
    own = user.write("own.pem", ssl.DER_cert_to_PEM_cert(der[:-90] + bytes(90))
                     + with_trust.decode() + pinned.path.read_text())
    servers = {"old": old.issue("old.example.org"), "new": new.issue("new.example.org"),
               "pinned": pinned, "impostor": impostor.issue("impostor.example.org")}
    for name, certificate in servers.items():
        lab.serve_http(say_hi, f"{name}.example.org", tls=certificate)
    specs = [f"id={name},upstream=https://{name}.example.org,ca={own}" for name in servers]
    with grant(user, *specs, "id=plain,upstream=https://new.example.org") as wire:
        assert [wire.fetch(f"/model/{name}")[0] for name in (*servers, "plain")] == [
            200, 200, 200, 502, 502]


def test_of_two_host_listeners_only_the_granted_one_answers(lab: Lab, user: Caller) -> None:
    granted, other = (lab.serve_http(say_hi, port=0, where="host") for _ in range(2))
    with grant(user, f"id=a,upstream=http://localhost:{granted.port}",
               f"id=b,upstream=http://host.docker.internal:{granted.port}",
               options=("--network", "open")) as wire:
        elsewhere = f"localhost:{other.port}"
        assert wire.fetch("/model/a", headers={"Host": elsewhere}) == (200, b"hi")
        assert wire.fetch("/model/b") == (200, b"hi")
        assert wire.fetch(f"/model/a@{elsewhere}/")[0] == 403
        assert wire.fetch(f"/model/a//{elsewhere}/")[0] == 200
        assert read_all(wire.connect(elsewhere)).startswith(b"HTTP/1.1 403")
    assert granted.requests[0].headers["host"] == f"localhost:{granted.port}"
    assert other.connections == 0


def test_request_headers(lab: Lab, user: Caller) -> None:
    server = lab.serve_http(say_hi, MOCK)
    sent = ("Host: other.example.org\r\nAuthorization: own\r\nX-API-Key: own\r\n"
            "x-goog-api-key: own\r\nProxy-Authorization: own\r\nX-Token: own\r\nx-token: again\r\n"
            "Connection: close, X-Hop, x-token, content-length, host\r\nX-Hop: 1\r\n"
            "TE: trailers\r\nKeep-Alive: 5\r\nUpgrade: h2c\r\nProxy-Connection: keep-alive\r\n"
            "Cookie: a\r\nCookie: b\r\nX-Empty:\r\nX-Latin: caf\xe9  \r\nContent-Length: 4\r\n")
    kept = [("Cookie", "a"), ("Cookie", "b"), ("X-Empty", ""), ("X-Latin", "caf\xe9")]
    with grant(user, keyed("X-Token"), keyed("authorization").replace("id=m", "id=b")) as wire:
        for name in "mb":
            request = f"POST /model/{name} HTTP/1.1\r\n{sent}\r\nbody".encode("latin-1")
            assert read_all(wire.send(WINDOW, request)).endswith(b"\r\n\r\nhi")
    for seen, credential in zip(server.requests, [("x-token", KEY),
                                                  ("authorization", f"Bearer {KEY}")]):
        assert seen.headers.items() == [*kept, ("host", MOCK), credential, ("Content-Length", "4")]
        assert seen.body == b"body"


def test_ambiguous_framing_never_reaches_the_upstream(lab: Lab, user: Caller) -> None:
    heard: list[bytes] = []
    server = lab.serve_tcp(lambda peer: heard.append(read_all(peer)), MOCK, 80)
    endings = [
        "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
        "Content-Length: 1\r\nContent-Length: 1\r\n\r\na",
        "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        "Transfer-Encoding: chunked\r\nContent-Length: 5\r\n\r\n0\r\n\r\n",
        "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
        "Transfer-Encoding: identity\r\n\r\n",
        "Transfer-Encoding:\r\n\r\n",
        "Transfer-Encoding : chunked\r\n\r\n0\r\n\r\n",
        "Content-Length: +1\r\n\r\na",
        "A: b\nC: d\r\n\r\n", "A: b\rC: d\r\n\r\n", "A: b\r\n c\r\n\r\n", "A: b\0\r\n\r\n",
        ": b\r\n\r\n", "A: b\r\n\n",
        "Transfer-Encoding: chunked\r\n\r\nzz\r\n",
    ]
    with grant(user, f"id=m,upstream=http://{MOCK}") as wire:
        for ending in endings:
            request = f"POST /model/m HTTP/1.1\r\n{ending}".encode()
            assert read_all(wire.send(WINDOW, request)) == BAD_REQUEST, ending
        wire.expect(("window", "", 0, "deny:unreadable-request"))
    wait_for(lambda: heard, "the connection that was made for the last request")
    assert heard == [b""] and server.connections == 1


def test_responses_return_as_they_came_less_the_secret(lab: Lab, user: Caller) -> None:
    def serve(peer: socket.socket) -> None:
        read_until(peer)
        peer.sendall(f"HTTP/1.1 103 Early\r\nLink: {KEY}\r\n\r\nHTTP/1.1 302 To {KEY}\r\n"
                     f"Location: https://other.example.org/\r\nX-Echo: a {KEY} b\r\n{KEY}: 1\r\n"
                     "Set-Cookie: a\r\nSet-Cookie: b\r\nTransfer-Encoding: chunked\r\n\r\n"
                     f"2;x={KEY}\r\nhi\r\n0\r\nX-Trailer: {KEY}\r\n\r\n".encode())

    lab.serve_tcp(serve, MOCK, tls=True)
    with grant(user, keyed()) as wire:
        answer = read_all(wire.send(WINDOW, b"GET /model/m HTTP/1.1\r\nConnection: close\r\n\r\n"))
    assert answer == (b"HTTP/1.1 302 \r\nLocation: https://other.example.org/\r\nSet-Cookie: a\r\n"
                      b"Set-Cookie: b\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n"
                      b"2\r\nhi\r\n0\r\n\r\n")
    assert not lab.web.requests()


def test_methods_and_path_narrow_a_grant(lab: Lab, user: Caller) -> None:
    server = lab.serve_http(say_hi, MOCK)
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket"}
    with grant(user, keyed(more=",methods=GET+HEAD,path=/models"),
               f"id=all,upstream=https://{MOCK}") as wire:
        for path in ("/models", "/models/a", "/models?a"):
            assert wire.fetch(f"/model/m{path}") == (200, b"hi")
        assert wire.fetch("/model/m/models", "HEAD") == (200, b"")
        refused = [wire.fetch("/model/m/models", "DELETE"), wire.fetch("/model/m/models2"),
                   wire.fetch("/model/m"), wire.fetch("/model/m/models", headers=upgrade),
                   wire.fetch("/model/m/models", headers={"X-HTTP-Method-Override": "DELETE"}),
                   wire.fetch("/model/all", "TRACE")]
        assert refused == [error(403, "outside this grant")] * 6
        wait_for(lambda: wire.decisions().count(("window", MOCK, 443, "deny:outside-grant")) == 6)
        assert read_until(wire.send(WINDOW, b"CONNECT /model/all HTTP/1.1\r\n\r\n"))[9:11] == b"40"
    assert len(server.requests) == 4


def test_a_space_with_no_grant_still_answers(user: Caller) -> None:
    with Wire(user.create()) as wire:
        assert wire.fetch("/model/m") == error(403, "no such grant")


def test_a_401_reads_the_source_again_and_resends_once(lab: Lab, user: Caller) -> None:
    valid = ["dummy-first"]
    server = lab.serve_http(lambda request: request.reply(
        request.body, 200 if request.headers["x-api-key"] == valid[0] else 401), MOCK)
    source = user.write("token", "dummy-first\n", 0o600)
    with grant(user, f"id=m,upstream=https://{MOCK},header=x-api-key,file={source}") as wire:
        assert wire.fetch("/model/m", "POST", body=b"one") == (200, b"one")
        valid[0] = "dummy-second"
        source.write_text("dummy-second\n")
        assert wire.fetch("/model/m", "POST", body=b"two") == (200, b"two")
        valid[0] = "unknown to the source"
        assert wire.fetch("/model/m", "POST", body=b"three") == (401, b"three")
    assert [seen.headers["x-api-key"][6:] for seen in server.requests] == [
        "first", "first", "second", "second"]


def test_a_request_too_large_to_resend_gets_the_401(lab: Lab, user: Caller) -> None:
    lab.serve_http(lambda request: request.reply(
        status=200 if request.headers["x-api-key"] == "dummy-second" else 401), MOCK)
    source = user.write("token", "dummy-first", 0o600)
    with grant(user, f"id=m,upstream=https://{MOCK},header=x-api-key,file={source}") as wire:
        source.write_text("dummy-second")
        assert [wire.fetch("/model/m", "POST", body=bytes(1 << 20))[0] for _ in range(2)] == [
            401, 200]
