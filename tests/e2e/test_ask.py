"""--ask with no terminal: `requests` lists, and `allow` and `disallow` answer."""

import select
import socket
import struct

import pytest
from wire import CORRIDOR, ESTABLISHED, REFUSED, Wire, echo, read_all, read_exactly, read_until

from probes.lab import Caller, Lab, Space, wait_for
from probes.lab.projects import Project
from probes.lab.remote import serve_ssh

MOCK = "mock.example.org"
TARGET = f"{MOCK}:443"


def await_questions(space: Space, *expected: tuple[str, int, int]) -> None:
    wait_for(lambda: sorted((each["host"], each["port"], each["waiting"])
                            for each in space.requests()) == sorted(expected), str(expected))


def test_real_clients_wait_and_go_on(lab: Lab, caller: Caller) -> None:
    repository = lab.web.add_repository("app", {"file": "text"})
    policy = caller.write("policy.json", '{"ask": true}')
    script = f"""curl -fsS https://api.example.org/ & curl -fsS http://api.example.org/ &
        curl -fsS --noproxy '*' https://api.example.org/ & git clone -q {repository} && cat app/file
        wait"""
    run = caller.popen("run", "--policy", policy, "--name=web", "--", "sh", "-c", script)
    space = Space(caller, wait_for(lambda: caller.spacerun("requests", "--json").json())[0]["space"])
    await_questions(space, ("api.example.org", 443, 2), ("api.example.org", 80, 1),
                    ("git.example.org", 443, 1))
    shown = caller.spacerun("requests").ok()
    assert "api.example.org:80 " in shown.stdout and " web\n" in shown.stdout
    assert "spacerun allow" in shown.stderr and lab.dns.queries() == []
    assert caller.spacerun("requests", "--json", "--owner=another").json() == []
    caller.spacerun("allow", "web", "*.example.org", "api.example.org:80").ok()
    out, err = run.communicate(timeout=60)
    assert out.count(b"hello from the lab") == 3 and b"text" in out and b"refused" not in err


def test_each_answer(lab: Lab, user: Caller) -> None:
    server = lab.serve_tcp(echo, MOCK)
    lab.serve_tcp(echo, port=22, address=server.address)
    project = Project.make(user).path
    space = user.create("--ask", "--project", project)
    with Wire(space) as wire:
        wire.connect(TARGET).close()  # a client that gave up
        wire.expect(("corridor", MOCK, 443, "ask"), ("corridor", MOCK, 443, "deny:not-on-allowlist"))
        await_questions(space, (MOCK, 443, 0))
        assert user.spacerun("allow", "--once", "--json", space.id, MOCK).json()["network"] == {
            "mode": "allowlist", "domains": [], "ask": True}
        once = wire.tunnel(TARGET)

        ssh = wire.connect(f"{MOCK}:22")
        await_questions(space, (MOCK, 22, 1))
        assert user.spacerun("disallow", space.id, f"{MOCK}:22").ok().stderr == ""
        assert read_all(ssh) == REFUSED == read_all(wire.connect(f"{MOCK}:22"))
        once.sendall(b"ssh")
        assert read_exactly(once, 3) == b"ssh" and space.requests() == []

        always = wire.connect("git.example.org:443")
        await_questions(space, ("git.example.org", 443, 1))
        user.spacerun("allow", "--always", space.id, "git.example.org").ok()
        assert read_until(always) == ESTABLISHED
        profile, = user.home.glob(".config/spacerun/profiles/*@*.json")
        assert '"git.example.org"' in profile.read_text()
        wire.expect(("corridor", MOCK, 443, "ask:once"), ("corridor", MOCK, 22, "ask:declined"),
                    ("corridor", MOCK, 22, "deny:declined"),
                    ("corridor", "git.example.org", 443, "ask:allowed"))
    user.spacerun("stop", "-t", "0", space.id).ok()
    assert space.requests() == [] and space.inspect()["network"] == {
        "mode": "allowlist", "domains": ["git.example.org"], "ask": True, "declined": [f"{MOCK}:22"]}
    user.spacerun("start", space.id).ok()
    with Wire(space) as wire:
        assert read_all(wire.connect(f"{MOCK}:22")) == REFUSED
        again = wire.connect(TARGET)
        await_questions(space, (MOCK, 443, 1))
        assert "declined" not in user.spacerun("allow", "--json", space.id, f"{MOCK}:22",
                                               MOCK).json()["network"]
        assert read_until(again) == ESTABLISHED and wire.tunnel(f"{MOCK}:22")


