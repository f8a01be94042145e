"""Clients and networks that are not plain ones."""

import os

from wire import CORRIDOR, REFUSED, Wire, echo, is_dropped, read_all, read_exactly

from probes.lab import Caller, Lab, network
from probes.lab.authority import Authority

MOCK = "mock.example.org"

OWN_NAMES = r"""
import http.server, socket, subprocess, sys, threading, urllib.request
class Server(http.server.ThreadingHTTPServer):
    address_family = socket.AF_INET6
server = Server(("::", 8000), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
open("here", "w").write("inside")
for host in ["127.0.0.2", "127.9.8.7", "[::1]", "0.0.0.0", "app.localhost", "a.b.localhost",
             socket.gethostname(), sys.argv[1]]:
    url = f"http://{host}:8000/here"
    assert urllib.request.urlopen(url).read() == b"inside", url
    for client in ["curl -gs", "curl -gs --noproxy x", "curl -gsp --noproxy x", "wget -qO-"]:
        assert subprocess.check_output([*client.split(), url]) == b"inside", (client, url)
"""


def test_every_spelling_of_the_space_stays_inside(user: Caller) -> None:
    space = user.create()
    own = "10.{}.{}.2".format(*bytes.fromhex(space.id[:4]))
    space.exec("/usr/bin/python3", "-c", OWN_NAMES, own).ok()
    assert space.journal() == []


def test_an_https_url_is_fetched_under_the_same_policy(lab: Lab, caller: Caller) -> None:
    server = lab.serve_http(lambda request: request.reply(request.body * 2), MOCK)
    lab.serve_http(lambda request: request.reply(), "forged.example.org",
                   tls=Authority().issue("forged.example.org"))
    body = os.urandom(2 << 20)
    with Wire(caller.create("--allow=*.example.org", "--deny=git.example.org")) as wire:
        proxy = wire.http(CORRIDOR)
        for sent in (b"", body):
            proxy.request("POST", f"https://{MOCK}/a?b", sent, {"Host": "git.example.org"})
            assert proxy.getresponse().read() == sent * 2
        for host, status in (("git.example.org", 403), ("private.example.org", 403),
                             (f"{MOCK}:8443", 403), (network.PUBLIC, 403),
                             ("forged.example.org", 502)):
            answer = read_all(wire.send(CORRIDOR, f"GET https://{host}/ HTTP/1.1\r\n\r\n".encode()))
            assert answer.startswith(b"HTTP/1.1 %d " % status), host
        wire.expect(("corridor", "forged.example.org", 443,
                     "failed:UNABLE_TO_VERIFY_LEAF_SIGNATURE"))
        assert [decision for *_, decision in wire.decisions()][:-1] == [
            "allow", "allow", "deny:always-refused", "deny:blocked-address", "deny:port",
            "deny:not-a-name", "allow"]
    assert [(seen.path, seen.headers["host"]) for seen in server.requests] == [("/a?b", MOCK)] * 2


def test_a_resolver_that_makes_addresses_up_needs_one_option(lab: Lab, user: Caller) -> None:
    with network.public_address("198.18.0.7"):
        lab.serve_http(lambda request: request.reply("hi"), MOCK, address="198.18.0.7")
        lab.dns.add(MOCK, "198.18.0.7", network.PRIVATE6)
        fetch = f"curl -sS https://{MOCK}/ 2>&1"
        refused = user.sh(fetch, "--allow", MOCK)
        assert "to allow it: --fake-ip-dns" in refused.stderr and "fake" not in refused.stdout
        space = user.create("--allow", MOCK, "--fake-ip-dns")
        user.spacerun("restart", space.id).ok()
        assert space.sh(f"{fetch} && {fetch} --noproxy '*'").ok().stdout == "hihi"


def test_one_address_and_port_can_be_allowed_and_taken_back(lab: Lab, user: Caller) -> None:
    lab.serve_tcp(echo, port=5432, address=network.PRIVATE)
    refused = user.sh(f"curl -s http://{network.PRIVATE}/")
    assert f"to allow it: --allow-address {network.PRIVATE}:80" in refused.stderr
    space = user.create(f"--allow-address={network.PRIVATE}:80",
                        f"--allow-address=[{network.PRIVATE6.upper()}]:80")
    fetched = space.sh(f"curl -gsf http://{network.PRIVATE}/ 'http://[{network.PRIVATE6}]/'")
    assert fetched.ok().stdout.count("hello from the lab") == 2
    database = f"{network.PRIVATE}:5432"
    with Wire(space) as wire:
        assert read_all(wire.connect(database)) == REFUSED
        user.spacerun("allow", "--allow-address", space.id, database).ok()
        direct = wire.open(5432, network.PRIVATE)
        for peer in (wire.tunnel(database), direct):
            peer.sendall(b"query")
            assert read_exactly(peer, 5) == b"query"
        user.spacerun("disallow", space.id, database).ok()
        assert is_dropped(direct)
    assert space.inspect()["network"]["allowAddress"] == [
        f"{network.PRIVATE}:80", f"[{network.PRIVATE6}]:80"]


def test_many_addresses_get_their_routes(user: Caller) -> None:
    space = user.create("--id=4d4d00000000", "--allow-address=10.77.77.1:1",
                        "--allow-address=198.18.0.1:1", f"--allow-address={network.PRIVATE}:80",
                        *[f"--allow-address=192.168.77.{last}:1" for last in range(1, 40)])
    user.spacerun("verify", space.id).ok()
    space.sh(f"curl -sf --noproxy '*' {network.PRIVATE}").ok()


def test_http2_at_the_window_is_refused_by_name(user: Caller) -> None:
    result = user.sh("curl -si --http2-prior-knowledge http://gatekeeper:8080/model/m",
                     "--grant=id=m,upstream=https://api.example.org")
    assert result.stdout.startswith("HTTP/2 505") and "grpc-status: 12" in result.stdout
    assert "not gRPC" in result.stdout and "cannot carry gRPC" in result.stderr
