"""Keys given with --host follow their source, and say so when they cannot."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path
from typing import Any, Iterator

import pytest
import releases
from test_remote import INQUISITIVE, Remote

from probes.lab import Caller, Lab, Space, wait_for
from probes.lab.remote import serve_ssh
from probes.lab.servers import Request

GRANT = "id=m,upstream=https://mock.example.org,header=x-api-key"
SPEND = ("curl", "-s", "http://gatekeeper:8080/model/m")
STALE = "may be out of date"
# Where no release has been built, a copy of this build stands in.
OTHER_BUILDS = [(each.built if each.built.exists() else None, side)
                for each in releases.RELEASES for side in ("client", "server")]


class Setting:
    """An upstream that answers with the key's ordinal, or 401 for one that has been retired."""

    def __init__(self, lab: Lab, remote: Remote) -> None:
        self.remote, self.retired = remote, set[str]()
        self.source = remote.near.write("token", "key-1")
        lab.serve_http(self.answer, "mock.example.org")

    def answer(self, request: Request) -> None:
        key = request.headers["x-api-key"]
        request.reply(*(("retired", 401) if key in self.retired else (key[-1], 200)))

    def rotate(self, key: str) -> None:
        self.retired.add(self.source.read_text())
        self.source.write_text(key)

    def create(self, source: str = "file=token") -> Space:
        """As its account on the ssh server has it, which attaches no ssh client."""
        return Space(self.remote.far, self.remote.create("--grant", f"{GRANT},{source}"))

    def lenders(self) -> list[Path]:
        return list(self.remote.far.state.glob("lenders/[!.]*"))

    def attach(self, *words: str) -> "subprocess.Popen[Any]":
        before = len(self.lenders())
        command = self.remote.near.popen(*self.remote.words(*words))
        wait_for(lambda: len(self.lenders()) > before, "the command to attach")
        return command


@pytest.fixture
def keys(lab: Lab, user: Caller) -> Iterator[Setting]:
    with lab.caller("other") as far:
        user.home.chmod(0o700)
        yield Setting(lab, Remote(user, far, *serve_ssh(lab, user, far)))


@pytest.mark.parametrize("source", ["file=token", "command=cat token"])
def test_a_short_exec_gets_the_new_key(keys: Setting, source: str) -> None:
    space = keys.create(source)
    keys.rotate("key-2")
    result = keys.remote("exec", space.id, *SPEND).ok()
    assert (result.stdout, result.stderr, keys.lenders()) == ("2", "", [])


@pytest.mark.parametrize("words", ["exec ID cat", "journal -f ID", "logs -f ID",
                                   "dispatch --listen 127.0.0.1:7070 --token-file BEARER"])
def test_any_attached_command_lends(keys: Setting, words: str) -> None:
    space = keys.create()
    bearer = space.caller.write("bearer", "dummy-token-of-some-length-0123456789", 0o600)
    command = keys.attach(*words.replace("ID", space.id).replace("BEARER", str(bearer)).split())
    for ordinal in "23":
        keys.rotate(f"key-{ordinal}")
        assert space.exec(*SPEND).stdout == ordinal
    command.kill()
    wait_for(lambda: not keys.lenders(), "its socket to go")
    wait_for(lambda: not any("--host" in line for line in keys.remote.near.processes().values()),
             "its reader of keys to end")


def test_with_nothing_attached_staleness_is_told_and_the_next_exec_ends_it(keys: Setting) -> None:
    created = keys.remote("create", "--grant", f"{GRANT},file=token").ok()
    assert "only while a command from this machine" in created.stderr
    space = Space(keys.remote.far, created.stdout.strip())
    assert STALE not in keys.remote("inspect", space.id).ok().stderr
    keys.rotate("key-2")
    assert [space.exec(*SPEND).stdout for _ in range(2)] == ["retired"] * 2
    assert [each["decision"] for each in space.journal()].count("failed:key-not-renewed") == 1
    assert STALE in keys.remote("inspect", space.id).ok().stderr

    keys.source.unlink()
    assert STALE in keys.remote("exec", space.id, "true").ok().stderr
    keys.remote.near.write("token", "key-3")
    keys.retired.clear()  # so no 401 asks for it
    result = keys.remote("exec", space.id, *SPEND)
    assert (result.stdout, result.stderr) == ("3", "")
    assert STALE not in keys.remote("inspect", space.id).ok().stderr


def test_start_renews_a_running_space_but_not_a_grant_that_was_replaced(keys: Setting) -> None:
    space = keys.create()
    init = space.inspect()["pids"]["init"]
    keys.source.write_text("key-2")
    keys.remote("start", space.id).ok()
    assert (space.exec(*SPEND).stdout, space.inspect()["pids"]["init"]) == ("2", init)
    other = {"id": "m", "upstream": "https://mock.example.org", "header": "x-api-key",
             "secret": "key-7"}
    space.caller.spacerun("exec", "--target=gatekeeper", space.id, "--", "curl", "-fsS",
                          "-d", json.dumps(other), "http://127.0.0.1:9099/grants").ok()
    keys.remote("start", space.id).ok()
    assert space.exec(*SPEND).stdout == "7"


def test_a_space_that_was_started_there_gets_its_key_at_the_next_exec(keys: Setting) -> None:
    space = keys.create()
    space.caller.spacerun("restart", space.id).ok()
    assert space.inspect()["grants"][0]["state"] == "needs-access"
    assert keys.remote("exec", space.id, *SPEND).stdout == "1"


