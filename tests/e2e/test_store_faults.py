"""A fault in the state folder gets a clear error, spoils no other space and deletes nothing."""

import contextlib
import json
import os
import subprocess
from pathlib import Path
from typing import Iterator

import pytest

from probes.lab import Caller

HOSTILE_TREE = """
import os, socket, sys
os.symlink(sys.argv[1], "link")
os.symlink(os.path.dirname(sys.argv[1]), os.path.expanduser("~/link"))
os.mkfifo("fifo")
socket.socket(socket.AF_UNIX).bind("socket")
open(b"\\xff\\n-rf", "w").close()
os.makedirs("shut/shut")
open("shut/shut/file", "w").close()
for path in "shut/shut/file", "shut/shut", "shut", os.path.expanduser("~"):
    os.chmod(path, 0)
os.mkdir("deep")
for _ in range(10000):  # from the top, because Landlock walks up from each new folder
    os.mkdir("top")
    os.rename("deep", "top/deep")
    os.rename("top", "deep")
os.chmod(".", 0)
"""


def files_of(folder: Path) -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("content", ["", '{"format": 1, "labels": {', "[]", '{"format": 1}', None])
def test_a_damaged_record(user: Caller, content: str) -> None:
    good, bad = user.create("--name", "good"), user.create("--no-start")
    user.write(bad.folder / "work/file", "work")
    (bad.folder / "record.json").unlink()
    if content is not None:
        user.write(bad.folder / "record.json", content)
    before = files_of(bad.folder)
    for verb in (["start"], ["inspect"], ["rm"]):
        refusal = user.spacerun(*verb, "--json", bad.id)
        assert refusal.returncode == 1 and refusal.error["code"] == "space_record_damaged"
        assert bad.id in refusal.error["message"]
    entries = {each["id"]: each["damaged"] for each in user.spacerun("list", "--json").json()}
    assert entries == {good.id: False, bad.id: True}
    user.spacerun("exec", "good", "true").ok()
    user.spacerun("prune")
    assert files_of(bad.folder) == before
    stranger = user.spacerun("rm", "-f", "--json", "--owner=x", bad.id)
    assert stranger.error["code"] == "space_not_ours"
    user.spacerun("rm", "-f", bad.id).ok()
    assert not bad.folder.exists()


def test_a_running_space_with_a_damaged_record_can_be_removed(caller: Caller) -> None:
    project = caller.write("project/file", "text").parent
    caller.host("git", "init", "-q", project).ok()
    space = caller.create("--project", project, "--name", "broken")
    record = json.loads((space.folder / "record.json").read_text())
    (space.folder / "record.json").write_text(json.dumps({**record, "project": 7}))
    (space.folder / "lock").write_text("")  # its labels still tell whose it is
    assert caller.spacerun("rm", "-f", "--owner=x", space.id).returncode == 1
    assert f"refs/spacerun/spaces/{space.id}" in caller.spacerun("rm", "-f", "broken").ok().stderr
    caller.assert_nothing_left()


def test_a_running_space_with_a_damaged_record_can_be_stopped(user: Caller) -> None:
    space = user.create()
    (space.folder / "record.json").write_text("{")
    user.spacerun("stop", space.id).ok()
    assert user.spacerun("list", "--json").json()[0]["state"] != "running"


def test_a_folder_whose_labels_are_not_ours_is_never_removed(user: Caller) -> None:
    space = user.create("--no-start")
    record = json.loads((space.folder / "record.json").read_text())
    record["labels"]["openchamber.space.id"] = "0" * 12
    (space.folder / "record.json").write_text(json.dumps(record))
    assert user.spacerun("list", "--json").json() == []
    assert user.spacerun("rm", "-f", "--json", space.id).error["code"] == "space_not_ours"
    user.spacerun("prune").ok()
    assert (space.folder / "record.json").exists()


def test_a_newer_format(user: Caller) -> None:
    space = user.create("--no-start")
    (user.state / "format").write_text("2\n")
    before = files_of(user.state)
    for verb, *rest in (["list"], ["create"], ["run", "true"], ["rm", "-f", space.id], ["prune"]):
        refusal = user.spacerun(verb, "--json", *rest)
        assert refusal.error["code"] == "store_format_newer" and refusal.stdout == ""
    assert files_of(user.state) == before


def test_a_failing_list_prints_no_list(user: Caller) -> None:
    user.create("--no-start").folder.parent.chmod(0)
    for option in ("--quiet", "--json"):
        result = user.spacerun("list", option)
        assert (result.returncode, result.stdout) == (1, "")
        assert "Permission denied" in result.stderr


@contextlib.contextmanager
def small_disk(caller: Caller) -> Iterator[Path]:
    disk = caller.mkdir("disk")
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size=16m,uid={caller.uid}", "tmpfs", disk],
                   check=True)
    caller.env["SPACERUN_HOME"] = str(disk / "state")
    try:
        yield disk
    finally:
        subprocess.run(["umount", "-l", disk], check=True)


def test_a_full_disk(user: Caller) -> None:
    with small_disk(user) as disk:
        space, spare = user.create(), user.create("--no-start")
        space.sh("echo work > file").ok()
        record = (space.folder / "record.json").read_bytes()
        with contextlib.suppress(OSError), open(disk / "filler", "wb", 0) as filler:
            while filler.write(bytes(1 << 20)):
                pass
        for command in (["create"], ["run", "true"], ["allow", space.id, "git.example.org"]):
            refusal = user.spacerun(*command)
            assert refusal.returncode != 0 and "No space left" in refusal.stderr, refusal
        assert (space.folder / "record.json").read_bytes() == record
        assert len(user.spacerun("list", "--json").json()) == 2
        assert not list(user.state.glob("trash/*"))
        assert space.exec("cat", "file").ok().stdout == "work\n"
        user.spacerun("stop", space.id).ok()
        user.spacerun("rm", spare.id).ok()

        os.unlink(disk / "filler")
        user.spacerun("start", space.id).ok()
        assert space.exec("cat", "file").ok().stdout == "work\n"


def test_rm_copes_with_a_hostile_tree(caller: Caller) -> None:
    precious = caller.write("precious/file", "mine", 0o400)
    with small_disk(caller):
        space = caller.create()
        space.exec("python3", "-S", "-c", HOSTILE_TREE, precious).ok()
        caller.host("sh", "-c", f"ulimit -n 64; ulimit -s 512; spacerun rm -f {space.id}").ok()
        assert not [*caller.state.glob("spaces/*"), *caller.state.glob("trash/*")]
    assert precious.read_text() == "mine" and precious.stat().st_mode & 0o777 == 0o400


def test_a_folder_that_takes_no_socket_is_blamed_on_the_store(user: Caller) -> None:
    space = user.create("--no-start")
    space.folder.chmod(0o500)
    assert user.spacerun("start", "--json", space.id).error["code"] == "store_write_failed"
    space.folder.chmod(0o700)
    user.spacerun("start", space.id).ok()
