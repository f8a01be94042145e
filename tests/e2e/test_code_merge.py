"""`apply` as a three-way merge: where the work lands, and what is offered again."""

import os
import re
import struct

import pytest

from probes.lab import Caller, Space
from probes.lab.projects import TWO_COMMITS, Project, apply, diff, outcome, paths

BODY = "".join(f"    step_{number}()\n" for number in range(9))
TWINS = f"def first():\n{BODY}\ndef second():\n{BODY}"
TOP = "".join(f"import m{number}\n" for number in range(11))
NOTEBOOK = TWO_COMMITS + """
    git config filter.strip.clean "grep -v '^out'"; git config filter.strip.smudge cat
    echo '*.nb filter=strip' >.gitattributes; seq -f 'cell %g' 9 | sed '2a out 2' >n.nb
    git add .; git commit -qm notebook"""


def text(project: Project, name: str) -> str:
    return (project.path / name).read_bytes().decode()


def removal(space: Space) -> str:
    space.caller.spacerun("stop", space.id).ok()
    return outcome(space.caller.spacerun("rm", "--json", space.id))


def twins(caller: Caller, users: str) -> tuple[Project, Space]:
    caller.write("shop/f.py", TWINS)
    project = Project.make(caller, "git init -q; git add .; git commit -qm one")
    space = project.space("sed -i 17s/step_4/agent/ f.py; echo rest >rest")
    caller.write("shop/f.py", TOP + users)
    return project, space


def test_an_edit_lands_in_the_function_that_the_agent_edited(caller: Caller) -> None:
    project, space = twins(caller, TWINS)
    apply(space).ok()
    assert text(project, "f.py") == TOP + "agent".join(TWINS.rsplit("step_4", 1))


def test_an_edit_of_the_same_line_conflicts_and_can_be_tried_again(user: Caller) -> None:
    project, space = twins(user, "mine".join(TWINS.rsplit("step_4", 1)))
    before = project.checkout()
    for option in ("--yes", "--yes", "--dry-run"):
        result = apply(space, option)
        assert (result.returncode, outcome(result)) == (1, "changes_do_not_apply")
        assert result.error["details"]["conflicts"] == {"count": 1, "paths": ["f.py"]}
    assert "C f.py  (both sides changed the same lines)" in user.spacerun("apply", space.id).stderr
    assert project.checkout() == before
    project.sh("git checkout -q f.py")
    assert paths(apply(space)) == ["f.py", "rest"]


def test_merge_writes_markers_and_the_rest(user: Caller) -> None:
    project = Project.make(user, TWO_COMMITS + """printf '\\0a' >bin; echo d >deleted
        echo e >edited""")
    space = project.space("""sed -i 5s/$/agent/ a.txt; printf '\\0b' >bin; echo more >>deleted
        rm edited; echo agent >both; echo rest >rest""")
    project.sh("""sed -i 5s/$/mine/ a.txt; printf '\\0c' >bin; rm deleted; echo mine >>edited
        echo mine >both""")
    before = project.checkout()
    result = user.spacerun("apply", "--merge", space.id)
    assert result.returncode == 1 and "  A rest\n" in result.stdout
    assert "  - bin  (" in result.stdout
    assert "4\n<<<<<<< yours\n5mine\n=======\n5agent\n>>>>>>> space\n6\n" in text(project, "a.txt")
    assert [text(project, name) for name in ("bin", "deleted", "edited", "both", "rest")] == [
        "\0c", "d\nmore\n", "e\nmine\n", "<<<<<<< yours\nmine\n=======\nagent\n>>>>>>> space\n",
        "rest\n"]
    assert paths(diff(space, "--json")) == ["bin"]
    apply(space, "--undo").ok()
    assert project.checkout() == before


def test_deleted_junk_stays_deleted_until_all_is_asked_for(user: Caller) -> None:
    project = Project.make(user)
    space = project.space("echo 31 >>a.txt; echo 1 >new")
    apply(space).ok()
    project.sh("git checkout -q .; git clean -qf")
    space.sh("echo junk >junk").ok()
    apply(space).ok()
    project.sh("rm junk; sed -i s/31/mine/ a.txt")
    for number in "23":
        space.sh(f"echo {number} >>new").ok()
        assert paths(apply(space)) == ["new"] and not (project.path / "junk").exists()
    project.sh("sed -i s/mine/31/ a.txt; echo mine | cat - new >n; mv n new")
    assert paths(apply(space, "--all")) == ["junk"]
    assert text(project, "junk") + text(project, "new") == "junk\nmine\n1\n2\n3\n"


