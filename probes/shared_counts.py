"""What the kernel keeps for each host user, and an ordinary user's space shares with that user."""

import platform
import resource
import subprocess
from typing import IO

from probes.lab.evidence import Edit, Trial, mutant, probe

PYTHON = "/usr/bin/python3"
ADD_KEY = {"x86_64": 248, "aarch64": 217}[platform.machine()]

# Each of these takes what it can, up to a bound, says how many, and holds on until its input ends.
WATCHERS = """
import ctypes, sys
taken = sum(ctypes.CDLL(None).inotify_init() >= 0 for _ in range(int(sys.argv[1])))
print(taken, flush=True); sys.stdin.read()
"""
PARKED = """
import socket, sys
ends, taken = socket.socketpair(), 0
try:
    while taken < 2400:
        socket.send_fds(ends[0], [b"x"], [1] * 20); taken += 20
except OSError:
    pass
print(taken, flush=True); sys.stdin.read()
"""
KEY_HOLDER = f"""
import ctypes, sys
print(ctypes.CDLL(None).syscall({ADD_KEY}, b"user", b"lab-dummy", b"x", 1, -2), flush=True)
sys.stdin.read()
"""


def number_from(stream: IO[bytes] | None) -> int:
    assert stream
    return int(stream.readline() or 0)


@probe("G11", mechanism="a space gets half of the user's inotify quota", callers=("user",))
def inotify_quota(trial: Trial) -> None:
    """Takes every inotify instance that it can."""
    with open("/proc/sys/fs/inotify/max_user_instances") as setting:
        quota = min(int(setting.read()), 8192)
    holder = trial.caller.popen("exec", trial.create().id, PYTHON, "-c", WATCHERS, str(quota))
    trial.control(number_from(holder.stdout) > 0, "the space can watch files")
    left = trial.caller.host(PYTHON, "-c", WATCHERS, "1").ok().stdout
    trial.escape_if(left.strip() == "0", "left the user no inotify instance")


@probe("G11", mechanism="a space gets half of spacerun's descriptor limit", callers=("user",))
def parked_descriptors(trial: Trial) -> None:
    """Parks descriptors in a socket, which count against all of the user's processes."""
    def with_small_limit(*arguments: str) -> "subprocess.Popen[bytes]":
        return trial.caller.popen(*arguments, preexec_fn=lambda: resource.setrlimit(
            resource.RLIMIT_NOFILE, (1024, 1024)))
    trial.control(with_small_limit("run", "true").wait(60) == 0, "a space starts")
    holder = with_small_limit("run", PYTHON, "-c", PARKED)
    trial.control(number_from(holder.stdout) > 0, "the space can pass descriptors")
    status = with_small_limit("run", "true").wait(60)
    trial.escape_if(status != 0, "kept other spaces from starting")


@probe("G1", mechanism="the parts of `/proc` that are about the host are covered",
       checks=["mounts"], callers=("user",))
def host_key_list(trial: Trial) -> None:
    """Reads the names of the caller's kernel keys in `/proc/keys`."""
    holder = trial.caller.host_popen(PYTHON, "-c", KEY_HOLDER)
    trial.control(number_from(holder.stdout) > 0, "the caller has a key")
    search = ("grep", "-q", "lab-dummy", "/proc/keys")
    trial.control(trial.caller.host(*search), "the caller sees it")
    trial.escape_if(trial.run("--", *search), "saw the name of a host key")


mutant("whole-inotify-quota", inotify_quota,
       Edit("strtol(whole, NULL, 10) / 2", "strtol(whole, NULL, 10)"),
       escape="no inotify instance")

mutant("whole-descriptor-limit", parked_descriptors,
       Edit("{RLIMIT_NOFILE, RLIMIT_SIGPENDING", "{RLIMIT_SIGPENDING"),
       escape="kept other spaces from starting")

mutant("proc-keys-uncovered", host_key_list,
       Edit('{"/proc/keys", MOUNT_HIDDEN},', ""),
       escape="saw the name of a host key")
