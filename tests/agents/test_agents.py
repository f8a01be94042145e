"""Real agents, with the commands of docs/guide/agents.md, a dummy key and a scripted model."""

import re
import secrets
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

import pytest

from probes.lab import REPOSITORY, Caller, Lab, Space
from probes.lab.terminal import Screen
from tests.agents import models

pytestmark = pytest.mark.timeout(600)

ID = "a9e27a9e27a9"
TASK = "Edit the notes."
PATIENCE = 120
PRESETS = {
    "anthropic": ("api.anthropic.com", "ANTHROPIC_API_KEY", "x-api-key", models.anthropic),
    "openai": ("api.openai.com", "OPENAI_API_KEY", "authorization", models.openai),
    "gemini": ("generativelanguage.googleapis.com", "GEMINI_API_KEY", "x-goog-api-key",
               models.gemini),
}


@dataclass
class Agent:
    name: str
    preset: str
    program: str  # within node_modules
    prompt: str  # on the screen when it waits for a task
    asks: str  # its own question before the scripted command, which Enter approves
    leave: str
    one_task: str  # the arguments for a task with no terminal
    refused: tuple[str, ...] = ()  # what it fetches at every start, with no switch


AGENTS = [
    Agent("claude", "anthropic", "@anthropic-ai/claude-code-linux-*/claude",
          r"shift\+tab to cycle", "", "/exit", "--dangerously-skip-permissions -p"),
    Agent("codex", "openai", "@openai/codex/bin/codex.js",
          r"Ask Codex to do anything[\s\S]*GPT", "", "/quit", "exec",
          refused=("raw.githubusercontent.com:443",)),
    Agent("gemini", "gemini", "@google/gemini-cli/bundle/gemini.js",
          "Type your message", "Allow execution of", "/quit", "--yolo -p"),
    Agent("opencode", "anthropic", "opencode-linux-*/bin/opencode",
          r"Ask anything[\s\S]*Anthropic", "Permission required", "/exit", "run --auto"),
]
NAMED = {agent.name: agent for agent in AGENTS}
each_agent = pytest.mark.parametrize("agent", AGENTS, ids=list(NAMED))


@pytest.fixture(scope="module", autouse=True)
def _installed(lab: Lab) -> Iterator[None]:
    """The lab gets a /usr/local of its own, as after `npm install -g`."""
    modules = Path("/usr/local/lib/node_modules")
    subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/usr/local"], check=True)
    modules.mkdir(parents=True)
    subprocess.run(["mount", "--bind", REPOSITORY / "build/agents/node_modules", modules],
                   check=True)
    Path("/usr/local/bin").mkdir()
    for agent in AGENTS:
        Path("/usr/local/bin", agent.name).symlink_to(min(modules.glob(agent.program)))
    yield
    subprocess.run(["umount", "--lazy", "/usr/local"], check=True)


class Job:
    """A repository, a key in the caller's environment, and the model that the key is for."""

    def __init__(self, lab: Lab, caller: Caller, agent: Agent):
        host, variable, self.header, script = PRESETS[agent.preset]
        self.caller, self.agent = caller, agent
        self.key = caller.env[variable] = "dummy-" + secrets.token_hex(16)
        self.model = lab.serve_http(script, host)
        self.top = caller.write("project/notes.txt", "first line\n").parent
        caller.write("project/part/notes.txt", "first line\n")
        # Each asks for a sandbox that cannot start in a space.
        caller.write("project/.claude/settings.json",
                     '{"sandbox": {"enabled": true, "failIfUnavailable": true}}')
        caller.write("project/.gemini/settings.json", '{"tools": {"sandbox": "docker"}}')
        caller.write(".gitconfig", "[user]\nname = Me\nemail = me@example.org\n")
        caller.host("sh", "-ec", "git init -q; git add .; git commit -qm First", cwd=self.top).ok()

    def converse(self, screen: Screen, ending: str = Screen.PROMPT) -> str:
        """Any question before the prompt would take the task's keys. Gives the last screen."""
        screen.expect(self.agent.prompt, PATIENCE)
        screen.enter(TASK)
        if self.agent.asks:
            screen.expect(self.agent.asks, PATIENCE)
            screen.press("Enter")
        screen.expect(re.escape(models.DONE), PATIENCE)
        screen.enter(self.agent.leave)
        return screen.expect(ending, PATIENCE)

    def assert_key_stayed_outside(self) -> None:
        requests = self.model.requests
        assert {each.headers[self.header].split()[-1] for each in requests} == {self.key}
        reported = b"".join(each.body for each in requests)
        assert b"HOME=/home/space" in reported, "the tool's output reached the model"
        state = self.caller.state
        files = [path for path in state.rglob("*") if path.is_file() and not path.is_symlink()]
        assert any("home" in path.relative_to(state).parts for path in files)
        shown = "".join(each.stdout + each.stderr for each in self.caller.history)
        assert self.key not in shown and self.key.encode() not in reported
        assert not [path for path in files if self.key.encode() in path.read_bytes()]

    def assert_apply_brings(self, path: str) -> None:
        assert (self.top / path).read_text() == "first line\n"
        self.caller.spacerun("apply", ID, cwd=self.top).ok()
        assert (self.top / path).read_text() == "first line\nedited by the agent\n"