@pytest.mark.parametrize("start, work, then, offered", [
    ("", "sed -i 20s/$/agent/ a.txt", "git checkout -q a.txt; sed -i 1s/$/mine/ a.txt", True),
    ("", "sed -i '20a agent' a.txt", "git checkout -q a.txt; sed -i '1a mine' a.txt", True),
    ("", "sed -i 20d a.txt", "git checkout -q a.txt; sed -i 1d a.txt; git commit -qam m", True),
    ("", "sed -i 9,20s/$/agent/ a.txt", "git checkout -q a.txt; sed -i 12s/$/mine/ a.txt", True),
    ("", "sed -i '20a agent' a.txt", "git checkout -q a.txt; sed -i 20s/$/mine/ a.txt", True),
    ("", "chmod +x a.txt", "git checkout -q a.txt; sed -i 1d a.txt", True),
    ("sed -i 5s/$/mine/ a.txt", "sed -i s/5mine/agent/ a.txt", "git checkout -q a.txt", True),
    ("", "sed -i 20s/$/agent/ a.txt", "sed -i s/agent/mine/ a.txt", False),
    ("", "sed -i '20a agent' a.txt", "sed -i s/agent/mine/ a.txt", False),
    ("", "sed -i '5s/$/x/; 20s/$/y/' a.txt", "sed -i s/x// a.txt", False),
    ("", "sed -i 20s/$/agent/ a.txt", "git commit -qam take; git revert -n HEAD", False),
])
def test_a_discard_is_judged_by_lines(user: Caller, start: str, work: str, then: str,
                                      offered: bool) -> None:
    project = Project.make(user, TWO_COMMITS + start)
    space = project.space(f"{work}; echo kept >>src/b.txt")
    apply(space).ok()
    project.sh(then)
    assert paths(diff(space, "--json")) == ["a.txt"] * offered
    assert removal(space) == ("work_not_applied" if offered else "ok")


def test_a_discard_goes_back_as_many_applies_as_it_did(user: Caller) -> None:
    project = Project.make(user)
    space = project.space()
    for line in (5, 10, 15, 20):
        space.sh(f"sed -i {line}s/$/agent/ a.txt").ok()
        apply(space).ok()
        if line == 10:
            project.sh("git commit -qam half")
    project.sh("git checkout -q a.txt; echo mine >>a.txt; git gc -q --prune=now")
    assert re.findall(r"(?m)^\+(\d+)", diff(space).ok().stdout) == ["15", "20"]
    apply(space).ok()
    assert text(project, "a.txt") == (space.folder / "work/shop/a.txt").read_text() + "mine\n"


def test_what_a_clean_filter_strips_survives(user: Caller) -> None:
    project = Project.make(user, NOTEBOOK)
    space = project.space("sed -i 's/cell 8/agent/' n.nb")
    expected = text(project, "n.nb").replace("cell 8", "agent")
    apply(space).ok()
    assert text(project, "n.nb") == expected and paths(diff(space, "--json")) == []
    for work in ("sed -i 's/cell 2/agent/' n.nb", "rm n.nb"):
        space.sh(work).ok()
        assert outcome(apply(space)) == "changes_do_not_apply"
    assert text(project, "n.nb") == expected


@pytest.mark.parametrize("setting, ending", [("core.autocrlf true", "\\r\\n"),
                                             ("core.autocrlf true", "\\n"),
                                             ("core.autocrlf input", "\\r\\n")])
def test_line_endings_are_no_conflict(user: Caller, setting: str, ending: str) -> None:
    project = Project.make(user, f"""git init -q; git config {setting}
        printf '%s{ending}' 1 2 3 4 5 | tee f >gone; git add . 2>/dev/null; git commit -qm one""")
    space = project.space("sed -i s/5/agent/ f; rm gone")
    project.sh("sed -i s/1/mine/ f")
    assert paths(apply(space)) == ["f", "gone"]
    assert text(project, "f").split() == ["mine", "2", "3", "4", "agent"]


def test_a_file_keeps_its_mode_and_attributes(caller: Caller) -> None:
    project = Project.make(caller, TWO_COMMITS + """
        echo s | tee secret run >plain; chmod 600 secret; chmod 640 run; chmod 750 plain""")
    # u::rw-, u:1234:r--, g::---, m::---, o::---
    entries = [(1, 6, -1), (2, 4, 1234), (4, 0, -1), (16, 0, -1), (32, 0, -1)]
    access = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    attributes = {"system.posix_acl_access": access}
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (6, 6):
        attributes["user.note"] = b"mine"  # the lab is a tmpfs, which had none of these before
    for name, value in attributes.items():
        os.setxattr(project.path / "secret", name, value)
    apply(project.space("echo more >>secret; chmod +x run; chmod -x plain; echo n >new")).ok()
    assert project.sh("stat -c %a secret run plain new").split() == ["600", "750", "640", "644"]
    assert {name: os.getxattr(project.path / "secret", name) for name in attributes} == attributes


