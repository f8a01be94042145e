"""
The gatekeeper is distrusted. These tests stop one of its processes, take over its channel, and tell
the supervisor whatever they like. The layouts are those of gatekeeper/protocol.h.
"""

import contextlib
import ctypes
import itertools
import os
import queue
import random
import signal
import socket
import struct
import threading
from pathlib import Path
from typing import Iterator, Optional

import pytest
from wire import Wire, echo, is_dropped, read_all, read_until

from probes.lab import Caller, Lab, Space, network, wait_for

SOCKET, REFUSED = 0x100, 0x101
OPEN, END, CORRIDOR_NOTE = 0x200, 0x201, 0x202
DIAL, WINDOW_NOTE, STALE = 0x300, 0x302, 0x303
NOTE_REUSED = 8
PIDFD_GETFD, GATE_CHANNEL = 438, 3
MOCK = "mock.example.org"
OPTIONS = [f"--allow={MOCK}", "--allow=private.example.org",
           "--grant=id=m,upstream=https://api.example.org,header=x-api-key,command=echo real-key"]


def open_message(id: int, host: bytes, port: int = 443, kind: int = 0) -> bytes:
    return struct.pack("=IIHH256s", OPEN, id, kind, port, host)


class Usurper:
    def __init__(self, channel: socket.socket):
        self.channel = channel
        channel.settimeout(30)

    def ask(self, message: bytes) -> Optional[socket.socket]:
        self.channel.send(message)
        while True:
            answer, fds, _, _ = socket.recv_fds(self.channel, 1 << 16, 4)
            sockets = [socket.socket(fileno=fd) for fd in fds]
            kind, id = struct.unpack_from("=II", answer)
            if kind in (SOCKET, REFUSED) and id == struct.unpack_from("=I", message, 4)[0]:
                assert len(sockets) == (kind == SOCKET)
                return sockets[0] if sockets else None
            assert not sockets


@contextlib.contextmanager
def usurp(space: Space, process: str) -> Iterator[Usurper]:
    space.exec("curl", "-s", "http://gatekeeper:8080/", "https://unlisted.example.org/")  # it is up
    pid = space.inspect()["pids"][process]
    os.kill(pid, signal.SIGSTOP)
    wait_for(lambda: "(stopped)" in Path(f"/proc/{pid}/status").read_text(), "it to stop")
    pidfd = os.pidfd_open(pid)
    fd = ctypes.CDLL(None).syscall(PIDFD_GETFD, pidfd, GATE_CHANNEL, 0)
    os.close(pidfd)
    with socket.socket(fileno=fd) as channel:
        yield Usurper(channel)


def test_no_request_gets_a_socket_that_policy_refuses(lab: Lab, user: Caller) -> None:
    server = lab.serve_tcp(echo, MOCK)
    space = user.create(*OPTIONS)
    hosts = [MOCK, MOCK.upper(), f"{MOCK}.", f"x.{MOCK}", f"{MOCK}:443", f"{MOCK} ", "",
             f"api.example.org\0{MOCK}", "private.example.org", network.PUBLIC, server.address,
             "localhost", "a" * 255, "\x1b[2J\xff"]
    requests = itertools.product(hosts, (443, 80, 9099), range(3))
    given = []
    with usurp(space, "gatekeeper") as gate:
        for id, (host, port, kind) in enumerate(requests, 1):
            if peer := gate.ask(open_message(id, host.encode("latin-1"), port, kind)):
                with peer:
                    given.append((host, kind, peer.getpeername()))
    assert given == [(MOCK, kind, (server.address, 443)) for kind in (0, 1)]
    assert lab.web.requests() == [] and set(lab.dns.queries()) == {MOCK, "private.example.org"}
    assert "\x1b" not in user.spacerun("journal", space.id).ok().stdout


def test_the_window_gets_only_granted_upstreams_and_forges_no_record(user: Caller) -> None:
    space = user.create(*OPTIONS)
    with usurp(space, "window") as gate:
        gate.channel.send(struct.pack("=IHHII256s", WINDOW_NOTE, NOTE_REUSED, 443, 99, 1, b"x.org"))
        peers = [gate.ask(struct.pack("=III", DIAL, serial, serial)) for serial in range(1, 6)]
        upstream, = filter(None, peers)
        with upstream:
            assert upstream.getpeername() == (network.PUBLIC, 443)
            user.spacerun("revoke", space.id, "m").ok()
            with pytest.raises(BrokenPipeError):
                upstream.send(b"x")
        assert not any(gate.ask(struct.pack("=III", DIAL, 10 + n, n)) for n in range(1, 6))
    assert [each["host"] for each in space.journal() if each["decision"] == "allow"] == [
        "api.example.org"]


@pytest.mark.parametrize("how", ["disallow", "says it is done"])
def test_a_socket_is_cut_without_its_holders_help(lab: Lab, user: Caller, how: str) -> None:
    lab.serve_tcp(echo, MOCK)
    space = user.create(*OPTIONS)
    with usurp(space, "gatekeeper") as gate:
        peer = gate.ask(open_message(1, MOCK.encode()))
        assert peer
        with peer:
            peer.settimeout(30)
            peer.sendall(b"x")
            assert peer.recv(1) == b"x"
            if how == "disallow":
                user.spacerun("disallow", space.id, MOCK).ok()
            else:
                gate.channel.send(struct.pack("=IIHH", END, 1, 0, 0))
            assert is_dropped(peer)
            with pytest.raises(BrokenPipeError):
                peer.send(b"x")


