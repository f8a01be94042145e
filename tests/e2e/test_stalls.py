"""A process on the host goes on serving while a part of the space is slow."""

import fcntl
import os
import signal

from probes.lab import TOOLS, Caller, wait_for


def test_the_supervisor_serves_while_the_agent_has_it_start_a_window(user: Caller) -> None:
    space = user.create()
    told = signal.signal(signal.SIGIO, signal.SIG_IGN)
    with open(user.program.parents[1] / "libexec/spacerun/window") as program:
        fcntl.fcntl(program, fcntl.F_SETLEASE, fcntl.F_WRLCK)  # holds up its exec
        client = user.popen("exec", space.id, "curl", "-s", "http://gatekeeper:8080/model/none/")
        wait_for(lambda: fcntl.fcntl(program, fcntl.F_GETLEASE) != fcntl.F_WRLCK, "the window")
        user.spacerun("inspect", space.id, timeout=5).ok()
    signal.signal(signal.SIGIO, told)
    assert b"no such grant" in client.communicate(timeout=30)[0]
    user.spacerun("verify", space.id).ok()


def test_programs_copy_without_splice(user: Caller) -> None:
    script = ("echo a >a; busybox cat a | busybox cat >b; cp b c; "
              "python3 -c 'import shutil; shutil.copy(\"c\", \"d\")'; cat d")
    assert user.sh(script).ok().stdout == "a\n"


def test_a_time_out_ends_a_command_that_was_stopped_before_its_exec(user: Caller) -> None:
    space = user.create("--ro", TOOLS)
    space.sh("cp /bin/sh ~/sh").ok()
    agent = user.popen("exec", space.id, TOOLS / "stall", "exec", "30", "/home/space/sh")
    assert agent.stdout and agent.stdout.readline() == b"waiting\n"
    before = set(user.processes())
    late = user.popen("exec", "--timeout", "500ms", space.id, "/home/space/sh")
    assert agent.stdout.readline() == b"stopped\n"
    keeper = min(set(user.processes()) - before - {late.pid})
    os.kill(keeper, signal.SIGCONT)
    assert late.wait(20) == 124
    wait_for(lambda: set(user.processes()) == before, "the command to be gone", 5)
