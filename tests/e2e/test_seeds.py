"""Spaces on one project share its checkout, and see no difference for it."""

import json
import os
import time

import pytest

from probes.lab import Caller, Space, wait_for
from probes.lab.projects import MANY_FILES, Project, apply, diff, outcome, paths, sync

# Over the size up to which a history goes in with the files.
LARGE_HISTORY = """git init -q; head -c 17M /dev/urandom >big; git add big; git commit -qm big
    git rm -q big"""
SAME = "git status -s; git ls-files -s; git log --format=%H; git diff; git tag"


def layers_of(space: Space) -> list[str]:
    return json.loads((space.folder / "record.json").read_text()).get("shared", [])


def own_bytes(space: Space) -> int:
    usage = space.caller.spacerun("df", "--json").json()["spaces"]
    return next(each["bytes"] for each in usage if each["id"] == space.id)


def assert_same(project: Project, space: Space) -> None:
    look = f"{SAME}; find . -name .git -prune -o -type f -print | sort | xargs md5sum"
    assert space.sh(f"set -e; {look}; git fsck --no-dangling").ok().stdout == project.sh(look)


def test_later_spaces_get_only_what_has_changed(caller: Caller) -> None:
    project = Project.make(caller, MANY_FILES)
    first = project.space("echo first >>1/1; rm -r 2; git commit -qam first")
    project.sh("""git checkout -qb side; git mv 3 three; git commit -qm moved; git tag v1
        echo staged >>4/1; git add 4; echo more >>4/1; echo new >new; rm 5/1; chmod +x 6/1""")
    second = project.space()
    assert layers_of(first) == layers_of(second) != []
    assert_same(project, second)
    assert own_bytes(second) < caller.spacerun("df", "--json").json()["layersBytes"] / 3
    second.sh("git clone -q . ../clone && git clone -q --local ../clone ../linked").ok()
    second.sh("git mv 7 seven && echo work >>8/1").ok()
    project.sh("echo later >>9/1")
    assert outcome(sync(second)) == "ok" and outcome(apply(second)) == "ok"
    assert project.sh("tail -qn 1 8/1 9/1; ls seven | wc -l") == "work\nlater\n20\n"
    assert "1/1" in paths(diff(first, "--json"))
    caller.spacerun("rm", "-f", first.id, second.id).ok()
    assert caller.run("--project", project.path, "--", "cat", "new").ok().stdout == "new\n"
    assert len(caller.spacerun("df", "--json").json()["layers"]) == 1
    caller.spacerun("prune").ok()
    assert caller.spacerun("df", "--json").json()["layers"] == []
    assert os.listdir(caller.state / "seeds") == []
    caller.assert_nothing_left()


@pytest.mark.parametrize("change, shares", ids=["attributes", "amended", "far"], argvalues=[
    ("echo '[0-9]* eol=crlf' >.gitattributes; git add .; git commit -qm crlf; rm -r [0-9]*;"
     "git checkout -q .", True),
    ("git commit -q --amend -m again", False),
    ("sed -i s/$/x/ [1-9]/*; git commit -qam many", False),
])
def test_a_seed_serves_only_where_the_result_is_the_same(user: Caller, change: str,
                                                         shares: bool) -> None:
    project = Project.make(user, MANY_FILES)
    first = project.space()
    project.sh(change)
    second = project.space()
    assert (layers_of(first) == layers_of(second)) == shares
    assert_same(project, second)


@pytest.mark.parametrize("then", ["true", "git add -A", "git add -A; git commit -qm shapes"])
def test_a_path_may_be_of_another_kind_than_in_the_seed(user: Caller, then: str) -> None:
    project = Project.make(user, f"""{MANY_FILES}; mkdir -p deep/er folder; ln -s 1 link
        touch deep/er/only folder/in file to-link 'a\tb' 'é "q"'; git add .; git commit -qm odd""")
    first = project.space()
    project.sh(f"""rm -r deep folder file link to-link 'a\tb'; echo now >folder; mkdir file link
        echo now >file/in; echo now >link/1; ln -s 2 to-link; echo now >>'é "q"'; touch 'new
line'; {then}""")
    second = project.space()
    assert layers_of(first) == layers_of(second) != []
    look = "git diff-files --name-status; git status -s; git ls-files -s; cat 1/1 link/1 é*;" \
        "find . -name .git -prune -o -printf '%y %p %l\\n' | sort"
    assert second.sh(look).ok().stdout == project.sh(look)


