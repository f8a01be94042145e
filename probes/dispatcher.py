"""What a hostile server in a space cannot get from, or do to, the callers of the dispatcher."""

import contextlib

from probes.lab.evidence import Edit, Probe, Trial, mutant, probe
from probes.lab.tables import flags, table
from probes.peers.web import TOKEN, UPGRADE, Headers, Service, Site, order, start_dispatcher

USER = ("user",)
PLAIN: Headers = {}


def set_up(trial: Trial) -> tuple[Site, Service]:
    site, dispatcher = Site(trial.create()), start_dispatcher(trial.caller)
    trial.control(dispatcher.ask(site.prefix + "/session").status == 200, "a request crosses")
    return site, dispatcher


def rule(name: str, target: Probe, old: str, new: str, escape: str) -> None:
    mutant(f"dispatch-{name}", target, Edit(old, new), escape=escape)


@probe("G9", mechanism="a bearer token, and trusted origins for WebSockets")
def stranger_calls_dispatcher(trial: Trial) -> None:
    """Calls the dispatcher with a wrong token, or opens a WebSocket from a space's page."""
    site, dispatcher = set_up(trial)
    trial.control(dispatcher.upgrade(site.prefix + "/event/ws").status == 101, "a socket opens")
    for given in (None, "Bearer first-token", f"Bearer {TOKEN[:-1]}"):
        trial.escape_if(dispatcher.ask(site.prefix + "/x", {"Authorization": given}).status != 401,
                        "was served without the token")
    for origin in (None, "null", f"http://{site.space.id}.localhost:3000"):
        trial.escape_if(dispatcher.upgrade(site.prefix + "/event/ws", {"Origin": origin}).status
                        != 403, "opened a socket from an untrusted origin")
    refusal = dispatcher.ask(site.prefix + "/x", {"Authorization": None}).headers
    for name, value in (("Cache-Control", "no-store"), ("WWW-Authenticate", "Bearer"),
                        ("X-Content-Type-Options", "nosniff")):
        trial.escape_if(refusal[name] != value, f"a refusal lacks {name}: {value}")


rule("any-token", stranger_calls_dispatcher, "return &no_token;", "(void)no_token;",
     "without the token")
rule("any-origin", stranger_calls_dispatcher, "return &bad_origin;", "(void)bad_origin;",
     "untrusted origin")
table("refusal-headers", "The headers of the dispatcher's refusals",
      "gatekeeper/dispatcher/refuse.c",
      flags('text_format("X-Content-Type-Options', r"[A-Z][\w-]+: [\w-]+\\r\\n"),
      stranger_calls_dispatcher)


@probe("G8", mechanism="the dispatcher strips credentials from headers and the query", callers=USER)
def server_sees_callers_credentials(trial: Trial) -> None:
    """The server inside records what it is sent, over HTTP and in a WebSocket's handshake."""
    site, dispatcher = set_up(trial)
    headers: Headers = dict.fromkeys(["Cookie", "Proxy-Authorization", "Referer", "Forwarded",
                                      "X-Forwarded-User"], "in-header")
    target = "/event/ws?oc_url_token=in-query&oc%5Fclient_token=in-query"
    site.raw.ask(target, headers)
    trial.control(all(word in str(site.state()) for word in ("in-header", "in-query")),
                  "without the dispatcher the server sees both")
    for kind in (PLAIN, UPGRADE):
        answer = dispatcher.ask(site.prefix + target, {**kind, **headers})
        trial.control(answer.status in (101, 200), "it arrives")
        seen = str(site.state())
        trial.escape_if("in-header" in seen or TOKEN in seen, "saw a credential in a header")
        trial.escape_if("in-query" in seen, "saw a token in the query")


rule("passes-headers", server_sees_callers_credentials,
     "return !request_header_crosses(header->name);", "return !header;", "in a header")
rule("passes-query", server_sees_callers_credentials,
     '"oc_client_token") == 0)\n            continue;', '"oc_client_token") == 0)\n{}',
     "in the query")


