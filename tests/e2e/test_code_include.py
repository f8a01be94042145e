"""--include, and what `diff` says of ignored files."""

from probes.lab import Caller
from probes.lab.projects import TWO_COMMITS, Project, apply, diff, files_in, outcome, paths, sync

IGNORED = TWO_COMMITS + r"""
    printf '.env\ncerts\nodd*\n' >.git/info/exclude; echo '* text' >.gitattributes
    git add .; git commit -qm rules; printf 'A=1\r\n' >.env; echo o >'odd [*] '
    mkdir -p certs/deep; echo c >certs/deep/run; chmod +x certs/deep/run; ln -s ../.env certs/link
    echo l >src/local.log; echo stays >other.log
"""


def test_ignored_files_go_in_as_they_are_and_are_no_work(caller: Caller) -> None:
    project = Project.make(caller, IGNORED)
    policy = caller.write("elsewhere/policy.json", '{"include": ["../.env", "absent"]}')
    created = caller.spacerun("create", "--project", project.path / "src", "--policy", policy,
                              "--include", ".", "--include", project.path / "certs/",
                              "--include", "../odd [*] ", "--name", "w", "--clean").ok()
    assert "found no ignored file at: src/absent" in created.stderr
    details = caller.spacerun("inspect", "w").json()
    assert details["include"] == [".env", "src/absent", "src", "certs", "odd [*] "]
    expected = project.files()
    del expected[b"other.log"]
    assert files_in(caller.state / "spaces" / details["id"] / "work/shop") == expected
    script = "git status -s; echo more | tee -a ../.env local.log >../certs/new; git add -f ../.env"
    assert caller.spacerun("exec", "w", "sh", "-ec", f"{script}; git reset -q").ok().stdout == ""
    caller.spacerun("stop", "w").ok()
    caller.spacerun("rm", "w").ok()


def test_the_rest_of_the_work_comes_back(user: Caller) -> None:
    project = Project.make(user, IGNORED)
    space = user.create()
    user.spacerun("code-in", "--include", "src", "--include", "certs", space.id, "shop").ok()
    space.sh("""echo new | tee src/new src/local.log >certs/new; git add -f .; git commit -qm all
                git rm -qr certs; echo file >certs; git add -f certs; git commit -qm file""").ok()
    assert "left out of the work: certs" in diff(space).ok().stderr
    assert paths(apply(space)) == ["src/new"]
    apply(space, "--branch", "w").ok()
    assert project.sh("git log --name-only --format=%s main..w").split() == [
        "file", "all", "src/new"]
    user.spacerun("stop", space.id).ok()
    user.spacerun("rm", space.id).ok()


def test_sync_after_the_agent_has_committed_one(user: Caller) -> None:
    project = Project.make(user, IGNORED)
    space = project.space("echo new >new; git add -f new .env; git commit -qm agent",
                          "--include=.env", "--include=certs")
    project.sh("echo doc >certs/README; git add -f certs/README; git commit -qm doc")
    assert "only by `cp`: certs/README" in str(sync(space).ok())
    assert paths(diff(space, "--json").ok()) == ["new"]
    apply(space, "--branch", "w").ok()
    assert project.sh("git log --format=%s w -- .env; git diff --name-only main w") == "new\n"
    project.sh("git merge -q w; echo later >later")
    sync(space).ok()
    assert paths(diff(space, "--json").ok()) == []
    assert space.sh("cat .env later").ok().stdout.split() == ["A=1", "later"]


def test_a_plain_folder_and_bad_paths(user: Caller) -> None:
    project = Project.make(user, "echo .env >.gitignore; echo dummy >.env")
    assert user.sh("cat .env", "--project=shop", "--include=.env").ok().stdout == "dummy\n"
    assert "nothing without --project" in user.run("--include=.env", "true").ok().stderr
    grant = f"--grant=id=m,upstream=https://api.example.org,header=a,file={project.path}/.env"
    for options, code in [(["--include=../x"], "invalid_path"), (["--include=/"], "invalid_path"),
                          (["--include="], "invalid_option"),
                          (["--include=x"] * 257, "invalid_option"),
                          (["--include=.", grant], "invalid_grant")]:
        assert outcome(user.spacerun("create", "--json", "--project=shop", *options)) == code
    user.assert_nothing_left()


def test_diff_tells_of_ignored_output(user: Caller) -> None:
    project = Project.make(user, IGNORED)
    space = project.space("echo new >new", "--include=.env")
    assert "ignored" not in diff(space).ok().stderr
    patch = diff(space).stdout
    space.sh("mkdir -p out/a; head -c 2048 /dev/zero | tee out/a/1.log >2.log").ok()
    user.spacerun("stop", space.id).ok()
    result = diff(space).ok()
    assert result.stdout == patch and "2 ignored files, 4.0 KiB in all" in result.stderr
    assert f"spacerun cp {space.id}:/spaces/{space.id}/shop/PATH" in result.stderr
    assert diff(space, "--json").json()["ignored"] == {
        "count": 2, "bytes": 4096, "paths": ["2.log", "out/"]}
