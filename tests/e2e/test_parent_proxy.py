"""Behind a company's proxy."""

import base64
import re
import socket
import threading
from typing import Optional
from urllib.parse import urlsplit

import pytest
from wire import REFUSED, Wire, read_all, read_exactly, read_until

from probes.lab import Caller, Lab, network
from probes.lab.authority import Authority

PASSWORD = "p@ss:word-9f2c"
CREDENTIAL = base64.b64encode(f"me:{PASSWORD}".encode())


class Parent:
    """It alone knows some names, opens no tunnel to port 80, and greets as ssh does on 22."""

    def __init__(self, lab: Lab):
        self.lab = lab
        self.asked: list[str] = []
        self.hosts = {"only.example.org": network.PUBLIC}
        lab.serve_tcp(self.serve, "proxy.example.org", 3128, address=network.PRIVATE)
        self.env: dict[str, Optional[str]] = {
            "HTTPS_PROXY": "http://me:p%40ss:word-9f2c@proxy.example.org:3128"}

    def serve(self, client: socket.socket) -> None:
        head = read_until(client)
        if b"\r\nProxy-Authorization: Basic " + CREDENTIAL + b"\r\n" not in head:
            client.sendall(b"HTTP/1.1 407 Who\r\ncontent-length: 0\r\n\r\n")
            return
        self.asked.append(head.split()[1].decode())
        if not head.startswith(b"CONNECT "):
            self.fetch(client, head)
            return
        host, _, port = self.asked[-1].rpartition(":")
        if port == "80":
            client.sendall(b"HTTP/1.1 403 No\r\ncontent-length: 0\r\n\r\n")
            return
        client.sendall(b"HTTP/1.0 200 OK\r\nVia: parent\r\n\r\n" + b"SSH-2.0" * (port == "22"))
        if port == "22":
            read_all(client)
            return
        self.join(client, host, int(port))

    def fetch(self, client: socket.socket, head: bytes) -> None:
        url = urlsplit(self.asked[-1])
        head = head.replace(f"http://{url.netloc}".encode(), b"", 1)
        self.join(client, url.netloc, 80, re.sub(rb"Proxy-Authorization: .*\n", b"", head))

    def join(self, client: socket.socket, host: str, port: int, first: bytes = b"") -> None:
        with socket.create_connection((self.hosts.get(host, host), port)) as server:
            server.sendall(first)
            threading.Thread(target=self.carry, args=[client, server], daemon=True).start()
            self.carry(server, client)

    @staticmethod
    def carry(source: socket.socket, sink: socket.socket) -> None:
        try:
            while data := source.recv(1 << 16):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)
        except OSError:
            pass


class Socks(Parent):
    def serve(self, client: socket.socket) -> None:
        def counted() -> bytes:
            return read_exactly(client, read_exactly(client, 1)[0])

        if read_exactly(client, 1) != b"\5":
            return
        if 2 in counted():
            client.sendall(b"\5\2")
            right = (read_exactly(client, 1), counted(), counted()) == (
                b"\1", b"me", PASSWORD.encode())
            client.sendall(b"\1\0" if right else b"\1\1")
            if not right:
                return
        else:
            client.sendall(b"\5\0")
        by_name = read_exactly(client, 4)[3] == 3
        host = counted().decode() if by_name else socket.inet_ntoa(read_exactly(client, 4))
        port = int.from_bytes(read_exactly(client, 2), "big")
        self.asked.append(f"{host}:{port}")
        client.sendall(b"\5\0\0\3\5proxy\0\0" + b"SSH-2.0" * (port == 22))
        if port != 22:
            self.join(client, host, port)


@pytest.fixture
def parent(lab: Lab) -> Parent:
    return Parent(lab)


def test_tunnels_plain_http_and_the_window_use_it(lab: Lab, user: Caller, parent: Parent) -> None:
    company = Authority("company authority")
    lab.serve_http(lambda request: request.reply("from the model\n"), "mock.example.org",
                   tls=company.issue("mock.example.org"))
    user.write("company.pem", company.path.read_text())
    result = user.sh(
        "curl -sf https://api.example.org/ http://git.example.org/ http://gatekeeper:8080/model/m"
        " && curl -sf --noproxy '*' https://api.example.org/ && cat /proc/[0-9]*/environ; true",
        "--allow=api.example.org", "--allow=git.example.org:80",
        "--grant=id=m,upstream=https://mock.example.org",
        env={**parent.env, "SSL_CERT_FILE": "company.pem"})
    assert parent.asked == ["api.example.org:443", "http://git.example.org/",
                            "mock.example.org:443", "api.example.org:443"]
    assert result.stdout.count("hello from the lab") == 3 and "from the model" in result.stdout
    assert "HTTPS_PROXY=http://gatekeeper:3128" in result.stdout
    assert "word-9f2c" not in result.stdout and CREDENTIAL.decode() not in result.stdout


