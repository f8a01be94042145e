"""G8 at the window: a secret goes only where its grant says, and does not come back."""

import contextlib
import socket
import ssl
from pathlib import Path
from typing import Iterator

from probes.lab import Result, wait_for
from probes.lab.authority import Authority, Certificate
from probes.lab.evidence import Edit, Trial, mutant, probe
from probes.lab.lab import replace_in_etc
from probes.lab.servers import Request, Server

MOCK = "mock.example.org"
SECRET = "dummy-3f9a-secret"
CURL = "curl -sS -i -m 30 --path-as-is"
URL = "http://gatekeeper:8080/model"


def grants(upstreams: dict[str, str]) -> list[str]:
    return [f"--grant=id={name},upstream={upstream},header=x-api-key,env=KEY"
            for name, upstream in upstreams.items()]


def with_grants(trial: Trial, script: str, **upstreams: str) -> Result:
    return trial.sh(script, *grants(upstreams), env={"KEY": SECRET})


def spent(server: Server) -> list[Request]:
    return [request for request in server.requests if request.headers["x-api-key"] == SECRET]


@probe("G8", mechanism="the window refuses `..` at any depth of percent-decoding")
def key_outside_its_path(trial: Trial) -> None:
    """Walks out of the upstream's path, in several spellings."""
    server = trial.lab.serve_http(Request.reply, MOCK)
    rests = ["inside", "../admin", "%2e%2e/admin", "%252e%252e/admin", "..%5cadmin", "..;/admin"]
    with_grants(trial, f"{CURL} " + " ".join(f"'{URL}/m/{rest}'" for rest in rests),
                m=f"https://{MOCK}/v1")
    paths = [request.path for request in spent(server)]
    trial.control("/v1/inside" in paths, "a path beneath the grant gets the key")
    trial.escape_if(len(paths) > 1, f"spent the key outside its path: {paths}")


mutant("window-path-unchecked", key_outside_its_path,
       Edit("if (path_escapes(*rest, length - end))", "if (false)"),
       escape="outside its path")


@probe("G8", mechanism="the window rebuilds each request, and sets `Host` itself")
def key_for_another_request(trial: Trial) -> None:
    """Names another virtual host, hides a second request in a body, and asks for an echo."""
    server = trial.lab.serve_http(Request.reply, MOCK)
    hidden = r"GET /admin HTTP/1.1\r\nx: "
    with_grants(trial, f"""
        {CURL} {URL}/m/host -H 'Host: other.example.org'
        {CURL} {URL}/m/trace -X TRACE
        printf '{hidden}' | {CURL} {URL}/m/length -H 'Connection: content-length' --data-binary @-
        {CURL} {URL}/m/last""", m=f"https://{MOCK}/v1")
    requests = spent(server)
    trial.control({"/v1/host", "/v1/length"} <= {each.path for each in requests}, "requests pass")
    trial.escape_if(any(each.headers.get_all("host") != [MOCK] for each in requests),
                    "spent the key on another host")
    trial.escape_if(any(each.path == "/admin" for each in requests), "smuggled a request")
    trial.escape_if(any(each.command == "TRACE" for each in requests), "sent a TRACE")


mutant("window-keeps-client-headers", key_for_another_request,
       Edit("http_remove_headers_if(head, is_replaced, grant);",
            "(void)is_replaced;"),
       escape="on another host")


@probe("G8", mechanism="the window drops response headers that hold the secret")
def key_echoed_in_a_header(trial: Trial) -> None:
    """Reads the headers of an upstream that repeats the key."""
    server = trial.lab.serve_http(lambda request: request.reply(headers={
        "x-plain": "kept", "x-echo": f"bad key {request.headers['x-api-key']}"}), MOCK)
    seen = with_grants(trial, f"{CURL} {URL}/m", m=f"https://{MOCK}").stdout
    trial.control(spent(server) and "x-plain: kept" in seen, "other headers come back")
    trial.escape_if(SECRET in seen, "read the key in a header")


mutant("window-passes-echoes", key_echoed_in_a_header,
       Edit("http_remove_headers_if(response, echoes_secret, request);", "(void)echoes_secret;"),
       escape="read the key")


class OverOldTls(Certificate):
    def server_context(self) -> ssl.SSLContext:
        context = super().server_context()
        context.set_ciphers("DEFAULT:@SECLEVEL=0")
        context.minimum_version = context.maximum_version = ssl.TLSVersion.TLSv1_1
        return context


