"""Apply on a disk with no flags for rename and no leases, as probes/tools/plain-disk.c feigns it.

The spaces keep running, so that none starts under the tool's seccomp filter.
"""

import errno
import itertools
import os
import signal
import stat
from typing import Iterator

import pytest

from probes.lab import Caller, Result, Space
from probes.lab.paths import TOOLS
from probes.lab.projects import TWO_COMMITS, Files, Project, files_in, outcome, paths

KINDS = ("nfs3", "nfs4", "no-links")
KILL = "kill -STOP $COMMAND; kill -KILL $WRITER $COMMAND"
CHANGE_ADD_DELETE = "echo 31 >>a.txt; echo new >new; rm src/b.txt"


def on_disk(kind: str, space: Space, *verb: str, step: int = 0, script: str = "") -> Result:
    caller = space.caller
    return caller.host(TOOLS / "plain-disk", kind, str(step), script, caller.program, *verb,
                       "--json", space.id, cwd=caller.home / "shop")


def work_in(space: Space) -> Files:
    return files_in(space.folder / "work/shop")


def apply_with_each_step(space: Space, script: str) -> Iterator[Result]:
    """One apply for each step, with the script before that step. The caller restores the files."""
    mark = space.caller.home / "reached"
    for step in itertools.count(1):
        result = on_disk("nfs4", space, "apply", step=step, script=f">{mark}; {script}")
        if not mark.exists():
            assert result.ok() and step > 3
            return
        mark.unlink()
        print(f"step {step}: {result}")
        yield result


@pytest.mark.parametrize("kind", KINDS)
def test_apply_and_undo(user: Caller, kind: str) -> None:
    project = Project.make(user, TWO_COMMITS + "echo f >file; ln -s a.txt link")
    space = project.space("""echo 31 >>a.txt; rm -r src file; echo f >src; mkdir -p file/d
        echo n >file/d/n; ln -sf src link; ln -s nowhere dangling""")
    before = project.checkout()
    on_disk(kind, space, "apply").ok()
    assert project.files() == work_in(space)
    on_disk(kind, space, "apply", "--undo").ok()
    assert project.checkout() == before


@pytest.mark.parametrize("kind", ["nfs3", "nfs4"])
def test_a_file_that_is_open_to_write_goes_unseen(user: Caller, kind: str) -> None:
    project = Project.make(user)
    space = project.space("echo 31 >>a.txt")
    with open(project.path / "a.txt", "a"):
        assert outcome(user.spacerun("apply", "--json", space.id)) == "changes_do_not_apply"
        on_disk(kind, space, "apply").ok()
    assert project.files() == work_in(space)


def test_a_conflict_changes_nothing_until_it_is_merged(user: Caller) -> None:
    project = Project.make(user)
    space = project.space(CHANGE_ADD_DELETE)
    project.sh("echo mine >>a.txt")
    before = project.checkout()
    assert outcome(on_disk("nfs4", space, "apply")) == "changes_do_not_apply"
    assert project.checkout() == before
    assert outcome(on_disk("nfs4", space, "apply", "--merge")) == "changes_have_conflicts"
    assert project.files().keys() == work_in(space).keys()
    assert "\nmine\n=======\n31\n" in project.sh("cat a.txt")


def test_a_file_keeps_its_mode_and_owner(caller: Caller, user: Caller) -> None:
    project = Project.make(caller, TWO_COMMITS + "chmod 600 a.txt; chmod 640 src/b.txt")
    space = project.space("echo 31 >>a.txt; chmod +x src/b.txt")
    files = [project.path / "a.txt", project.path / "src/b.txt"]
    os.chown(files[0], user.uid, user.uid)

    def modes() -> list[int]:
        assert files[0].stat().st_uid == user.uid
        assert [file.stat().st_nlink for file in files] == [1, 1]
        return [stat.S_IMODE(file.stat().st_mode) for file in files]
    on_disk("nfs4", space, "apply").ok()
    assert modes() == [0o600, 0o750]
    on_disk("nfs4", space, "apply", "--undo").ok()
    assert modes() == [0o600, 0o640]


@pytest.mark.parametrize("work", CHANGE_ADD_DELETE.split("; "))
def test_a_kill_at_any_step_leaves_all_or_nothing(user: Caller, work: str) -> None:
    project = Project.make(user)
    space, before = project.space(work), project.checkout()
    for result in apply_with_each_step(space, KILL):
        assert result.returncode == 128 + signal.SIGKILL
        if not paths(on_disk("nfs4", space, "diff")):  # the apply counts
            assert project.files() == work_in(space)
            on_disk("nfs4", space, "apply", "--undo").ok()
        assert project.checkout() == before
    assert project.files() == work_in(space)


def test_a_step_that_fails_changes_nothing_and_is_named(user: Caller) -> None:
    project = Project.make(user)
    space, before = project.space(CHANGE_ADD_DELETE), project.checkout()
    for result in apply_with_each_step(space, f"exit {errno.EDQUOT}"):
        if result.returncode == 0:
            break  # the apply counts, and the steps that remain only clear up
        assert project.checkout() == before
        assert "quota exceeded" in result.error["message"]


@pytest.mark.parametrize("save", ["echo saved >>a.txt", "echo saved >draft; mv draft a.txt",
                                  "echo saved >>new"])
def test_what_is_saved_at_any_step_is_kept(user: Caller, save: str) -> None:
    project = Project.make(user)
    space = project.space("echo 31 >>a.txt" if "a.txt" in save else "echo new >new")
    before = project.files()
    for result in apply_with_each_step(space, save):
        assert outcome(result) in ("ok", "changes_do_not_apply")
        files = project.files()
        contents = [content for _, content in files.values()]
        assert sum(content.endswith(b"saved\n") for content in contents) == 1
        assert "mv" in save or any(each.startswith(before[b"a.txt"][1]) for each in contents)
        assert files.keys() - before.keys() <= {b"new", b"a.txt.spacerun-saved"}
        assert (b"a.txt.spacerun-saved" in files) == ("a.txt.spacerun-saved" in result.stderr)
        if result.returncode == 0:
            break
        project.sh("git checkout -q .; git clean -qf")
