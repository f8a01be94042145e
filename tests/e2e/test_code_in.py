"""What arrives in a space, for each kind of project, and when a space is kept."""

import hashlib
import os
import signal

import pytest

from probes.lab import Caller, wait_for
from probes.lab.projects import (AGENTS_PATH, TWO_COMMITS, Project, apply, diff, files_in, outcome,
                                 paths, replace_git, sync)

DIRTY = TWO_COMMITS + """
    echo staged >>a.txt; echo new >staged; git add .; echo unstaged >>a.txt; rm src/b.txt
    echo u >untracked; echo i >ignored.log
"""
STATE = "git status --porcelain -b; git diff; git diff --cached; git log --format=%H"
SUBMODULE = TWO_COMMITS + """
    git init -q ../lib; (cd ../lib; echo lib >lib.c; ln -s lib.c l; git add .; git commit -qm lib)
    for name in lib absent; do git -c protocol.file.allow=always submodule -q add ../lib $name; done
    git commit -qm submodules; git submodule -q deinit absent; echo local >>lib/lib.c
"""


def spaces(caller: Caller) -> list[str]:
    return [entry["id"] for entry in caller.spacerun("list", "--json").json()]


def test_a_grants_key_file_does_not_travel(user: Caller) -> None:
    project = Project.make(user, TWO_COMMITS + "echo dummy >key; echo dummy >ignored.log")
    grant = "--grant=id=m,upstream=https://api.example.org,header=x-api-key,file="
    result = user.run("--project", project.path, f"{grant}{project.path}/key", "--", "cat", "key")
    assert "dummy" not in result.stdout and "holds a grant's key" in result.stderr
    assert spaces(user) == []
    project.space("test ! -e ignored.log", f"{grant}{project.path}/ignored.log")


def test_uncommitted_work_arrives_as_it_was(caller: Caller) -> None:
    project = Project.make(caller, DIRTY, "my shop")
    state, before = project.sh(STATE), project.checkout()
    space = project.space()
    assert space.sh(STATE).ok().stdout == state
    assert space.sh("pwd; git config user.name; ls").stdout.split("\n")[:-1] == [
        f"/spaces/{space.id}/my-shop", "Dev Eloper", "a.txt", "staged", "untracked"]
    assert space.inspect()["project"] == hashlib.sha256(bytes(project.path)).hexdigest()[:16]
    space.sh("git fsck --no-dangling && test ! -e .git/shallow").ok()
    caller.spacerun("rm", "-f", space.id).ok()
    assert project.checkout() == before
    assert project.sh("git for-each-ref refs/spacerun") == ""


def test_clean_leaves_uncommitted_work_behind(user: Caller) -> None:
    project = Project.make(user, DIRTY + "git checkout -q --detach")
    result = user.sh("git status --porcelain -b; ls", "--project", project.path, "--clean").ok()
    assert result.stdout == "## HEAD (no branch)\na.txt\nsrc\n"
    user.assert_nothing_left()


def test_a_kept_space_has_its_history(user: Caller) -> None:
    user.sh("echo >new", "--project", Project.make(user).path, "--name", "w").ok()
    user.spacerun("start", "w").ok()
    assert user.spacerun("exec", "w", "git", "log", "--format=%s").ok().stdout == "two\none\n"


def test_a_failed_history_is_a_warning(user: Caller) -> None:
    project = Project.make(user, TWO_COMMITS + """
        rm -f .git/objects/$(git rev-parse HEAD^^{tree} | sed 's|..|&/|')""")
    created = user.spacerun("create", "--project", project.path).ok()
    assert "history_transfer_failed" in created.stderr


def test_warnings_name_what_travels_and_what_does_not(user: Caller) -> None:
    project = Project.make(user, TWO_COMMITS + """
        echo k >.env; git init -q vendor; echo v >vendor/v; touch .gitattributes
    """)
    user.write(".gitconfig", "")
    result = user.sh("ls -A ..", "--project", project.path / "src").ok()
    assert result.stdout.split() == [".env", ".git", ".gitattributes", ".gitignore", "a.txt", "src"]
    for words in ("may be secret: .env", "stayed behind: vendor/", "user.name",
                  "the whole repository"):
        assert words in result.stderr