def test_a_message_out_of_form_ends_the_gatekeeper_and_nothing_else(lab: Lab, user: Caller) -> None:
    server = lab.serve_tcp(echo, MOCK)
    space = user.create(*OPTIONS)
    good, draw = open_message(1, MOCK.encode()), random.Random(1)
    faults: list[tuple[str, bytes, list[int]]] = [
        ("gatekeeper", struct.pack("=III", DIAL, 1, 1), []),  # the other's right
        ("gatekeeper", struct.pack("=II", STALE, 1), []),
        ("window", good, []),
        ("gatekeeper", good, [0]),
        ("gatekeeper", good[:-1], []),
        ("gatekeeper", good + bytes(60000), []),
        ("gatekeeper", open_message(1, b"a" * 256), []),
        ("gatekeeper", b'{"op": "network.change", "mode": "open"}', []),
        ("gatekeeper", struct.pack("=I", CORRIDOR_NOTE) + draw.randbytes(268), []),
    ]
    for process, message, fds in faults:
        with usurp(space, process) as gate:
            socket.send_fds(gate.channel, [message], fds)
            assert is_dropped(gate.channel), message[:16]
        wait_for(lambda: not space.inspect()["gatekeeperRunning"], "the killed gatekeeper to exit")
        assert space.inspect()["state"] == "running"
        user.spacerun("start", space.id).ok()
    assert server.connections == 0 and space.inspect()["network"]["mode"] == "allowlist"
    assert sum(each["decision"] == "deny:broke-protocol" for each in space.journal()) == len(faults)
    with Wire(space) as wire:
        wire.tunnel(f"{MOCK}:443")


def test_one_that_never_reads_cannot_block_or_swell_the_supervisor(lab: Lab, user: Caller) -> None:
    lab.serve_tcp(echo, MOCK)
    space = user.create(*OPTIONS, "--max-tunnels=4")
    descriptors = Path(f"/proc/{space.inspect()['pids']['supervisor']}/fd")
    with usurp(space, "gatekeeper") as gate:
        before = len(list(descriptors.iterdir()))
        for id in range(1, 3000):
            gate.channel.send(open_message(id, MOCK.encode()))
            if id % 8 == 0:
                for old in range(id - 7, id + 1):
                    gate.channel.send(struct.pack("=IIHH", END, old, 0, 0))
        assert space.inspect()["gatekeeperRunning"]
        assert len(list(descriptors.iterdir())) < before + 20
        with pytest.raises((BrokenPipeError, ConnectionResetError)):
            for id in range(3000, 200000):
                gate.channel.send(open_message(id, b"no.example.org"))
    assert space.inspect()["state"] == "running"


def test_it_gets_one_request_to_a_parent_proxy_and_no_choice_of_host(lab: Lab,
                                                                     user: Caller) -> None:
    heard: queue.Queue[bytes] = queue.Queue()

    def parent(peer: socket.socket) -> None:
        head = read_until(peer)
        peer.shutdown(socket.SHUT_WR)
        heard.put(head + read_all(peer))

    lab.serve_tcp(parent, "proxy.example.org", 3128)
    space = user.create("--allow=api.example.org:80", env={"HTTPS_PROXY": "proxy.example.org:3128"})
    other = b"GET http://git.example.org/ HTTP/1.1\r\n\r\n"
    cases = [(other, b""), (b"CONNECT git.example.org:443 HTTP/1.1\r\n\r\n", b""),
             (b"GET /a HTTP/1.1\r\nHost: git.example.org\r\n\r\n" + other,
              b"GET http://api.example.org/a HTTP/1.1\r\nHost: api.example.org\r\n"
              b"Connection: close\r\n\r\n")]
    with usurp(space, "gatekeeper") as gate:
        for id, (sent, expected) in enumerate(cases, 1):
            peer = gate.ask(open_message(id, b"api.example.org", 80, kind=2))
            assert peer
            with peer:
                peer.settimeout(30)
                peer.sendall(sent)
                assert is_dropped(peer)
            gate.channel.send(struct.pack("=IIHH", END, id, 0, 0))
            assert heard.get(timeout=30) == expected


@pytest.mark.parametrize("flags", [0, socket.MSG_OOB])
def test_the_supervisor_takes_no_descriptor_with_a_request(lab: Lab, user: Caller,
                                                           flags: int) -> None:
    heard: queue.Queue[bytes] = queue.Queue()
    lab.serve_tcp(lambda peer: heard.put(peer.recv(4096)), "proxy.example.org", 3128)
    space = user.create("--allow=api.example.org:80", env={"HTTPS_PROXY": "proxy.example.org:3128"})
    with usurp(space, "gatekeeper") as gate, open(os.devnull) as file:
        peer = gate.ask(open_message(1, b"api.example.org", 80, kind=2))
        assert peer
        with peer:
            peer.settimeout(30)
            rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", file.fileno()))
            try:
                peer.sendmsg([b"\n"], [rights], flags)
            except OSError:
                pytest.skip("this kernel has no urgent bytes on Unix sockets")
            with contextlib.suppress(BrokenPipeError):
                peer.sendall(b"GET / HTTP/1.1\r\n\r\n")
            assert is_dropped(peer)
        gate.channel.send(struct.pack("=IIHH", END, 1, 0, 0))
        assert heard.get(timeout=30) == b""


def test_a_linger_time_on_its_socket_does_not_hold_the_supervisor(lab: Lab, user: Caller) -> None:
    over = threading.Event()
    lab.serve_tcp(lambda _: over.wait(60), MOCK)
    with usurp(user.create(*OPTIONS), "gatekeeper") as gate:
        peer = gate.ask(open_message(1, MOCK.encode()))
        assert peer
        with peer, contextlib.suppress(BlockingIOError):
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 60))
            while True:
                peer.send(bytes(1 << 16), socket.MSG_DONTWAIT)
        gate.channel.send(struct.pack("=IIHH", END, 1, 0, 0))
        assert gate.ask(open_message(2, b"no.example.org")) is None
    over.set()
