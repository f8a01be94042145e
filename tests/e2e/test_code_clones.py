"""Repositories that are not a plain, full clone, and the history that comes with each."""

import os

import pytest

from probes.lab import Caller
from probes.lab.projects import TWO_COMMITS, Project, apply, diff, paths

THREE = TWO_COMMITS + """echo 31 >>a.txt; echo c >>src/b.txt; git commit -qam three
    git config uploadpack.allowFilter true
"""
SIDE = THREE + "git checkout -qb side @~; echo side >>a.txt; git commit -qam side; "
# Counts as large, and costs nothing.
BORROWED = THREE + "git clone -q --shared . ../copy"
LOG = "git log --format=%s"


def clone(options: str, then: str = "") -> str:
    """A clone whose origin has gone."""
    return THREE + f"""git clone -q {options} "file://$PWD" ../copy; cd ../copy
        {then}
        rm -rf ../shop/.git"""


KINDS = {
    "shallow": (clone("--depth 2"), "three two"),
    "blobless": (clone("--filter=blob:none"), "three two one"),
    "treeless": (clone("--filter=tree:0"), "three two one"),
    "sparse index": (clone("--sparse --filter=blob:none",
                           "git sparse-checkout set --sparse-index none"), "three two one"),
    "sparse by pattern": (clone("-n --depth 2 --filter=blob:none", """
        git sparse-checkout set --no-cone /a.txt; git checkout -q main"""), "three two"),
    "alternates": (BORROWED, "three two one"),
    "separate git dir": (clone("--separate-git-dir ../data"), "three two one"),
    "submodule": (THREE + """git init -q ../top; cd ../top; ln -s top/lib ../copy
        git -c protocol.file.allow=always submodule -q add ../shop lib""", "three two one"),
    "grafts": (clone("", "git rev-parse @~ >.git/info/grafts; git replace --graft @"),
               "three two one"),
    "hidden entries": (clone("", """echo i >intended; git add -N intended
        git update-index --skip-worktree src/b.txt; rm src/b.txt"""), "three two one"),
    "merging": (SIDE + "git merge -q main || ln -s shop ../copy", "side two one"),
    "rebasing": (SIDE + "git rebase -q main || ln -s shop ../copy", "three two one"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_what_git_status_handles_offline_goes_in(user: Caller, kind: str) -> None:
    script, log = KINDS[kind]
    Project.make(user, script)
    project = Project(user, (user.home / "copy").resolve())
    before = project.files()
    space = project.space()
    assert space.sh(LOG).ok().stdout.split() == log.split()
    assert space.sh("cat a.txt").stdout == before[b"a.txt"][1].decode()
    space.sh("echo x >x; git add x; git commit -qm x; git fsck --no-dangling; git gc -q").ok()
    assert paths(apply(space)) == ["x"]
    assert project.files() == {**before, b"x": ("file", b"x\n")}
    apply(space, "--branch", "work").ok()
    user.spacerun("stop", space.id).ok()
    user.spacerun("rm", space.id).ok()


def test_what_a_partial_clone_lacks_is_not_deleted(user: Caller) -> None:
    Project.make(user, KINDS["sparse by pattern"][0])
    space = Project(user, user.home / "copy").space('test -z "$(git status -s)"')
    space.sh("echo x >x; rm -rf .git").ok()
    assert paths(diff(space, "--json")) == ["x"]


def test_core_worktree_names_the_files(user: Caller) -> None:
    project = Project.make(user, THREE + """mkdir ../files; mv * .gitignore ../files
        git config core.worktree ../../files""")
    apply(project.space("test -e a.txt; echo x >x")).ok()
    assert project.sh("git status -s") == "?? x\n"


def test_a_small_history_is_there_at_once(user: Caller) -> None:
    script = f"{LOG}; git remote; git fsck; git cat-file -e @~2:a.txt"
    assert user.sh(script, "--project", Project.make(user, THREE).path).ok().stdout == (
        "three\ntwo\none\n")


def test_git_waits_for_the_old_files_of_a_large_history(user: Caller) -> None:
    Project.make(user, BORROWED)
    gate = user.mkdir("gate")
    git = user.write("bin/git", f"""#!/bin/sh
        case "$*" in *--missing=error\\ [0-9a-f]*) until [ -e {gate}/open ]; do sleep 0.02; done
        esac; exec /usr/bin/git "$@" """, 0o755)
    run = user.popen("run", "--project", user.home / "copy", "--", "sh", "-c",
                     f"""echo $({LOG}); git show @~:src/b.txt
                     while git remote | grep -q spacerun; do sleep 0.02; done; git fsck""",
                     env={"PATH": f"{git.parent}:/usr/bin:/bin"})
    assert run.stdout and run.stdout.readline() == b"three two one\n"
    (gate / "open").touch()
    assert run.communicate() == (b"b\n", b"") and run.returncode == 0
    user.assert_nothing_left()


def test_a_large_history_that_fails_leaves_the_last_commit(user: Caller) -> None:
    Project.make(user, BORROWED + "; rm -f .git/objects/$(git rev-parse @~:src | sed 's|..|&/|')")
    space = Project(user, user.home / "copy").space()
    assert space.sh(f"git fsck --no-dangling && git remote && {LOG}").ok().stdout == (
        "origin\nthree\n")


@pytest.mark.parametrize("how", ["COUNT", "PARAMETERS", "GLOBAL"])
def test_safe_directory_opens_a_repository_of_another_user(user: Caller, how: str) -> None:
    project = Project.make(user, THREE + "echo u >u")
    for path in (project.path / ".git", *project.path.glob(".git/**/*")):
        os.chown(path, 0, 0)
    file = user.write("config", "[safe]\ndirectory = *\n")
    env = {"COUNT": {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "safe.directory",
                     "GIT_CONFIG_VALUE_0": "*"},
           "PARAMETERS": {"GIT_CONFIG_PARAMETERS": "'safe.directory'='*'"},
           "GLOBAL": {"GIT_CONFIG_GLOBAL": str(file)}}[how]
    result = user.sh(f"{LOG} -1; cat u >x", "--project", project.path, "--name", "w", env=env)
    assert result.ok().stdout == "three\n"
    assert paths(user.spacerun("apply", "--json", "w", env=env)) == ["x"]
    assert user.spacerun("rm", "w", env=env).ok().stderr == ""
