"""What is left when a command ends: its space, its last output, and the caller's input."""

import signal
import subprocess

import pytest

from probes.lab import Caller, Space, wait_for
from probes.lab.projects import Project

# The filter is slow to start, as tee is on a busy machine.
THROUGH_TEE = ("bash", "-c", "exec > >(sleep 0.1; tee log); echo first; echo last")


def attached_run(caller: Caller, *options: str) -> tuple["subprocess.Popen[bytes]", Space]:
    run = caller.popen("run", "--name", "it", *options, "sh", "-c",
                       "echo work > ~/file; echo ready; cat")
    assert run.stdout and run.stdout.readline() == b"ready\n"
    return run, Space(caller, Space(caller, "it").inspect()["id"])


@pytest.mark.parametrize("option", ["-T", "--rm", "--keep"])
def test_a_restart_takes_the_space_from_its_run(caller: Caller, option: str) -> None:
    for _ in range(3):
        run, space = attached_run(caller, option)
        caller.spacerun("restart", space.id, timeout=20).ok()
        assert run.wait(10) == 143 and b"restarted" in run.communicate()[1]
        assert space.sh("cat ~/file").ok().stdout == "work\n"
        caller.spacerun("stop", space.id).ok()
        caller.spacerun("prune").ok()
        assert (space.folder / "home/file").exists()
        caller.spacerun("rm", space.id).ok()


@pytest.mark.parametrize("then", [[], ["stop"]])
def test_a_start_that_succeeds_is_not_undone_by_a_late_run(user: Caller, then: list[str]) -> None:
    run, space = attached_run(user)
    run.send_signal(signal.SIGSTOP)
    for verb in ("stop", "start", *then):
        user.spacerun(verb, space.id).ok()
    run.send_signal(signal.SIGCONT)
    run.wait(10)
    user.spacerun("prune").ok()
    assert space.inspect()["state"] == ("exited" if then else "running")


def test_a_run_that_is_only_stopped_or_revived_removes_its_space(user: Caller) -> None:
    run, space = attached_run(user)
    user.spacerun("start", space.id).ok()
    user.spacerun("stop", space.id).ok()
    assert run.wait(10) == 143
    user.assert_nothing_left()


def test_the_last_output_passes_a_filter_that_outlives_the_command(caller: Caller) -> None:
    space = caller.create()
    for verb in (["run"], ["exec", space.id]):
        assert caller.spacerun(*verb, *THROUGH_TEE).ok().stdout == "first\nlast\n"


def test_the_last_output_reaches_a_terminal(user: Caller) -> None:
    terminal = user.pty("run", *THROUGH_TEE)
    assert terminal.wait() == 0 and terminal.output.split() == ["first", "last"]


def test_the_last_output_reaches_the_log(user: Caller) -> None:
    space = user.create("--", *THROUGH_TEE)
    wait_for(lambda: space.inspect()["state"] == "exited", "the space to stop")
    assert user.spacerun("logs", space.id).ok().stdout == "first\nlast\n"
    assert space.inspect()["exitCode"] == 0


def test_the_last_output_waits_for_a_slow_reader(user: Caller) -> None:
    script = "spacerun run bash -c 'exec > >(cat); head -c 190000 /dev/zero' | (sleep 1; wc -c)"
    assert user.host("sh", "-c", script).ok().stdout == "190000\n"


@pytest.mark.parametrize("writer", ["yes", "while echo; do sleep 0.05; done"])
def test_a_writer_in_the_background_does_not_hold_the_end(user: Caller, writer: str) -> None:
    assert user.sh(f"{writer} & exit 3", timeout=20).returncode == 3


def test_a_named_run_on_a_terminal_keeps_its_space(caller: Caller) -> None:
    terminal = caller.pty("run", "--name", "talk", "sh", "-c", "echo said > ~/chat; exit 3")
    assert terminal.wait() == 3
    caller.spacerun("prune").ok()
    id = Space(caller, "talk").inspect()["id"]
    start, enter, remove = terminal.output.splitlines()[1:]
    assert f"kept space {id} (talk)" in terminal.output

    second = caller.pty("run", "--name", "talk", "true")
    assert second.wait() == 125 and start in second.output and remove in second.output
    caller.host("sh", "-c", start).ok()
    assert caller.host("sh", "-c", enter, input="cat ~/chat").ok().stdout == "said\n"
    caller.host("sh", "-c", remove).ok()
    caller.assert_nothing_left()


def test_a_named_run_keeps_ignored_output_and_outlasts_its_terminal(user: Caller) -> None:
    project = Project.make(user).path
    terminal = user.pty("run", "--name", "a", "--project", project, "sh", "-c", "echo x >out.log")
    assert terminal.wait() == 0 and "spacerun start" in terminal.output
    terminal = user.pty("run", "--name", "b", "sh", "-c", "echo x >out.log; echo ready; cat")
    terminal.expect("ready")
    terminal.process.kill()
    wait_for(lambda: not user.processes(), "the space to stop")
    user.spacerun("prune").ok()
    assert len(list(user.state.glob("spaces/*/work/**/out.log"))) == 2


def test_every_other_run_removes_its_space(user: Caller) -> None:
    assert user.pty("run", "true").wait() == 0
    assert user.pty("run", "--name", "a", "--rm", "true").wait() == 0
    assert user.pty("run", "--name", "a", "no-such-program").wait() == 127
    user.run("--name", "a", "-t", "true").ok()
    user.assert_nothing_left()
    user.create("--name", "a", "--no-start")
    user.run("--name", "a", "true").ok()


@pytest.mark.parametrize("verb", ["run -n", "exec -n it"])
def test_n_leaves_the_input_to_the_caller(user: Caller, verb: str) -> None:
    user.create("--name", "it")
    loop = f"seq 3 | while read x; do spacerun {verb} sh -c \"cat; echo got $x\"; done"
    assert user.host("sh", "-c", loop).ok().stdout == "got 1\ngot 2\ngot 3\n"
    terminal = user.host_pty("sh", "-c", f"spacerun {verb} cat; read x; echo then $x")
    terminal.send("typed\n")
    terminal.expect("then typed")
    assert "-n, --no-stdin" in user.spacerun(verb.split()[0], "--help").ok().stdout
