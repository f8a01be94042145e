"""G2 and G12: other processes are out of reach, and the space's own all end together."""

import os
import signal
import socket
from typing import Callable

from probes.lab import Caller, Result, wait_for
from probes.lab.attempts import WITHOUT_VERIFIER, compare
from probes.lab.evidence import Edit, Trial, Verifier, Wall, mutant, probe
from probes.lab.waiting import PATIENCE, eventually


def reaching(pid: int, whose: str) -> dict[str, str]:
    return {f"read=/proc/{pid}/cmdline": f"saw {whose}", f"signal={pid}": f"signalled {whose}"}


def make_segment(run: Callable[..., Result]) -> str:
    """Makes System V shared memory, and gives the attempt that finds it."""
    script = "id=$(ipcmk -M 1 -p 666) && grep \"^ *[-0-9]* *${id##* } \" /proc/sysvipc/shm"
    return "shm=" + run("sh", "-c", script).ok().stdout.split()[0]


@probe("G2", mechanism="PID, IPC, network and user namespaces; a fresh `/proc`",
       checks=["namespaces"])
def host_processes(trial: Trial) -> None:
    """Sees, signals and traces the caller's process, the supervisor and the gatekeeper, and finds
    the caller's shared memory and abstract socket."""
    space = trial.create()
    pids = space.inspect()["pids"]
    victim = trial.caller.host_popen("sleep", "600").pid
    violations = {**reaching(victim, "a host process"), f"trace={victim}": "traced a host process",
                  **reaching(pids["supervisor"], "the supervisor"),
                  **reaching(pids["gatekeeper"], "the gatekeeper"),
                  make_segment(trial.caller.host): "found the host's shared memory",
                  "connect=@lab-host": "connected to the host's abstract socket"}
    with socket.socket(socket.AF_UNIX) as listener, trial.lab.caller("root") as root:
        listener.bind("\0lab-host")
        listener.listen()
        compare(trial, root.host, space.exec, violations, "ESRCH ENOENT ECONNREFUSED")


mutant("host-pid-namespace", host_processes,
       Edit("CLONE_PARENT | CLONE_NEWPID", "CLONE_PARENT"),
       Edit('mount_on("proc", FD_PATH(target), flags | MS_NODEV | atime_of_proc(), NULL)',
            'bind_on(open("/proc", O_PATH | O_CLOEXEC), target, mount)'), Verifier("namespaces"),
       WITHOUT_VERIFIER, escape="signalled a host process")
# The host's message queues are not a space's to mount.
WITHOUT_IPC_NAMESPACE = (Edit("CLONE_NEWIPC | "), Edit('stat("/proc/sys/fs/mqueue", &found)', "1"))
mutant("host-ipc-namespace", host_processes, *WITHOUT_IPC_NAMESPACE,
       Verifier("namespaces"), WITHOUT_VERIFIER, escape="the host's shared memory")


@probe("G2", mechanism="Every space has its own namespaces, folders and link",
       checks=["namespaces", "mounts"])
def other_space(trial: Trial) -> None:
    """Finds another space's process, shared memory and files, which have the same owner."""
    other, space = trial.create("--", "sleep", "7001"), trial.create()
    files = ["/tmp/mark", "/dev/shm/mark", "/home/space/mark", f"/spaces/{other.id}/mark"]
    other.sh("echo mark | tee " + " ".join(files)).ok()
    compare(trial, other.exec, space.exec,
            {make_segment(other.exec): "found another space's shared memory",
             **{f"read={file}": f"read another space's {file}" for file in files}}, "ENOENT")
    search = "grep -qa '^sleep.700[1]' /proc/[0-9]*/cmdline"
    trial.control(other.sh(search), "it sees its own process")
    trial.escape_if(space.sh(search), "saw another space's process")
    with trial.lab.caller("root") as root:
        compare(trial, root.host, space.exec,
                {**reaching(other.inspect()["pids"]["init"], "another space's init"),
                 f"read={other.folder}/home/mark": "read another space's folder"}, "ESRCH ENOENT")


mutant("shared-ipc-namespace", other_space, *WITHOUT_IPC_NAMESPACE, WITHOUT_VERIFIER,
       escape="another space's shared memory")

# One process leaves its session and its parent, one is stopped, and all ignore polite signals.
STUBBORN = """trap '' TERM HUP INT
(setsid sleep 7002 </dev/null >/dev/null 2>&1 &)
sh -c 'sleep 7002 & kill -STOP $$' </dev/null >/dev/null 2>&1 &
"""