KINDS = {
    "plain folder": ("seq 30 >a.txt; echo '*.log' >.gitignore; echo i >i.log", "."),
    "no commit": ("git init -q; seq 30 >a.txt; git add a.txt; echo u >u", "."),
    "sha256": (TWO_COMMITS.replace("init -q", "init -q --object-format=sha256"), "."),
    "linked worktree": (TWO_COMMITS + "git worktree add -qb side ../linked", "../linked"),
    "shallow clone": (TWO_COMMITS + 'git clone -q --depth 1 "file://$PWD" ../copy', "../copy"),
    "sparse partial clone": (TWO_COMMITS + """git config uploadpack.allowFilter true
        git clone -q --sparse --filter=blob:none "file://$PWD" ../copy""", "../copy"),
    "split index": (TWO_COMMITS + "git config core.splitIndex true; echo >u; git add u", "."),
    "odd path": (TWO_COMMITS + r"""git clone -q . "$(printf '../a "b%%\n\377')" """,
                 os.fsdecode(b'../a "b%\n\xff')),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_project_goes_in_and_comes_out(user: Caller, kind: str) -> None:
    script, where = KINDS[kind]
    project = Project(user, (Project.make(user, script).path / where).resolve())
    before = project.files()
    space = project.space("echo first >first; git add first; git commit -qm work; echo 31 >>a.txt")
    apply(space).ok()
    space.sh("rm first; echo second >second").ok()
    assert [file["path"] for file in apply(space).json()["files"]] == ["first", "second"]
    assert project.files() == {**before, b"second": ("file", b"second\n"),
                               b"a.txt": ("file", before[b"a.txt"][1] + b"31\n")}
    apply(space, "--branch", "work").ok()
    user.spacerun("stop", space.id).ok()
    user.spacerun("rm", space.id).ok()
    if kind == "plain folder":
        assert not (project.path / ".git").exists()
    else:
        assert project.sh("git log -2 --format=%s work; git fsck --no-dangling") == (
            "Uncommitted changes\nwork\n")


@pytest.mark.parametrize("script", ["true", "git init -q"])
def test_an_empty_project_works(user: Caller, script: str) -> None:
    project = Project.make(user, script)
    user.sh("true", "--project", project.path).ok()
    assert spaces(user) == []
    apply(project.space("echo x >x")).ok()
    assert project.files() == {b"x": ("file", b"x\n")}


def test_git_works_inside_a_linked_worktree_and_the_host_is_unchanged(caller: Caller) -> None:
    main = Project.make(caller, TWO_COMMITS + "git worktree add -qb side ../linked")
    linked = Project(caller, caller.home / "linked")
    before = main.everything(), linked.files()
    script = "git status -sb; echo x >x; git add x; git commit -qm x; git log -1 --format=%s"
    result = caller.sh(script, "--project", linked.path, "--rm")
    assert result.ok().stdout == "## side\nx\n"
    assert (main.everything(), linked.files()) == before


def test_status_is_clean_on_both_sides_during_a_run_and_after_sigkill(user: Caller) -> None:
    project = Project.make(user)
    status = "git status --porcelain --ignored"
    run = user.popen("run", "--name", "w", "--project", project.path, "--", "sh", "-c",
                     f"{status}; git add -A && {status} && echo ready; sleep 600")
    assert run.stdout and run.stdout.readline() == b"ready\n"
    assert project.sh(status) == ""
    run.send_signal(signal.SIGKILL)
    wait_for(lambda: not user.processes(), "the space to end")
    assert project.sh(status) == ""
    user.spacerun("start", "w").ok()
    assert user.spacerun("exec", "w", "sh", "-c", status).ok().stdout == ""


def test_a_submodule_that_the_user_has_moved_and_not_staged_is_no_work(caller: Caller) -> None:
    project = Project.make(caller, SUBMODULE + "git -C lib commit -qam moved")
    space = project.space()
    assert paths(diff(space, "--json")) == []
    project.sh("git -C lib commit -q --allow-empty -m further")
    assert outcome(sync(space)) == "ok" and paths(diff(space, "--json")) == []
    space.sh("git update-index --cacheinfo 160000,$(git rev-parse @),lib").ok()
    assert paths(diff(space, "--json")) == ["lib"]
    space.sh("git reset -q").ok()
    caller.spacerun("stop", space.id).ok()
    caller.spacerun("rm", space.id).ok()


def test_submodules_arrive_as_files_and_their_changes_are_reported(user: Caller) -> None:
    project = Project.make(user, SUBMODULE)
    look = user.sh("cat lib/l; ls -A absent lib; git status --porcelain", "--project", project.path)
    assert look.ok().stdout == "lib\nlocal\nabsent:\n\nlib:\nl\nlib.c\n"
    assert spaces(user) == []

    space = project.space("echo agent >>lib/lib.c; echo x >absent/x; echo y >y")
    assert "changes in submodules do not come out" in diff(space).ok().stderr
    assert apply(space).json()["submoduleChanges"]["paths"] == ["absent/x", "lib/lib.c"]
    assert (project.path / "lib/lib.c").read_text() == "lib\nlocal\n"
    user.spacerun("stop", space.id).ok()
    assert outcome(user.spacerun("rm", "--json", space.id)) == "work_not_applied"


def test_code_in_fills_a_stopped_space_once(user: Caller) -> None:
    project = Project.make(user)
    space = user.create("--no-start")
    assert outcome(diff(space, "--json")) == "space_start_missing"
    assert user.spacerun("code-in", space.id, "shop").ok().stdout == f"/spaces/{space.id}/shop\n"
    assert space.inspect()["state"] != "running"
    assert files_in(space.folder / "work/shop") == project.files()
    assert outcome(user.spacerun("code-in", "--json", space.id, "shop")) == "space_path_in_use"


def test_a_failed_code_in_changes_nothing(user: Caller) -> None:
    project = Project.make(user)
    space = user.create(*AGENTS_PATH)
    space.sh("mkdir shop; echo mine >shop/file").ok()
    assert outcome(user.spacerun("code-in", "--json", space.id, "shop")) == "space_path_in_use"
    assert space.sh("cat shop/file; rm -r shop").stdout == "mine\n"
    replace_git(space, read_tree="exit 1")
    assert outcome(user.spacerun("code-in", "--json", space.id, "shop")) == "code_transfer_failed"
    assert project.sh("git for-each-ref refs/spacerun") == ""
    replace_git(space)
    user.spacerun("code-in", space.id, "shop").ok()


CONFLICT = TWO_COMMITS + """git checkout -qb other; echo o >a.txt; git commit -qam o
    git checkout -q main; echo m >a.txt; git commit -qam m; git merge other || true"""


@pytest.mark.parametrize("script, options, code", [
    ("true", ["shop/nowhere"], "project_folder_missing"),
    ("touch file", ["shop/file"], "project_folder_missing"),
    ("true", [" "], "invalid_project_directory"),
    ("true", ["."], "project_folder_does_not_travel"),
    ("true", ["shop", "--clean"], "not_a_git_work_tree"),
    ("git init -q --bare", ["shop"], "not_a_git_work_tree"),
    ("echo 'gitdir: gone' >.git; mkdir in", ["shop/in"], "not_a_git_work_tree"),
    ("git init -q; git config core.repositoryFormatVersion 9", ["shop"], "not_a_git_work_tree"),
    (TWO_COMMITS + "git pack-refs --all; ln -sf refs/heads/main .git/HEAD; echo [ >>.git/config",
     ["shop"], "not_a_git_work_tree"),
    ("git init -q", ["shop", "--clean"], "repository_has_no_commit"),
    (TWO_COMMITS + "mkdir x.log", ["shop/x.log"], "project_folder_does_not_travel"),
    (TWO_COMMITS + "mkdir new", ["shop/new", "--clean"], "project_folder_does_not_travel"),
    (TWO_COMMITS + "touch u; chmod 0 u", ["shop"], "code_in_failed"),
    (TWO_COMMITS + "git update-ref refs/spacerun/spaces/0123456789ab/start HEAD",
     ["shop", "--id", "0123456789ab"], "space_ref_exists"),
], ids=lambda value: value if isinstance(value, str) and "_" in value else "")
def test_a_project_that_cannot_travel(user: Caller, script: str, options: list[str],
                                      code: str) -> None:
    project = Project.make(user, script)
    refs = sorted(project.path.glob(".git/refs/**/start"))
    assert outcome(user.spacerun("create", "--json", "--project", *options)) == code
    assert sorted(project.path.glob(".git/refs/**/start")) == refs
    user.assert_nothing_left()


def test_a_repository_that_git_refuses_is_no_plain_folder(user: Caller) -> None:
    project = Project.make(user, TWO_COMMITS + "mkdir -p notes empty/.git; touch empty/.git/HEAD")
    os.chown(project.path / ".git", 0, 0)
    for folder in (project.path, project.path / "notes"):
        assert outcome(user.spacerun("create", "--json", "--project", folder)) == (
            "not_a_git_work_tree")
    for name in ("notes", "empty"):
        user.spacerun("create", "--no-start", "--project", project.path / name,
                      env={"GIT_CEILING_DIRECTORIES": str(project.path)}).ok()


def test_no_outcome_rests_on_gits_words(user: Caller) -> None:
    git = user.write("bin/git", '#!/bin/sh\nexec /usr/bin/git "$@" 2>/dev/null\n', 0o755)
    mute = {"PATH": f"{git.parent}:/usr/bin:/bin"}
    for name, script, code in (("plain", "true", "ok"),
                               ("torn", CONFLICT, "ok")):
        folder = Project.make(user, script, name).path
        assert outcome(user.spacerun("create", "--json", "--project", folder, env=mute)) == code
    space = Project.make(user, TWO_COMMITS + "git branch deep/er").space("echo new >new")
    for branch in ("main/beneath", "deep"):
        assert outcome(apply(space, "--branch", branch, env=mute)) == "branch_exists"
    space.sh("truncate -s 300M z; git add z; git commit -qm z; git rm -q z; git commit -qm -").ok()
    assert outcome(apply(space, "--max-size=1m", env=mute)) == "result_too_large"


@pytest.mark.parametrize("says, code", [("git version 2.28.1", "git_too_old"),
                                        ("hello", "git_version_unreadable")])
def test_the_hosts_git_must_be_recent(user: Caller, says: str, code: str) -> None:
    git = user.write("bin/git", f"#!/bin/sh\necho {says}\n", 0o755)
    result = user.spacerun("create", "--json", "--project", user.mkdir("shop"),
                           env={"PATH": str(git.parent)})
    assert outcome(result) == code


def test_variables_from_a_hook_do_not_redirect_git(user: Caller) -> None:
    project, other = Project.make(user), Project.make(user, "git init -q", "other")
    env = {"GIT_DIR": str(other.path / ".git"), "GIT_INDEX_FILE": "/nonexistent"}
    assert user.sh("ls", "--project", project.path, env=env).ok().stdout == "a.txt\nsrc\n"


def test_a_state_folder_in_the_project_is_neither_sent_nor_written(user: Caller) -> None:
    project = Project.make(user)
    env = {"SPACERUN_HOME": "shop/state"}
    result = user.sh("ls; mkdir state; touch state/x", "--project", "shop", "--name", "w", env=env)
    assert result.ok().stdout == "a.txt\nsrc\n" and (project.path / "state").is_dir()
    assert outcome(user.spacerun("apply", "--json", "w", env=env)) == "name_not_allowed_here"


def test_staged_content_keeps_a_space_until_the_user_has_it(user: Caller) -> None:
    project = Project.make(user)
    project.sh("echo staged >a.txt; git add a.txt; echo unstaged >a.txt")
    for script in ("true", "git reset -q", "git add -A"):
        user.sh(script, "--project", project.path).ok()
        assert spaces(user) == []
    space = project.space("echo x >draft; git add draft; mv draft ~")
    user.spacerun("stop", space.id).ok()
    error = user.spacerun("rm", "--json", space.id).error
    assert error["code"] == "work_not_applied" and "index: draft" in error["message"]
    user.spacerun("start", space.id).ok()
    space.sh("git checkout draft").ok()
    user.spacerun("stop", space.id).ok()
    user.spacerun("apply", space.id).ok()
    user.spacerun("rm", space.id).ok()


@pytest.mark.parametrize("script, kept", [
    ("echo x >build.log; touch a.txt; git status; git gc -q", False),
    ("echo x >new", True),
    ("chmod +x a.txt", True),
    ("echo x >a.txt; git stash -q", True),
    ("echo x >new; git add new; rm new", True),
    ("echo x >a.txt; git add a.txt; seq 30 >a.txt", True),
    ("git rm -q --cached a.txt; touch new; git add -N new; rm new", False),
    ("git checkout -qb side; git commit -qm x --allow-empty; git checkout -q main", True),
    ("git worktree add -q --detach ../second", True),
    ("rm -rf .git", True),
    ("echo nonsense >.git/HEAD", True),
    ("cd ..; rm -rf shop", True),
])
def test_run_keeps_a_space_that_holds_work(user: Caller, script: str, kept: bool) -> None:
    project = Project.make(user)
    result = user.sh(f"{script}; exit 3", "--project", project.path)
    assert result.returncode == 3 and len(spaces(user)) == kept
    for space in spaces(user):
        assert f"spacerun diff {space}" in result.stderr
        assert outcome(user.spacerun("rm", "--json", space)) == "work_not_applied"
        user.spacerun("prune").ok()
        assert spaces(user) == [space]
        user.spacerun("rm", "-f", space).ok()
    user.assert_nothing_left()
    assert project.sh("git for-each-ref refs/spacerun") == ""
