"""spacerun claude and its like, with a script for an agent. tests/agents has the real ones."""

import shutil

import pytest

from probes.lab import Caller, Lab, Space, wait_for
from probes.lab.projects import Project
from probes.lab.stand_in import SCRIPT, do, do_on_terminal, install

CHOICES = r"\[d\]iscard\? "
TALK = "mkdir -p ~/.claude/projects/p; touch ~/.claude/projects/p/1.jsonl"


def names(caller: Caller) -> list[str]:
    return sorted(each["name"] for each in caller.spacerun("list", "--json").json())


def test_it_opens_what_the_project_calls_for_and_returns_there(caller: Caller) -> None:
    project = install(caller)
    project.sh("git branch -m main; touch go.sum src/yarn.lock; git add .")
    caller.write(".claude/skills/one/run.sh", "echo skill", 0o755)
    caller.write(".claude/CLAUDE.md", "first\n")
    first = do(project, f"{TALK}; ~/.claude/skills/one/run.sh; echo $ANTHROPIC_API_KEY; exit 3")
    assert first.returncode == 3
    assert first.stdout == "started with:\nskill\nspacerun-placeholder-not-a-key\n"
    assert first.stderr.splitlines()[0] == (
        "spacerun: new space shop-main; keys: anthropic; reaches @npm @go; "
        "sees ~/.local/bin/claude; 2 files of your settings")
    again = do(project, "echo work > new.txt", "--allow", "files.example.org").ok()
    assert again.stdout == "started with: --continue\n"
    assert "spacerun apply shop-main" in again.stderr
    assert "back in shop-main" in again.stderr and "files.example.org" in again.stderr
    for words in (["mcp"], ["--resume=x"]):
        result = caller.spacerun("claude", "--", *words, "--do=", cwd=project.path / "src")
        assert result.ok().stdout == f"started with: {words[0]}\n"
    assert "keys: anthropic openai" in do(project, "test -e new.txt", agent="codex").ok().stderr
    assert caller.spacerun("shell", "--", "-c", "cat new.txt", cwd=project.path).stdout == "work\n"


def test_each_branch_has_its_space_and_new_makes_another(user: Caller) -> None:
    project = install(user)
    project.sh("git branch -m main")
    do(project, "touch first", "--tmp-size", "1g", "--no-ask", "-e", "A=1").ok()
    do(project, "test -e first", "-e", "A=1").ok()
    refused = do(project, "", "-e", "A=2")
    assert refused.returncode == 2 and "--env" in refused.stderr and "--new" in refused.stderr
    do(project, "! test -e first && touch second", "--new").ok()
    do(project, "test -e second").ok()
    do(project, "test -e first", "--name", "shop-main").ok()
    project.sh("git switch -qc fix/it")
    do(project, "! test -e second").ok()
    assert names(user) == ["shop-fix-it", "shop-main", "shop-main-2"]


def test_profiles_and_a_gateway_are_honoured(lab: Lab, user: Caller) -> None:
    project = install(user)
    gateway = lab.serve_http(lambda request: request.reply("hello"), "llm.example.org")
    user.spacerun("profile", "save", "default", "-e", "A=default", "-e", "B=default").ok()
    user.spacerun("profile", "save", ".", "-e", "B=project", cwd=project.path).ok()
    user.env["ANTHROPIC_BASE_URL"] = "https://llm.example.org"
    result = do(project, "echo $A $B $(curl -s $ANTHROPIC_BASE_URL/v1/messages)").ok()
    assert result.stdout.endswith("default project hello\n")
    assert gateway.requests[0].headers["x-api-key"] == "dummy-a"
    other = lab.serve_http(lambda request: request.reply(""), "other.example.org")
    user.env.update(ANTHROPIC_BASE_URL="https://other.example.org", ANTHROPIC_API_KEY="dummy-b")
    do(project, "curl -s $ANTHROPIC_BASE_URL/v1/messages").ok()
    assert len(gateway.requests) == 1 and other.requests[0].headers["x-api-key"] == "dummy-b"
    user.env["OPENAI_API_BASE"] = "https://llm.example.org/v1"
    do(project, "curl -s $OPENAI_BASE_URL/responses", agent="codex").ok()
    assert gateway.requests[1].headers["authorization"] == "Bearer dummy-o"


def test_no_key_holds_on_a_return(user: Caller) -> None:
    project = install(user)
    for options in (["--no-key"], []):
        assert "keys:" not in do(project, "", *options).ok().stderr
    assert "keys: anthropic" in do(project, "", "--grant", "anthropic").ok().stderr


