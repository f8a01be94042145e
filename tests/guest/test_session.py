"""
spacerun under a real systemd: from a login session, from a service and as root. These tests log in
and out and turn lingering on, so they run only in the throwaway guest of `make test-vm`.
"""

import contextlib
import json
import os
import shlex
import socket
import subprocess
from pathlib import Path
from typing import Any, Callable, Iterator

import pytest

from probes.lab import wait_for
from probes.lab.evidence import Edit
from probes.lab.paths import REPOSITORY
from probes.lab.source import Source

SPACERUN = f"{os.environ.get('LAB_PREFIX')}/bin/spacerun"
USER = "tester"
MANAGER = "user@1500.service"
HOG = ["sh", "-c", "dd if=/dev/zero of=/dev/null bs=200M count=1"]
PATIENCE = 300
Done = subprocess.CompletedProcess[str]


def run(*command: str) -> Done:
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                          env={"PATH": "/usr/sbin:/usr/bin", "HOME": "/root"}, timeout=PATIENCE)


def ok(done: Done) -> str:
    assert done.returncode == 0, done
    return done.stdout.strip()


def login(*arguments: str) -> Done:
    """One spacerun command in a login session of its own."""
    return run("su", "--login", USER, "--command", shlex.join([SPACERUN, *arguments]))


def service(script: str, *properties: str) -> Done:
    return run("systemd-run", "--quiet", "--wait", "--pipe", "--collect", f"--uid={USER}",
               *(f"--property={each}" for each in properties), "sh", "-c", script, SPACERUN)


def inspect(space: str) -> Any:
    return json.loads(ok(login("inspect", "--json", space)))


def cgroup_of(pid: int) -> str:
    return Path(f"/proc/{pid}/cgroup").read_text().strip().removeprefix("0::")


def spacerun_groups() -> list[Path]:
    return [Path(folder) for folder, _, _ in os.walk("/sys/fs/cgroup") if "spacerun-" in folder]


def sessions() -> str:
    return ok(run("loginctl", "list-sessions", "--no-legend"))


@pytest.fixture(autouse=True)
def _throwaway_guest() -> Iterator[None]:
    assert socket.gethostname() == "spacerun-guest", "run this through `make test-vm`"
    yield
    wait_for(lambda: not spacerun_groups(), "spacerun's cgroups to go", PATIENCE)


@pytest.fixture
def lingering() -> Iterator[None]:
    ok(run("loginctl", "enable-linger", USER))
    yield
    ok(run("loginctl", "disable-linger", USER))


def test_a_login_session_gets_limits_and_is_told_about_lingering() -> None:
    check = login("check")
    assert "strong" in ok(check)
    assert "loginctl enable-linger" in check.stdout + check.stderr
    assert login("run", "-m", "64m", "--", *HOG).returncode == 137
    ok(login("run", "-m", "512m", "--cpus", "1.5", "--require-grade", "strong", "--", *HOG))