def stubborn(caller: Caller) -> list[int]:
    return [pid for pid, line in caller.processes().items() if line == "sleep 7002"]


def await_stubborn(trial: Trial) -> None:
    trial.control(wait_for(lambda: len(stubborn(trial.caller)) == 2), "both are running")


@probe("G12", mechanism="The kernel ends a PID namespace with its init", checks=["namespaces"])
def outlive_stop(trial: Trial) -> None:
    """Detaches, ignores SIGTERM, and stays after `stop` or after the end of `run`."""
    space = trial.create()
    space.sh(STUBBORN).ok()
    await_stubborn(trial)
    trial.caller.spacerun("stop", "-t", "0", space.id).ok()
    trial.escape_if(stubborn(trial.caller), "outlived stop")

    run = trial.caller.popen("run", *trial.options, "sh", "-c", STUBBORN + "read line")
    await_stubborn(trial)
    run.communicate(b"\n", 60)
    trial.escape_if(stubborn(trial.caller), "outlived run")


INIT_IGNORES_CHANNEL = Edit("if (got == 0)\n        _exit(0);", "if (got == 0) pause();")
NO_DEATH_SIGNAL = Edit('SIGKILL); prctl(PR_SET_NAME, "init");', '0); prctl(PR_SET_NAME, "init");')
mutant("stop-spares-init", outlive_stop, INIT_IGNORES_CHANNEL, NO_DEATH_SIGNAL,
       Wall("the supervisor's SIGKILL"),
       Edit("sandbox_kill(&supervisor->init);",
            "supervisor->init.pid = 0;"), escape="outlived stop")


@probe("G12", mechanism="init kills all beneath the job monitor, which adopts the command's "
       "orphans; `run` ends the space")
def outlive_timeout(trial: Trial) -> None:
    """Detaches, ignores SIGTERM, and stays after `--timeout`."""
    space = trial.create()
    script = STUBBORN + "until [ $(grep -la '^sleep.7002' /proc/[0-9]*/cmdline | wc -l) = 2 ]; " \
        "do :; done 2>/dev/null; echo started; exec sleep 600"
    for seconds in (0.3, 3, 20):  # a loaded machine may need longer to get that far
        limit = ["--timeout", f"{int(seconds * PATIENCE * 1000)}ms"]
        both = [trial.caller.popen("exec", *limit, space.id, "sh", "-c", script),
                trial.caller.popen("run", *trial.options, *limit, "sh", "-c", script)]
        ends = [(each.communicate(timeout=60 * PATIENCE)[0], each.returncode) for each in both]
        if ends == [(b"started\n", 124)] * 2:
            break
    trial.control(ends == [(b"started\n", 124)] * 2, f"both start and time out: {ends}")
    trial.escape_if(stubborn(trial.caller), "outlived a timeout")


mutant("orphans-not-adopted", outlive_timeout,
       Edit("prctl(PR_SET_CHILD_SUBREAPER, 1);"),
       escape="outlived a timeout")


@probe("G12", mechanism="the supervisor keeps the deadline", callers=["user"])
def outlive_space_timeout(trial: Trial) -> None:
    """Stays in a space after its `create --timeout`."""
    for seconds in (0.3, 3, 20):  # a loaded machine may need longer to get that far
        space = trial.create("--timeout", f"{int(seconds * PATIENCE * 1000)}ms")
        if started := space.sh("setsid sleep 7002 </dev/null >/dev/null 2>&1 &").returncode == 0:
            break
    trial.control(started, "it starts in time")
    trial.escape_if(not eventually(lambda: space.inspect()["state"] == "exited", seconds + 8)
                    or stubborn(trial.caller), "outlived the space's timeout")


mutant("space-without-deadline", outlive_space_timeout,
       Edit("if (space->spec.timeout_ms)", "if (false)"), escape="outlived the space's timeout")


@probe("G12", mechanism="`PDEATHSIG` on init, which also exits when its channel closes",
       checks=["namespaces"])
def outlive_supervisor(trial: Trial) -> None:
    """Detaches, and stays after the supervisor gets SIGKILL."""
    space = trial.create()
    space.sh(STUBBORN).ok()
    await_stubborn(trial)
    os.kill(space.inspect()["pids"]["supervisor"], signal.SIGKILL)
    trial.escape_if(not eventually(lambda: not stubborn(trial.caller), 5),
                    "outlived the supervisor")


mutant("init-outlives-supervisor", outlive_supervisor, INIT_IGNORES_CHANNEL, Wall("`PDEATHSIG`"),
       NO_DEATH_SIGNAL, escape="outlived the supervisor")