def test_a_large_history_is_shared_once_it_has_arrived(caller: Caller) -> None:
    project = Project.make(caller, f"{LARGE_HISTORY}; {MANY_FILES}")
    first = project.space()
    project.sh("git checkout -qb side HEAD~; git checkout -q main; echo >>1/1; git commit -qam on")
    second = project.space("", "--refs", "all")
    assert layers_of(second)[1:] == layers_of(first) and own_bytes(second) < 2 << 20
    assert_same(project, second)
    assert second.sh("git cat-file -s side:big").ok().stdout == f"{17 << 20}\n"


@pytest.mark.slow
def test_a_rollback_to_before_the_history_had_arrived_brings_it_again(user: Caller) -> None:
    space = Project.make(user, f"{LARGE_HISTORY}; {MANY_FILES}").space(
        "rm -f $(find .git/objects -name '*.pack' -size +16M | sed 's/pack$/*/')")
    (space.folder / "transfer/history").unlink()
    assert space.sh("git cat-file -s HEAD~:big").returncode != 0
    user.spacerun("snapshot", space.id).ok()
    user.spacerun("rollback", "-t", "0", space.id, "1").ok()
    assert space.sh("git cat-file -s HEAD~:big").ok().stdout == f"{17 << 20}\n"


def test_a_seed_with_no_history_yet_serves_a_merge_of_an_old_branch(user: Caller) -> None:
    project = Project.make(user, f"""{LARGE_HISTORY}; echo old >back; git add .; git commit -qm old
        git branch old; git rm -q back; {MANY_FILES}""")
    assert user.run("--rm", "--project", project.path, "--", "true").returncode == 0
    for seed in user.state.glob("seeds/*/*"):
        record = json.loads(seed.read_text())
        record.update(hasHistory=False, shared=record["shared"][-1:])
        seed.write_text(json.dumps(record))
    project.sh("""git checkout -q old; git mv back kept; git commit -qm kept; git checkout -q main
        git merge -q -s ours --no-commit old; git checkout old -- kept; git commit -qm merged""")
    assert_same(project, project.space())


def test_spaces_that_start_together_make_one_seed_and_old_ones_go(user: Caller) -> None:
    project = Project.make(user, MANY_FILES)
    runs = [user.popen("run", "--project", project.path, "--", "cat", "1/1") for _ in range(4)]
    assert {each.communicate(timeout=120)[0] for each in runs} == {b"1 1\n"}
    assert len(user.spacerun("df", "--json").json()["layers"]) == 1
    for number in range(4):
        project.sh(f"git commit -q --amend -m {number}")
        user.run("--rm", "--project", project.path, "--", "true").ok()
    assert len(user.spacerun("df", "--json").json()["layers"]) == 3


@pytest.mark.parametrize("making", [MANY_FILES, MANY_FILES.partition("git add")[0] + "rm -rf .git"])
def test_the_first_git_status_in_a_fork_rereads_nothing(caller: Caller, making: str) -> None:
    space = Project.make(caller, making).space("echo work >>1/1")
    wait_for(lambda: space.sh("git status -s; test .git/index -nt 30/20").returncode == 0, "time")
    fork = Space(caller, caller.spacerun("fork", space.id).ok().stdout.strip())
    assert fork.sh("git diff-files --name-only").ok().stdout == "1/1\n"


def test_a_seed_goes_after_two_weeks_unused(user: Caller) -> None:
    project = Project.make(user, MANY_FILES)
    for number, (days, left) in enumerate([(13, 1), (15, 2), (0, 1)]):
        project.sh(f"git commit -q --amend -m {number}")
        user.run("--rm", "--project", project.path, "--", "true").ok()
        assert len(user.spacerun("df", "--json").json()["layers"]) == left
        for seed in user.state.glob("seeds/*/*"):
            os.utime(seed, (time.time() - days * 24 * 3600,) * 2)


def test_a_partial_clone_is_copied_in_whole(user: Caller) -> None:
    project = Project.make(user, f"""{MANY_FILES}; git config uploadpack.allowFilter true
        git clone -q --filter=blob:none "file://$PWD" ../copy; rm -rf .git; mv ../copy/.git .""")
    space = project.space()
    assert layers_of(space) == [] and space.sh("git status -s; cat 1/1").ok().stdout == "1 1\n"


def test_git_status_sees_new_files_though_it_keeps_a_list_of_them(user: Caller) -> None:
    space = Project.make(user, MANY_FILES).space("git status; grep -q UNTR .git/index")
    new = []
    for folder in "123":
        new.append(f"{folder}/new")
        shown = space.sh(f"git status -s >&2; touch {new[-1]}; git status -s").ok().stdout
        assert shown.split()[1::2] == paths(diff(space, "--json")) == new
        space = Space(user, user.spacerun("fork", space.id).ok().stdout.strip())
