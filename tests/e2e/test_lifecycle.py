"""create, start, stop, restart, rm, list and inspect, as a program relies on them."""

import json
import os
import re
import signal
import socket
import stat
from typing import Any

import pytest

from probes.lab import Caller, Lab, Space, wait_for

PREFIX = "openchamber.space"
SUMMARY = {"id", "name", "project", "created", "state", "stoppedIdle", "gatekeeperRunning",
           "orphans", "damaged", "missing",
           "projectName", "projectPath", "branch", "work", "waitingFiles", "heldQuestions",
           "exitCode"}
DETAILS = {"owner", "labels", "grade", "exitCode", "workdir", "limits", "network", "grants", "pids"}
ECHO_SERVER = """
import socket, sys
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
print("listening", flush=True)
while True:
    with server.accept()[0] as peer:
        peer.sendall(peer.makefile("rb").read().upper())
"""


def listed(caller: Caller, *options: str) -> dict[str, Any]:
    return {each["id"]: each for each in caller.spacerun("list", "--json", *options).json()}


def code_of(caller: Caller, verb: str, *arguments: str) -> str:
    result = caller.spacerun(verb, "--json", *arguments)
    assert result.returncode != 0, result
    assert set(result.error) == {"code", "message", "details"}
    return str(result.error["code"])


def await_exit(space: Space) -> Any:
    wait_for(lambda: space.inspect()["state"] == "exited", "the space to stop")
    return space.inspect()


def await_log(space: Space, text: str) -> None:
    wait_for(lambda: text in space.caller.spacerun("logs", space.id).ok().stdout, text)


def test_a_space_from_creation_to_removal(caller: Caller) -> None:
    made = caller.spacerun("create", "--json", "--name", "web", "--label", "team=a,b=c",
                           "--allow", "git.example.org", "-e", "GIVEN=yes").json()
    space = Space(caller, made["id"])
    assert re.fullmatch("[0-9a-f]{12}", space.id)
    assert set(made) >= SUMMARY | DETAILS and made == space.inspect()
    assert made["labels"] == {
        PREFIX: "true", f"{PREFIX}.id": space.id, f"{PREFIX}.role": "space", "team": "a,b=c",
        f"{PREFIX}.owner": "default", f"{PREFIX}.name": "web", f"{PREFIX}.created": made["created"]}
    assert (made["state"], made["gatekeeperRunning"], made["damaged"]) == ("running", True, False)
    assert made["network"] == {"mode": "allowlist", "domains": ["git.example.org"]}
    assert {made["pids"][part] for part in ("supervisor", "gatekeeper", "init")} <= set(
        caller.processes())
    assert listed(caller) == {space.id: {key: made[key] for key in SUMMARY}}
    assert stat.S_IMODE(caller.state.stat().st_mode) == 0o700
    assert caller.spacerun("verify", "--json", "web").json() == []
    assert space.sh("pwd; echo w > w; echo h > ~/h; echo t > /tmp/t").ok().stdout == (
        f"/spaces/{space.id}\n")

    caller.spacerun("stop", "web").ok()
    assert space.inspect()["state"] == "exited" and not space.inspect()["gatekeeperRunning"]
    wait_for(lambda: not caller.processes(), "every process to end")
    assert code_of(caller, "exec", "web", "true") == "space_not_running"
    assert caller.spacerun("stop", "--json", "web").json()["evidence"] == []

    for verb in ("start", "start", "restart"):
        caller.spacerun(verb, "web").ok()
        assert space.sh("cat w ~/h; ls /tmp; echo $GIVEN").ok().stdout == "w\nh\nyes\n"
    assert space.inspect()["pids"]["init"] != made["pids"]["init"]
    assert "hello" in space.exec("curl", "-sS", "https://git.example.org/").ok().stdout

    assert code_of(caller, "rm", "web") == "space_running"
    removal = caller.spacerun("rm", "-f", "--json", "web").json()
    assert len(removal["removed"]) == 1 and removal["failed"] == []
    assert caller.spacerun("rm", "--json", space.id).json() == {"removed": [], "failed": []}
    assert code_of(caller, "inspect", space.id) == "space_not_found"
    caller.assert_nothing_left()


