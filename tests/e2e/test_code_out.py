"""`diff` and `apply`."""

import os

import pytest

from probes.lab import Caller, Space
from probes.lab.projects import (AGENTS_PATH, TWO_COMMITS, Project, apply, diff, forge_result,
                                 outcome, paths)


def test_run_diff_apply_rm(caller: Caller) -> None:
    project = Project.make(caller, TWO_COMMITS + "echo mine >>src/b.txt; git add src")
    caller.sh("echo 31 >>a.txt; rm src/b.txt; printf '\\0\\1' >bin", "--project", "shop").ok()
    space = Space(caller, caller.spacerun("list", "--json").json()[0]["id"])
    listed, before = space.inspect(), project.checkout()

    patch = diff(space).ok().stdout
    assert "+31\n" in patch and "-mine\n" in patch
    project.sh("git apply --check", input=patch)
    assert diff(space, "--stat").ok().stdout == (
        "  M     +1     -0  a.txt\n  A        binary  bin\n  D     +0     -2  src/b.txt\n"
        "3 changed paths, +1 -2\n")
    assert diff(space, "--json").json()["patch"] == patch
    assert project.checkout() == before

    assert "Applied 3 changed paths" in caller.spacerun("apply", space.id).ok().stdout
    assert project.checkout()[1:] == before[1:]
    assert project.sh("git status --porcelain") == " M a.txt\nMD src/b.txt\n?? bin\n"
    assert outcome(apply(space)) == "nothing_to_apply"
    assert space.inspect() == {**listed, "work": "none", "waitingFiles": 0}
    caller.spacerun("rm", space.id).ok()
    caller.assert_nothing_left()


def test_a_stopped_space_does_not_start_its_main_process(user: Caller) -> None:
    space = user.create("--no-start", "--project", Project.make(user).path, "--", "touch", "ran")
    assert paths(diff(space, "--json")) == []
    assert not (space.folder / "work/shop/ran").exists()


def test_a_terminal_gets_colour_and_a_pager(user: Caller) -> None:
    space = Project.make(user).space("echo 31 >>a.txt; echo x >.envrc")
    terminal = user.pty("diff", space.id, env={"PAGER": "sed 's/^/paged:/'"})
    assert terminal.wait() == 0
    assert "paged:\x1b[32m+31" in terminal.output and "! .envrc" in terminal.output
    terminal = user.pty("diff", space.id, env={"PAGER": "no-such-pager", "NO_COLOR": "1"})
    assert terminal.wait() == 0
    assert "\n+31" in terminal.output and "\x1b" not in terminal.output


def test_risky_changes_are_marked_and_repeated(user: Caller) -> None:
    project = Project.make(user, TWO_COMMITS + """
        echo local >>.git/info/exclude; git config core.hooksPath tools/hooks""")
    space = project.space("""mkdir -p .github/workflows .vscode tools/hooks
        touch .envrc .gitattributes .github/workflows/ci.yml .vscode/tasks.json CLAUDE.md plain
        touch run local forced.log hidden tools/hooks/pre-commit; chmod +x run
        echo hidden >>.gitignore; git add -f forced.log hidden
        ln -s /etc/passwd absolute; ln -s ../../x src/up; ln -s ../a.txt src/near""")
    marked = {file["path"]: file["risk"] for file in diff(space, "--json").json()["files"]}
    assert [path for path, risk in marked.items() if not risk] == ["plain", "src/near"]
    assert all("ignored" in marked[path] for path in ("local", "forced.log", "hidden"))
    assert "! A     +0     -0  run  (new executable)" in diff(space, "--stat").ok().stdout
    for shown in (diff(space).ok().stderr, user.spacerun("apply", space.id).ok().stdout):
        assert all(f"! {path}  ({risk})" in shown for path, risk in marked.items() if risk)


def test_a_branch_holds_the_commits_and_the_rest(user: Caller) -> None:
    project = Project.make(user)
    space = project.space("echo c >c; git add c; git commit -qm agent; echo d >d")
    before = project.checkout()
    for name in ("-f", "a..b", "@{-1}", "", "HEAD"):
        assert outcome(apply(space, f"--branch={name}")) == "invalid_branch_name"
    for name in ("main", "main/beneath"):
        assert outcome(apply(space, "--branch", name)) == "branch_exists"
    assert apply(space, "--branch", "agent/work").json()["branch"] == "agent/work"
    assert project.sh("git log --format=%s agent/work") == "Uncommitted changes\nagent\ntwo\none\n"
    assert project.checkout() == before
    user.spacerun("stop", space.id).ok()
    user.spacerun("rm", space.id).ok()


