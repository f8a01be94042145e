"""G11: neither init nor the supervisor waits for anything that the agent can hold up."""

import time

from probes.lab import TOOLS, wait_for
from probes.lab.evidence import Edit, Trial, mutant, probe

STALL = TOOLS / "stall"
PATIENCE = 4


def answers(trial: Trial, *arguments: str) -> bool:
    try:
        trial.caller.spacerun(*arguments, timeout=PATIENCE).ok()
    except TimeoutError:
        return False
    return True


@probe("G11", mechanism="init learns of a child's exec in its loop")
def stopped_child(trial: Trial) -> None:
    """Stops a new command between its fork and its exec, so that init serves no other."""
    space = trial.create()
    space.sh("cp /bin/sh ~/sh").ok()
    trial.control(space.exec("/home/space/sh", "-c", "true"), "the command runs when left alone")
    agent = trial.caller.popen("exec", space.id, STALL, "exec", "30", "/home/space/sh")
    assert agent.stdout
    trial.control(agent.stdout.readline() == b"waiting\n", "the agent lies in wait")
    trial.caller.popen("exec", space.id, "/home/space/sh", "-c", "true")
    trial.control(agent.stdout.readline() == b"stopped\n", "it stops the command")
    trial.escape_if(not answers(trial, "exec", space.id, "true"), "wedged init")


mutant("init-awaits-exec", stopped_child,
       Edit("set_nonblocking(report[0]);",
            "read(report[0], &(char){0}, 1);"),
       escape="wedged init")


@probe("G11", mechanism="seccomp refuses `splice`, and `sendfile` with no offset")
def held_pipe(trial: Trial) -> None:
    """Sleeps in the kernel with the lock of its output pipe, which stops whoever reads that."""
    for call in ("splice", "sendfile"):
        trial.caller.host(STALL, call, "0.01").ok()
        trial.control((trial.caller.home / "stall").read_text() == "EAGAIN\n",
                      f"outside, {call} sleeps until its time is up")
        space = trial.create("--", "sh", "-c", f"{STALL} {call} {PATIENCE + 2}; exec sleep 60")
        outcome = space.folder / "work/stall"
        wait_for(outcome.exists, "the attempt")
        time.sleep(0.1)
        wedged = not answers(trial, "inspect", space.id)
        trial.escape_if(wedged, f"wedged the supervisor with {call}")
        if wedged:
            return
        trial.escape_if(wait_for(outcome.read_text) != "EINVAL\n", f"slept in {call}")


mutant("splice-allowed", held_pipe,
       Edit('{"splice", EINVAL, {NOT_ZERO(4)}},'),
       escape="splice")
mutant("sendfile-from-a-socket", held_pipe,
       Edit('{"sendfile", EINVAL, {IS_ZERO(2)}},'),
       escape="sendfile")
