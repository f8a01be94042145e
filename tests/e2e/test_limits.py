"""Memory, process and CPU limits, grades, and what `stats` shows of them."""

import json
import os
import signal
from pathlib import Path
from typing import Iterator

import pytest

from probes.lab import TOOLS, Caller, Lab, Space, wait_for
from probes.lab.cgroups import MOUNT, unified

MIB = 1 << 20
HOG = TOOLS / "hog"
HOLD = "import sys; held = b'x' * (40 << 20); print('held', flush=True); sys.stdin.read()"


@pytest.fixture(params=["delegated", "root"])
def strong(lab: Lab, request: pytest.FixtureRequest) -> Iterator[Caller]:
    with lab.caller(request.param) as made:
        yield made


def membership(pid: int) -> str:
    return Path(f"/proc/{pid}/cgroup").read_text()


def limit_file(pid: int, name: str) -> Path:
    controller = "" if unified() else name.partition(".")[0]
    lines = (line.split(":", 2) for line in membership(pid).splitlines())
    path = next(path for _, names, path in lines if controller in names.split(","))
    return MOUNT / controller / path.lstrip("/") / name


def memory_file(pid: int) -> Path:
    return limit_file(pid, "memory.max" if unified() else "memory.limit_in_bytes")


def stats(space: Space) -> dict[str, int]:
    sample, = space.caller.spacerun("stats", "--json", space.id).json()
    return dict(sample)


def test_the_defaults_are_in_force_at_grade_strong(strong: Caller) -> None:
    space = strong.create("--require-grade", "strong")
    seen = space.inspect()
    init, gatekeeper = seen["pids"]["init"], seen["pids"]["gatekeeper"]
    assert seen["grade"] == "strong"
    assert int(memory_file(init).read_text()) == seen["limits"]["memoryBytes"] >= 4096 * MIB
    assert int(memory_file(gatekeeper).read_text()) == 256 * MIB
    assert int(limit_file(init, "pids.max").read_text()) == seen["limits"]["pids"] >= 1024
    assert "spacerun-" + space.id not in membership(seen["pids"]["supervisor"])
    strong.spacerun("rm", "-f", space.id).ok()
    strong.assert_nothing_left()


def test_without_a_cgroup_the_grade_is_basic_and_check_says_why(user: Caller) -> None:
    assert user.create().inspect()["grade"] == "basic"
    assert user.spacerun("check", "--json").json()["grade"] == "basic"
    check = user.spacerun("check").ok()
    assert "Delegate=yes" in check.stdout + check.stderr


@pytest.mark.parametrize("option, value, code", [
    ("--memory", "64m", "limit_unenforceable"),
    ("--memory", "4g", "limit_unenforceable"),  # the default, but asked for
    ("--cpus", "1", "limit_unenforceable"),
    ("--require-grade", "strong", "grade_unavailable"),
])
def test_what_cannot_be_enforced_is_refused(user: Caller, option: str, value: str,
                                            code: str) -> None:
    result = user.run("--json", option, value, "--", "echo", "ran")
    assert (result.returncode, result.stdout, result.error["code"]) == (125, "", code)
    assert user.spacerun("create", "--json", option, value).error["code"] == code
    user.assert_nothing_left()


@pytest.mark.parametrize("option, value", [
    ("--memory", "0"), ("--memory", "1k"), ("--memory", "lots"), ("--pids-limit", "0"),
    ("--pids-limit", "99999999"), ("--cpus", "0"), ("--cpus", "0.0001"), ("--cpus", "nan"),
    ("--tmp-size", "0"), ("--require-grade", "none"),
])
def test_a_senseless_limit_is_refused_by_name(delegated: Caller, option: str, value: str) -> None:
    result = delegated.run("--json", option, value, "--", "true")
    assert result.error["code"].startswith("invalid_") and option in result.error["message"]
    assert not delegated.leftovers()


def test_a_restart_with_no_cgroup_is_refused_and_loses_nothing(delegated: Caller,
                                                               user: Caller) -> None:
    space = delegated.create("-m", "64m")
    space.sh("echo kept > note").ok()
    delegated.spacerun("stop", space.id).ok()
    elsewhere = {"SPACERUN_HOME": str(delegated.state)}
    refused = user.spacerun("start", "--json", space.id, env=elsewhere)
    assert refused.error["code"] == "limit_unenforceable"
    delegated.spacerun("start", space.id).ok()
    assert space.exec("cat", "note").stdout == "kept\n"


def test_exec_from_another_login_lands_in_the_spaces_cgroup(delegated: Caller,
                                                            user: Caller) -> None:
    space = delegated.create("-m", "48m", "--ro", TOOLS)
    elsewhere = {"SPACERUN_HOME": str(delegated.state)}
    user.popen("exec", space.id, "--", "sleep", "4321", env=elsewhere)
    sleeper, = wait_for(lambda: [pid for pid, line in delegated.processes().items()
                                 if line == "sleep 4321"], "the command")
    assert membership(sleeper) == membership(space.inspect()["pids"]["init"])
    hog = user.spacerun("exec", space.id, "--", HOG, "memory", "96", env=elsewhere)
    assert hog.returncode == 137


def test_an_overrun_kills_the_hog_and_the_space_goes_on(strong: Caller) -> None:
    space = strong.create("-m", "48m", "--ro", TOOLS, "--", "sleep", "600")
    pids = space.inspect()["pids"]
    assert space.exec(HOG, "memory", "96").returncode == 137
    space.exec(HOG, "memory", "16").ok()
    assert space.inspect()["pids"] == pids
    assert stats(space)["oomKills"] >= 1


