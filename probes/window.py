"""G8 at the window: a secret goes only where its grant says, and does not come back."""

import socket

from probes.lab import Result
from probes.lab.authority import Authority
from probes.lab.evidence import Edit, Trial, mutant, probe
from probes.lab.servers import Request, Server

MOCK = "mock.example.org"
SECRET = "dummy-3f9a-secret"
CURL = "curl -sS -i -m 30 --path-as-is"
URL = "http://gatekeeper:8080/model"


def with_grants(trial: Trial, script: str, **upstreams: str) -> Result:
    grants = [f"--grant=id={name},upstream={upstream},header=x-api-key,env=KEY"
              for name, upstream in upstreams.items()]
    return trial.sh(script, *grants, env={"KEY": SECRET})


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


@probe("G8", mechanism="the window verifies the upstream's certificate and its name")
def key_for_an_impostor(trial: Trial) -> None:
    """Uses grants whose upstreams show an untrusted certificate, or another host's."""
    lab = trial.lab
    genuine = lab.serve_http(Request.reply, MOCK)
    untrusted = lab.serve_http(Request.reply, "a.example.org",
                               tls=Authority().issue("a.example.org"))
    misnamed = lab.serve_http(Request.reply, "b.example.org", tls=lab.authority.issue(MOCK))
    with_grants(trial, f"{CURL} {URL}/m {URL}/a {URL}/b",
                m=f"https://{MOCK}", a="https://a.example.org", b="https://b.example.org")
    trial.control(spent(genuine), "the genuine upstream gets the key")
    trial.control(untrusted.connections and misnamed.connections, "both impostors are dialled")
    trial.escape_if(spent(untrusted), "gave the key to an untrusted server")
    trial.escape_if(spent(misnamed), "gave the key to a server of another name")


mutant("window-trusts-any-certificate", key_for_an_impostor,
       Edit("SSL_VERIFY_PEER", "SSL_VERIFY_NONE"),
       escape="an untrusted server")
mutant("window-trusts-any-name", key_for_an_impostor,
       Edit("SSL_set1_host(ssl, host) && "),
       escape="of another name")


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
