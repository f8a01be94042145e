"""A working day with Claude Code, installed in the user's home, against a scripted model."""

import json
import re
import shutil
from functools import partial

import pytest

from probes.lab import REPOSITORY, Caller, Lab
from probes.lab.postgres import serve_postgres
from probes.lab.projects import Project
from probes.lab.terminal import Screen
from tests.agents import models

pytestmark = pytest.mark.timeout(900)

PATIENCE = 120
READY = r"shift\+tab to cycle"
SHOP = """git init -qb main; echo 'export const vat = 0.19;' > prices.js
    echo '{}' > package-lock.json; git add .; git commit -qm 'Add prices'"""
TASKS = {
    "Look up the new VAT rate": "curl -s https://docs.example.org/vat",
    "What was committed last?": "git log -1 --format=%s",
    "Count the orders": "{psql} \"select count(*) || ' orders' from orders\"",
    "Use the new rate": "sed -i s/0.19/0.21/ prices.js && echo I changed prices.js.",
    "Say it again": "echo Still here.",
}


def obey(psql: list[str], messages: list[models.Json]) -> tuple[str, str]:
    """Runs the command of the last task, and then says what that printed."""
    for message in reversed(messages):
        content = message["content"]
        for block in reversed(content if isinstance(content, list) else [{"text": content}]):
            if block.get("type") == "tool_result":
                return "", f"Done: {block['content'].splitlines()[0]}"
            for task, command in TASKS.items():
                if task in block.get("text", ""):
                    return command.format(psql=" ".join(psql)), models.TITLE
    return "", models.TITLE


def install_claude(user: Caller) -> None:
    """As its own installer does."""
    program = user.mkdir(".local/share/claude/versions") / "2"
    shutil.copy(min(REPOSITORY.glob("build/agents/*/@anthropic-ai/claude-code-linux-*/claude")),
                program)
    (user.mkdir(".local/bin") / "claude").symlink_to(program)


def test_the_whole_day(lab: Lab, user: Caller) -> None:
    install_claude(user)
    user.env["ANTHROPIC_API_KEY"] = "dummy-key"
    user.write(".claude/CLAUDE.md", "Keep changes small.\n")
    project = Project.make(user, SHOP)
    lab.serve_http(lambda request: request.reply("VAT is 21% now."), "docs.example.org")
    pictures = {}

    def task(text: str, answer: str) -> None:
        screen.enter(text)
        screen.expect(re.escape(f"Done: {answer}"), PATIENCE)

    with serve_postgres(lab) as psql:
        user.host(*psql, "create table orders as select generate_series(1, 42)").ok()
        model = lab.serve_http(partial(models.anthropic, script=partial(obey, psql)),
                               "api.anthropic.com")

        screen = Screen(user, project.path, rows=36, columns=100)
        screen.enter("spacerun claude")
        screen.expect(READY, PATIENCE)
        screen.enter("Look up the new VAT rate")
        screen.expect(r"allow docs\.example\.org\? Ctrl-\]", PATIENCE)
        pictures["The agent meets a host that is not allowed"] = screen.picture()
        screen.press("C-]")
        screen.expect(r"Allow a connection to docs\.example\.org port 443[\s\S]*this space")
        pictures["Ctrl-] opens the question"] = screen.picture()
        screen.press("s")
        screen.expect("Done: VAT is 21% now", PATIENCE)

        screen.lose()
        screen = Screen(user, project.path, rows=36, columns=100)
        screen.enter("spacerun attach")
        screen.expect(r"Done: VAT is 21% now[\s\S]*" + READY)

        project.sh("echo 'export const fee = 2;' > fees.js; git add .; git commit -qm 'Add fees'")
        project.sh("spacerun sync")
        task("What was committed last?", "Add fees")
        project.sh("spacerun allow --service shop-main 5432")
        task("Count the orders", "42 orders")
        task("Use the new rate", "I changed prices.js")

    screen.enter("/exit")
    screen.expect(r"1 changed path[\s\S]*\[d\]iscard\?", PATIENCE)
    screen.type("r")
    review = screen.expect(r"^\+export const vat = 0\.21;[\s\S]*\[d\]iscard\?")
    assert "fees.js" not in review and project.sh("git status --porcelain") == ""
    screen.type("a")
    screen.expect(r"kept shop-main[\s\S]*" + Screen.PROMPT)
    pictures["On leaving, you review and apply"] = screen.picture()
    assert project.sh("git status --porcelain; cat prices.js") == (
        " M prices.js\nexport const vat = 0.21;\n")

    screen.enter("clear; spacerun claude")
    screen.expect(r"Done: I changed prices\.js[\s\S]*" + READY, PATIENCE)
    task("Say it again", "Still here")
    remembered = next(each.body for each in reversed(model.requests) if b"Still here" in each.body)
    assert b"VAT is 21% now" in remembered and b"Keep changes small" in remembered
    screen.enter("/exit")
    screen.expect(r"no changes wait[\s\S]*" + Screen.PROMPT, PATIENCE)
    (REPOSITORY / "build/day-screens.json").write_text(
        json.dumps(pictures).replace(str(user.home), "~"))