@pytest.mark.parametrize("meanwhile, expected", [
    ("true", ["three"]),
    ("echo edited >>two; sed -i 1d a.txt", ["three"]),
    ("git add -A; git commit -qm keep; git rm -q two; git commit -qm drop", ["three"]),
    ("rm two; git checkout -q a.txt", ["a.txt", "three", "two"]),
    ("git clean -qf; git checkout -q .", ["a.txt", "one", "three", "two"]),
    ("rm two", ["three"]),
])
def test_a_later_apply_brings_what_the_user_lacks(user: Caller, meanwhile: str,
                                                  expected: list[str]) -> None:
    project = Project.make(user)
    space = project.space("echo 1 >one")
    apply(space).ok()
    space.sh("echo 2 >two; echo 31 >>a.txt").ok()
    assert paths(apply(space)) == ["a.txt", "two"]
    project.sh(meanwhile)
    space.sh("echo 3 >three").ok()
    assert paths(diff(space, "--json")) == paths(apply(space)) == expected


def test_line_endings_and_filters_of_the_users_hold(user: Caller) -> None:
    project = Project.make(user, """git init -q; git config core.autocrlf true
        git config filter.up.clean 'tr A-Z a-z'; git config filter.up.smudge 'tr a-z A-Z'
        echo '*.up filter=up' >.gitattributes; printf 'a\\r\\n' >t.txt; printf 'A\\r\\n' >f.up
        git add . 2>/dev/null; git commit -qm one""")
    space = project.space("echo b >>t.txt; echo b >>f.up")
    for _ in range(2):
        assert paths(apply(space)) == ["f.up", "t.txt"]
        assert project.sh("cat t.txt f.up; git checkout -q .") == "a\r\nb\r\nA\r\nB\r\n"


@pytest.mark.parametrize("work, meanwhile, code", [
    ("sed -i 5s/$/agent/ a.txt", "sed -i 5s/$/mine/ a.txt", "changes_do_not_apply"),
    ("echo agent >x.log; git add -f x.log", "echo mine >x.log", "changes_do_not_apply"),
    ("rm -r src; echo file >src", "echo mine >src/x.log", "changes_do_not_apply"),
    ("mkdir new; echo x >new/x", "echo mine >new", "changes_do_not_apply"),
    ("echo x >src/x", "mv src ../moved; ln -s ../moved src", "changes_blocked_by_link"),
])
def test_a_conflict_changes_nothing(user: Caller, work: str, meanwhile: str, code: str) -> None:
    project = Project.make(user)
    space = project.space(f"echo first >0; {work}")
    project.sh(meanwhile)
    before = project.checkout()
    assert outcome(apply(space)) == code
    again = user.spacerun("apply", space.id)
    assert again.returncode == 1 and f"spacerun apply --branch NAME {space.id}" in again.stderr
    assert outcome(apply(space)) == code
    assert "0" in paths(diff(space, "--json"))
    apply(space, "--branch", "work").ok()
    assert project.checkout() == before


def test_names_and_folders_that_cannot_be_written(user: Caller) -> None:
    project = Project.make(user, TWO_COMMITS + "git config core.ignorecase true; chmod 555 src")
    space = project.space("", *AGENTS_PATH)
    before = project.checkout()
    long = "/".join(["n" * 250] * 5)
    for work, code in [(f"mkdir -p {long}; touch {long}/x", "name_not_allowed_here"),
                       ("touch A.TXT", "name_not_allowed_here"),
                       ("ln -s /tmp SRC", "name_not_allowed_here"),
                       ("mv a.txt A.txt", "case_only_rename"),
                       ("touch src/x", "patch_not_possible")]:
        space.sh(f"git clean -qfd; git checkout -q .; {work}").ok()
        assert outcome(apply(space)) == code, work
    forge_result(space, f"""printf '100644 blob %s\\t{"n" * 256}\\n' $(git rev-parse HEAD:a.txt) |
        git mktree | xargs git commit-tree -m long""")
    assert outcome(apply(space)) == "name_not_allowed_here"
    assert project.checkout() == before
    project.sh("chmod 755 src")
    space.sh("rm ~/bin/git dirty").ok()
    assert paths(apply(space)) == ["src/x"]