def test_a_file_that_is_ignored_after_its_apply_is_left_alone(user: Caller) -> None:
    project = Project.make(user)
    space = project.space("echo data >data")
    apply(space).ok()
    space.sh("echo data >>.gitignore").ok()
    assert paths(apply(space)) == [".gitignore"] and text(project, "data") == "data\n"
    assert removal(space) == "ok"


def test_a_deletion_outside_a_sparse_checkout_is_not_dropped(user: Caller) -> None:
    project = Project.make(user, TWO_COMMITS + "git sparse-checkout set elsewhere")
    assert outcome(apply(project.space("rm src/b.txt"))) == "changes_do_not_apply"


def test_paths_select_and_the_rest_stays_pending(user: Caller) -> None:
    project = Project.make(user)
    space = project.space("echo 31 >>a.txt; echo c >src/c; rm src/b.txt; echo >src2; echo >'*'")

    def call(verb: str, *names: str, where: str = ".") -> list[str]:
        return paths(user.spacerun(verb, "--json", space.id, "--", *names,
                                   cwd=project.path / where))
    assert call("diff", "src/") == call("diff", ".", where="src") == ["src/b.txt", "src/c"]
    assert call("diff", "*", where="..") == ["*"] and call("diff", ".gitignore") == []
    for name in ("typo", "../x", ""):
        result = user.spacerun("apply", "--json", space.id, "--", name, cwd=project.path)
        assert (result.returncode, outcome(result)) == (2, "invalid_path")
    assert call("apply", "c", str(project.path / "a.txt"), where="src") == ["a.txt", "src/c"]
    assert call("diff") == ["*", "src/b.txt", "src2"] and removal(space) == "work_not_applied"
    assert call("apply") == ["*", "src/b.txt", "src2"] and removal(space) == "ok"


def test_apply_lists_its_files_and_a_dry_run_writes_none(user: Caller) -> None:
    project = Project.make(user)
    space = project.space("echo 31 >>a.txt; rm src/b.txt; echo n >new")
    before, listing = project.checkout(), "  M a.txt\n  A new\n  D src/b.txt\n"
    assert user.spacerun("apply", "--dry-run", space.id).ok().stdout == (
        f"Would apply 3 changed paths, uncommitted, to {project.path}\n{listing}")
    apply(space, "--dry-run", "--branch", "work").ok()
    assert project.checkout() == before and project.sh("git branch --list work") == ""
    assert user.spacerun("apply", space.id).ok().stdout.endswith(listing)
    assert not (project.path / "src").exists()


def test_undo_takes_back_the_last_apply_and_keeps_later_edits(caller: Caller) -> None:
    project = Project.make(caller, NOTEBOOK + "; chmod 600 src/b.txt; chmod 700 src")
    space = project.space("echo first >first")
    assert outcome(apply(space, "--undo")) == "nothing_to_undo"
    apply(space).ok()
    project.sh("sed -i 10s/$/before/ a.txt")
    before = project.files()
    space.sh("sed -i 20s/$/agent/ a.txt; sed -i 8d n.nb; rm -r src; mkdir d; ln -s x d/l").ok()
    brought = paths(apply(space))
    project.sh("sed -i 's/20agent/mine/' a.txt")
    assert outcome(apply(space, "--undo")) == "changes_do_not_apply"
    project.sh("sed -i 's/mine/20agent/; 1s/$/later/' a.txt")
    assert paths(apply(space, "--undo")) == brought
    edited = before[b"a.txt"][1].replace(b"1\n", b"1later\n", 1)
    assert project.files() == {**before, b"a.txt": ("file", edited)}
    assert project.sh("stat -c %a src src/b.txt") == "700\n600\n"
    assert not (project.path / "d").exists()
    assert outcome(apply(space, "--undo")) == "nothing_to_undo"
    assert paths(diff(space, "--json")) == brought