def test_names_are_still_checked_here(user: Caller, parent: Parent) -> None:
    parent.hosts["hidden.example.org"] = network.PUBLIC
    space = user.create("--network=open", "--allow=only.example.org", "--allow=*.example.org",
                        "--allow=private.example.org", "--allow=git.example.org:22", env=parent.env)
    with Wire(space) as wire:
        for name in ("hidden.example.org", "private.example.org", "proxy.example.org"):
            assert read_all(wire.connect(f"{name}:443")) == REFUSED
        wire.tunnel("only.example.org:443")
        wire.tunnel("other.example.org:443")
        assert read_exactly(wire.tunnel("git.example.org:22"), 7) == b"SSH-2.0"
    assert parent.asked == ["only.example.org:443", f"{network.PUBLIC}:443", "git.example.org:22"]
    assert "word-9f2c" not in (space.folder / "record.json").read_text()


def test_no_proxy_and_loopback_go_direct(lab: Lab, user: Caller, parent: Parent) -> None:
    local = lab.serve_http(lambda request: request.reply(), port=0, where="host")
    user.run("--network=open", f"--grant=id=m,upstream=http://localhost:{local.port}", "--", "curl",
             "-sf", "--fail-early", "https://api.example.org/", "http://gatekeeper:8080/model/m",
             env={**parent.env, "no_proxy": "a.org, .example.org"}).ok()
    assert (parent.asked, len(local.requests)) == ([], 1)


@pytest.mark.parametrize("proxy, failure", [("proxy.example.org:3128", "EPROXY_407"),
                                            ("http://none.example.org", "EPROXY_UNRESOLVED"),
                                            ("http://proxy.example.org:9", "ECONNREFUSED")])
def test_a_parent_that_fails_is_never_gone_around(user: Caller, parent: Parent, proxy: str,
                                                  failure: str) -> None:
    with Wire(user.create("--network=open", env={"https_proxy": proxy})) as wire:
        assert read_all(wire.connect("api.example.org:443")).startswith(b"HTTP/1.1 502 ")
        assert wire.decisions()[-1] == ("corridor", "api.example.org", 443, f"failed:{failure}")


def test_a_parent_of_another_kind_is_an_error_only_where_it_matters(user: Caller) -> None:
    env = {"HTTPS_PROXY": "socks4://me:hunter2@proxy.example.org:1080"}
    user.run("--", "true", env=env).ok()
    refused = user.run("--json", "--network=open", "--", "true", env=env)
    assert refused.error["code"] == "invalid_proxy" and "hunter2" not in refused.stderr


def test_port_80_goes_as_plain_http_however_the_client_asks(lab: Lab, user: Caller,
                                                            parent: Parent) -> None:
    server = lab.serve_http(lambda request: request.reply(request.body), "mock.example.org", 80)
    parent.hosts["mock.example.org"] = server.address
    post = "curl -sf --data-binary @sent http://mock.example.org/a"
    ways = ["", "-H 'Transfer-Encoding: chunked'", "--proxytunnel", "--noproxy '*'",
            "--noproxy '*' --connect-to ::gatekeeper:8080 --request-target /model/m/a"]
    posts = " && ".join(f"{post} -H Expect: {how} | cmp - sent" for how in ways)
    user.sh(f"head -c 900000 /dev/urandom > sent && {posts}", "--allow=*.example.org:80",
            "--grant=id=m,upstream=http://mock.example.org", env=parent.env).ok()
    assert parent.asked[-2:] == ["mock.example.org:80", "http://mock.example.org/a"]
    assert parent.asked.count(f"http://{server.address}/a") == 4
    assert {request.headers["host"] for request in server.requests} == {"mock.example.org"}


@pytest.mark.parametrize("variable, url, host", [
    ("ALL_PROXY", "socks5h://me:p%40ss:word-9f2c@proxy.example.org:3128", "api.example.org"),
    ("https_proxy", "SOCKS5://proxy.example.org:3128/", network.PUBLIC)])
def test_a_socks_parent(lab: Lab, user: Caller, variable: str, url: str, host: str) -> None:
    parent = Socks(lab)
    space = user.create("--allow=api.example.org:80", "--allow=*.example.org",
                        "--allow=only.example.org:22",
                        "--grant=id=m,upstream=https://api.example.org", env={variable: url})
    result = space.sh("curl -sf http://api.example.org/ https://git.example.org/ "
                      "http://gatekeeper:8080/model/m/; env")
    assert result.stdout.count("hello from the lab") == 3 and "9f2c" not in result.stdout
    with Wire(space) as wire:
        assert read_exactly(wire.tunnel("only.example.org:22"), 7) == b"SSH-2.0"
        assert read_all(wire.connect("private.example.org:443")) == REFUSED
    assert parent.asked == [f"{host}:80", f"{network.PUBLIC}:443", f"{host}:443",
                            "only.example.org:22"]


def test_a_wrong_socks_password_is_named(lab: Lab, user: Caller) -> None:
    Socks(lab)
    env = {"all_proxy": "socks5h://me:wrong@proxy.example.org:3128"}
    with Wire(user.create("--network=open", env=env)) as wire:
        assert read_all(wire.connect("api.example.org:443")).startswith(b"HTTP/1.1 502 ")
        assert wire.decisions()[-1][3] == "failed:EPROXY_LOGIN"
