"""`sync`: the user's new commits and edits go in, and the agent's work stays."""

import pytest

from probes.lab import Caller, Space
from probes.lab.projects import (AGENTS_PATH, TWO_COMMITS, Project, apply, diff, files_in, outcome,
                                 paths, replace_git, sync)
from probes.lab.waiting import wait_for

COLLEAGUE = "sed -i 1s/.*/first/ a.txt; git commit -qam colleague"


def pending(space: Space) -> list[str]:
    return paths(diff(space, "--json").ok())


def inside(space: Space, script: str) -> str:
    return space.exec("sh", "-ec", script).ok().stdout


def removal(space: Space) -> str:
    space.caller.spacerun("stop", space.id).ok()
    return outcome(space.caller.spacerun("rm", "--json", space.id))


def test_every_kind_of_work_stays_and_every_kind_of_change_arrives(caller: Caller) -> None:
    project = Project.make(caller, TWO_COMMITS + """
        for n in gone staged to-folder; do seq 9 >$n; done; mkdir to-file; echo >to-file/x
        git add .; git commit -qm three; echo early >early""")
    space = project.space("""sed -i 10s/.*/committed/ a.txt; git commit -qam agent
        sed -i 20s/.*/staged/ a.txt; git add a.txt; echo unstaged >>a.txt; echo mine >untracked""")
    assert "Nothing new" in caller.spacerun("sync", cwd=project.path).ok().stdout
    project.sh(COLLEAGUE + r"""
        rm -r gone to-file to-folder early; mkdir to-folder; echo >to-folder/x; echo >to-file
        echo 10 >>staged; git add staged; chmod +x src/b.txt; ln -s a.txt link; echo no >a.log
        echo odd >"$(printf ' :o"d\nd\t\377\\')" """)
    before = project.checkout(), files_in(space.folder / "work/shop")
    planned = sync(space, "--dry-run").ok().json()
    assert (project.checkout(), files_in(space.folder / "work/shop")) == before
    done = sync(space).ok().json()
    assert (done["commits"], done["head"], done["files"]) == (1, "merged", planned["files"])
    assert project.checkout() == before[0]
    assert {name for name, _ in project.files().items() ^ files_in(
        space.folder / "work/shop").items()} == {b"a.txt", b"a.log", b"untracked"}
    assert inside(space, "git fsck --no-dangling; git log --format=%s -3 | sort").split("\n") == [
        "Merge the host's new commits", "agent", "colleague", ""]
    assert inside(space, "git diff --cached -U0 | grep '^+[^+]'; git diff a.txt | grep '^+[^+]'"
                  ).split() == ["+staged", "+10", "+unstaged"]
    assert pending(space) == ["a.txt", "untracked"] and "+first" not in diff(space).stdout
    assert not sync(space).ok().json()["changed"]
    apply(space).ok()
    assert project.sh("grep '[a-z]' a.txt").split() == ["first", "committed", "staged", "unstaged"]
    inside(space, "git add a.txt")
    assert removal(space) == "ok" and "spacerun" not in project.sh("git for-each-ref")


def test_a_conflict_changes_nothing_unless_markers_are_asked_for(user: Caller) -> None:
    project = Project.make(user)
    space = project.space("sed -i 1s/.*/agent/ a.txt; git commit -qam agent; rm src/b.txt; echo >d")
    user.spacerun("stop", space.id).ok()
    project.sh(COLLEAGUE + "; echo more >>src/b.txt; echo fine >fine; mkdir d; echo >d/e")
    work = space.folder / "work/shop"
    before = files_in(work), files_in(work / ".git")
    assert sync(space, "--merge").error["details"]["conflicts"]["paths"] == [
        "a.txt", "src/b.txt", "d"]
    project.sh("rm -r d")
    refused = user.spacerun("sync", space.id)
    assert refused.returncode == 1 and "C a.txt  (both sides changed the same" in refused.stderr
    assert (files_in(work), files_in(work / ".git")) == before
    assert "changes_have_conflicts" in sync(space, "--merge").stderr
    assert (work / "a.txt").read_text().startswith("<<<<<<< space\nagent\n=======\nfirst\n>>>")
    assert pending(space) == ["a.txt", "d"] and space.inspect()["state"] == "exited"


