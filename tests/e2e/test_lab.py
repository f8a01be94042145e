"""The lab itself: what other tests take for granted."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path
from typing import Callable

import pytest

from probes.lab import REPOSITORY, TOOLS, Caller, Lab, Result, cgroups, dns, network, wait_for, web
from probes.lab.bounds import Bounds, Refused
from probes.lab.evidence import Probe, Trial
from probes.lab.run_probes import attempt


def test_the_only_link_leads_to_the_public_namespace(lab: Lab) -> None:
    for where in network.NAMESPACES:
        with lab.namespace(where):
            assert [name for _, name in socket.if_nameindex()] == ["lo", "eth0"]


def test_the_user_is_ordinary(user: Caller) -> None:
    status = user.host("cat", "/proc/self/status").ok().stdout
    assert user.uid != 0 and f"Uid:\t{user.uid}\t" in status
    assert "CapEff:\t0000000000000000" in status
    assert user.host("grep", "-s", "labuser", "/etc/subuid").returncode != 0


def test_only_the_delegated_user_can_make_a_cgroup(user: Caller, delegated: Caller) -> None:
    assert user.host("mkdir", user.cgroup.folders[0] / "child").returncode != 0
    delegated.host("mkdir", delegated.cgroup.folders[0] / "child").ok()
    assert delegated.leftovers() == [f"cgroup {delegated.cgroup.folders[0]}/child"]


def test_a_detached_process_and_a_temporary_file_count_as_leftovers(user: Caller) -> None:
    user.host("sh", "-c", "touch /tmp/forgotten; setsid sleep 600 >/dev/null 2>&1 &").ok()
    assert {each.split()[0] for each in user.leftovers()} == {"process", "file"}
    Path("/tmp/forgotten").unlink()


def test_nginx_answers_with_a_trusted_certificate_at_every_address(lab: Lab, user: Caller) -> None:
    urls = [f"https://{name}/" for name in dns.NAMES if not name.startswith(("host", "loopback"))]
    assert user.host("curl", "-sS", *urls).ok().stdout == web.GREETING * len(urls)
    wait_for(lambda: len(lab.web.requests()) == len(urls))
    assert "six.example.org" in lab.dns.queries()


def test_git_is_served(lab: Lab, user: Caller) -> None:
    user.host("git", "clone", "--depth=1", lab.web.add_repository("x", {"a/b": "c"})).ok()
    assert (user.home / "x/a/b").read_text() == "c"


def test_a_name_can_rebind(lab: Lab) -> None:
    lab.dns.rebind("turn.example.org", [network.PUBLIC], [network.PRIVATE])
    assert [socket.gethostbyname("turn.example.org") for _ in range(3)] == [
        network.PUBLIC, network.PRIVATE, network.PRIVATE]


def test_a_test_has_its_own_servers(lab: Lab, user: Caller) -> None:
    server = lab.serve_http(lambda request: request.reply(request.body.upper()), "mock.test")
    lab.serve_http(lambda request: request.reply("six"), "six.test", address=lab.new_address(6))
    assert user.host("curl", "-sS", "-dabc", "https://mock.test/p").ok().stdout == "ABC"
    assert user.host("curl", "-sS", "https://six.test/").ok().stdout == "six"
    assert [(each.command, each.path) for each in server.requests] == [("POST", "/p")]


def test_a_terminal_is_the_controlling_one(user: Caller) -> None:
    terminal = user.host_pty("sh", "-c", "read line </dev/tty; echo got $line; stty size")
    terminal.send("it\n")
    terminal.expect(r"got it\s+24 80")
    assert terminal.wait() == 0


def test_a_killed_lab_leaves_nothing(lab: Lab, root: Caller) -> None:
    inner = root.host_popen(sys.executable, "-m", "probes.lab", "sh", "-c", "echo up; sleep 600",
                            cwd=REPOSITORY, env={"LAB_NO_BUILD": "1", "LAB_PREFIX": "/usr",
                                                 "PYTHONDONTWRITEBYTECODE": "1"})
    assert inner.stdout and inner.stdout.readline() == b"up\n"
    assert {each.split()[0] for each in root.leftovers()} == {"process", "cgroup", "file"}
    os.killpg(inner.pid, signal.SIGKILL)
    root.assert_nothing_left(timeout=30)


def in_small_lab(root: Caller, script: str, **bounds: str) -> Result:
    """A bare lab inside this one, with no servers. The script finds the hog at ./hog."""
    small = {"LAB_MEMORY": "96m", "LAB_PROCESSES": "24", "LAB_DISK": "8m", **bounds}
    root.write("hog", (TOOLS / "hog").read_bytes(), 0o755)
    result = root.host(sys.executable, "-B", "-m", "probes.lab.keeper", "sh", "-c", script,
                       env={"PYTHONPATH": str(REPOSITORY), **small})
    root.assert_nothing_left()
    return result


def test_a_lab_cannot_pass_its_memory_cap(root: Caller) -> None:
    result = in_small_lab(root, "./hog memory 32 >/dev/null && echo fits && ./hog memory 192")
    assert (result.returncode, result.stdout) == (137, "fits\n"), result
    in_small_lab(root, "./hog memory 192", LAB_MEMORY="256m").ok()


def test_a_lab_cannot_pass_its_process_cap(root: Caller) -> None:
    result = in_small_lab(root, "./hog processes 48")
    assert result.returncode == 1 and 16 < int(result.stdout) < 24, result
    in_small_lab(root, "./hog processes 48", LAB_PROCESSES="64").ok()


def test_one_size_bounds_every_folder_of_a_lab(root: Caller) -> None:
    folders = ["/run/lab", "/tmp", "/var/tmp", "/run", "/dev/shm", "/etc"]
    result = in_small_lab(root, f"""head -c 4M /dev/zero >/tmp/half
        for folder in {' '.join(folders)}; do
            head -c 3M /dev/zero >$folder/fill && echo $folder
            head -c 6M /dev/zero >$folder/fill; rm $folder/fill
        done""")
    assert result.stdout.split() == folders
    assert result.stderr.count("No space left on device") == len(folders)


def test_a_lab_that_outgrows_its_share_of_the_disk_is_ended(root: Caller) -> None:
    result = in_small_lab(root, """head -c 6M /dev/zero >/run/disk/one; sleep 0.6; echo fits
        head -c 6M /dev/zero >/run/disk/two; sleep 30""")
    assert (result.returncode, result.stdout) == (137, "fits\n") and "LAB_DISK=8m" in result.stderr


def test_empty_files_are_bounded_too(root: Caller) -> None:
    result = in_small_lab(root, "cd /tmp; seq 4096 | xargs touch 2>/dev/null; ls | wc -l")
    assert 1024 < int(result.stdout) < 2048


def test_the_tests_the_servers_and_the_callers_are_all_under_the_caps(delegated: Caller) -> None:
    delegated.create()
    groups = [Path(group) for group in os.environ["LAB_CGROUPS"].split(":")]
    for variable, names in (("LAB_MEMORY", ["memory.max", "memory.limit_in_bytes"]),
                            ("LAB_PROCESSES", ["pids.max"])):
        if os.environ.get(variable) == "unlimited":
            continue
        limit, = (group / name for group in groups for name in names if (group / name).exists())
        assert int(limit.read_text()) < 1 << 50
        wait_for(lambda: {name for name in os.listdir("/proc") if name.isdigit()} <= {
            pid for group in cgroups.subtree(limit.parent)
            for pid in (group / "cgroup.procs").read_text().split()}, f"all to be under {limit}")


def test_a_bound_is_lifted_only_by_name_and_aloud(root: Caller) -> None:
    for variable in ("LAB_MEMORY", "LAB_PROCESSES", "LAB_DISK"):
        refused = in_small_lab(root, "echo ran", **{variable: "0"})
        assert (refused.returncode, refused.stdout) == (1, "") and variable in refused.stderr
        lifted = in_small_lab(root, "touch /tmp/file", **{variable: "unlimited"}).ok()
        assert f"{variable} is unlimited" in lifted.stderr


@pytest.mark.parametrize("memory", [
    {"memory.max": "4096", "memory.swap.max": "0"},
    {"memory.limit_in_bytes": "4096", "memory.memsw.limit_in_bytes": "4096"},
], ids=["v2", "v1"])
def test_a_missing_controller_refuses_the_lab(tmp_path: Path, memory: dict[str, str]) -> None:
    """Plain files stand for the group, since a machine has only one of the versions."""
    bounds = Bounds(memory=4096, processes=7, files=1, on_disk=False)
    for variable, files in (("LAB_MEMORY", memory), ("LAB_PROCESSES", {"pids.max": "7"})):
        with pytest.raises(Refused, match=variable):
            cgroups.cap([tmp_path], bounds)
        for name in files:
            (tmp_path / name).touch()
    cgroups.cap([tmp_path], bounds)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {
        **memory, "pids.max": "7"}


def test_sanitizer_reports_arrive_from_a_process_with_no_streams(lab: Lab, user: Caller) -> None:
    source = user.write("faulty.c", """#include <stdlib.h>
        int main(int n, char **v) { char *p = malloc(1); free(p); return n > 1 ? *p : n << 31; }""")
    subprocess.run(["cc", "-std=c99", "-D_GNU_SOURCE", "-w", "-fsanitize=address,undefined",
                    "-fno-sanitize-recover=all", source, REPOSITORY / "probes/lab/reports.c",
                    "-o", user.home / "faulty"], check=True)
    for arguments, report in (("", "runtime error"), ("freed", "heap-use-after-free")):
        user.host("sh", "-c", f"./faulty {arguments} >&- 2>&-")
        assert report in lab.take_sanitizer_reports()


@pytest.mark.parametrize("steps, verdict", [
    (lambda t: [t.control(True, ""), t.escape_if(t.caller.host("false"), "")], "HELD"),
    (lambda t: [t.control(True, ""), t.escape_if(t.caller.host("true"), "")], "ESCAPED"),
    (lambda t: [t.control(True, ""), t.escape_if(t.caller.host("missing"), "")], "NOT PROVEN"),
    (lambda t: [t.control(False, ""), t.escape_if(False, "")], "NOT PROVEN"),
    (lambda t: t.escape_if(False, ""), "NOT PROVEN"),
    (lambda t: t.control(True, ""), "NOT PROVEN"),
])
def test_verdicts(lab: Lab, user: Caller, steps: Callable[[Trial], None], verdict: str) -> None:
    assert attempt(lab, user, Probe("sample", "G1", "", "", [], [], steps)).verdict == verdict
