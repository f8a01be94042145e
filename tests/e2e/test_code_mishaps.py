"""Full disks, editors, kills and large files: none may cost the user a byte."""

import os
import threading
from pathlib import Path

import pytest

from probes.lab import Caller, wait_for
from probes.lab.projects import (AGENTS_PATH, PEAK_MEBIBYTES, TWO_COMMITS, Project, apply, diff,
                                 files_in, kill_with_children, outcome, paths, replace_git,
                                 small_disk)


def test_a_full_disk_changes_nothing(caller: Caller) -> None:
    with small_disk(caller, "1m"):
        project = Project.make(caller, """git init -q --template=; for i in $(seq 20); do
            echo $i >$i; done; git add .; git commit -qm one""", "disk/shop")
        space = project.space("for i in $(seq 20); do yes $i | head -c 99999 >>$i; done")
        before = project.checkout()
        result = apply(space)
        assert project.checkout() == before
        assert outcome(result) == "patch_not_possible" and "No space left" in result.stderr
        assert paths(caller.spacerun("apply", "--json", space.id, "--", "1")) == ["1"]


def test_a_required_filter_that_fails_changes_nothing(user: Caller) -> None:
    project = Project.make(user, TWO_COMMITS + """echo 'src/* filter=f' >.gitattributes
        git config filter.f.clean cat; git config filter.f.smudge false
        git config filter.f.required true""")
    space = project.space("echo more | tee -a a.txt src/b.txt")
    before = project.checkout()
    result = apply(space)
    assert project.checkout() == before
    assert outcome(result) == "patch_not_possible" and "smudge filter f failed" in result.stderr
    project.sh("git config filter.f.smudge cat")
    assert paths(apply(space)) == ["a.txt", "src/b.txt"]


def save(file: Path, line: bytes, how: str) -> None:
    if how == "in place":
        with open(os.open(file, os.O_WRONLY | os.O_APPEND), "wb") as opened:
            opened.write(line)
    else:
        draft = file.with_name("draft.log")
        draft.write_bytes(file.read_bytes() + line)
        os.chown(draft, file.parent.stat().st_uid, -1)
        draft.rename(file)


@pytest.mark.parametrize("how", ["in place", "by rename"])
@pytest.mark.parametrize("rounds", [8, pytest.param(178, marks=pytest.mark.slow)])
def test_what_an_editor_saves_meanwhile_is_never_lost(user: Caller, how: str, rounds: int) -> None:
    project = Project.make(user)
    space, file = project.space(), project.path / "src/z"
    space.sh("seq 30 >src/z").ok()
    apply(space).ok()
    saved: list[bytes] = []
    outcomes = []

    def edit(done: threading.Event, pause: float) -> None:
        while not done.wait(pause):
            saved.append(b"saved %d\n" % len(saved))
            save(file, saved[-1], how)
    for number in range(rounds):
        space.sh(f"sed -i '1s/.*/agent {number}/' src/z; for i in $(seq 40); do "
                 f"echo {number} >src/$i; done").ok()
        done = threading.Event()
        editor = threading.Thread(target=edit, args=(done, 0.002 * 2 ** (number % 8)))
        editor.start()
        outcomes.append(outcome(apply(space)))
        done.set()
        editor.join()
        assert file.read_bytes().splitlines(keepends=True)[30:] == saved
        assert not list(project.path.glob("**/*spacerun-*"))
    print({each: outcomes.count(each) for each in set(outcomes)})
    assert set(outcomes) <= {"ok", "changes_do_not_apply"}


def test_a_file_that_is_open_to_write_stops_the_apply(user: Caller) -> None:
    project = Project.make(user)
    space = project.space("echo more | tee -a a.txt src/b.txt")
    before = project.checkout()
    with open(project.path / "src/b.txt", "a"):
        assert "src/b.txt was saved during the apply, or is open" in apply(space).stderr
    assert project.checkout() == before


@pytest.mark.parametrize("then", [["diff"], ["rm", "-f"], ["prune"], ["apply", "--undo"]],
                         ids=" ".join)
