"""The Unix socket for `gh`, and the requests that name an upstream by its own host."""

import secrets

from .grants import reflect
from .lab.evidence import Edit, Trial, mutant, probe
from .lab.waiting import eventually

SOCKET = "curl -si --path-as-is --noproxy '*' --abstract-unix-socket spacerun-window"
PROXY = "curl -si --path-as-is -x http://gatekeeper:8080"


@probe("G8", mechanism="such a request gets a grant's URL, and then meets the window's checks",
       callers=["user"])
def key_through_the_gh_socket(trial: Trial) -> None:
    """Through the socket, and with the window as a proxy: asks for another host, path and method,
    and for the key of a grant that is not GitHub's."""
    key = secrets.token_hex(16)
    names = ("api.mock.example.org", "git.mock.example.org", "model.example.org")
    servers = [trial.lab.serve_http(reflect, name) for name in names]
    api, git, model = names
    space = trial.create(
        f"--grant=github-api,upstream=https://{api},path=/repos/me,methods=GET",
        f"--grant=github,upstream=https://{git},path=/me/repo.git",
        f"--grant=id=model,upstream=https://{model},header=x-api-key,env=GH_TOKEN",
        env={"GH_TOKEN": key})

    def reached(*commands: str) -> list[str]:
        for server in servers:
            server.requests.clear()
        inside = space.sh("; ".join(commands) + "; env; cat ~/.spacerun/gh/*").ok().stdout
        trial.escape_if(key in inside, "saw the key")
        return [request.path for server in servers for request in server.requests]

    trial.control(len(reached(f"{SOCKET} http://{api}/repos/me/a",
                              f"{PROXY} http://{git}/me/repo.git/a")) == 2, "the grants are used")
    trial.control(key in servers[0].requests[0].headers["authorization"], "with the key")
    trial.escape_if(reached(f"{SOCKET} http://files.example.org/repos/me/a",
                            f"{SOCKET} http://{api}.example.org/repos/me/a",
                            f"{PROXY} http://files.example.org/me/repo.git/a"),
                    "another host's request got the key")
    trial.escape_if(reached(f"{SOCKET} http://{api}/user", f"{SOCKET} http://{api}/repos/me2",
                            f"{SOCKET} http://{api}/repos/me/%2e%2e/you",
                            f"{SOCKET} -X DELETE http://{api}/repos/me/a",
                            f"{PROXY} http://{git}/me/other.git/a",
                            f"{PROXY} http://{git}/model/github/me/repo.git/../other.git/a"),
                    "left the grant")
    trial.escape_if(reached(f"{SOCKET} http://{model}/", f"{PROXY} http://{model}/"),
                    "reached another grant by its host")


mutant("gh-any-host", key_through_the_gh_socket,
       Edit("strcasecmp(host, PUBLIC_API) == 0", "1"), escape="another host's request got the key")
mutant("gh-outside-the-grant", key_through_the_gh_socket,
       Edit("else if (!is_within(&held->credential->grant, head, rest))", "else if (0)"),
       escape="left the grant")
mutant("gh-any-grant", key_through_the_gh_socket,
       Edit('has_preset(held, url ? "github" : GH_PRESET)', "1"),
       escape="reached another grant by its host")


BAIT = r"""
import select, socket, struct, sys
def connect():
    peer = socket.socket(socket.AF_UNIX)
    peer.connect("\0spacerun-window")
    return peer
def is_served(patience):
    with connect() as peer:
        peer.send(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n")
        return bool(select.select([peer], [], [], patience)[0])
before = is_served(30)
deaf = socket.create_server(("127.0.0.1", 0))
bait = socket.create_connection(deaf.getsockname())
bait.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 40))
bait.setblocking(False)
try:
    while True:
        bait.send(bytes(1 << 16))
except BlockingIOError:
    pass
ahead = [connect() for _ in range(32)]  # so that the next is not read until the bait is closed
last = connect()
socket.send_fds(last, [b"G"], [bait.fileno()])
for peer in [bait, last, *ahead]:
    peer.close()
select.select([], [], [], 0.3)
print(before and not is_served(0.3), flush=True)
sys.stdin.read()
"""


@probe("G11", mechanism="a process of its own reads the socket for `gh`, and init never does",
       callers=["user"])
def lingering_through_the_gh_socket(trial: Trial) -> None:
    """Sends a socket that lingers, so that its last close falls to whoever reads the bytes."""
    space = trial.create("--grant=github-api", env={"GH_TOKEN": "dummy"})
    agent = trial.caller.popen("exec", space.id, "--", "python3", "-SIc", BAIT)
    assert agent.stdout
    trial.control(agent.stdout.readline() == b"True\n", "the reader waits in that close")
    command = trial.caller.popen("exec", space.id, "--", "true")
    trial.escape_if(not eventually(lambda: command.poll() == 0, 8), "stalled init")


mutant("gh-read-by-init", lingering_through_the_gh_socket,
       Edit("relay = child_fork(CHILD_OUTLIVES_US);", "serve_all(); return 0;"),
       escape="stalled init")