def test_without_lingering_a_logout_stops_the_space_and_keeps_its_files() -> None:
    with subprocess.Popen(["su", "--login", USER, "--command", "echo in; cat"], text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as session:
        assert session.stdout and session.stdout.readline() == "in\n"
        space = ok(login("create"))
        ok(login("exec", space, "--", "sh", "-c", "echo kept > note"))
        init = inspect(space)["pids"]["init"]
    wait_for(lambda: not Path(f"/proc/{init}").exists(), "the logout to end the space", PATIENCE)
    wait_for(lambda: ok(run("systemctl", "show", "-P", "ActiveState", MANAGER)) == "inactive",
             "the user's manager to stop", PATIENCE)
    ok(login("start", space))
    assert ok(login("exec", space, "--", "cat", "note")) == "kept"
    ok(login("rm", "-f", space))


def test_with_lingering_a_space_outlives_its_login(lingering: None) -> None:
    check = login("check")
    assert "enable-linger" not in ok(check) + check.stderr
    space = ok(login("create", "-m", "64m"))
    init = inspect(space)["pids"]["init"]
    assert f"/{MANAGER}/" in cgroup_of(init) and ".scope/spacerun-" in cgroup_of(init)
    wait_for(lambda: not sessions(), "every session to close", PATIENCE)

    # This login could not join the space's cgroup, yet its command is limited there.
    assert login("exec", space, "--", *HOG).returncode == 137
    assert ok(login("exec", space, "--", "cat", "/proc/self/cgroup")) == "0::/"
    assert json.loads(ok(login("verify", "--json", space))) == []
    assert inspect(space)["pids"]["init"] == init
    ok(login("rm", "-f", space))


def test_root_gets_a_scope_in_the_slice_of_its_login_and_outlives_it() -> None:
    space = ok(run("su", "--login", "root", "--command", f"{SPACERUN} create -m 64m"))
    wait_for(lambda: ok(run("systemctl", "show", "-P", "ActiveState", "user@0.service"))
             == "inactive", "the logout to be complete", PATIENCE)
    init = json.loads(ok(run(SPACERUN, "inspect", "--json", space)))["pids"]["init"]
    assert cgroup_of(init).startswith(f"/user.slice/user-0.slice/spacerun-{space}-")
    assert run(SPACERUN, "exec", space, "--", *HOG).returncode == 137
    ok(run(SPACERUN, "rm", "-f", space))


def test_a_users_system_service_has_limits_only_with_delegation() -> None:
    twice = f'"$0" run -m 64m -- true && "$0" run --json -m 64m -- {shlex.join(HOG)}'
    assert service(twice, "Delegate=yes").returncode == 137
    refused = service(twice)
    assert refused.returncode == 125 and "Delegate=yes" in refused.stderr, refused
    ok(service('"$0" run -- true'))


def test_with_the_users_manager_a_system_service_is_left_unless_it_is_limited(
        lingering: None) -> None:
    """As on a hosted CI runner."""
    wait_for(Path("/run/user/1500/systemd/private").exists, "the user's manager", PATIENCE)
    job = 'XDG_RUNTIME_DIR=/run/user/1500 "$0" run -m 64m true'
    ok(service(job, "Slice=jobs.slice"))
    assert "memory.max" in service(job, "Slice=jobs.slice", "MemoryMax=1G").stderr
    ok(run("systemctl", "set-property", "--runtime", "jobs.slice", "MemoryMax=1G"))
    assert "jobs.slice is not delegated" in service(job, "Slice=jobs.slice").stderr


# G11: a space never leaves its caller's limits.

CAP = "MemoryMax=150M"
TAKE = f"run -- {shlex.join(HOG)}"
UNIT = "systemd-run --quiet --collect"
SERVICE = f"{UNIT} --wait --pipe -p OOMPolicy=continue -E HOME"
JOBS = {  # who logs in, and how the job is started
    "root's service": ("root", SERVICE),
    "root's scope": ("root", f"{UNIT} --scope"),
    "user's service": (USER, f"{SERVICE} --user"),
    "user's scope": (USER, f"{UNIT} --scope --user"),
}
Shell = Callable[[str], Done]


@contextlib.contextmanager
def logged_in(user: str) -> Iterator[Shell]:
    """One session for many commands. Their stderr comes with their stdout."""
    with subprocess.Popen(["su", "--login", user, "--command", "sh"], text=True, bufsize=1,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as session:
        def shell(command: str) -> Done:
            assert session.stdin and session.stdout
            session.stdin.write(f'({command}) </dev/null 2>&1; echo "status $?"\n')
            lines: list[str] = []
            while not (line := session.stdout.readline()).startswith("status "):
                assert line, lines
                lines.append(line)
            return subprocess.CompletedProcess(command, int(line.split()[1]), "".join(lines))
        yield shell


def assert_refused(done: Done, cause: str) -> None:
    assert done.returncode == 125, done
    assert cause in done.stdout and "Delegate=yes" in done.stdout, done


def takes_more_than_its_job(program: str, job: str) -> bool:
    """The probe: a hog of 200 MB, in a job that may have 150."""
    user, start = JOBS[job]
    with logged_in(user) as shell:
        ok(shell(f"{start} -p MemoryMax=1G {program} {TAKE}"))
        hog = shell(f"{start} -p {CAP} {program} {TAKE}")
    assert hog.returncode in (0, 137, 143), hog  # systemd may end the unit after the kernel's kill
    return hog.returncode == 0


@pytest.mark.parametrize("job", JOBS)
def test_a_space_stays_under_the_memory_limit_of_its_job(job: str) -> None:
    assert not takes_more_than_its_job(SPACERUN, job)
    user, start = JOBS[job]
    with logged_in(user) as shell:
        assert_refused(shell(f"{start} -p {CAP} {SPACERUN} run -m 512m true"), "--memory")
        delegated = f"{start} -p Delegate=yes -p {CAP} {SPACERUN} run -m 512m"
        ok(shell(f"{delegated} true"))
        assert shell(f"{delegated} -- {shlex.join(HOG)}").returncode in (137, 143)


def test_a_mutant_that_always_asks_for_a_scope_escapes() -> None:
    copy = Path("/var/tmp/mutant")
    ok(run("cp", "-a", str(REPOSITORY), str(copy)))
    source = Source(copy)
    path = source.apply(Edit("check_departure(own, &plan, &facts) < 0 ?", "0 ?"))
    (copy / path).write_text(source.edited[path])
    subprocess.run(["make", "-s", "-C", copy, "build/bin/spacerun", "CFLAGS=-O0 -w", "LDFLAGS=-s"],
                   check=True)
    for job in ("root's service", "user's scope"):
        assert takes_more_than_its_job(f"{copy}/build/bin/spacerun", job), job


@pytest.mark.parametrize("job", JOBS)
def test_a_space_ends_with_a_job_that_has_no_limit(job: str) -> None:
    user, start = JOBS[job]
    with logged_in(user) as shell:
        script = shlex.quote(f"{SPACERUN} create --name held && exec sleep {PATIENCE}")
        ok(shell(f"{start} --unit=job sh -c {script} >/dev/null 2>&1 &"))
        wait_for(lambda: shell(f"{SPACERUN} exec held true").returncode == 0, "a start", PATIENCE)
        details = json.loads(ok(shell(f"{SPACERUN} inspect --json held")))
        assert details["grade"] == "strong"
        ok(shell(f"systemctl {'--user' * (user == USER)} stop job.{job.split()[1]}"))
        wait_for(lambda: not Path(f"/proc/{details['pids']['init']}").exists(), "its end", 60)
        ok(shell(f"{SPACERUN} rm -f held"))


@pytest.mark.parametrize("user", [USER, "root"])
def test_a_login_with_a_limit_of_any_kind_is_not_left(user: str) -> None:
    with logged_in(user) as shell:
        scope = ok(shell("cat /proc/self/cgroup")).rpartition("/")[2]
        for limit, lifted, cause in [
                ("MemoryHigh=1G", "MemoryHigh=infinity", "memory.high"),
                ("TasksMax=99", "TasksMax=infinity", "pids.max"),
                ("CPUQuota=150%", "CPUQuota=", "cpu.max"),
                ("AllowedCPUs=0", "AllowedCPUs=", "cpuset.cpus"),
                ("IOWriteBandwidthMax=/dev/vda 90M", "IOWriteBandwidthMax=", "io.max"),
                ("IPAddressDeny=192.0.2.1", "IPAddressDeny=", "IPAddressDeny"),
                ("SocketBindDeny=any", "SocketBindDeny=", "SocketBindDeny"),
                ("DeviceAllow=/dev/null rw", "DeviceAllow=", "DeviceAllow"),
                ("DevicePolicy=closed", "", "DevicePolicy")]:
            ok(run("systemctl", "set-property", "--runtime", scope, limit))
            assert_refused(shell(f"{SPACERUN} run -m 64m true"), cause)
            if lifted:
                ok(run("systemctl", "set-property", "--runtime", scope, lifted))


def test_a_service_in_a_cgroup_namespace_is_not_taken_for_the_root() -> None:
    hidden = f"""umount /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup
        mount -o remount,bind,ro /sys/fs/cgroup; exec {SPACERUN} {TAKE}"""
    start = [*SERVICE.split(), "-p"]
    ok(run(*start, "MemoryMax=1G", "unshare", "--cgroup", "--mount", "sh", "-ec", hidden))
    assert run(*start, CAP, "unshare", "--cgroup", "--mount", "sh", "-ec", hidden).returncode == 137


def test_a_terminal_gets_a_scope_under_the_limits_of_its_slice() -> None:
    tab = f"{UNIT} --user --scope --slice=app-terminal.slice"
    with logged_in(USER) as shell:
        strong = f"{SPACERUN} run -m 512m -- {shlex.join(HOG)}"
        ok(shell(f"{tab} --unit=vte-spawn-1 {strong}"))
        assert_refused(shell(f"{tab} -p RuntimeMaxSec=1h {strong}"), "RuntimeMaxUSec")
        ok(shell(f"systemctl --user set-property --runtime app-terminal.slice {CAP}"))
        assert shell(f"{tab} --unit=vte-spawn-2 {strong}").returncode in (137, 143)


def test_root_sees_a_program_on_a_group_that_it_would_leave() -> None:
    """As after sudo in a user's terminal, where the manager's group is left as well."""
    with logged_in(USER) as shell:
        ok(shell(f"{UNIT} --user --scope --unit=app-tab sleep {PATIENCE} >/dev/null 2>&1 &"))
        tab = Path("/sys/fs/cgroup/user.slice/user-1500.slice", MANAGER, "app.slice/app-tab.scope")
        wait_for(tab.exists, "the tab", PATIENCE)
        sudo = f"echo 0 > {tab}/cgroup.procs && exec {SPACERUN} run -m 64m true 2>&1"
        ok(run("sh", "-c", sudo))
        ok(run("systemctl", "set-property", "--runtime", MANAGER, "IPAddressDeny=192.0.2.1"))
        refused = run("sh", "-c", sudo)
        ok(run("systemctl", "set-property", "--runtime", MANAGER, "IPAddressDeny="))
        ok(shell("systemctl --user stop app-tab.scope"))
    assert_refused(refused, "BPF program")


@pytest.mark.parametrize("user", [USER, "root"])
def test_a_space_stays_in_a_batch_job(user: str) -> None:
    """The groups are laid out as Slurm's, which gives a job memory but not pids."""
    job = f"""cd /sys/fs/cgroup/system.slice/stepd.scope
        mkdir -p job_7/task_0 && echo 0 > job_7/task_0/cgroup.procs
        echo +memory > cgroup.subtree_control && echo +memory > job_7/cgroup.subtree_control
        echo $1 > job_7/memory.max && shift && cd /
        exec setpriv --reuid={user} --regid={user} --clear-groups --reset-env \\
            env XDG_RUNTIME_DIR=/run/user/$(id -u {user}) {SPACERUN} run "$@" 2>&1"""

    def batch(*words: str) -> Done:
        wait_for(lambda: not Path("/sys/fs/cgroup/system.slice/stepd.scope").exists(),
                 "the last job to go", PATIENCE)
        return run(*UNIT.split(), "--scope", "--unit=stepd", "-p", "Delegate=yes", "sh", "-ec", job,
                   "job", *words)

    with logged_in(user):  # so that a manager is there to be asked
        ok(batch("1G", "--", *HOG))
        assert batch("150M", "--", *HOG).returncode in (137, -15)
        assert_refused(batch("1G", "-m", "64m", "true"), "job_7")


def test_tunnel_modules_and_another_default_qdisc_refuse_no_start() -> None:
    """Both reach every new network namespace, so only a throwaway kernel can show it."""
    ok(run("modprobe", "-a", "ipip", "ip_gre", "sch_fq_codel"))
    Path("/proc/sys/net/core/default_qdisc").write_text("fq_codel")
    space = ok(run(SPACERUN, "create"))
    assert "gretap0" in ok(run(SPACERUN, "exec", space, "cat", "/proc/net/dev"))
    assert json.loads(ok(run(SPACERUN, "verify", "--json", space))) == []
    ok(run(SPACERUN, "rm", "-f", space))
