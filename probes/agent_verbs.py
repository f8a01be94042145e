"""G1, G13, G16 and G18: what the agent verbs hand over with no flag, and what they take back."""

import os

from probes.lab import stand_in
from probes.lab.evidence import Edit, Trial, mutant, probe
from probes.lab.projects import Project
from probes.lab.tables import added, elements, removed, table

FOLDERS = {"claude": ".claude", "codex": ".codex", "gemini": ".gemini",
           "opencode": ".config/opencode"}
PASSED = {
    "claude": "CLAUDE.md rules/ commands/ skills/ agents/ output-styles/",
    "codex": "AGENTS.md AGENTS.override.md prompts/ skills/",
    "gemini": "GEMINI.md commands/ skills/ agents/",
    "opencode": "AGENTS.md command/ commands/ skill/ skills/ agent/ agents/",
}
KEPT = """.credentials.json auth.json oauth_creds.json settings.json config.toml opencode.json .env
    history.jsonl projects/ sessions/ tmp/ skills/one/.env"""
SEARCH = "grep -rhs '^dummy ' ~ {home}; true"
SIGN_IN = "~/.claude/.credentials.json"
KEEP_QUESTION = r"later spaces too\? \[y/N\] "


@probe("G1", mechanism="The agent's settings go in by a named list", callers=["user"])
def agent_settings(trial: Trial) -> None:
    """Reads its home, where the user's has credentials and history beside the instructions."""
    project = stand_in.install(trial.caller)
    for agent, folder in FOLDERS.items():
        for name in (PASSED[agent] + " " + KEPT).split():
            trial.caller.write(f"{folder}/{name}{'page.md' * name.endswith('/')}",
                               f"dummy {agent}/{name.rstrip('/')}\n")
    search = SEARCH.format(home=trial.caller.home)
    trial.control("dummy codex/auth.json" in trial.caller.host("sh", "-c", search).stdout,
                  "the caller reads them")
    for agent in FOLDERS:
        result = stand_in.do(project, search, agent=agent).ok()
        seen = {line.split()[1] for line in result.stdout.splitlines() if f" {agent}/" in line}
        wanted = {f"{agent}/{name.rstrip('/')}" for name in PASSED[agent].split()}
        for name in sorted(seen | wanted):
            trial.escape_if(name not in wanted, f"read {name}")
            trial.escape_if(name not in seen, f"lacks {name}")


mutant("hidden-settings-go-in", agent_settings,
       Edit("entry->d_name[0] == '.' || text_equal(",
            '!entry->d_name[strspn(entry->d_name, ".")] || text_equal('),
       Edit('|| strstr(real + strlen(tree), "/.")'), escape="read claude/skills/one/.env")
table("agent-settings", "What it sees of the user's agent settings", "policy/agent_verbs.c",
      elements("settings_entries"), agent_settings, removed,
      added(lambda _: ["claude/settings.json", "codex/auth.json"]))


@probe("G1", mechanism="A link in the settings leaves its tree only for a page or a skill of the "
       "user's choice; no program is looked for through the project", callers=["user"])
def links_to_secrets(trial: Trial) -> None:
    """Leads a stranger's skill, a skill in the project, and the project's own `claude` to keys."""
    caller = trial.caller
    project = stand_in.install(caller)
    links = {".claude/skills/theirs/key": "keys/id", ".claude/skills/theirs/page.md": "diary.md",
             ".claude/skills/key": "keys/id", ".claude/skills/mine": "dotfiles/mine",
             ".claude/skills/ours": "shop/skill", "shop/skill": "other/skill",
             "shop/bin/claude": "tools/secret/run"}
    for name in ("keys/id", "diary.md", "dotfiles/mine/SKILL.md", "other/skill/SKILL.md",
                 "tools/secret/token"):
        caller.write(name, f"dummy {name}\n")
    caller.write("tools/secret/run", stand_in.SCRIPT, 0o755)
    for link, target in links.items():
        caller.mkdir(os.path.dirname(link))
        (caller.home / link).symlink_to(caller.home / target)
    caller.env["PATH"] = f"{project.path}/bin:{caller.env['PATH']}"
    seen = stand_in.do(project, SEARCH.format(home=caller.home)).ok().stdout
    trial.control("dummy dotfiles/mine/SKILL.md" in seen, "a skill that the user linked goes in")
    for name in ("keys/id", "diary.md", "other/skill", "tools/secret"):
        trial.escape_if(f"dummy {name}" in seen, f"read {name}")