def test_what_is_never_asked_about(user: Caller) -> None:
    space = user.create("--ask", "--deny=git.example.org",
                        "--grant=id=m,upstream=https://api.example.org")
    with Wire(space) as wire:
        for target in ("192.0.2.1:443", "[2001:db8::1]:443", "localhost:80", "intranet:443",
                       "auth.openai.com:443", "play.googleapis.com:443", "a.localhost:1"):
            assert read_all(wire.connect(target)) == REFUSED, target
        wire.connect("git.example.org:443")
        wire.send(CORRIDOR, b"GET https://api.example.org/ HTTP/1.1\r\n\r\n")
        wire.expect(("corridor", "git.example.org", 443, "deny:always-refused"))
        await_questions(space, ("api.example.org", 443, 1))
    assert space.requests()[0]["hasGrant"]
    assert "other keys" in user.spacerun("requests", space.id).ok().stderr
    plain = user.create()
    for words, cause in [(("--once", space.id, "git.example.org"), "is denied"),
                         (("--once", space.id, "*.example.org"), "no wildcard"),
                         (("--once", space.id, "10.0.0.1:80"), "is an address"),
                         (("--once", "--allow-private", space.id, MOCK), "cannot be combined"),
                         (("--always", space.id, MOCK), "has no project"),
                         (("--once", plain.id, MOCK), "--ask")]:
        assert cause in user.spacerun("allow", "--json", *words).error["message"]
    assert space.inspect()["network"]["domains"] == []


def test_a_watcher_wakes_as_questions_come_and_go(user: Caller) -> None:
    space = user.create("--ask")
    with Wire(space) as wire, socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as watch:
        watch.settimeout(30)
        watch.connect(str(space.folder / "socket"))
        watch.send(struct.pack("I", 1) + b'{"op": "watch-questions"}')
        assert b"result" in watch.recv(999) and watch.recv(9)
        wire.connect(TARGET)
        assert watch.recv(9)
        wire.connect(TARGET)
        await_questions(space, (MOCK, 443, 2))
        assert select.select([watch], [], [], 0)[0] == []
        user.spacerun("disallow", space.id, "*.example.org").ok()
        assert watch.recv(9) and space.requests() == []


def test_questions_and_services_on_another_machine(lab: Lab, user: Caller) -> None:
    port = lab.serve_http(lambda request: request.reply("far"), port=0, where="host").port
    with lab.caller("other") as far:
        host = ("--host", serve_ssh(lab, user, far).url)
        run = user.popen(*host, "run", "--ask", f"--service=80:{port}", "--project",
                         Project.make(user).path, "--",
                         "curl", "-fsS", "localhost", "https://api.example.org/")
        question, = wait_for(lambda: user.spacerun(*host, "requests", "--json").json())
        words = (question["space"], question["host"])
        assert "with --host" in user.spacerun(*host, "allow", "--always", *words).stderr
        user.spacerun(*host, "allow", "--once", *words).ok()
        assert run.communicate(timeout=60)[0].startswith(b"farhello from the lab")


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_a_hold_and_a_pass_end_and_the_question_stays(lab: Lab, user: Caller) -> None:
    lab.serve_tcp(echo, MOCK)
    space = user.create("--ask", "--deny=git.example.org")
    user.spacerun("allow", "--once", space.id, MOCK).ok()
    with Wire(space) as wire:
        kept = wire.tunnel(TARGET)
        for peer in [wire.connect(f"{name}.example.org:443") for name in ("git", "api")]:
            peer.settimeout(180)
            assert read_all(peer) == REFUSED
        wire.connect(TARGET)
        await_questions(space, ("api.example.org", 443, 0), (MOCK, 443, 1))
        kept.sendall(b"ssh")
        assert read_exactly(kept, 3) == b"ssh"
