"""Profiles: the verbs, --profile, and what a profile may not rely on."""

import json
from pathlib import Path
from typing import Any

from probes.lab import Caller
from probes.lab.projects import Project, diff

FOLDER = ".config/spacerun/profiles"


def save(user: Caller, *words: Any, **how: Any) -> Any:
    return user.spacerun("profile", "save", "--json", *words, **how).ok().json()


def test_a_saved_profile_works_from_any_folder(user: Caller) -> None:
    here = user.write("here/data/file", "shown\n").parent.parent
    user.write("here/vars", "FROM_FILE=dummy-in-file\n")
    user.write("here/bin/token", "#!/bin/sh\necho dummy-key\n", 0o755)
    user.write("here/base.json", '{"allow": "@npm", "tmp-size": "1g"}')
    saved = save(user, "dev", "--ro", "data:/mnt/data", "-e", "TOKEN", "-e", "UNSET", "-e", "A=b",
                 "--env-file", "vars", "--policy", "base.json", "--tmp-size=2g", "--proxy-only",
                 "--cache", "@go", "--grant", "anthropic,command=bin/token", cwd=here,
                 env={"TOKEN": "dummy-value"})
    assert saved["path"] == str(user.home / FOLDER / "dev.json")
    assert saved["options"] == {
        "allow": ["@npm"], "grant": [f"anthropic,command={here}/././bin/token"], "proxy-only": True,
        "env": ["TOKEN", "UNSET", "A=b"], "env-file": [f"{here}/vars"], "cache": ["@go"],
        "ro": [f"{here}/data:/mnt/data"], "tmp-size": "2g"}
    shown = user.spacerun("profile", "show", "dev").ok().stdout
    assert json.loads(shown) == saved["options"] and "dummy" not in shown
    assert Path(saved["path"]).stat().st_mode & 0o077 == 0
    result = user.sh("cat /mnt/data/file; echo $TOKEN $FROM_FILE $A", "--profile", "dev",
                     env={"TOKEN": "later", "UNSET": ""})
    assert result.ok().stdout == "shown\nlater dummy-in-file b\n"

    more = save(user, "dev", "--profile", "dev", "--allow", "@pypi", "--allow", "@npm")
    assert more["options"] == {**saved["options"], "allow": ["@pypi", "@npm"]}
    assert user.spacerun("profile", "rm", "dev").ok().stdout == ""
    assert user.spacerun("profile", "list", "--json").ok().json() == []


def test_profiles_lie_beneath_the_policy_and_the_flags(user: Caller) -> None:
    user.write(f"{FOLDER}/default.json", '{"env": {"DEFAULT": "read"}}')
    user.write(f"{FOLDER}/low.json", """{"env": {"A": 1, "B": 1, "C": 1, "D": 1}, "pids-limit": 50,
        "allow": "files.example.org", "grant": "id=g,upstream=http://low.example.org"}""")
    user.write(f"{FOLDER}/high.json", '{"env-file": "vars", "pids-limit": 60}')
    user.write(f"{FOLDER}/vars", "B=2\nC=2\nD=2\n")
    policy = user.write("policy.json", '{"env": {"C": 3, "D": 3}, "allow": "git.example.org"}')
    space = user.create("-e", "D=4", "--policy", policy, "--profile", "low", "--profile", "high",
                        "--grant", "id=g,upstream=http://high.example.org")
    assert space.sh("echo $A $B $C $D $DEFAULT").ok().stdout == "1 2 3 4\n"
    details = space.inspect()
    assert details["limits"]["pids"] == 60
    assert details["network"]["domains"] == ["files.example.org", "git.example.org"]
    assert [grant["upstream"] for grant in details["grants"]] == ["http://high.example.org"]


def test_a_project_has_one_profile_in_all_its_work_trees(user: Caller) -> None:
    project = Project.make(user, "mkdir src; touch src/a", name="my shop")
    config = {"XDG_CONFIG_HOME": str(user.home / "config")}
    saved = save(user, ".", "-e", "MINE=yes", cwd=project.path, env=config)
    assert Path(saved["path"]).parent == user.home / "config/spacerun/profiles"
    project.sh("git init -q; git add .; git commit -qm one; git worktree add -q ../linked")
    for folder in (project.path / "src", user.home / "linked/src"):
        assert user.spacerun("profile", "list", "--json", cwd=folder, env=config).ok().json() == [
            {"name": saved["name"], "path": saved["path"], "thisProject": True}]
    assert user.sh("echo $MINE", "--profile", ".", cwd=folder, env=config).ok().stdout == "yes\n"
    other = Project.make(user, "git init -q", name="other/my shop")
    missing = user.spacerun("profile", "show", "--json", cwd=other.path, env=config)
    assert missing.error["code"] == "profile_not_found"


def test_bad_input_is_named_and_nothing_is_saved(user: Caller) -> None:
    user.write(f"{FOLDER}/loop.json", '{\n"profile": "loop"}')
    for words, code, text in [
        (["profile", "save", "a b"], "invalid_profile", "'a b'"),
        (["profile", "save", "../up"], "project_folder_missing", "../up"),
        (["profile", "save", "x" * 101], "invalid_profile", "name of a profile"),
        (["profile", "save", "p", "--memory", "lots"], "invalid_option", "--memory"),
        (["profile", "save", "p", "--allow", "a b"], "invalid_domain", "--allow"),
        (["profile", "save", "p", "--ro", "absent"], "invalid_mount", "absent"),
        (["profile", "save", "p", "--cache", "@og"], "invalid_mount", "@og"),
        (["profile", "save", "p", "--id", "0123456789ab"], "invalid_profile", "--id"),
        (["profile", "save", "."], "invalid_profile", "lies in the project"),
        (["profile", "rm", "p"], "profile_not_found", "'p'"),
        (["create", "--profile", "p"], "profile_not_found", "'p'"),
        (["create", "--profile", "loop"], "invalid_file", "loop.json, line 2"),
        (["--host", "ssh://host.example.org", "profile", "list"], "usage", "--host"),
    ]:
        error = user.spacerun(*words, "--json").error
        assert error["code"] == code and text in error["message"], words
    assert [path.name for path in (user.home / FOLDER).iterdir()] == ["loop.json"]


def test_a_change_to_a_profile_is_marked_in_the_diff(user: Caller) -> None:
    project = Project.make(user, "git init -q; echo {} >mine.json; git add .; git commit -qm one")
    (user.mkdir(FOLDER) / "default.json").symlink_to(project.path / "mine.json")
    shown = diff(project.space("echo >>mine.json; echo >other.json"), "--stat").ok().stdout
    assert ["mine.json" in line for line in shown.splitlines() if "profile" in line] == [True]