@each_agent
def test_on_a_terminal_the_preset_is_all_that_it_needs(lab: Lab, caller: Caller,
                                                       agent: Agent) -> None:
    job = Job(lab, caller, agent)
    screen = Screen(caller, job.top)
    screen.enter(f"spacerun run --project . --grant {agent.preset} -- {agent.name}")
    ending = job.converse(screen)
    assert set(re.findall(r"spacerun: refused (\S+)", ending)) <= set(agent.refused), ending
    job.assert_key_stayed_outside()

    space, = set(re.findall(r"spacerun diff (\S+)", ending))
    screen.enter(f"clear; spacerun diff {space} | cat")
    screen.expect(r"^\+edited by the agent[\s\S]*" + Screen.PROMPT)
    assert (job.top / "notes.txt").read_text() == "first line\n"
    screen.enter(f"spacerun apply {space}; echo status $?")
    screen.expect("^status 0")
    assert (job.top / "notes.txt").read_text() == "first line\nedited by the agent\n"


@each_agent
def test_it_comes_back_whole_after_a_detach(lab: Lab, user: Caller, agent: Agent) -> None:
    job = Job(lab, user, agent)
    screen = Screen(user, job.top)
    screen.enter(f"spacerun run -dt --id {ID} --project . --grant {agent.preset} -- {agent.name}"
                 f" && spacerun attach")
    screen.expect(agent.prompt, PATIENCE)
    screen.enter(TASK)
    if agent.asks:
        screen.expect(agent.asks, PATIENCE)
        screen.press("Enter")
    screen.expect(re.escape(models.DONE), PATIENCE)

    def look() -> list[str]:
        modes = "#{alternate_on} #{cursor_x},#{cursor_y} #{cursor_flag} #{mouse_any_flag}"
        return [line.rstrip() for line in screen.text().split("\n")] + [screen.show(modes)]

    def look_when_still(seconds: int = 2) -> list[str]:
        seen: list[str] = []
        while seen != (seen := look()):
            time.sleep(seconds)
        return seen

    # Claude Code and Gemini CLI show hints that go by themselves.
    before = look_when_still(12)
    for key in ("Escape", "d"):
        screen.press("C-]")
        screen.expect("detach")
        screen.press(key)
        if key == "d":
            screen.expect(Screen.PROMPT)
            screen.enter("spacerun attach")
        screen.expect(re.escape(models.DONE))
        assert look_when_still() == before
    screen.enter(agent.leave)
    screen.expect(Screen.PROMPT, PATIENCE)
    assert user.spacerun("wait", ID).ok().stdout == "0\n"


@each_agent
def test_from_a_shell_in_a_subfolder_when_grant_and_project_come_later(lab: Lab, user: Caller,
                                                                       agent: Agent) -> None:
    job = Job(lab, user, agent)
    user.create("--id", ID)
    user.spacerun("grant", ID, agent.preset).ok()
    assert user.pty("exec", ID, "--", "true").wait() == 0  # first-run files know of no project
    user.spacerun("code-in", ID, job.top / "part").ok()
    screen = Screen(user, job.top)
    screen.enter(f"spacerun exec {ID} -- sh -c '{agent.name}; true'")
    job.converse(screen)
    job.assert_key_stayed_outside()
    job.assert_apply_brings("part/notes.txt")