def test_applied_work_can_still_be_undone_discarded_or_changed(user: Caller) -> None:
    project = Project.make(user)
    user.write(".config/git/ignore", "hidden\n")
    space = project.space("echo 31 >>a.txt; echo >hidden; git add .; git commit -qm agent")
    apply(space).ok()
    inside(space, "echo new >new; git add new")
    apply(space).ok()
    project.sh("echo c >c; git add c; git commit -qm c")
    assert paths(sync(space).ok()) == ["c"] and pending(space) == []
    apply(space, "--undo").ok()
    project.sh("git checkout a.txt; echo more >>c")
    assert paths(sync(space).ok()) == ["c"] and pending(space) == ["a.txt", "new"]
    apply(space).ok()
    project.sh("sed -i s/31/better/ a.txt; git commit -qam taken; echo newer >new")
    sync(space).ok()
    assert inside(space, "tail -n1 a.txt; cat new; git status -s a.txt") == "better\nnewer\n"
    assert pending(space) == [] and removal(space) == "ok"


def test_a_branch_holds_its_work_through_a_sync_and_a_merge(user: Caller) -> None:
    project = Project.make(user)
    space, other = (project.space("echo 31 >>a.txt; git commit -qam agent") for _ in range(2))
    apply(space, "--branch", "work").ok()
    apply(other, "--branch", "other").ok()
    project.sh("echo c >c; git add c; git commit -qm c")
    sync(other).ok()
    assert removal(other) == "ok"
    inside(space, "echo later >later")
    project.sh("git merge -q --no-edit work; sed -i s/31/better/ a.txt; git commit -qam better")
    assert sync(space).ok().json()["head"] == "followed" and pending(space) == ["later"]
    apply(space, "--branch", "more").ok()
    assert project.sh("git log --format=%s main..more") == "Uncommitted changes\n"


def test_a_rewritten_or_switched_branch_gets_the_agents_commits_on_top(user: Caller) -> None:
    project = Project.make(user)
    space = project.space("for n in x y; do echo >$n; git add $n; git commit -qm $n; done")
    project.sh("git commit -q --amend -m amended")
    assert sync(space).ok().json()["head"] == "replayed"
    assert inside(space, "git log --format=%s").split() == ["y", "x", "amended", "one"]
    project.sh(f"git checkout -qb old @~; {COLLEAGUE}")
    sync(space).ok()
    assert inside(space, "git status -sb; git log --format=%s; ls").split() == [
        "##", "old", "y", "x", "colleague", "one", "a.txt", "x", "y"]
    assert paths(apply(space).ok()) == ["x", "y"] and removal(space) == "ok"


def test_a_clean_space_gets_commits_only_and_keeps_applied_work(user: Caller) -> None:
    project = Project.make(user)
    space = project.space("echo 31 >>a.txt; echo new >new", "--clean")
    apply(space).ok()
    project.sh("git stash -q;" + COLLEAGUE + "; git stash pop; echo private >private")
    assert paths(sync(space).ok()) == ["a.txt"] and pending(space) == []
    assert inside(space, "grep -c 'first\\|31' a.txt; ls") == "2\na.txt\nnew\nsrc\n"
    project.sh("echo edited >new; git add new; git commit -qam taken")
    sync(space).ok()
    assert inside(space, "git status -s; cat new") == "edited\n" and removal(space) == "ok"


@pytest.mark.parametrize("start", ["", "git init -q --object-format=sha256"])
def test_a_project_without_a_commit(user: Caller, start: str) -> None:
    project = Project.make(user, f"seq 30 >a.txt; echo >b; {start}")
    space = project.space("echo 31 >>a.txt")
    for change in ("sed -i 1d a.txt; rm b", "git add .; git commit -qm 1" if start else "echo >c"):
        project.sh(change)
        assert sync(space).ok().json()["changed"] and pending(space) == ["a.txt"]
    assert inside(space, "git status -s") == " M a.txt\n" and not sync(space).json()["changed"]
    apply(space).ok()
    assert project.sh("cat a.txt") == project.sh("seq 2 31") and removal(space) == "ok"