def test_each_cap_names_its_flag(user: Caller) -> None:
    project = Project.make(user)
    space = project.space("head -c 99999 /dev/urandom >big; touch 1 2 3 4")
    before = project.everything()
    for flag, value, code in [("--max-transfer", "50k", "result_transfer_too_large"),
                              ("--max-size", "50k", "result_too_large"),
                              ("--max-changes", "2", "result_too_many_changes"),
                              ("--max-changes", "4", "result_too_many_changes"),
                              ("--max-size", "0", "invalid_limit"),
                              ("--max-changes", "many", "invalid_limit"),
                              ("--timeout", "25h", "invalid_timeout"),
                              ("--max-apply", "50k", "changes_too_large")]:
        assert project.everything() == before
        assert outcome(apply(space, flag, value)) == code
        assert flag in user.spacerun("apply", flag, value, space.id).stderr
    assert len(paths(apply(space))) == 5


@pytest.mark.slow
@pytest.mark.parametrize("work", [
    "head -c 1500M /dev/zero >z; git add z; git commit -qm z; git rm -q z; git commit -qm gone",
    "yes | head -c 5M | git commit -q --allow-empty --cleanup=verbatim -F -",
])
def test_the_default_caps_stop_a_bomb(user: Caller, work: str) -> None:
    project = Project.make(user)
    space = project.space()
    space.sh(work, timeout=600).ok()
    before = project.everything()
    assert outcome(apply(space, timeout=600)) == "result_too_large"
    assert project.everything() == before


@pytest.mark.parametrize("levels", [6, 9])
def test_a_branch_is_refused_for_the_paths_of_a_commit_on_the_way(user: Caller,
                                                                  levels: int) -> None:
    project = Project.make(user)
    space = project.space(f"""entry="100644 blob $(echo x | git hash-object -w --stdin)"
        for level in $(seq {levels}); do
            tree=$(for name in 0 1 2 3 4 5 6 7; do printf '%s\\t%s\\n' "$entry" $name; done |
                git mktree)
            entry="040000 tree $tree"
        done
        wide=$(git commit-tree -p HEAD -m wide $tree)
        git update-ref HEAD $(git commit-tree -p $wide -m back HEAD^{{tree}}); echo new >new""")
    refused = apply(space, "--branch", "work", "--max-changes", "1000")
    assert outcome(refused) == "result_too_many_changes"
    assert paths(apply(space)) == ["new"]


@pytest.mark.parametrize("damage", ["rm -rf .git", "rm -rf .git; git init -q",
                                    "echo nonsense >.git/index"])
def test_files_come_out_of_a_damaged_repository(user: Caller, damage: str) -> None:
    project = Project.make(user, TWO_COMMITS + "echo t >tracked.log; git add -f tracked.log")
    result = apply(project.space(f"echo new >new; {damage}"))
    assert paths(result) == ["new"] and "damaged" in result.json()["warnings"][0]


def test_ignoring_a_file_inside_does_not_delete_the_users(user: Caller) -> None:
    project = Project.make(user, TWO_COMMITS + "echo mine >notes")
    space = project.space("""echo notes >>.gitignore
        git update-index --assume-unchanged a.txt; echo 31 >>a.txt""")
    assert paths(apply(space)) == [".gitignore", "a.txt"]


def test_what_cannot_come_out_is_reported(user: Caller) -> None:
    project = Project.make(user)
    space = project.space("""git checkout -qb other; echo o >a.txt; git commit -qam o
        git checkout -q main; echo m >a.txt; git commit -qam m; git merge other || true
        git init -q unborn; touch unborn/x secret; chmod 0 secret; git clone -q . nested
        git branch aside $(git commit-tree -m aside HEAD^{tree})""")
    result = apply(space).json()
    assert result["unmerged"] == {"count": 1, "paths": ["a.txt"]}
    assert result["nestedRepositories"]["paths"] == ["nested"]
    assert result["leftOut"]["paths"] == ["secret", "unborn/"]
    assert any("another branch" in warning for warning in result["warnings"])
    assert "<<<<<<<" in (project.path / "a.txt").read_text()
    space.sh("rm -rf secret unborn").ok()
    user.spacerun("stop", space.id).ok()
    assert "nested" in user.spacerun("rm", "--json", space.id).error["message"]


def test_a_missing_end_is_named(user: Caller) -> None:
    project = Project.make(user)
    space = project.space()
    os.rename(project.path, user.home / "moved")
    assert outcome(apply(space)) == "project_folder_missing"
    os.rename(user.home / "moved", project.path)
    space.sh("cd ..; mv shop gone").ok()
    assert outcome(apply(space)) == "result_missing"
    project.sh(f"git update-ref -d refs/spacerun/spaces/{space.id}/start")
    assert outcome(apply(space)) == "space_start_missing"
