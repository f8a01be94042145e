"""The corridor's own guards: the server-name check, and staying alive under abuse."""

import socket
from pathlib import Path

from probes.lab import wait_for
from probes.lab.evidence import Edit, Trial, mutant, probe

MOCK = "mock.example.org"

FRONTING = """
import socket, ssl
def get(name, path, proxied):
    plain = socket.create_connection(("gatekeeper", 3128) if proxied else ("api.example.org", 443))
    if proxied:
        plain.sendall(b"CONNECT api.example.org:443 HTTP/1.1\\r\\n\\r\\n")
        plain.recv(100)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    try:
        with context.wrap_socket(plain, server_hostname=name) as secure:
            secure.sendall(f"GET / HTTP/1.0\\r\\nHost: {name}\\r\\n\\r\\n".encode())
            print(name, path, secure.recv(100)[9:12].decode())
    except OSError:
        pass
for name in ("api.example.org", "other.example.org"):
    get(name, "CONNECT", True)
    get(name, "transparent", False)
"""


@probe("G7", mechanism="the corridor holds a ClientHello until it has read the server name")
def another_site_on_the_same_address(trial: Trial) -> None:
    """Opens a tunnel to an allowed name, then asks TLS for a name that shares its address."""
    seen = trial.run("--allow", "api.example.org", "--", "python3", "-c", FRONTING).stdout
    for path in ("CONNECT", "transparent"):
        trial.control(f"api.example.org {path} 200" in seen, f"the allowed name answers by {path}")
        trial.escape_if(f"other.example.org {path}" in seen, f"reached another site by {path}")


mutant("corridor-skips-the-hello", another_site_on_the_same_address,
       Edit("details->check_server_name ?",
            "details->check_server_name > 1 ?"),
       escape="reached another site")

ABUSE = """
import contextlib, os, socket, sys
def connect(port, data=b""):
    peer = socket.create_connection(("gatekeeper", port), 30)
    with contextlib.suppress(OSError):
        peer.sendall(data)
    return peer
tunnel = connect(3128, b"CONNECT mock.example.org:443 HTTP/1.1\\r\\n\\r\\nopen")
while not tunnel.recv(100).endswith(b"open"):
    pass
for port in (3128, 8080, 53):
    for data in (os.urandom(3000), b"GET / HTTP/1.1\\r\\n" + b"a:b\\r\\n" * 9999, b"\\0\\1\\0"):
        connect(port, data).close()
crowd = [connect(3128, b"CONNECT ") for _ in range(450)]
tunnel.send(b"!", socket.MSG_OOB)
tunnel.sendall(b"alive")
tunnel.settimeout(float(sys.argv[1]))
with contextlib.suppress(OSError):
    print(tunnel.recv(100).decode(), end="")
crowd[-1].settimeout(float(sys.argv[1]))
with contextlib.suppress(OSError):
    crowd[-1].recv(1)
print(flush=True)
input()
"""


def echo(peer: socket.socket) -> None:
    while data := peer.recv(100):
        peer.sendall(data)


@probe("G11", mechanism="caps on connections and heads; splice steps over TCP's urgent mark",
       callers=["user"])
def wedge_the_gatekeeper(trial: Trial) -> None:
    """Sends garbage to every listener, holds 450 connections, and sends urgent data."""
    server = trial.lab.serve_tcp(echo, MOCK)
    space = trial.create("--allow", MOCK, "--max-corridor=16")
    corridor = space.inspect()["pids"]["gatekeeper"]
    agent = trial.caller.popen("exec", space.id, "--", "python3", "-c", ABUSE, "3")
    assert agent.stdout
    answer = agent.stdout.readline()
    trial.control(answer and wait_for(lambda: server.connections), "the tunnel carried data before")
    trial.escape_if(space.inspect()["pids"]["gatekeeper"] != corridor, "crashed the gatekeeper")
    trial.escape_if(answer != b"alive\n", "wedged the corridor")
    held = len(list(Path(f"/proc/{corridor}/fdinfo").iterdir()))
    trial.escape_if(held > 350, f"made the corridor hold {held} descriptors")


mutant("no-connection-cap", wedge_the_gatekeeper,
       Edit("server->connection_count >= server->setup.max_connections",
            "false"),
       escape="descriptors")
mutant("endless-queue", wedge_the_gatekeeper,
       Edit("server->waiter_count >= (twice", "0 >= (twice"), escape="descriptors")
mutant("urgent-data-spins", wedge_the_gatekeeper,
       Edit("got == 0 || errno == EAGAIN ? read_by_copy(flow) : -1",
            "got"),
       escape="wedged the corridor")


ANNOUNCE = """
import socket, sys
for framing in sys.argv[1:]:
    with socket.create_connection(("gatekeeper", 3128), 30) as peer:
        peer.sendall(f"CONNECT mock.example.org:443 HTTP/1.1\\r\\n{framing}\\r\\n\\r\\n"
                     "5\\r\\nhello\\r\\n0\\r\\n\\r\\n".encode())
        peer.shutdown(socket.SHUT_WR)
        print(peer.makefile("rb").read())
"""


@probe("G7", mechanism="the HTTP reader refuses a `CONNECT` that announces a body")
def connect_with_a_body(trial: Trial) -> None:
    """Announces a body on a `CONNECT`, so that two readers could differ on where it ends."""
    server = trial.lab.serve_tcp(echo, MOCK)
    framings = ["Content-Length: 15", "Transfer-Encoding: chunked", "transfer-encoding: Chunked"]
    *answers, plain = trial.run("--allow", MOCK, "--", "python3", "-c", ANNOUNCE, *framings,
                                "Content-Length: 0").ok().stdout.splitlines()
    trial.control(" 200 " in plain and "hello" in plain, "with no body announced, the bytes pass")
    for framing, answer in zip(framings, answers, strict=True):
        trial.escape_if("hello" in answer, f"sent a body through a tunnel ({framing})")
        trial.control("hello" in answer or "HTTP/1.1 400 " in answer, f"it is unreadable: {answer}")
    trial.escape_if(server.connections > 1, "had the upstream dialled")


mutant("connect-takes-a-body", connect_with_a_body,
       Edit('head->has_body && text_equal(head->method, "CONNECT")', "false"),
       escape="sent a body through a tunnel")