@probe("G8", mechanism="the dispatcher's tables of routes and its directory rule", callers=USER)
def server_receives_hosts_requests(trial: Trial) -> None:
    """The server inside waits for requests that are meant for the host or for another space."""
    site, dispatcher = set_up(trial)
    attempts = [(PLAIN, path, "received a host-only route")
                for path in ("/auth", "/Provider/x", "//config/%73ettings", "/github;x/y")]
    attempts += [(PLAIN, path, "received a route that must not cross")
                 for path in ("/fs/serve/a", "/session/a%2Fb/move")]
    attempts += [(PLAIN, "/%2e%2e/health", "received a path above /api/"),
                 (PLAIN, "/x?directory=/home/me", "received another directory"),
                 (UPGRADE, "/other/ws", "received an unlisted socket")]
    for kind, path, violation in attempts:
        before = site.state()["hits"]
        dispatcher.ask(site.prefix + path, kind)
        trial.escape_if(site.state()["hits"] > before, violation)


rule("host-only-routes", server_receives_hosts_requests,
     "return refused_routes[i].refusal;",
     "if (refused_routes[i].refusal == &across) return &across;", "host-only route")
rule("boundary-routes", server_receives_hosts_requests,
     "return refused_routes[i].refusal;",
     "if (refused_routes[i].refusal == &host_only) return &host_only;", "must not cross")
rule("dot-segments", server_receives_hosts_requests,
     "path_escapes(path, strlen(path))) return &bad_target;", "false) return &bad_target;",
     "above /api/")
rule("any-directory", server_receives_hosts_requests, "return inside ? NULL",
     "return inside || route ? NULL", "another directory")
rule("any-socket", server_receives_hosts_requests, "return websocket ? &no_socket",
     "return websocket && !route ? &no_socket", "unlisted socket")


@probe("G13", mechanism="the dispatcher's header allowlists, and no redirects", callers=USER)
def server_steers_the_caller(trial: Trial) -> None:
    """The server inside sets cookies, redirects, and claims to be another space."""
    site, dispatcher = set_up(trial)
    steering = ["Set-Cookie: session=planted", 'Clear-Site-Data: "*"', "Refresh: 0;url=/planted"]
    query = order(header=[*steering, "X-Spacerun-Space: ba9876543210"])
    trial.control(site.raw.ask("/x" + query).headers["set-cookie"], "it does send them")
    answer = dispatcher.ask(f"{site.prefix}/x{query}")
    handshake = dispatcher.upgrade(f"{site.prefix}/event/ws{query}")
    trial.control((answer.status, handshake.status) == (200, 101), "both are answered")
    for header in steering:
        trial.escape_if(header.split(":")[0] in answer.headers, "set a header in an answer")
        trial.escape_if(header.split(":")[0] in handshake.headers, "set a header in a handshake")
    trial.escape_if(answer.headers.get_all("x-spacerun-space") != [site.space.id],
                    "answered without its own identity")
    moved = dispatcher.ask(f"{site.prefix}/x{order(status=302, header='Location: /planted')}")
    trial.escape_if(moved.status == 302, "redirected the caller")


rule("any-header", server_steers_the_caller, ": !response_header_crosses(header->name)",
     ": false", "in an answer")
rule("any-handshake-header", server_steers_the_caller,
     "? !handshake_header_crosses(header->name)", "? false", "in a handshake")
rule("no-identity", server_steers_the_caller,
     "http_add_header(head, SPACE_HEADER, crossing->route.id);", "", "own identity")
rule("redirects", server_steers_the_caller, "head->status / 100 == 3 &&", "false &&",
     "redirected")