def test_a_slow_command_holds_up_no_stream(keys: Setting) -> None:
    space = keys.create("command=[ -p gate ] && cat gate; cat token")
    command = keys.attach("exec", space.id, "cat")
    keys.remote.near.host("mkfifo", "gate").ok()
    keys.rotate("key-2")
    spender = space.caller.popen("exec", space.id, *SPEND)
    with open(keys.remote.near.home / "gate", "w"):
        assert command.stdin and command.stdout
        os.write(command.stdin.fileno(), b"alive\n")
        assert command.stdout.readline() == b"alive\n"
    assert spender.communicate(timeout=30)[0] == b"2"


def test_lenders_that_are_dead_or_stuck_or_lack_the_key_are_passed_over(keys: Setting) -> None:
    space = keys.create()
    for number in (signal.SIGKILL, signal.SIGSTOP):
        before = set(space.caller.processes())
        keys.attach("journal", "-f", space.id)
        os.kill(min(pid for pid, line in space.caller.processes().items()
                    if pid not in before and line.endswith("spacerun --serve-ssh")), number)
    keys.attach("run", "cat")
    keys.rotate("key-2")
    spender = space.caller.popen("exec", space.id, *SPEND)
    wait_for(lambda: len(keys.lenders()) == 2, "the dead one's socket to go")
    keys.attach("exec", space.id, "cat")
    assert spender.communicate(timeout=60)[0] == b"2"


def test_a_suspended_client_is_passed_over_and_lends_once_it_goes_on(keys: Setting) -> None:
    space = keys.create()
    clients = {}
    for _ in range(2):
        command = keys.attach("journal", "-f", space.id)
        clients[next(path for path in keys.lenders() if path not in clients)] = command
    asked_first, other = (clients[path] for path in keys.lenders())
    asked_first.send_signal(signal.SIGSTOP)
    keys.rotate("key-2")
    assert space.exec(*SPEND).stdout == "2"
    other.kill()
    asked_first.send_signal(signal.SIGCONT)
    keys.rotate("key-3")
    assert space.exec(*SPEND).stdout == "3"


def test_a_key_keeps_its_name_when_the_clients_id_is_lost(keys: Setting) -> None:
    space = keys.create()
    [id] = keys.remote.near.state.glob("remote/*/id")
    id.write_text("")
    keys.create()
    assert len(id.read_text()) == 32
    keys.rotate("key-2")
    assert keys.remote("exec", space.id, *SPEND).stdout == "2"


@pytest.mark.parametrize("prefix,side", OTHER_BUILDS)
def test_keys_pass_between_builds(lab: Lab, keys: Setting, prefix: Path | None, side: str) -> None:
    releases.install(prefix or lab.prefix)
    remote, old = keys.remote, releases.PREFIX / "bin/spacerun"
    client, url = ((old, remote.url) if side == "client"
                   else (remote.near.program, f"{remote.url}{old}"))

    def call(*words: str) -> str:
        return remote.near.host(client, "--host", url, *words).ok().stdout.strip()

    id = call("create", "--grant", f"{GRANT},file=token")
    assert call("exec", id, *SPEND) == "1"
    keys.rotate("key-2")
    call("restart", id)
    assert call("exec", id, *SPEND) == "2"
    keys.rotate("key-3")
    remote("restart", id).ok()
    assert remote("exec", id, *SPEND).stdout == "3"


def test_the_far_end_borrows_only_what_the_command_lends(keys: Setting) -> None:
    remote = keys.remote
    # This one sends the question as a key's name, and prints what comes back.
    borrowing = INQUISITIVE.replace("send(10,", "send(12,").replace("kind != 4", "kind != 12")
    programs = {"asks": INQUISITIVE, "borrows": borrowing}

    def got(name: str, *words: str) -> set[str]:
        found = set()
        for program, text in programs.items():
            path = remote.far.write(program, text, 0o755)
            remote.far.write(f"{program}.question", name if program == "borrows"
                             else json.dumps({"op": "secret", "name": name}))
            out = remote.near.spacerun("--host", f"{remote.url}{path}", *words).ok().stdout
            found.add(out if program == "borrows" else json.loads(out)["result"] or "")
        return found

    remote.near.env["KEY"] = "from-a-variable"
    lent, fixed = (json.loads((keys.create(source).folder / "record.json").read_text())
                   ["network"]["grants"][0]["env"][0] for source in ("file=token", "env=KEY"))
    assert got(lent, "exec", "any", "true") == {"key-1"}
    assert got(lent, "run", f"--grant={GRANT},file=token", "true") == {"key-1"}
    assert got(lent, "run", "true") == {""}
    for name in (fixed, fixed.replace("SENT_", "SENT_LENT_"), lent[:-1], f"{lent}/.", "KEY"):
        assert got(name, "exec", "any", "true") == {""}
    del programs["borrows"]
    assert got(lent, "list") == got(lent, "logs", "any") == {""}


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_a_key_is_read_again_with_no_401(keys: Setting) -> None:
    space = keys.create()
    keys.attach("journal", "-f", space.id)
    keys.source.write_text("key-2")
    assert space.exec(*SPEND).stdout == "1"
    time.sleep(170)
    wait_for(lambda: space.exec(*SPEND).stdout == "2", "the next reading", 60)