def test_a_space_is_found_by_id_prefix_or_name(user: Caller) -> None:
    for id, name in (("aa0000000001", "twin"), ("ab0000000002", "twin"), ("cc0000000003", "one")):
        user.create("--no-start", "--id", id, "--name", name)
    for reference, id in (("aa", "aa0000000001"), ("one", "cc0000000003")):
        assert Space(user, reference).inspect()["id"] == id
    for reference in ("a", "twin"):
        refusal = user.spacerun("rm", reference)
        assert refusal.returncode == 1
        assert "aa0000000001" in refusal.stderr and "ab0000000002" in refusal.stderr
    assert code_of(user, "inspect", "") == "space_not_found"
    assert code_of(user, "inspect", "../spaces/aa0000000001") == "space_not_found"
    assert code_of(user, "create", "--id", "aa0000000001") == "space_name_taken"
    assert len(listed(user)) == 3 and not user.processes()


def test_an_owner_sees_and_touches_only_its_own(user: Caller) -> None:
    theirs = user.create("--owner", "install-a", "--name", "theirs")
    user.env["SPACERUN_OWNER"] = "install"
    assert listed(user) == {}
    for verb, *rest in (["inspect"], ["stop"], ["start"], ["rm", "-f"], ["exec", "true"], ["logs"],
                        ["verify"], ["connect"]):
        assert code_of(user, verb, theirs.id, *rest) == "space_not_ours"
    assert code_of(user, "inspect", "theirs") == "space_not_found"
    user.spacerun("prune").ok()
    assert listed(user, "--owner", "install-a")[theirs.id]["state"] == "running"


def test_labels_are_kept_as_given(user: Caller) -> None:
    name, created = 'a, b="c" é', "2026-01-02T03:04:05.000Z"
    space = user.create("--no-start", "--name", f"  {name} ", "--created", created,
                        "--label", f"{PREFIX}.project=225df3094012a213")
    entry = listed(user)[space.id]
    assert (entry["name"], entry["created"]) == (name, created)
    assert entry["project"] == "225df3094012a213"


@pytest.mark.parametrize("option, value, code", [
    ("--id", "ABCDEF012345", "invalid_space_id"),
    ("--id", "abc", "invalid_space_id"),
    ("--name", "  ", "invalid_space_name"),
    ("--name", "x" * 101, "invalid_space_name"),
    ("--name", "a\x1b[2Jb", "invalid_space_name"),
    ("--name", "a\u2028b", "invalid_space_name"),
    ("--owner", "a b", "invalid_owner"),
    ("--created", "yesterday", "invalid_created"),
    ("--label", f"{PREFIX}.project=xyz", "invalid_project"),
    ("--label", f"{PREFIX}.role=king", "invalid_role"),
    ("--project", " ", "invalid_project_directory"),
    ("--idle-stop", "soon", "invalid_option"),
    ("-p", "70000", "invalid_option"),
    ("--colour", "red", "usage"),
])
def test_a_bad_option_creates_nothing(user: Caller, option: str, value: str, code: str) -> None:
    assert code_of(user, "create", option, value) == code
    assert not user.state.exists()


def test_dockers_spellings(delegated: Caller) -> None:
    delegated.write("vars", "FROM_FILE=1\n")
    space = delegated.create("-m", "1g", "--pids-limit", "64", "--cpus", "1.5", "--label", "k=v",
                             "--env-file", "vars")
    delegated.create("--no-start", "--label", "k=other")
    limits = space.inspect()["limits"]
    assert (limits["memoryBytes"], limits["pids"], limits["cpus"]) == (1 << 30, 64, 1.5)
    table = delegated.spacerun("ps", "--filter", "label=k=v").ok().stdout.splitlines()
    assert len(table) == 2 and space.id in table[1]
    inside = delegated.spacerun("exec", "-it", "-w", "/tmp", "-e", "K=V", space.id, "sh", "-c",
                                "test -t 1 && echo $PWD $K $FROM_FILE")
    assert inside.ok().stdout.strip() == "/tmp V 1"
    assert delegated.spacerun("rm", "-f", *listed(delegated)).ok().stdout.count("\n") == 2
    delegated.assert_nothing_left()


