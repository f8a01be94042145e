"""--disk as the kernel's limit. These tests attach loop devices, so they run only in the guest."""

import contextlib
import json
import os
import random
import signal
import subprocess
import time
from pathlib import Path
from typing import Any, Iterator

import pytest

from probes.lab import wait_for

SPACERUN = f"{os.environ.get('LAB_PREFIX')}/bin/spacerun"
ID = "d15c00000000"
KERNELS = ("--id", ID, "--disk", "8m", "--require-disk", "kernel")
PATIENCE = 300


class Root:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.state = home / "state"
        self.image = self.state / "spaces" / ID / "disk.ext4"
        self.env = {"PATH": "/usr/sbin:/usr/bin", "HOME": str(home), "OPENAI_API_KEY": "dummy",
                    "SPACERUN_HOME": str(self.state)}

    def popen(self, *arguments: str) -> subprocess.Popen[str]:
        return subprocess.Popen([SPACERUN, *arguments], env=self.env, cwd=self.home, text=True,
                                stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                                stderr=subprocess.STDOUT)

    def __call__(self, *arguments: str, fails: bool = False) -> str:
        process = self.popen(*arguments)
        output = process.communicate(timeout=PATIENCE)[0]
        assert bool(process.returncode) == fails, output
        return output.strip()

    def sh(self, script: str, fails: bool = False) -> str:
        return self("exec", ID, "--", "sh", "-c", script, fails=fails)

    def inspect(self) -> Any:
        return json.loads(self("inspect", "--json", ID))


def attached() -> list[Path]:
    return list(Path("/sys/block").glob("loop*/loop/backing_file"))


def await_detached() -> None:
    wait_for(lambda: not attached(), "the loop devices to go", PATIENCE)
    assert "/dev/loop" not in Path("/proc/1/mountinfo").read_text()


@pytest.fixture
def root(tmp_path: Path) -> Iterator[Root]:
    caller = Root(tmp_path)
    yield caller
    caller.popen("rm", "-f", ID).communicate()
    await_detached()


def test_it_is_mounted_for_the_space_alone_and_gives_blocks_back(root: Root) -> None:
    root("create", *KERNELS, "--grant", "openai")
    assert len(attached()) == 1 and "/dev/loop" not in Path("/proc/self/mountinfo").read_text()
    root.sh("test -s ~/.spacerun/codex.toml; fallocate -l 1M a; head -c 6M /dev/urandom >~/b; sync")
    full = root.image.stat().st_blocks * 512
    root.sh("rm ~/b; sync")
    wait_for(lambda: root.image.stat().st_blocks * 512 < full - (5 << 20), "the discard", PATIENCE)
    assert "No space left" in root.sh("fallocate -l 10M c", fails=True)


def test_work_comes_out_of_a_disk_that_is_full(root: Root) -> None:
    project = root.home / "shop"
    project.mkdir()
    (project / "file").write_text("old\n")
    root("create", *KERNELS, "--project", str(project))
    root.sh("echo new >file; head -c 20M /dev/urandom >large", fails=True)
    wait_for(lambda: root.inspect()["stopReason"] == "disk", "the stop", PATIENCE)
    root("start", ID)
    assert "No space left" in root.sh("head -c 1M /dev/zero >more; s=$?; rm more; exit $s", True)
    root("cp", f"{ID}:large", "copy")
    assert f"spacerun stop {ID}" in root("apply", ID, fails=True)
    root("stop", ID)
    root("apply", ID)
    assert (project / "file").read_text() == "new\n"
    assert (project / "large").read_bytes() == (root.home / "copy").read_bytes()
    assert 8 << 20 < (project / "large").stat().st_size <= 9 << 20
    root("start", ID)
    root.sh("rm -rf large .git; sync")
    wait_for(lambda: int(root.sh("stat -f -c %a .")) * 4096 <= 9 << 20, "the cap", PATIENCE)


def test_callers_at_once_share_one_device(root: Root) -> None:
    root("create", *KERNELS, "--no-start")
    (root.home / "file").write_text("x" * 100_000)
    callers = [root.popen("cp", "file", f"{ID}:{number}") for number in range(6)]
    callers.append(root.popen("start", ID))
    while any(caller.poll() is None for caller in callers):
        assert len(attached()) <= 1
        time.sleep(0.05)
    assert [caller.returncode for caller in callers] == [0] * 7
    assert root.sh("cat * | wc -c") == "600000"
    root("stop", ID)
    await_detached()
    subprocess.run(["e2fsck", "-fn", root.image], check=True)


def test_an_image_that_others_could_write_is_not_mounted(root: Root) -> None:
    root("create", *KERNELS, "--no-start")
    for owner, mode in ((1500, 0o600), (0, 0o606), (0, 0o620)):
        os.chown(root.image, owner, 0)
        root.image.chmod(mode)
        for verb in (["start", ID], ["cp", f"{ID}:.", "out"]):
            assert "could have written" in root(*verb, fails=True)


def test_a_kill_at_any_moment_leaves_no_device_and_loses_nothing(root: Root) -> None:
    began = time.monotonic()
    root("create", *KERNELS)
    takes = time.monotonic() - began
    root.sh("echo work >file")
    os.kill(root.inspect()["pids"]["supervisor"], signal.SIGKILL)
    await_detached()
    chance = random.Random(1)
    for verb in [["run", "--disk", "8m", "true"], ["cp", f"{ID}:file", "."], ["start", ID]] * 10:
        victim = root.popen(*verb)
        time.sleep(chance.uniform(0, takes))
        children = Path(f"/proc/{victim.pid}/task/{victim.pid}/children").read_text().split()
        for pid in [victim.pid, *map(int, children)]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        victim.communicate()
        root("stop", "-t", "0", ID)
        await_detached()
    root("prune")
    assert list(root.state.glob("*/*/disk.ext4")) == [root.image]
    subprocess.run(["e2fsck", "-fn", root.image], check=True)
    root("start", ID)
    assert root.sh("cat file") == "work"


def test_a_space_from_before_keeps_its_folders(root: Root) -> None:
    root("create", "--id", ID, "--no-start")
    file = root.image.with_name("record.json")
    record = json.loads(file.read_text())
    record["limits"]["diskBytes"] = 8 << 20
    file.write_text(json.dumps(record))
    root.image.with_name("work").joinpath("file").write_text("work")
    root("start", ID)
    assert root.sh("cat file") == "work" and root.inspect()["diskKind"] == "watched"
    assert not attached()
