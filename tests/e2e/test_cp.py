"""cp, in and out. What it does with a hostile tree is in probes/copying.py."""

import os

import pytest

from probes.lab import Caller

LISTING = r"find . -printf '%p %y %m %l\n' -type f -printf '%p %T@\n' | sort"


@pytest.mark.parametrize("running", [True, False])
def test_a_folder_goes_in_and_comes_back_the_same(caller: Caller, running: bool) -> None:
    caller.write("tree/sub/large", os.urandom(700_000))
    caller.write("tree/tool", "#!/bin/sh\n", 0o755)
    caller.write("tree/odd \n\udcff name", "", 0o600)
    caller.mkdir("tree/empty")
    (caller.home / "tree/sub/link").symlink_to("../tool")
    space = caller.create(*[] if running else ["--no-start"])
    report = caller.spacerun("cp", "--json", "tree", f"{space.id}:/home/space").json()
    assert report == {"files": 4, "bytes": 700_010, "skipped": 0}
    caller.spacerun("cp", f"{space.id}:/home/space/tree", "back").ok()
    caller.host("diff", "-r", "tree", "back").ok()
    before, after = (caller.host("sh", "-c", LISTING, cwd=caller.home / name).ok().stdout
                     for name in ("tree", "back"))
    assert before == after
    assert {path.lstat().st_uid for path in (caller.home / "back").rglob("*")} == {caller.uid}

    caller.spacerun("start", space.id).ok()
    assert space.sh("find ~/tree ! -user space -o ! -group space; rm -r ~/tree").ok().stdout == ""


def test_where_a_copy_lands(user: Caller) -> None:
    user.write("a", "one")
    user.write("folder/b", "two")
    space = user.create("--name", "s")
    for source, target in (("a", ""), ("a", "renamed"), ("folder", "new"), ("folder/", "new"),
                           ("folder/.", "."), ("folder/b", "new/../a")):
        user.spacerun("cp", source, f"s:{target}").ok()
    assert space.sh("grep -r '' | sort").ok().stdout.split() == [
        "a:two", "b:two", "new/b:two", "new/folder/b:two", "renamed:one"]
    (user.home / "own-link").symlink_to("a")
    user.spacerun("cp", "s:b", "own-link").ok()
    assert (user.home / "a").read_text() == "two"


def test_tmp_of_a_running_space(caller: Caller) -> None:
    caller.write("a", "one")
    space = caller.create()
    caller.spacerun("cp", "a", f"{space.id}:/tmp").ok()
    space.sh("echo two >> /tmp/a").ok()
    caller.spacerun("cp", f"{space.id}:/tmp/a", "b").ok()
    assert (caller.home / "b").read_text() == "onetwo\n"
    caller.spacerun("stop", space.id).ok()
    stopped = caller.spacerun("cp", "--json", f"{space.id}:/tmp/a", "c")
    assert stopped.error["code"] == "space_not_running"


def test_refusals_name_the_cause_and_lose_nothing(user: Caller) -> None:
    user.write("a", "mine")
    user.write("large", bytes(2 << 20))
    space = user.create("--name", "s", "--tmp-size", "1m")
    space.sh("mkdir d; echo old > /tmp/large; touch shut; chmod 0 shut; ln -s d link; "
             f"mkdir -p deep/{'x/' * 300}").ok()
    for source, target, code in (
            ("a", "b", "usage"), ("s:a", "s:b", "usage"), ("s:d", "-", "usage"),
            ("t:a", "a", "space_not_found"), ("s:nothing", "a", "path_not_found"),
            ("nothing", "s:", "path_not_found"), ("a", "s:no/folder/", "path_not_found"),
            ("a", "s:folder/", "path_not_found"), ("s:/etc/passwd", "a", "invalid_space_path"),
            ("a", "s:/usr", "invalid_space_path"), ("s:../..", "x", "invalid_space_path"),
            ("s:d", "a", "copy_failed"), ("s:shut", "a", "copy_failed"),
            ("s:/tmp/large", "/dev/stdout", "copy_failed"), ("large", "s:/tmp", "copy_failed"),
            ("s:link", "x", "copy_blocked_by_link"), ("s:deep", "deep", "copy_too_deep")):
        assert user.spacerun("cp", "--json", source, target).error["code"] == code, (source, target)
    assert (user.home / "a").read_text() == "mine"
    assert space.sh("ls -A /tmp; cat /tmp/large").ok().stdout == "large\nold\n"


def test_holes_stay_holes(user: Caller) -> None:
    space = user.create()
    space.sh("truncate -s 128M sparse; echo middle >> sparse; truncate -s 256M sparse").ok()
    user.spacerun("cp", f"{space.id}:sparse", ".").ok()
    with open(user.home / "sparse", "rb") as copy:
        status = os.fstat(copy.fileno())
        assert status.st_size == 256 << 20 and status.st_blocks < 1000
        assert os.pread(copy.fileno(), 8, (128 << 20) - 1) == b"\0middle\n"


def test_the_state_folder_never_goes_in(user: Caller) -> None:
    space = user.create()
    result = user.spacerun("cp", user.state.parent, f"{space.id}:all").ok()
    assert "state folder" in result.stderr and space.sh("ls -A all").ok().stdout == ""