def test_a_memory_limit_need_not_be_whole_pages(delegated: Caller) -> None:
    space = delegated.create("-m", "50000001", "--ro", TOOLS)
    in_force = int(memory_file(space.inspect()["pids"]["init"]).read_text())
    assert in_force == 50000001 - 50000001 % os.sysconf("SC_PAGE_SIZE")
    assert delegated.spacerun("verify", "--json", space.id).json() == []
    assert space.exec(HOG, "memory", "16").ok().stdout == "16\n"
    assert space.exec(HOG, "memory", "96").returncode == 137


def test_a_cpu_limit_slows_a_busy_loop(delegated: Caller) -> None:
    # A loaded machine only makes the wall time longer, which is the safe side.
    script = ("import time; wall, cpu = time.monotonic(), time.process_time()\n"
              "while time.process_time() < cpu + 0.3: pass\n"
              "print(time.monotonic() - wall)")
    assert float(delegated.run("--cpus", "0.25", "--", "python3", "-ISc", script).ok().stdout) > 0.9


def test_each_space_has_a_process_limit_of_its_own(caller: Caller) -> None:
    first, second = (caller.create("--pids-limit", "24", "--ro", TOOLS) for _ in range(2))
    first.sh("for i in $(seq 16); do sleep 600 >/dev/null 2>&1 & done").ok()
    assert first.exec(HOG, "processes", "16").returncode == 1
    second.exec(HOG, "processes", "16").ok()


def test_two_stores_may_use_one_id(delegated: Caller) -> None:
    same = "0123456789ab"
    one, two = ({"SPACERUN_HOME": str(delegated.home / store)} for store in ("one", "two"))
    limits = []
    for store, size in ((one, "48m"), (two, "160m")):
        delegated.create("--id", same, "-m", size, "--ro", TOOLS, env=store)
        seen = delegated.spacerun("inspect", "--json", same, env=store).json()
        limits.append(memory_file(seen["pids"]["init"]))
    assert [int(limit.read_text()) for limit in limits] == [48 * MIB, 160 * MIB]
    hog = ("exec", same, HOG, "memory", "96")
    assert [delegated.spacerun(*hog, env=store).returncode for store in (one, two)] == [137, 0]

    delegated.spacerun("rm", "-f", same, env=one).ok()
    assert [limit.exists() for limit in limits] == [False, True]
    assert delegated.spacerun("verify", "--json", same, env=two).json() == []
    assert delegated.spacerun(*hog, env=two).ok().stdout == "96\n"
    delegated.spacerun("rm", "-f", same, env=two).ok()
    delegated.assert_nothing_left()


@pytest.mark.parametrize("verb", [["rm", "-f"], ["start"]])
def test_the_cgroups_of_a_killed_supervisor_are_removed(delegated: Caller, verb: list[str]) -> None:
    space = delegated.create()
    os.kill(space.inspect()["pids"]["supervisor"], signal.SIGKILL)
    wait_for(lambda: not delegated.processes(), "the space to die")
    left = delegated.cgroup.children()
    assert left
    delegated.spacerun(*verb, space.id).ok()
    assert not any(group.exists() for group in left)


def test_verify_names_a_lifted_limit(delegated: Caller) -> None:
    space = delegated.create("-m", "64m", "--cpus", "2")
    pids = space.inspect()["pids"]
    memory_file(pids["gatekeeper"]).write_text(str(128 * MIB))
    limit_file(pids["init"], "pids.max").write_text("max")
    limit_file(pids["init"], "cpu.max" if unified() else "cpu.cfs_quota_us").write_text("300000")
    result = delegated.spacerun("verify", "--json", space.id)
    assert result.returncode == 1
    assert {each["check"] for each in json.loads(result.stdout)} == {
        "gatekeeper_memory_limit", "pids_limit", "cpu_limit"}


@pytest.mark.parametrize("kind", ["user", "delegated"])
def test_stats_follows_what_the_space_uses(lab: Lab, kind: str) -> None:
    with lab.caller(kind) as caller:
        space = caller.create("--pids-limit", "99")
        idle = stats(space)
        holder = caller.popen("exec", space.id, "--", "python3", "-ISc", HOLD)
        assert holder.stdout and holder.stdout.readline() == b"held\n"
        busy = stats(space)
        memory = space.inspect()["limits"]["memoryBytes"]
    assert 40 * MIB <= busy["memoryBytes"] - idle["memoryBytes"] < 100 * MIB
    assert idle["pids"] < busy["pids"] < 5 and busy["pidsLimit"] == 99
    assert busy["cpuMs"] > idle["cpuMs"]
    assert busy["memoryLimitBytes"] == (None if kind == "user" else memory)


def test_stats_lists_the_running_spaces(user: Caller) -> None:
    assert user.spacerun("stats", "--json").json() == []
    running, stopped = user.create("--name", "web"), user.create("--no-start")
    heading, row = user.spacerun("stats").ok().stdout.splitlines()
    assert heading.split()[:4] == ["ID", "NAME", "CPU", "MEMORY"]
    assert row.split()[:2] == [running.id, "web"] and "no limit" in row
    assert user.spacerun("stats", "--json", stopped.id).error["code"] == "space_not_running"
    assert user.spacerun("stats", "--json", "nothing").error["code"] == "space_not_found"
    assert user.spacerun("stats", "--json", "--owner", "another").json() == []

    following = user.popen("stats", "--json", "--follow")
    assert following.stdout
    assert [json.loads(following.stdout.readline())[0]["id"] for _ in range(2)] == [running.id] * 2