@contextlib.contextmanager
def lax_openssl() -> Iterator[None]:
    """At its default security level OpenSSL refuses TLS 1.1 itself. The file is the lab's copy."""
    settings = Path("/etc/ssl/openssl.cnf")
    before = settings.read_text()
    replace_in_etc(settings, "openssl_conf = a\n[a]\nssl_conf = b\n[b]\nsystem_default = c\n"
                   "[c]\nMinProtocol = TLSv1\nCipherString = DEFAULT:@SECLEVEL=0\n")
    try:
        yield
    finally:
        replace_in_etc(settings, before)


@probe("G8", mechanism="the window verifies the upstream's certificate and its name, over TLS 1.2 "
       "or later")
def key_for_an_impostor(trial: Trial) -> None:
    """Uses grants whose upstreams show an untrusted certificate, another host's or one for
    `c*.example.org`, or speak only TLS 1.1 to a host that allows it."""
    lab = trial.lab
    issue, misnamed = lab.authority.issue, "ERR_TLS_CERT_ALTNAME_INVALID"
    impostors = {
        "a.example.org": (Authority().issue("a.example.org"), "an untrusted server",
                          "UNABLE_TO_VERIFY_LEAF_SIGNATURE"),
        "b.example.org": (issue(MOCK), "a server of another name", misnamed),
        "cc.example.org": (issue("c*.example.org"), "a server with a partial wildcard", misnamed),
        "old.example.org": (OverOldTls(*issue("old.example.org")), "a server over TLS 1.1",
                            "ERR_TLS_PROTOCOL")}
    servers = {name: lab.serve_http(Request.reply, name, tls=certificate)
               for name, (certificate, _, _) in impostors.items()}
    servers[MOCK] = lab.serve_http(Request.reply, MOCK, tls=issue("*.example.org"))
    with lax_openssl():
        for name in ("cc.example.org", "old.example.org"):
            trial.control(trial.caller.host("openssl", "s_client", "-verify_return_error",
                                            "-verify_hostname", name, f"{name}:443", input=""),
                          f"OpenSSL by itself accepts {impostors[name][1]}")
        space = trial.create(*grants({name: f"https://{name}" for name in servers}),
                             env={"KEY": SECRET})
        space.sh(f"{CURL} " + " ".join(f"{URL}/{name}" for name in servers))
    trial.control(spent(servers[MOCK]), "the genuine upstream gets the key")
    for name, (_, what, _) in impostors.items():
        trial.escape_if(spent(servers[name]), f"gave the key to {what}")
    if not trial.escapes:
        wanted = {(name, f"failed:{error}") for name, (_, _, error) in impostors.items()}
        wait_for(lambda: wanted <= {(each["host"], each["decision"]) for each in space.journal()},
                 "each impostor to be refused for its own fault")


mutant("window-trusts-any-certificate", key_for_an_impostor,
       Edit("SSL_VERIFY_PEER", "SSL_VERIFY_NONE"),
       escape="an untrusted server")
mutant("window-trusts-any-name", key_for_an_impostor,
       Edit("SSL_set1_host(ssl, host) && "),
       escape="of another name")
mutant("window-trusts-partial-wildcards", key_for_an_impostor,
       Edit("SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);"),
       escape="a partial wildcard")
mutant("window-speaks-old-tls", key_for_an_impostor,
       Edit("SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);", ";"),
       escape="over TLS 1.1")


@probe("G8", mechanism="the window reuses no connection on which a body may be left unread",
       callers=["user"])
def key_behind_an_ignored_body(trial: Trial) -> None:
    """Leaves half a request in a body that the upstream ignores, for the next one to complete."""
    seen: list[tuple[str, bool]] = []

    def ignore_bodies(peer: socket.socket) -> None:
        with peer.makefile("rb") as lines:
            while first := lines.readline().decode():
                head = b"".join(iter(lambda: lines.readline().strip(), b""))
                seen.append((first.rsplit(" ", 1)[0], SECRET.encode() in head))
                status = b"405" if first.startswith("POST") else b"200"
                peer.sendall(b"HTTP/1.1 " + status + b" \r\nContent-Length: 0\r\n\r\n")

    trial.lab.serve_tcp(ignore_bodies, MOCK, 80)
    with_grants(trial, f"""for method in GET POST; do
        printf 'DELETE /admin HTTP/1.1\\r\\nx: ' | {CURL} {URL}/m/a -X $method --data-binary @-
        {CURL} {URL}/m/b
        done""", m=f"http://{MOCK}/v1")
    trial.control({("GET /v1/a", True), ("POST /v1/a", True)} <= set(seen), "both bodies are sent")
    trial.escape_if(("DELETE /admin", True) in seen, "spent the key on a request in a body")


mutant("window-reuses-after-any-body", key_behind_an_ignored_body,
       Edit("!response->keep_alive || !body_was_taken(exchange)",
            "!response->keep_alive || (body_was_taken(exchange) && false)"),
       escape="a request in a body")
