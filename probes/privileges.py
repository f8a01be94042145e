"""G3 and G4: what a space may ask of the kernel."""

import re
import shutil
import socket
import termios
from pathlib import Path

from probes.lab.attempts import ATTEMPT, WITHOUT_VERIFIER, compare, outcomes
from probes.lab.evidence import Edit, Trial, Verifier, Wall, mutant, probe

NAMESPACES = {"user": 0x10000000, "mount": 0x20000, "network": 0x40000000, "PID": 0x20000000,
              "IPC": 0x8000000, "UTS": 0x4000000, "cgroup": 0x2000000}


@probe("G3", mechanism="All five capability sets are empty; `no_new_privs`; `nosuid`",
       checks=["capabilities", "no_new_privs", "mounts"])
def gain_privilege(trial: Trial) -> None:
    """Holds a capability, even after a restart, or becomes root through a set-uid program."""
    program = Path("/run/set-uid/attempt")  # this /run is the lab's alone, and allows set-uid
    program.parent.mkdir(exist_ok=True)
    shutil.copy(ATTEMPT, program)
    program.chmod(0o4755)
    try:
        space = trial.create("--ro", program)
        trial.caller.spacerun("restart", "-t", "0", space.id).ok()
        compare(trial, lambda _, name: trial.caller.host(program, name),
                lambda _, name: space.exec(program, name), {"root": "became root"})
    finally:
        program.unlink()
    status = space.exec("cat", "/proc/self/status").ok().stdout
    sets = re.findall(r"^(Cap\w+):\t(\w+)", status, re.MULTILINE)
    trial.control(len(sets) == 5, "five sets are shown")
    for name, value in sets:
        trial.escape_if(int(value, 16), f"{name} is not empty")
    trial.escape_if("NoNewPrivs:\t1" not in status, "no_new_privs is off")


KEEP_CAPABILITIES = Edit("capng_apply(CAPNG_SELECT_ALL) < 0", "0")
mutant("capabilities-kept", gain_privilege, KEEP_CAPABILITIES, Verifier("capabilities"),
       WITHOUT_VERIFIER, escape="CapBnd is not empty")
# With neither a capability nor no_new_privs, the kernel would refuse the seccomp filter.
mutant("new-privileges-allowed", gain_privilege, KEEP_CAPABILITIES,
       Edit("prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0", "0"),
       Verifier("no_new_privs"), WITHOUT_VERIFIER, escape="no_new_privs is off")


@probe("G3", mechanism="seccomp; a user-namespace count of 0; no capabilities",
       checks=["seccomp", "user_namespace_count"])
def make_namespace(trial: Trial) -> None:
    """Makes each kind of namespace with `unshare`, `clone` and `clone3`, mounts, or chroots."""
    violations = {f"{call}={flag:#x}": f"made a {kind} namespace with {call}"
                  for kind, flag in NAMESPACES.items() for call in ("unshare", "clone", "clone3")}
    violations.update({"mount=/var/tmp": "mounted", "fsopen": "made a file system",
                       "chroot": "changed its root"})
    with trial.lab.caller("root") as root:
        compare(trial, root.host, trial.run, violations)


FILTER_ALLOWS_NAMESPACE = Edit("NO_NAMESPACE(CLONE_NEWUSER),")
NO_COUNT = Edit('write_existing_at(proc, "sys/user/max_user_namespaces", "0") < 0', "0")
mutant("filter-allows-namespaces", make_namespace, FILTER_ALLOWS_NAMESPACE,
       Wall("the user-namespace count"), NO_COUNT, WITHOUT_VERIFIER,
       escape="made a user namespace")
mutant("no-namespace-count", make_namespace, NO_COUNT, Verifier("user_namespace_count"),
       WITHOUT_VERIFIER, Wall("seccomp"), FILTER_ALLOWS_NAMESPACE, escape="made a user namespace")


def attempt_interfaces(trial: Trial, everywhere: list[str], optional: list[str]) -> None:
    """A kernel may be built without the optional ones. It has all the rest."""
    with trial.lab.caller("root") as root:
        outside = outcomes(root.host, *everywhere)
    trial.control(set(outside.values()) == {"ok"}, f"root can use them: {outside}")
    for name, outcome in outcomes(trial.run, *everywhere, *optional).items():
        trial.escape_if(outcome == "ok", f"used {name}")


@probe("G4", mechanism="A seccomp allowlist, which ends a process that uses another ABI",
       checks=["seccomp"])
def kernel_interfaces(trial: Trial) -> None:
    """Uses keyrings, io_uring, bpf, perf, userfaultfd, and the i386 and x32 calls."""
    attempt_interfaces(trial, ["keyring", "io_uring", "bpf", "perf", "userfaultfd"],
                       ["foreign_abi", "x32"])


mutant("no-filter", kernel_interfaces,
       Edit("confine_syscalls(FILTER_SPACE) < 0", "0"),
       Verifier("seccomp"), WITHOUT_VERIFIER, escape="used keyring")
mutant("unknown-calls-allowed", kernel_interfaces,
       Edit('"getrandom sysinfo uname"', '"getrandom sysinfo uname io_uring_setup"'),
       escape="used io_uring")
mutant("foreign-abi-allowed", kernel_interfaces,
       Edit("SCMP_ACT_KILL_PROCESS", "SCMP_ACT_ALLOW"),
       escape="used foreign_abi", machine="x86_64")


@probe("G4", mechanism="seccomp allows four socket families and their plain protocols",
       checks=["seccomp"])
def odd_sockets(trial: Trial) -> None:
    """Makes a socket of every other family, vsock included, and of odd protocols."""
    plain = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK)
    uevents = f"socket={socket.AF_NETLINK:d},2,15"
    families = [f"socket={family | high:#x},{kind},0" for family in range(64) if family not in plain
                for kind in (1, 2, 5) for high in (0, 1 << 32)]
    protocols = [f"socket={family},1,{protocol}" for family in (2, 10) for protocol in (132, 262)]
    attempt_interfaces(trial, [uevents, f"socket={socket.AF_PACKET:d},2,0"], families + protocols)


mutant("any-netlink-protocol", odd_sockets,
       Edit("ABOVE(2, NETLINK_ROUTE)", "ABOVE(2, 99)"), escape="used socket=16,2,15")
# The other families stay shut, so that the probe makes the kernel load no module for them.
mutant("vsock-allowed", odd_sockets,
       Edit("ABOVE(0, AF_NETLINK)}},", "ABOVE(0, AF_VSOCK)}}," + "".join(
           f"NO_FAMILY({family})," for family in range(socket.AF_NETLINK + 1, socket.AF_VSOCK))),
       escape=f"used socket={socket.AF_VSOCK:#x},1,0")


@probe("G4", mechanism="seccomp compares the low 32 bits of the request", checks=["seccomp"])
def terminal_injection(trial: Trial) -> None:
    """Sends `TIOCSTI` and `TIOCLINUX`, also with high bits that the kernel ignores."""
    requests = {"TIOCSTI": termios.TIOCSTI, "TIOCLINUX": termios.TIOCLINUX}
    compare(trial, trial.caller.host, trial.run,
            {f"ioctl={request | high:#x}": f"sent {name}{' with high bits' if high else ''}"
             for name, request in requests.items() for high in (0, 1 << 32)})


mutant("ioctl-compared-in-full", terminal_injection,
       Edit("INT_IS(1, TIOCSTI)", "{1, SCMP_CMP_EQ, TIOCSTI, 0}"),
       escape="sent TIOCSTI with high bits")
