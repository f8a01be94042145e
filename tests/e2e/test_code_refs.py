"""The branches, tags and remotes that go in, and a branch that is applied to again."""

import pytest

from probes.lab import Caller, Lab
from probes.lab.projects import TWO_COMMITS, Project, apply, outcome

# In ../copy: `fix` tracks origin/fix, and the default branch `stable` has moved on.
SERVER = TWO_COMMITS + """
    commit() { echo $1 >$1; git add .; git commit -qm $1; }
    git branch -m stable; git tag -am old v1 @~; git tag light
    git -c advice.nestedTag=false tag -am nested nested v1; git tag -d v1; git tag -am new v2
    git checkout -qb fix; commit pushed; git checkout -qb side stable; commit aside; git tag far
    git checkout -q stable; commit later; git tag -am later v3
    git config uploadpack.allowFilter true; git clone -q -b fix {how} ../copy; cd ../copy
    git remote set-url origin https://me:dummy@git.example.org/shop.git; commit local
"""
REFS = "git for-each-ref --format='%(refname:lstrip=2)' refs/heads refs/remotes refs/tags"
LOOK = """git diff --name-only origin/stable...; git describe; git status -sb; git log --format=%s
          git log --format=%s origin; git show origin/stable:a.txt"""


def clone(user: Caller, how: str = ".") -> Project:
    Project.make(user, SERVER.replace("{how}", how))
    return Project(user, user.home / "copy")


@pytest.mark.parametrize("how", [".", "--shared .", '--depth 2 --no-single-branch "file://$PWD"'])
def test_git_compares_and_describes_from_the_first_command(user: Caller, how: str) -> None:
    project = clone(user, how)
    result = user.sh(f"""set -e; {LOOK}; git diff --name-only stable...; git remote get-url origin
        while git remote | grep -q spacerun; do sleep 0.02; done; git fsck --no-dangling""",
                     "--project", project.path).ok()
    assert result.stdout == project.sh(LOOK) + "local\npushed\nhttps://git.example.org/shop.git\n"
    assert result.stderr == "" and project.sh("git for-each-ref refs/spacerun") == ""
    user.assert_nothing_left()


def test_refs_chooses(user: Caller) -> None:
    project = clone(user)
    usual = "fix stable origin/HEAD origin/fix origin/stable light nested v2 v3".split()
    for given, expected in [("", usual), ("current", ["fix"]),
                            ("current */side", ["fix", "origin/side"]),
                            ("all none", [*usual, "origin/side", "far"])]:
        words = given.split()
        result = user.sh(REFS, "--project", project.path, *(f"--refs={word}" for word in words))
        assert sorted(result.ok().stdout.split()) == sorted(expected)
        assert ("names no branch" in result.stderr) == ("none" in words)
    assert outcome(user.run("--json", "--project", project.path, "--refs=", "true")) == (
        "invalid_option")


def test_only_commits_that_no_remote_has_keep_a_space(lab: Lab, caller: Caller) -> None:
    url = lab.web.add_repository("fetched", {"theirs": "text"})
    project = Project.make(caller, TWO_COMMITS + f"git remote add origin {url}")
    options = ("--project", project.path, "--allow", "*.example.org")
    caller.sh("git fetch -q && git branch theirs FETCH_HEAD", *options).ok()
    caller.assert_nothing_left()
    result = caller.sh("git branch mine $(git commit-tree -m mine @^{tree})", *options).ok()
    assert "keeps its copy" in result.stderr


def test_a_partial_clone_merges_the_default_branch(user: Caller) -> None:
    project = clone(user, '--filter=blob:none "file://$PWD"')
    space = project.space("git merge -q -s ours stable; echo x >x")
    assert [file["path"] for file in apply(space, "--branch", "w").ok().json()["files"]] == ["x"]


def test_the_users_own_commits_are_not_filtered_again(user: Caller) -> None:
    project = Project.make(user, TWO_COMMITS + """
        git config filter.c.clean 'tr a-m n-z | sed s/^/!/'
        git config filter.c.smudge 'tr n-z a-m | cut -c2-'
        echo '*.key filter=c' >.gitattributes; git add .; git commit -qm rules; git branch fix
        echo abc >a.key; git add .; git commit -qm key; git checkout -q fix""")
    space = project.space("git commit -qm agent --allow-empty; git merge -q main; echo ab >b.key")
    apply(space, "--branch", "w").ok()
    assert project.sh("git merge-base --is-ancestor main w; git show w:a.key w:b.key") == (
        "!nop\n!no\n")


def test_a_key_on_another_branch_keeps_that_out(user: Caller) -> None:
    project = Project.make(user, TWO_COMMITS + """git branch fix; echo dummy >key.log
        git add -f key.log; git commit -qm key; git checkout -q fix; echo dummy >key.log""")
    result = user.sh(REFS, "--project", project.path, "--grant",
                     f"id=m,upstream=https://api.example.org,header=a,file={project.path}/key.log")
    assert result.ok().stdout == "fix\n" and "holds a grant's key" in result.stderr


def test_a_branch_is_fast_forwarded(user: Caller) -> None:
    project = Project.make(user)
    space = project.space("echo 1 >a; git add a; git commit -qm first")
    apply(space, "--branch", "w").ok()
    for work, subjects in [
        ("git commit -qm second --allow-empty; echo 1 >b", ["Uncommitted changes", "second"]),
        ("echo 2 >b", ["Uncommitted changes"]),
        ("true", []),
        ("git add b; git commit -qm third", ["Merge the later work from the space", "third"]),
        ("git rm -q a; git commit -q --amend -m other",
         ["Merge the later work from the space", "other"]),
    ]:
        old = project.sh("git rev-parse w").strip()
        files = space.sh(f"{work}; tail -n 1 *").stdout
        assert apply(space, "--branch", "w").ok().json()["branchWas"] == old
        log = project.sh(f"git merge-base --is-ancestor {old} w; git log --format=%s {old}..w")
        assert log.splitlines() == subjects
        assert project.sh("git switch -q w; tail -n 1 * || true; git switch -q main") == files

    space.sh("echo 3 >b").ok()
    for before, after, words in [
        ("git switch -q w", "git switch -q main", "is checked out"),
        ("git worktree add -q ../w w; cd ../w; git rebase -q -x false main || true",
         "git worktree remove -f ../w", "is checked out"),
        ("git tag kept w; git branch -f w w~", "git branch -f w kept", "has moved"),
    ]:
        tip = project.sh(f"{before}; git rev-parse w")
        error = apply(space, "--branch", "w").error
        assert error["code"] == "branch_exists" and words in error["message"]
        assert project.sh(f"git rev-parse w; {after}") == tip
    project.sh("git branch mine w")
    assert outcome(apply(space, "--branch", "mine")) == "branch_exists"
    assert "Fast-forwarded" in user.spacerun("apply", "--branch", "w", space.id).ok().stdout
    user.spacerun("stop", space.id).ok()
    user.spacerun("rm", space.id).ok()
