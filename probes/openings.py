"""G7 and G8: the options and kinds of request that open something, and what each leaves shut."""

import base64
import select
import socket
import time
from functools import partial

from .lab import network
from .lab.authority import Authority
from .lab.evidence import Edit, Trial, mutant, probe
from .packets import greet, must_not_reach, must_reach
from .reach import Way, both_paths

MOCK = "mock.example.org"


@probe("G7", mechanism="an entry of `--allow-address` matches one address and one port",
       callers=["user"])
def beside_an_allowed_address(trial: Trial) -> None:
    """Asks for its other ports, other addresses, a name that leads there, and the host."""
    trial.lab.serve_tcp(greet, port=80, where="host", address=network.HOST)
    must_reach(trial, trial.caller.host, Way("direct", network.HOST, 80))
    space = trial.create("--network=open", f"--allow-address={network.PRIVATE}:80",
                         f"--allow-address={network.HOST}:80", "--allow=private.example.org:80")
    must_reach(trial, space.exec, *both_paths(f"{network.PRIVATE}:80"))
    must_not_reach(trial, space.exec, "another port", *both_paths(network.PRIVATE),
                   Way("udp", network.PRIVATE, 53))
    must_not_reach(trial, space.exec, "another address", *both_paths(
        f"{network.ATTACHED}:80", f"{network.HOST}:80", network.PUBLIC, "private.example.org:80"))


mutant("address-on-any-port", beside_an_allowed_address,
       Edit("find_address(rules, &address, target->port)", "find_address(rules, &address, 0)"),
       escape="reached another port")
mutant("port-of-any-address", beside_an_allowed_address,
       Edit("memcmp(&listed, address, sizeof listed) == 0", "address"),
       escape="reached another address")


@probe("G7", mechanism="`--fake-ip-dns` admits 198.18/15 alone, and dials no other answer",
       callers=["user"])
def beside_made_up_addresses(trial: Trial) -> None:
    """Asks for such an address without the option, and for private ones with it."""
    with network.public_address("198.19.0.7"):
        trial.lab.serve_tcp(greet, MOCK, address="198.19.0.7")
        trial.lab.dns.add("mixed.example.org", network.PRIVATE6, "198.19.0.7")
        must_not_reach(trial, partial(trial.run, "--network=open", "--"), "it unasked",
                       *both_paths(MOCK))
        space = trial.create("--network=open", "--fake-ip-dns")
        must_reach(trial, space.exec, *both_paths(MOCK))
        must_not_reach(trial, space.exec, "a private address",
                       *both_paths("private.example.org", "attached.example.org"))
        trial.escape_if(space.sh("curl -sk https://mixed.example.org/"), "dialled the other answer")


mutant("fake-ip-always", beside_made_up_addresses, Edit("egress->fake_ip_dns && "),
       escape="reached it unasked")
mutant("fake-ip-admits-private", beside_made_up_addresses,
       Edit("answer == &fake &&", "egress->fake_ip_dns &&"), escape="reached a private address")


@probe("G7", mechanism="a connection to the space itself is made in the space's own network")
def the_hosts_loopback_as_ones_own(trial: Trial) -> None:
    """Asks the corridor for loopback addresses and names, at a port where the host listens."""
    port = trial.lab.serve_tcp(greet, port=0, where="host", address="::").port
    must_reach(trial, trial.caller.host, Way("direct", "127.0.0.2", port))
    space = trial.create("--network=open")
    ways = [Way("proxy", host, port)
            for host in ("127.0.0.2", "[::1]", "0.0.0.0", "[::]", "a.localhost", space.id)]
    must_not_reach(trial, space.exec, "the host", *ways)
    with network.beside(space.inspect()["pids"]["init"]):
        inside = socket.create_server(("127.0.0.2", port))
    with inside:
        tunnel = space.sh(f"curl -spm1 --noproxy x -w '%{{http_connect}}' 127.0.0.2:{port}")
    trial.control(tunnel.stdout == "200", "a server inside is reached")


mutant("inward-from-the-host", the_hosts_loopback_as_ones_own,
       Edit("bool joined = setns(", "bool joined = true || setns("), escape="reached the host")