def test_an_apply_that_was_killed_midway_is_taken_back(user: Caller, then: list[str]) -> None:
    project = Project.make(user, TWO_COMMITS + "echo mine | tee -a a.txt file >z")
    space, before = project.space("echo first >first"), project.checkout()
    apply(space).ok()
    before = before if "--undo" in then else project.checkout()
    space.sh("""echo 31 >>a.txt; rm -r src file; echo f >src; mkdir -p file/d
        echo n >file/d/n; echo more >>z""").ok()
    with open(project.path / "z", "a"):  # holds the apply up at its last file
        victim = user.popen("apply", space.id)
        wait_for(lambda: (project.path / "src").is_file() or victim.poll() is not None, "a write")
        kill_with_children(victim)
    assert victim.returncode < 0 and project.checkout() != before
    user.spacerun(*then, *[space.id] * (then != ["prune"])).ok()
    assert project.checkout() == before
    if then != ["rm", "-f"]:
        apply(space).ok()
        assert project.files() == files_in(space.folder / "work/shop")


@pytest.mark.parametrize("flag", ["--max-transfer", "--max-size", "--max-apply"])
def test_a_size_refusal_names_the_largest_files(user: Caller, flag: str) -> None:
    space = Project.make(user).space("""echo >small; head -c 100k /dev/urandom >'a second'
        head -c 200k /dev/urandom >src/first""")
    assert "src/first (200.0 KiB), a second (100.0 KiB)" in apply(space, flag, "50k").stderr


@pytest.mark.parametrize("size", [64, pytest.param(500, marks=pytest.mark.slow)])
def test_a_large_untracked_file_is_named_and_leaves_nothing(delegated: Caller, size: int) -> None:
    user = delegated
    user.state_on_disk()
    project = Project.make(user, TWO_COMMITS + f"""echo '* text=auto' >.gitattributes
        head -c {size}M /dev/urandom >'big [1]'""")
    objects = project.sh("find .git/objects -type f")
    result = user.host("/usr/bin/python3", "-c", PEAK_MEBIBYTES, "spacerun", "run", "--name", "w",
                       "-m", "60m", "--project", "shop", "--", "sh", "-c",
                       "echo 31 >>a.txt; cksum big* >sum")
    assert f"big [1] ({size}.0 MiB)" in result.ok().stderr and int(result.stdout) < 62
    assert paths(user.spacerun("apply", "--json", "w")) == ["a.txt", "sum"]
    assert project.sh("cksum big*") == project.sh("cat sum")
    user.spacerun("rm", "w").ok()
    assert project.sh("find .git/objects -type f; git for-each-ref refs/spacerun") == objects


def test_a_branch_of_a_space_with_large_files_is_whole(user: Caller) -> None:
    project = Project.make(user, TWO_COMMITS + """echo staged >>a.txt; git add a.txt
        head -c 9M /dev/urandom >big""")
    space = project.space("echo c >c; git add c; git commit -qm agent")
    project.sh("git reset -q; git gc -q --prune=now")
    assert paths(diff(space, "--json")) == ["c"]
    apply(space, "--branch", "work").ok()
    user.spacerun("rm", "-f", space.id).ok()
    project.sh("git fsck --no-dangling; git show work:big | cmp - big")


def test_prune_removes_what_a_killed_code_in_left(user: Caller) -> None:
    project = Project.make(user, TWO_COMMITS + "head -c 9M /dev/urandom >big")
    space = user.create(*AGENTS_PATH)
    replace_git(space, read_tree="touch ~/arrived; exec sleep 60")
    repository = project.everything()
    victim = user.popen("code-in", space.id, "shop")
    wait_for((space.folder / "home/arrived").exists, "the files")
    kill_with_children(victim)
    assert "unfinished transfer" in user.spacerun("prune").ok().stdout
    assert project.everything() == repository and not os.listdir(space.folder / "work")
    assert os.listdir(space.folder / "transfer") == ["lock"]
    replace_git(space)
    space.sh("true").ok()
    user.spacerun("code-in", space.id, "shop").ok()
    assert user.spacerun("prune").ok().stdout == "nothing to remove\n"
