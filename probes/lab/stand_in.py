"""A script in an agent's place, for the agent verbs."""

from typing import Any

from .caller import Caller, Result
from .projects import Project
from .terminal import Terminal

# It prints its arguments, and runs the value of --do. With none, it is a shell.
SCRIPT = """#!/bin/sh
echo "started with: $*" | sed 's/ *--do=.*//;q'
for word; do case $word in --do=*) eval "${word#--do=}"; exit;; esac; done
exec env PS1='agent> ' sh
"""
KEYS = {"ANTHROPIC_API_KEY": "dummy-a", "OPENAI_API_KEY": "dummy-o", "GEMINI_API_KEY": "dummy-g"}
AGENTS = ("claude", "codex", "gemini", "opencode")


def install(caller: Caller, keys: bool = True) -> Project:
    for name in AGENTS:
        caller.write(f".local/bin/{name}", SCRIPT, 0o755)
    caller.env["PATH"] = f"{caller.home}/.local/bin:{caller.env['PATH']}"
    caller.env.update(KEYS if keys else {})
    return Project.make(caller)


def do(project: Project, script: str, *options: str, agent: str = "claude", **how: Any) -> Result:
    return project.caller.spacerun(agent, *options, "--", f"--do={script}", cwd=project.path, **how)


def do_on_terminal(project: Project, script: str, *options: str) -> Terminal:
    return project.caller.pty("claude", *options, "--", f"--do={script}", cwd=project.path)