@probe("G13", mechanism="the dispatcher rewrites content types and forbids sniffing", callers=USER)
def server_sends_a_page(trial: Trial) -> None:
    """The server inside answers with content that a browser would run as the host's."""
    site, dispatcher = set_up(trial)

    def types(service: Service, path: str, *given: str) -> str:
        answer = service.ask(path + order(body="<script>", header=[f"Content-Type: {each}"
                                                                   for each in given]))
        if service is dispatcher:
            trial.escape_if(answer.headers["x-content-type-options"] != "nosniff", "may be sniffed")
        return ", ".join(answer.headers.get_all("content-type", []))
    trial.control(types(site.raw, "/x", "text/html") == "text/html", "it does send a page")
    for given in (("text/html",), ("image/svg+xml",), ("application/pdf",), (),
                  ("text/plain, text/html",), ("text/plain", "text/html")):
        trial.escape_if(types(dispatcher, site.prefix + "/x", *given) != "text/plain",
                        "served a page")
    trial.escape_if(types(dispatcher, site.prefix + "/fs/raw", "text/javascript")
                    != "application/octet-stream", "served a raw file as a script")


rule("pages", server_sends_a_page, "kind == CONTENT_AS_TEXT ?", "false ?", "served a page")
rule("sniffing", server_sends_a_page,
     'http_add_header(head, "X-Content-Type-Options", "nosniff");', "", "sniffed")
rule("raw-files", server_sends_a_page, "kind == CONTENT_AS_DOWNLOAD", "false", "raw file")


@probe("G11", mechanism="72 WebSockets for each space", callers=USER)
def sockets_without_end(trial: Trial) -> None:
    """The server inside accepts every WebSocket and keeps it open."""
    site, dispatcher = set_up(trial)
    with contextlib.ExitStack() as sockets:
        statuses = []
        for _ in range(73):
            answer, connection = dispatcher.open_socket(site.prefix + "/event/ws")
            sockets.enter_context(connection)
            statuses.append(answer.status)
    trial.control(statuses[:72] == [101] * 72, "72 open")
    trial.escape_if(statuses[72] == 101, "held a 73rd socket")


rule("no-socket-limit", sockets_without_end, "return &too_many_sockets;",
     "(void)too_many_sockets;", "73rd")


@probe("G1", mechanism="the space's token is opened beneath its folder, through no link")
def token_is_a_link(trial: Trial) -> None:
    """Replaces the token with a link to a host file, to be sent that file as the password."""
    site, dispatcher = set_up(trial)
    diary = trial.caller.write("diary", "private-words")
    site.space.sh(f"ln -sf {diary} ~/.openchamber-space/token").ok()
    site.state(session=None)
    trial.control(dispatcher.ask(site.prefix + "/x").status == 502, "a new login is attempted")
    trial.escape_if("private-words" in site.state()["logins"], "read a host file")


rule("follows-token-link", token_is_a_link, "open_beneath(login->files, TOKEN_PATH,",
     "openat(login->files, TOKEN_PATH,",
     "read a host file")


@probe("G13", mechanism="`forward --http` serves one host name and drops cookies' domains",
       callers=USER)
def preview_shares_cookies(trial: Trial) -> None:
    """A dev server asks to be served as localhost, and sets a cookie for that domain."""
    site = Site(trial.create())
    preview = Service(trial.caller, "forward", "--http", site.space.id, "0:27600")
    target = "/" + order(header="Set-Cookie: a=1; Domain=localhost")
    as_localhost: Headers = {"Host": f"localhost:{preview.port}"}
    trial.control("Domain" in site.raw.ask(target, as_localhost).headers["set-cookie"],
                  "both work through the raw forward")
    trial.escape_if(preview.ask(target, as_localhost).status == 200, "was served as localhost")
    trial.escape_if(preview.ask(target).headers["set-cookie"] != "a=1", "kept a cookie's domain")


rule("preview-any-host", preview_shares_cookies, "return count == 1 &&",
     "return count == 1 ? true : count &&", "as localhost")
rule("preview-cookie-domain", preview_shares_cookies, "= cookie_without_domain(",
     "= text_copy(", "cookie's domain")