NODE_SCRIPT = "#!/usr/bin/env node\n" + SCRIPT
NODE = '#!/bin/sh\nexec sh "$@"\n'
NVM = ".nvm/versions/node/v22.1.0"
LAYOUTS = {
    "native": ({".local/share/claude/versions/2.1": SCRIPT},
               {".local/bin/claude": ".local/share/claude/versions/2.1"}),
    "nvm": ({f"{NVM}/bin/node": NODE, f"{NVM}/lib/node_modules/a/cli.js": NODE_SCRIPT,
             ".nvm/versions/node/v8.0.0/bin/claude": "exit 1"},
            {f"{NVM}/bin/claude": f"{NVM}/lib/node_modules/a/cli.js"}),
    "npm prefix": ({f"{NVM}/bin/node": NODE, f"{NVM}/lib/x": "",
                    ".npm-global/lib/node_modules/a/cli.js": NODE_SCRIPT},
                   {".npm-global/bin/claude": ".npm-global/lib/node_modules/a/cli.js"}),
    "wrapper": ({"code/scripts/claude": SCRIPT, "code/scripts/deploy": "dummy token"},
                {".local/bin/claude": "code/scripts/claude"}),
    "pnpm": ({".local/share/pnpm/claude": '#!/bin/sh\nexec "${0%/*}/global/5/cli" "$@"',
              ".local/share/pnpm/global/5/cli": SCRIPT}, {}),
    "volta": ({".volta/bin/volta": "#!/bin/sh\necho $HOME/.volta/tools/$2/bin/$2",
               ".volta/tools/claude/bin/claude": SCRIPT, ".volta/bin/claude": "exit 1"}, {}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_agent_is_found_off_the_path_and_nothing_beside_it_shows(user: Caller,
                                                                     layout: str) -> None:
    project = Project.make(user)
    files, links = LAYOUTS[layout]
    for name, text in files.items():
        user.write(name, text, 0o755)
    for link, target in links.items():
        (user.mkdir(link.rpartition("/")[0]) / "claude").symlink_to(user.home / target)
    for name in (".local/bin/deploy", f"{NVM}/etc/npmrc", ".npmrc"):
        user.write(name, "dummy token")
    if layout == "npm prefix":
        user.env["PATH"] = f"{user.home}/{NVM}/bin:{user.env['PATH']}"
    result = do(project, f"grep -rs 'dummy token' {user.home}; true", "--no-key").ok()
    assert result.stdout == "started with:\n"


def test_an_agent_that_has_moved_and_settings_that_have_changed(user: Caller) -> None:
    project = install(user)
    user.write(".claude/CLAUDE.md", "first\n")
    do(project, "touch work").ok()
    shutil.move(user.home / ".local/bin/claude", user.mkdir(".claude/local") / "claude")
    assert "work" in user.spacerun("diff", cwd=project.path).ok().stdout
    user.write(".claude/CLAUDE.md", "second\n")
    assert do(project, "cat work ~/.claude/CLAUDE.md").ok().stdout.endswith("second\n")
    do(project, "echo mine >> ~/.claude/CLAUDE.md").ok()
    assert do(project, "cat ~/.claude/CLAUDE.md").ok().stdout.endswith("second\nmine\n")
    do(project, "! test -e ~/.claude/CLAUDE.md", "--new", "--no-settings").ok()


def test_what_is_missing_is_named(user: Caller) -> None:
    project = Project.make(user)
    assert "npm install -g @openai/codex" in do(project, "", agent="codex").stderr
    user.write(".local/bin/claude", SCRIPT, 0o755)
    no_key = do(project, "")
    assert no_key.returncode == 125
    assert all(word in no_key.stderr for word in ("ANTHROPIC_API_KEY", "--grant", "--sign-in"))
    assert "--project ." in user.spacerun("claude", cwd=user.mkdir("loose")).stderr
    assert "--host" in user.spacerun("--host", "ssh://far", "claude").stderr
    assert names(user) == []

    screen = do_on_terminal(project, "")
    screen.expect(r"two ways[\s\S]*Sign in inside now")
    screen.send("y\n")
    screen.expect("its own sign-in; reaches api.anthropic.com")
    assert screen.wait() == 0
    assert "--settings" in do(project, "").ok().stdout


def test_leaving_offers_review_apply_keep_and_discard(user: Caller) -> None:
    project = install(user)
    user.env["GIT_PAGER"] = "cat"

    def leave(script: str, *steps: str) -> None:
        screen = do_on_terminal(project, script)
        for pattern, answer in zip(steps[::2], steps[1::2]):
            screen.expect(pattern)
            screen.send(answer + "\n")
        assert screen.wait() == 0

    leave("echo work > new.txt", r"new\.txt[\s\S]*" + CHOICES, "what", CHOICES, "k")
    assert not (project.path / "new.txt").exists()
    leave("", CHOICES, "review", r"\+work[\s\S]*" + CHOICES, "A")
    assert (project.path / "new.txt").read_text() == "work\n"
    leave("", "no changes wait", "")
    leave("touch more", CHOICES, "d", "for good", "", CHOICES, "d", "for good", "y")
    assert names(user) == [] and not (project.path / "more").exists()


def test_a_lost_terminal_leaves_the_agent_alive(user: Caller) -> None:
    project = install(user)
    first = user.pty("claude", "--name", "day", cwd=project.path)
    first.expect("asks about other hosts[\\s\\S]*agent> ")
    first.send("kept=yes; echo $kept!\n")
    first.expect("yes!")
    first.close()
    wait_for(lambda: first.process.poll() is not None, "the first caller to end")
    beside = user.spacerun("shell", "--", "-c", "exec pgrep -cx sh", cwd=project.path).ok()
    assert beside.stdout == "1\n" and "beside claude" in beside.stderr
    second = user.pty("claude", cwd=project.path)
    second.expect("yes!")
    second.send("echo $kept > new.txt; exit 4\n")
    second.expect(CHOICES)
    second.send("a\n")
    assert second.wait() == 4 and (project.path / "new.txt").read_text() == "yes\n"
    assert Space(user, "day").inspect()["state"] == "exited"
