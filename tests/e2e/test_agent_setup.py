"""What a grant's preset prepares for agents. tests/agents shows that the real ones accept it."""

import json
import tomllib
from typing import Any

from test_remote import Remote, remote

from probes.lab import Caller, Lab, Space
from probes.lab.archives import busybox, file, tar

__all__ = ["remote"]

WINDOW = "http://gatekeeper:8080/model/"
CODEX = "/etc/codex/config.toml"
CLAUDE = "/etc/claude-code/managed-settings.d/spacerun.json"
KEYS = {"ANTHROPIC_API_KEY": "dummy", "OPENAI_API_KEY": "dummy", "GEMINI_API_KEY": "dummy"}
ALL = ("--grant", "anthropic", "--grant", "openai", "--grant", "gemini")


def read_json(space: Space, path: str) -> Any:
    return space.sh(f"cat {path}").json()


def codex_settings(space: Space) -> dict[str, Any]:
    return tomllib.loads(space.exec("cat", CODEX).ok().stdout)


def codex_url(space: Space) -> Any:
    settings = codex_settings(space)
    return settings["model_providers"][settings["model_provider"]]["base_url"]


def use_terminal(space: Space) -> str:
    terminal = space.caller.pty("exec", space.id, "--", "true")
    assert terminal.wait() == 0
    return terminal.output


def test_each_agent_finds_its_files_and_may_change_them(caller: Caller) -> None:
    space = caller.create(*ALL, env=KEYS)
    assert use_terminal(space) == ""
    claude = read_json(space, "~/.claude.json")
    key = space.exec("printenv", "ANTHROPIC_API_KEY").ok().stdout.strip()
    assert claude["hasCompletedOnboarding"]
    assert claude["customApiKeyResponses"]["approved"] == [key[-20:]]
    assert read_json(space, CLAUDE)["sandbox"] == {"enabled": False}
    assert codex_url(space) == WINDOW + "openai"
    assert read_json(space, "~/.gemini/settings.json")["security"]["auth"]["selectedType"]
    opencode = read_json(space, "$OPENCODE_CONFIG")
    assert opencode["provider"]["anthropic"]["options"]["baseURL"] == WINDOW + "anthropic/v1"
    assert space.sh("find ~ ! -user space -o ! -writable").ok().stdout == ""
    assert not list(space.folder.glob("*.new"))


def test_a_first_run_file_is_written_only_where_absent(user: Caller) -> None:
    space = user.create(*ALL, env=KEYS)
    space.sh("grep -q Onboarding ~/.claude.json && echo mine > ~/.claude.json").ok()
    space.sh("mkdir ~/.gemini && echo mine > ~/.gemini/settings.json").ok()
    use_terminal(space)
    assert space.sh("cat ~/.claude.json ~/.gemini/settings.json").stdout == "mine\nmine\n"
    space.sh("rm ~/.claude.json").ok()
    assert read_json(space, "~/.claude.json")["hasCompletedOnboarding"]


def test_settings_follow_the_grants_of_a_running_space(user: Caller) -> None:
    space = user.create()
    use_terminal(space)
    assert space.sh("ls -A ~; env | grep -E 'CLAUDE|GEMINI|OPENCODE'").stdout == ""
    for name in ("first", "second"):
        assert space.exec("test", "-e", CODEX).returncode == 1
        user.spacerun("grant", space.id, f"openai,id={name}", env=KEYS).ok()
        assert codex_url(space) == WINDOW + name
        user.spacerun("revoke", space.id, name).ok()


def test_a_project_that_comes_later_is_trusted_at_its_top(user: Caller) -> None:
    folder = user.write('my "app"/a "part"/file', "text").parent
    user.host("sh", "-ec", "git init -q ..; git add .; git -c user.name=Me "
              "-c user.email=me@example.org commit -qm One", cwd=folder).ok()
    space = user.create("--grant", "openai", env=KEYS)
    assert list(codex_settings(space)["projects"]) == [f"/spaces/{space.id}"]
    user.spacerun("code-in", space.id, folder).ok()
    top = space.exec("git", "rev-parse", "--show-toplevel").ok().stdout.strip()
    assert codex_settings(space)["projects"] == {top: {"trust_level": "trusted"}}


def test_the_users_own_variables_win(user: Caller) -> None:
    space = user.create(*ALL, "-e", "GEMINI_SANDBOX=mine", env=KEYS)
    show = 'echo "$GEMINI_SANDBOX,$CLAUDE_CODE_SANDBOXED,${OPENCODE_CONFIG:+ours}"'
    assert space.sh(show).stdout == "mine,1,ours\n"
    assert user.spacerun("exec", "-e", "CLAUDE_CODE_SANDBOXED=", "-e",
                         "ANTHROPIC_BASE_URL=http://localhost:1", space.id, "--", "sh", "-c",
                         show).stdout == "mine,,\n"


def test_the_users_own_settings_show(user: Caller) -> None:
    mine = user.write("codex/config.toml", "mine")
    for options in (("--ro", f"{mine.parent}:/etc/codex"),
                    ("--ro", f"{mine}:{CODEX}", "--grant", "openai")):
        assert user.run(*options, "--", "cat", CODEX, env=KEYS).ok().stdout == "mine"


def test_an_images_own_settings_show_unless_there_is_a_grant(user: Caller) -> None:
    root = tar(*busybox(), file(CODEX[1:], "of the image"))
    user.spacerun("image", "import", "-", "mine", input=root).ok()
    assert user.run("--image", "mine", "--", "cat", CODEX).ok().stdout == "of the image"
    space = user.create("--image", "mine", "--grant", "openai", env=KEYS)
    assert codex_url(space) == WINDOW + "openai"


def test_a_home_that_takes_no_files_stops_no_command(user: Caller) -> None:
    space = user.create("--grant", "openai", env=KEYS)
    space.sh("chmod 0 ~/.spacerun").ok()
    assert "cannot write ~/.spacerun/codex.toml" in use_terminal(space)
    assert space.sh("chmod 700 ~/.spacerun").ok().stderr == ""
    assert codex_url(space) == WINDOW + "openai"


def test_a_far_space_gets_them_too(remote: Remote) -> None:
    result = remote("run", "--project", remote.project(), "--grant", "anthropic", "--", "sh", "-c",
                    "cat ~/.claude.json; pwd >&2", env=KEYS)
    top, = json.loads(result.ok().stdout)["projects"]
    assert top.endswith("/my-app") and top in result.stderr.splitlines()


def test_statistics_are_refused_and_journalled_with_no_line(lab: Lab, user: Caller) -> None:
    names = ["play.googleapis.com", "ab.chatgpt.com", "a.play.googleapis.com"]
    servers = [lab.serve_http(lambda request: request.reply(), name) for name in names]
    result = user.sh("; ".join(f"curl -s https://{name}/" for name in names), "--grant", "gemini",
                     "--journal", "journal", env=KEYS)
    assert [line.split()[2] for line in result.stderr.splitlines()] == [f"{names[2]}:443"]
    records = map(json.loads, (user.home / "journal").read_text().splitlines())
    assert [(each["host"], each["decision"]) for each in records] == [
        (name, "deny:not-on-allowlist") for name in names]
    assert not any(server.connections for server in servers)