def test_expect_refuses_work_that_has_moved_on(user: Caller) -> None:
    project = Project.make(user)
    space = project.space("echo 1 >one")
    first = diff(space, "--json").json()["result"]
    space.sh("echo 2 >two").ok()
    for option in ("--yes", "--branch=work"):
        assert outcome(apply(space, "--expect", first, option)) == "work_moved_on"
    assert outcome(apply(space, "--expect", "HEAD")) == "invalid_option"
    second = diff(space, "--json").json()["result"]
    space.sh("git add -A; git commit -qm same").ok()
    assert paths(apply(space, "--expect", second)) == ["one", "two"]


def answer(space: Space, question: str, keys: str) -> int:
    terminal = space.caller.pty("apply", space.id)
    terminal.expect(f"(?s){question}.*\\[y/N\\] ")
    terminal.send(keys)
    return terminal.wait()


def test_a_terminal_asks_when_the_work_has_changed_since_the_diff(user: Caller) -> None:
    project = Project.make(user)
    space = project.space("echo 1 >one")
    diff(space).ok()
    space.sh("echo 2 >two").ok()
    for keys, status in (("\n", 1), ("\x04", 1), ("y\n", 0)):
        assert not (project.path / "one").exists()
        assert answer(space, "changed since `diff`", keys) == status
    space.sh("echo 3 >three").ok()
    assert user.pty("apply", space.id).wait() == 0


def test_another_branch_is_named_and_a_terminal_asks(user: Caller) -> None:
    project = Project.make(user)
    space = project.space("echo 1 >one")
    project.sh("git checkout -qb other")
    words = "you are on the branch other, and the project went in from the branch main"
    assert answer(space, words, "n\n") == 1 and not (project.path / "one").exists()
    assert answer(space, words, "yes\n") == 0
    space.sh("echo 2 >two").ok()
    assert user.pty("apply", space.id).wait() == 0
    project.sh("git checkout -q --detach")
    space.sh("echo 3 >three").ok()
    assert "you are on a detached HEAD" in apply(space).json()["warnings"][0]


def test_rm_names_the_work(user: Caller) -> None:
    project = Project.make(user)
    space = project.space("echo 1 >one")
    error = user.spacerun("rm", "--json", space.id).error
    assert error["code"] == "space_running" and "changed files: one" in error["message"]
    apply(space, "--branch", "work").ok()
    project.sh("git branch -qD work")
    assert removal(space) == "work_not_applied"
    space = project.space("git switch -qc side; git commit -qm x --allow-empty; git switch -q -")
    assert "branch side" in diff(space).ok().stderr
    assert "branch side" in user.spacerun("rm", space.id).stderr


@pytest.mark.parametrize("start", [TWO_COMMITS, "mkdir src; echo b >src/b.txt",
                                   TWO_COMMITS + "head -c 9M /dev/urandom >big"],
                         ids=["repository", "plain folder", "large files"])
def test_a_moved_project_is_found_from_inside(user: Caller, start: str) -> None:
    space = Project.make(user, start).space("echo 1 >one")
    moved = Project(user, (user.home / "shop").rename(user.home / "moved"))
    stranger = Project.make(user, start, "stranger")
    assert outcome(apply(space, cwd=stranger.path)) == "project_folder_missing"
    assert paths(diff(space, "--json", cwd=moved.path / "src")) == ["one"]
    apply(space).ok()
    assert text(moved, "one") == "1\n" and removal(space) == "ok"
    assert not list(moved.path.glob(".git/refs/spacerun/**/start"))


def test_another_work_tree_is_not_taken_for_a_moved_one(user: Caller) -> None:
    main = Project.make(user, TWO_COMMITS + "git worktree add -qb side ../linked")
    space = Project(user, user.home / "linked").space("echo 1 >one")
    main.sh("git worktree move ../linked ../moved")
    assert outcome(apply(space, cwd=main.path)) == "project_folder_missing"
    apply(space, cwd=user.home / "moved").ok()
    assert (user.home / "moved/one").exists()


def test_a_route_that_an_earlier_version_closed_is_open(user: Caller) -> None:
    project = Project.make(user)
    space = project.space("echo junk >junk; echo 31 >>a.txt")
    first = diff(space, "--json").json()
    project.sh("git apply; rm junk", input=first["patch"])
    for ref, id in (("applied", first["result"]), ("applied-from", first["base"]),
                    ("applied-head", "HEAD"), ("changes-closed", first["result"])):
        project.sh(f"git update-ref refs/spacerun/spaces/{space.id}/{ref} {id}")
    space.sh("echo 32 >>a.txt").ok()
    assert paths(apply(space)) == ["a.txt"] and text(project, "a.txt").endswith("30\n31\n32\n")
    assert removal(space) == "ok" and project.sh("git for-each-ref refs/spacerun") == ""
