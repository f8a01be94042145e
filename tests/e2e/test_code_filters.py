"""The user's clean filters hold for the agent's files: a cipher, git-crypt and Git LFS."""

import pytest

from probes.lab import Caller, Space
from probes.lab.projects import TWO_COMMITS, Project, apply, diff, outcome, paths

SECRETS = """
    echo '*.secret filter=git-crypt' >.gitattributes; echo first >old.secret
    git add .; git commit -qm first; echo second >old.secret; git commit -qam second"""
CIPHERS = {
    "rot13": TWO_COMMITS + """for way in clean smudge; do
        git config filter.git-crypt.$way 'tr a-z n-za-m'; done""" + SECRETS,
    "git-crypt": TWO_COMMITS + "git-crypt init" + SECRETS,
}
LFS = TWO_COMMITS + """git lfs install --local; git lfs track '*.bin'
    seq 1000 >big.bin; echo other >'src/o ther.bin'; git add .; git commit -qm lfs
"""


def removal(space: Space) -> str:
    space.caller.spacerun("stop", space.id).ok()
    return outcome(space.caller.spacerun("rm", "--json", space.id))


@pytest.mark.parametrize("cipher", CIPHERS)
def test_no_commit_of_a_branch_has_a_secret_in_clear(user: Caller, cipher: str) -> None:
    project = Project.make(user, CIPHERS[cipher])
    space = project.space("""
        save() { git add -A; git commit -qm "$1"; }
        echo plain >plain; save untouched
        git checkout -qb side; echo hunter1 >gone.secret; save side
        git checkout -q main; rm .gitattributes; echo hunter2 >new.secret; save main
        git merge -q --no-edit side; git rm -q gone.secret; git checkout -q side .gitattributes
        cp old.secret copy.secret; git checkout -q side~3 old.secret; save last
        echo hunter3 >src/loose.secret""")
    apply(space, "--branch", "work").ok()
    assert "hunter" not in project.sh("git log -p -m --text --no-textconv work | tr -cd a-z")
    shape = "git log --format='%an %ad %s' --topo-order"
    assert project.sh(f"{shape} work~; git rev-parse work~4; git fsck --no-dangling") == (
        space.sh(f"{shape}; git rev-parse @~3").stdout)
    assert project.sh("git checkout -q work; git status -s; cat *.secret src/*.secret").split() == [
        "second", "hunter2", "first", "hunter3"]
    assert removal(space) == "ok"


def test_a_new_secret_is_applied_as_the_agent_wrote_it(user: Caller) -> None:
    project = Project.make(user, CIPHERS["rot13"])
    space = project.space("echo hunter >new.secret; mv old.secret moved.secret")
    apply(space).ok()
    space.sh("echo more >>new.secret").ok()
    apply(space).ok()
    assert project.sh("cat new.secret moved.secret") == "hunter\nmore\nsecond\n"


def test_a_filter_that_cannot_run_refuses_the_branch_by_name(user: Caller) -> None:
    project = Project.make(user, CIPHERS["rot13"])
    space = project.space("echo hunter >new.secret")
    for change in ("filter.git-crypt.clean false", "--remove-section filter.git-crypt",
                   "user.x y; rm .gitattributes; git add .gitattributes"):
        project.sh(f"git config {change}")
        for option in ("--yes", "--dry-run"):
            error = apply(space, "--branch", "work", option).error
            assert error["code"] == "filter_not_applied" and "new.secret" in error["message"]
    assert project.sh("git branch --list work") == ""


def test_what_a_filter_strips_keeps_the_space(user: Caller) -> None:
    project = Project.make(user, TWO_COMMITS + """git config filter.strip.clean 'grep -v out'
        echo '*.nb filter=strip' >.git/info/attributes""")
    space = project.space("printf 'cell\\nout\\n' >n.nb")
    apply(space, "--branch", "work").ok()
    assert project.sh("git show work:n.nb") == "cell\n"
    assert removal(space) == "work_not_applied"


def test_a_branch_follows_the_rules_for_line_endings(user: Caller) -> None:
    project = Project.make(user, TWO_COMMITS + r"""printf 'a\r\n' >dos; git add .; git commit -qm d
        git config core.autocrlf input; echo 'raw -text' >.git/info/attributes""")
    apply(project.space(r"printf 'b\r\n' | tee -a dos raw >new"), "--branch", "work").ok()
    assert project.sh("git show work:new work:raw work:dos | tr '\\r' R") == "b\nbR\naR\nbR\n"


def test_lfs_files_arrive_with_their_content_and_are_no_work(user: Caller) -> None:
    project = Project.make(user, LFS + """echo unfetched >far.bin; git add .; git commit -qm far
        rm -r .git/lfs/objects; git show @:far.bin >far.bin; echo mine >mine.bin""")
    look = "git status -s; tail -qn1 *.bin src/*.bin"
    result = user.sh(f"touch *.bin; rm big.bin; git checkout -q .; {look}",
                     "--project", project.path).ok()
    assert result.stdout == "?? mine.bin\n1000\nsize 10\nmine\nother\n"
    assert "has not fetched them: far.bin" in result.stderr
    user.assert_nothing_left()


@pytest.mark.parametrize("setup", ["true", "git lfs install --local --force"])
def test_lfs_files_of_the_agents_become_pointers(user: Caller, setup: str) -> None:
    project = Project.make(user, LFS)
    space = project.space(f"""{setup}; echo new >new.bin; git add .; git commit -qm new
        echo 1001 >>big.bin; git mv src/*.bin moved.bin""")
    assert paths(diff(space, "--json")) == ["big.bin", "moved.bin", "new.bin", "src/o ther.bin"]
    stored = project.sh("find .git/lfs/objects -type f")
    apply(space, "--branch", "work", "--dry-run").ok()
    assert project.sh("find .git/lfs/objects -type f") == stored
    apply(space, "--branch", "work").ok()
    assert project.sh("git show work~:new.bin work:big.bin").count("oid sha256:") == 2
    contents = "tail -qn1 *.bin"
    assert project.sh(f"git checkout -q work; {contents}; git lfs fsck; git checkout -q main") == (
        "1001\nother\nnew\nGit LFS fsck OK\n")
    apply(space).ok()
    assert project.sh(contents) == "1001\nother\nnew\n"
    assert removal(space) == "ok"


def test_a_pointer_to_content_that_stays_behind_is_refused(user: Caller) -> None:
    space = Project.make(user, LFS).space("""git lfs install --local --force
        echo draft >new.bin; git add .; git commit -qm draft; echo final >new.bin""")
    error = apply(space, "--branch", "work").error
    assert error["code"] == "filter_not_applied" and "new.bin" in error["message"]
