"""The default limits leave room for ordinary work, and a limit that is reached is named."""

import pytest

from probes.lab import wait_for

THREADS = """
import sys, threading
go = threading.Event()
threading.stack_size(1 << 18)
for _ in range(int(sys.argv[1])):
    threading.Thread(target=go.wait, daemon=True).start()
"""
PYTHON = ("/usr/bin/python3", "-SIc")


def reached(space):
    return [each["flag"] for each in space.inspect()["limitsReached"]]


def test_ordinary_work_fits_the_defaults_and_hears_nothing(caller):
    assert caller.run(*PYTHON, THREADS, "900").ok().stderr == ""
    result = caller.sh("fallocate -l 1100m /tmp/a && rm /tmp/a && fallocate -l 300m /dev/shm/a")
    assert result.ok().stderr == ""


def test_many_short_processes_are_not_taken_for_the_limit(user):
    result = user.sh("for i in $(seq 700); do /bin/true; done; exit 3", "--pids-limit", "600")
    assert (result.returncode, result.stderr) == (3, "")


@pytest.mark.parametrize("limit, command, words", [
    ("--pids-limit=30", (*PYTHON, THREADS, "60"), "30 processes and threads"),
    ("--pids-limit=30", ("sh", "-c", "for i in $(seq 60); do sleep 2 & done"), "30 processes"),
    ("--tmp-size=1m", ("sh", "-c", "head -c 2m /dev/zero >/tmp/a; true"), "1.0 MiB of /tmp"),
    ("--tmp-size=1m", ("sh", "-c", "cat /dev/zero >/tmp/a; sleep .3; rm /tmp/a"), "of /tmp"),
    ("--tmp-size=4k", ("sh", "-c", "cd /tmp; touch $(seq 2000)"), "of /tmp"),
    ("--shm-size=2m", ("sh", "-c", "cat /dev/zero >/dev/shm/a"), "2.0 MiB of /dev/shm")])
def test_run_exec_and_inspect_name_the_limit(caller, limit, command, words):
    flag = limit.partition("=")[0]
    space = caller.create(limit)
    assert reached(space) == []
    for result in (caller.run(limit, "--", *command), space.exec(*command)):
        last = result.stderr.splitlines()[-1]
        assert words in last and last.endswith(flag), result
    assert reached(space) == [flag]
    caller.spacerun("stop", "-t", "0", space.id).ok()
    assert reached(space) == [flag]
    caller.spacerun("start", space.id).ok()
    assert reached(space) == []


def test_a_command_hears_only_of_what_happened_while_it_ran(delegated):
    space = delegated.create("-m", "16m")
    hidden = space.sh("/usr/bin/python3 -c \"b'x' * (64 << 20)\" 2>/dev/null; true")
    assert "ran out of memory, at 16.0 MiB" in hidden.ok().stderr and "--memory" in hidden.stderr
    assert space.exec("false").stderr == ""
    assert reached(space) == ["--memory"]


def test_a_limit_is_named_on_a_terminal_and_under_a_time_out(user):
    user.pty("run", "--tmp-size=1m", "sh", "-c", "cat /dev/zero >/tmp/a").expect("with --tmp-size")
    space = user.create("--pids-limit=30")
    result = user.spacerun("exec", "--timeout=60s", space.id, *PYTHON, THREADS, "60")
    assert result.stderr.endswith("--pids-limit\n")


def test_inspect_names_what_a_main_command_ran_into(user):
    space = user.create("--tmp-size=1m", "--", "sh", "-c", "sleep .2; cat /dev/zero >/tmp/a")
    wait_for(lambda: space.inspect()["state"] == "exited", "the end")
    assert space.inspect()["limitsReached"] == [
        {"limit": "tmp", "flag": "--tmp-size", "certain": True}]


def test_connections_past_the_queue_are_named(user):
    script = ("import socket; peers = [socket.create_connection(('gatekeeper', 3128)) "
              "for _ in range(260)]; peers[-1].recv(1); import time; time.sleep(.3)")
    result = user.run("--max-corridor=1", *PYTHON, script)
    assert "connections to the corridor than it may; raise that limit with --max-corridor" in (
        result.stderr)