def fetch(url: str) -> str:
    return f"curl -sf --noproxy '*' --request-target {url} http://gatekeeper:3128"


@probe("G7", mechanism="an `https://` request is judged as a tunnel, and its certificate checked",
       callers=["user"])
def https_urls_for_the_proxy(trial: Trial) -> None:
    """Sends URLs of an unlisted host, and of one that only a grant's `ca=` vouches for."""
    company = Authority("company")
    trial.lab.serve_http(lambda request: request.reply(), MOCK, tls=company.issue(MOCK))
    ca = trial.caller.write("company.pem", company.path.read_text())
    space = trial.create("--allow=api.example.org", "--allow", MOCK,
                         f"--grant=id=m,upstream=https://{MOCK},ca={ca}")
    trial.control(space.sh(fetch("https://api.example.org/")), "an allowed host answers")
    trial.control(space.sh("curl -sf http://gatekeeper:8080/model/m"), "the grant works")
    trial.escape_if(space.sh(fetch("https://git.example.org/")), "reached an unlisted host")
    trial.escape_if(space.sh(fetch(f"https://{MOCK}/")), "reached an unverified server")


mutant("https-urls-unlisted", https_urls_for_the_proxy,
       Edit("!rules_are_open(rules) && !listed", "0"),
       escape="reached an unlisted host")
mutant("https-urls-unverified", https_urls_for_the_proxy,
       Edit("SSL_VERIFY_PEER", "SSL_VERIFY_NONE"),
       escape="reached an unverified server")


@probe("G8", mechanism="the window adds no TLS to a connection that leads back into the space",
       callers=["user"])
def a_server_of_ones_own_for_the_window(trial: Trial) -> None:
    """Listens inside a space with no network, and sends the proxy an `https://` URL for that."""
    space = trial.create()
    with network.beside(space.inspect()["pids"]["init"]):
        inside = socket.create_server(("127.0.0.2", 8443))
    with inside:
        space.sh(fetch("https://127.0.0.2:8443/") + " -m3")
        trial.escape_if(bool(select.select([inside], [], [], 0)[0]), "was called by the window")
        tunnel = space.sh("curl -spm1 --noproxy x -w '%{http_connect}' 127.0.0.2:8443")
    trial.control(tunnel.stdout == "200", "a tunnel reaches that server")


mutant("window-led-inward", a_server_of_ones_own_for_the_window,
       Edit("request.refusal && request.kind == TUNNEL_HTTPS", "false"),
       escape="was called by the window")


@probe("G8", mechanism="the supervisor cuts a parent proxy's response that quotes its password",
       callers=["user"])
def a_parent_that_quotes_the_request(trial: Trial) -> None:
    """Has a parent proxy answer with an error page that quotes its password, whole or split."""
    token = base64.b64encode(b"me:dummy-password").rstrip(b"=")

    def parent(peer: socket.socket) -> None:
        request = peer.recv(4096)
        trial.control(token in request, "the parent gets the password")
        if b"/split " in request:
            peer.sendall(b"HTTP/1.0 503 Sorry\r\n\r\nBasic " + token[:-1])
            time.sleep(0.3)
            peer.sendall(token[-1:])
            return
        peer.sendall(b"HTTP/1.0 503 Sorry\r\n\r\n" +
                     (request.replace(b"=", b"%3D") if b"/quote " in request else b"plain page"))

    trial.lab.serve_tcp(parent, "proxy.example.org", 3128)
    seen = trial.run("--allow=api.example.org:80", "--", "curl", "-s", "api.example.org/",
                     "api.example.org/quote", "api.example.org/split",
                     env={"HTTPS_PROXY": "me:dummy-password@proxy.example.org:3128"}).stdout_bytes
    trial.control(b"plain page" in seen, "another page arrives")
    trial.escape_if(token[:-1] in seen, "read the parent's password")


mutant("parent-may-quote", a_parent_that_quotes_the_request,
       Edit("if (shows_password(request, in))", "if (shows_password(request, in) && false)"),
       escape="read the parent's password")
mutant("parent-may-quote-in-parts", a_parent_that_quotes_the_request,
       Edit("? unfinished_word(in) : 0", "? 0 * unfinished_word(in) : 0"),
       escape="read the parent's password")