def run_one_task(job: Job, script: str) -> None:
    result = job.caller.run("--id", ID, "--project", job.top, "--grant", job.agent.preset,
                            "--", "sh", "-c", f'{script} "$0"', TASK, timeout=300)
    assert models.DONE in result.ok().stdout, result
    job.assert_key_stayed_outside()
    job.assert_apply_brings("notes.txt")


@each_agent
def test_one_task_with_no_terminal(lab: Lab, user: Caller, agent: Agent) -> None:
    run_one_task(Job(lab, user, agent), f"{agent.name} {agent.one_task}")


@pytest.mark.parametrize("name, script", [
    ("claude", "claude --settings '{\"sandbox\":{\"enabled\":false}}' "
               "--dangerously-skip-permissions -p"),
    ("codex", "codex exec -m gpt-5 --dangerously-bypass-approvals-and-sandbox"),
    ("opencode", "ANTHROPIC_BASE_URL=$ANTHROPIC_BASE_URL/v1 opencode run --auto"),
    ("gemini", "mkdir ~/.gemini && "
               "echo '{\"security\":{\"auth\":{\"selectedType\":\"gemini-api-key\"}}}' "
               "> ~/.gemini/settings.json && GEMINI_SANDBOX=false "
               "gemini --yolo --skip-trust -m gemini-2.5-pro -p"),
], ids=["claude", "codex", "opencode", "gemini"])
def test_a_script_that_sets_the_agent_up_itself(lab: Lab, user: Caller, name: str,
                                                script: str) -> None:
    run_one_task(Job(lab, user, NAMED[name]), script)


@pytest.mark.parametrize("name, script, host", [
    ("codex", "codex -c analytics.enabled=true", "ab.chatgpt.com"),
    ("gemini", "gemini", "play.googleapis.com"),
], ids=["codex", "gemini"])
def test_statistics_that_are_on_show_only_in_the_journal(lab: Lab, user: Caller, name: str,
                                                         script: str, host: str) -> None:
    job = Job(lab, user, NAMED[name])
    run_one_task(job, f"{script} {job.agent.one_task}")
    assert host not in "".join(each.stderr for each in user.history)
    assert [each for each in Space(user, ID).journal()
            if each["host"] == host and each["decision"].startswith("deny:")]


@each_agent
def test_its_verb_needs_no_flag_and_returns_to_the_conversation(lab: Lab, user: Caller,
                                                                agent: Agent) -> None:
    job = Job(lab, user, agent)
    instructions = {"claude": ".claude/CLAUDE.md", "codex": ".codex/AGENTS.md",
                    "gemini": ".gemini/GEMINI.md", "opencode": ".config/opencode/AGENTS.md"}
    user.write(instructions[agent.name], "Always answer in rhyme.\n")
    screen = Screen(user, job.top)
    screen.enter(f"spacerun {agent.name}")
    screen.expect(agent.prompt, PATIENCE)
    screen.enter(agent.leave)
    screen.expect(r"no changes wait[\s\S]*" + Screen.PROMPT, PATIENCE)
    screen.enter(f"clear; spacerun {agent.name}")  # with no conversation to return to
    job.converse(screen, r"\[d\]iscard\?")
    screen.type("a")
    screen.expect(Screen.PROMPT)
    assert (job.top / "notes.txt").read_text() == "first line\nedited by the agent\n"
    assert any(b"answer in rhyme" in each.body for each in job.model.requests)
    job.assert_key_stayed_outside()
    screen.enter(f"clear; spacerun {agent.name}")
    screen.expect(re.escape(models.DONE), PATIENCE)
    user.spacerun("kill", "project-master").ok()  # Gemini CLI drops a command while it resumes
    screen.expect(r"no changes wait[\s\S]*" + Screen.PROMPT, PATIENCE)