def test_submodules_lfs_filters_and_large_files(user: Caller) -> None:
    library = Project.make(user, name="library")
    project = Project.make(user, TWO_COMMITS + f"""
        git -c protocol.file.allow=always submodule -q add {library.path} lib
        git lfs install --local; git lfs track '*.bin'; echo 's filter=rot' >>.gitattributes
        git config filter.rot.clean 'tr a-z n-za-m'; git add .; git commit -qm more""")
    space = project.space("echo new >new")
    project.sh(f"""(cd lib; {COLLEAGUE}); echo content >x.bin; echo secret >s; git add .
        git commit -qm news; head -c 9M /dev/urandom >large""")
    sync(space).ok()
    assert inside(space, "head -qn1 lib/a.txt x.bin s; git status -s").split() == [
        "first", "content", "frperg", "??", "large", "??", "new"]
    assert not project.has_object(project.sh("git hash-object large").strip())
    project.sh("echo other >x.bin; git commit -qam again")
    assert paths(sync(space).ok()) == ["x.bin"] and inside(space, "cat x.bin") == "other\n"
    assert paths(apply(space).ok()) == ["new"] and removal(space) == "ok"


def test_a_busy_agent_is_left_alone(user: Caller) -> None:
    project = Project.make(user)
    space = project.space("GIT_SEQUENCE_EDITOR='sed -i s/pick/edit/' git rebase -qi @~")
    project.sh(COLLEAGUE)
    assert "middle of a `git rebase`" in sync(space).error["message"]
    inside(space, "git rebase --abort")
    writer = user.popen("exec", space.id, "sh", "-c", "exec 3>>a.txt; >held; read x; echo 31 >&3")
    wait_for((space.folder / "work/shop/held").exists, "the writer")
    assert "is writing a.txt" in sync(space).error["message"]
    writer.communicate(b"\n")
    sync(space).ok()
    assert inside(space, "sed -n '1p;$p' a.txt") == "first\n31\n"


def test_a_write_in_the_last_moment_is_saved(user: Caller) -> None:
    project = Project.make(user)
    space = project.space(r"""mkdir ~/bin; printf '#!/bin/sh\nsleep .02; echo late >>a.txt
        exec /bin/rm "$@"' >~/bin/late; chmod +x ~/bin/late""", *AGENTS_PATH)
    replace_git(space, rm='late -f; exec /usr/bin/git "$@"')
    project.sh(COLLEAGUE + "; rm src/b.txt")
    assert "a.txt.spacerun-saved" in sync(space).ok().json()["warnings"][0]
    assert inside(space, "tail -n1 a.txt.spacerun-saved") == "late\n"


@pytest.mark.parametrize("cut", ['kill -9 0', '/usr/bin/git "$@"; kill -9 0'],
                         ids=["before the refs", "after them"])
def test_a_sync_that_was_cut_short_is_finished(user: Caller, cut: str) -> None:
    project = Project.make(user)
    space = project.space("echo 31 >>a.txt; git commit -qam agent; echo 32 >>a.txt", *AGENTS_PATH)
    project.sh(COLLEAGUE + "; echo new >new")
    replace_git(space, update_ref=cut)
    assert outcome(sync(space)) == "code_transfer_failed"
    replace_git(space)
    assert pending(space) == ["a.txt"]
    sync(space).ok()
    assert inside(space, "git status -s; grep -c 'first\\|3[12]' a.txt; git rev-list --count @"
                  ) == " M a.txt\n?? new\n3\n5\n"
    assert "+first" not in diff(space).stdout


@pytest.mark.parametrize("clone, update", [
    ("--depth 1", "git fetch -q --depth 1; git reset -q --hard origin/main"),
    ("--filter=blob:none --sparse", "git pull -q"),
    ("", "git fetch -q; git checkout -q origin/main")], ids=["shallow", "partial", "detached"])
def test_clones_of_each_kind(user: Caller, clone: str, update: str) -> None:
    origin = Project.make(user, TWO_COMMITS + "git config uploadpack.allowFilter true", "origin")
    project = Project.make(user, f"git clone -q {clone} file://{origin.path} .")
    space = project.space("echo 31 >>a.txt; git commit -qam agent")
    origin.sh(f"echo more | tee -a src/b.txt >src/c.txt; git add .; {COLLEAGUE}")
    project.sh(update)
    sync(space).ok()
    assert inside(space, "git status -s; git log -1 --format=%s origin/main") == "colleague\n"
    assert paths(apply(space).ok()) == ["a.txt"] and removal(space) == "ok"