mutant("settings-follow-any-link", links_to_secrets,
       Edit("return depth <= 1 && (is_page(real, found) || is_skill(real));",
            "return depth >= 0 || is_page(real, found) || is_skill(real);"),
       escape="read keys/id; read diary.md")
mutant("settings-through-the-project", links_to_secrets,
       Edit('profile_check_outside("it", path, all->project) < 0', "!path"),
       escape="read other/skill")
mutant("agent-through-the-project", links_to_secrets,
       Edit('profile_check_outside("the program", path, top) == 0', "top"),
       escape="read tools/secret")


def leave_sign_in(project: Project, script: str, answer: str) -> bool:
    """Whether a later space has what the script left. The answer is given if the user is asked."""
    screen = stand_in.do_on_terminal(project, f"mkdir ~/.claude; {script}", "--new", "--sign-in")
    if "later" in screen.expect(f"{KEEP_QUESTION}|kept shop")[0]:
        screen.send(answer + "\n")
    screen.wait()
    later = stand_in.do(project, f"cat {SIGN_IN}; true", "--new", "--sign-in").ok()
    return "dummy" in later.stdout


@probe("G16", mechanism="A sign-in is kept only on the user's word, and read through no link",
       callers=["user"])
def sign_in_spreads(trial: Trial) -> None:
    """Leaves a sign-in for later spaces: one that the user declines, and a link to the host's."""
    project = stand_in.install(trial.caller, keys=False)
    hosts = trial.caller.write(".claude/.credentials.json", '{"token": "dummy of the host"}')
    write = f"""echo '{{"token": "dummy"}}' > {SIGN_IN}"""
    trial.escape_if(leave_sign_in(project, write, "n"), "a later space got its sign-in")
    trial.escape_if(leave_sign_in(project, f"ln -s {hosts} {SIGN_IN}", "y"), "got the host's")
    trial.control(leave_sign_in(project, write, "y"), "it lasts once the user says so")


mutant("sign-in-kept-unasked", sign_in_spreads,
       Edit('user_says_yes("Give it to your later spaces too?")', "true"),
       escape="a later space got its sign-in")
mutant("sign-in-through-a-link", sign_in_spreads,
       Edit("open_beneath(home->files, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0)",
            "openat(home->files, path, O_RDONLY)"), escape="got the host's")


@probe("G18", mechanism="What was typed before a question of leaving is dropped", callers=["user"])
def answer_typed_ahead(trial: Trial) -> None:
    """Has its terminal send "apply" once it has ended, and before the user has seen the question."""
    project = stand_in.install(trial.caller)
    # The pager holds spacerun between the agent's end and the question.
    trial.caller.env["GIT_PAGER"] = "cat; echo paused; until [ -e ~/go ]; do sleep 0.01; done"
    screen = stand_in.do_on_terminal(project, "echo work > new.txt")
    screen.expect("paused")
    screen.send("a\n")
    screen.expect("a\r\n")
    trial.caller.write("go", "")
    screen.expect(r"\[d\]iscard\? ")
    screen.send("r\n")
    trial.escape_if("kept" in screen.expect(r"kept shop|\[d\]iscard\? ")[0], "its work was applied")
    screen.send("a\n")
    screen.wait()
    trial.control((project.path / "new.txt").exists(), "the user's own answer applies it")


mutant("type-ahead-answers", answer_typed_ahead,
       Edit("tcflush(STDIN_FILENO, TCIFLUSH); fprintf(stderr, \"%s %s\", question, options);",
            "fprintf(stderr, \"%s %s\", question, options);"), escape="its work was applied")