def test_what_exec_exits_with(user: Caller) -> None:
    space = user.create()
    assert space.sh("exit 7").returncode == 7
    assert space.sh("kill -TERM $$").returncode == 143
    assert space.exec("no-such-program").returncode == 127
    assert space.exec("/etc/passwd").returncode == 126
    assert user.spacerun("exec", "nothing", "true").returncode == 125
    assert code_of(user, "exec", space.id) == "invalid_command"
    assert code_of(user, "exec", "--target", "host", space.id, "true") == "invalid_exec_target"
    late = user.spacerun("exec", "--json", "--timeout", "200ms", space.id, "sh", "-c",
                         "setsid sleep 601 & sleep 601")
    assert (late.returncode, late.error["code"]) == (124, "command_timeout")
    wait_for(lambda: "sleep 601" not in user.processes().values(), "its children to end")
    echoed = user.spacerun("exec", space.id, "echo", "--json", "--", "-h")
    assert echoed.ok().stdout == "--json -- -h\n"


def test_exec_ends_with_its_command_and_a_background_child_lives_on(user: Caller) -> None:
    assert user.create().sh("sleep 602 & echo started").ok().stdout == "started\n"
    wait_for(lambda: "sleep 602" in user.processes().values(), "the child")


def test_a_space_stops_with_its_main_process(caller: Caller) -> None:
    space = caller.create("--", "sh", "-c", "echo ran >> count; exit 3")
    assert await_exit(space)["exitCode"] == 3
    caller.spacerun("start", space.id).ok()
    await_exit(space)
    assert (space.folder / "work/count").read_text() == "ran\nran\n"


def test_a_main_process_that_cannot_run_is_rolled_back(user: Caller) -> None:
    assert code_of(user, "create", "--", "no-such-program") == "command_not_found"
    user.assert_nothing_left()


def test_a_space_outlives_the_terminal_that_made_it(user: Caller) -> None:
    terminal = user.host_pty("sh", "-c", "spacerun create; sleep 600")
    space = Space(user, terminal.expect("[0-9a-f]{12}")[0])
    terminal.close()
    terminal.process.wait(30)
    assert space.sh("echo alive").ok().stdout == "alive\n"


@pytest.mark.parametrize("trap, grace, stage, evidence", [
    ("echo saved > saved; exit", "1m", "signal-exit", ["process-signal"]),
    ("", "200ms", "process-tree-kill",
     ["process-signal", "signal-grace-expired", "process-tree-kill"]),
])
def test_stop_reports_its_evidence(user: Caller, trap: str, grace: str, stage: str,
                                   evidence: list[str]) -> None:
    space = user.create("--", "sh", "-c", f"trap '{trap}' TERM; echo ready; sleep 600 & wait")
    await_log(space, "ready")
    report = user.spacerun("stop", "--json", "-t", grace, space.id).json()
    assert report == {"stage": stage, "evidence": evidence}
    assert (space.folder / "work/saved").exists() == bool(trap)
    wait_for(lambda: not user.processes(), "every process to end")


def test_run_keeps_a_space_only_when_asked(user: Caller) -> None:
    user.sh("echo kept > file").ok()
    user.assert_nothing_left()
    result = user.sh("echo kept > file; exit 4", "--keep")
    (id, entry), = listed(user).items()
    assert (result.returncode, entry["state"]) == (4, "exited") and f"start {id}" in result.stderr
    user.spacerun("prune").ok()
    user.spacerun("start", id).ok()
    assert Space(user, id).exec("cat", "file").ok().stdout == "kept\n"


def serving(caller: Caller, port: int, *options: str) -> Space:
    space = caller.create(*options, "--", "python3", "-S", "-c", ECHO_SERVER, str(port))
    await_log(space, "listening")
    return space


def test_connect_passes_a_half_close(caller: Caller) -> None:
    space = serving(caller, 27600)
    text = "a line\n" * 300_000
    assert caller.spacerun("connect", space.id, input=text).ok().stdout == text.upper()
    refused = caller.spacerun("connect", space.id, "1234")
    assert refused.returncode == 1 and "1234" in refused.stderr


def test_a_published_port_lasts_as_long_as_the_space_runs(user: Caller) -> None:
    def shout() -> bytes:
        with socket.create_connection(("127.0.0.1", 18000), 30) as peer:
            peer.sendall(b"hello")
            peer.shutdown(socket.SHUT_WR)
            return peer.makefile("rb").read()

    space = serving(user, 3000, "-p", "18000:3000")
    assert shout() == b"HELLO"
    taken = user.spacerun("create", "-p", "18000:3000")
    assert taken.returncode == 1 and "18000" in taken.stderr and len(listed(user)) == 1
    user.spacerun("stop", space.id).ok()
    with pytest.raises(ConnectionRefusedError):
        shout()
    user.spacerun("start", space.id).ok()
    await_log(space, "listening\nlistening")
    assert shout() == b"HELLO"


def test_idle_stop_waits_for_an_exec_and_not_for_a_reader_of_logs(user: Caller) -> None:
    busy = user.create("--idle-stop", "1s")
    command = user.popen("exec", busy.id, "cat")
    idle = user.create("--idle-stop", "1500ms")
    reader = user.popen("logs", "-f", idle.id)
    assert await_exit(idle)["stoppedIdle"] and reader.wait(30) == 0
    assert command.communicate(b"still here", 30)[0] == b"still here"
    assert await_exit(busy)["stoppedIdle"]
    assert not user.spacerun("start", "--json", idle.id).json()["stoppedIdle"]


def test_a_space_that_outgrows_its_disk_is_stopped_and_keeps_its_files(caller: Caller) -> None:
    space = caller.create("--disk", "1m")
    space.sh("head -c 3000000 /dev/urandom > large")
    assert await_exit(space)["stopReason"] == "disk"
    caller.spacerun("cp", f"{space.id}:large", ".").ok()
    assert (caller.home / "large").stat().st_size > 1 << 20


@pytest.mark.parametrize("part", ["gatekeeper", "window"])
def test_start_revives_a_dead_gatekeeper(lab: Lab, caller: Caller, part: str) -> None:
    caller.env["KEY"] = "dummy-key"
    space = caller.create(
        "--allow", "git.example.org", "--grant",
        "id=m,upstream=https://api.example.org/v1,header=x-api-key,env=KEY", "--", "sleep", "600")
    fetch = "curl -fsS -m 20 https://git.example.org/ http://gatekeeper:8080/model/m/x"
    space.sh(fetch).ok()
    before = space.inspect()["pids"]
    os.kill(before[part], signal.SIGKILL)
    wait_for(lambda: listed(caller)[space.id]["damaged"], "the damage to show")
    entry = listed(caller)[space.id]
    assert (entry["state"], entry["gatekeeperRunning"]) == ("running", False)
    assert entry["missing"] == [f"openchamber-space-{space.id}-gatekeeper"]
    assert space.sh("curl -fsS -m 0.3 https://git.example.org/").returncode != 0

    revived = caller.spacerun("start", "--json", space.id).json()
    assert not revived["damaged"] and revived["pids"]["init"] == before["init"]
    assert list(caller.processes().values()).count("sleep 600") == 1
    assert "from the mock" in space.sh(fetch).ok().stdout
    assert caller.spacerun("verify", "--json", space.id).json() == []


def test_a_long_state_path(caller: Caller) -> None:
    home = caller.mkdir("h" * 200)
    del caller.env["SPACERUN_HOME"]
    caller.env["HOME"] = str(home)
    space = caller.create()
    assert space.sh("echo inside").ok().stdout == "inside\n"
    spaces = home / ".local/share/spacerun/spaces"
    assert json.loads((spaces / space.id / "record.json").read_text())
    caller.spacerun("rm", "-f", space.id).ok()
    assert not list(spaces.iterdir())
