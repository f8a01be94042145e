"""What `list` shows, and how a project stands for its space."""

import unicodedata

from probes.lab import Caller, wait_for
from probes.lab.projects import Project, paths


def test_a_project_stands_for_its_only_space(user: Caller) -> None:
    project = Project.make(user)
    project.sh("echo tree >>.git/info/exclude; git worktree add -q -b side tree")

    def diff(*words: str, where: str = "") -> list[str]:
        return paths(user.spacerun("diff", "--json", *words, cwd=project.path / where))

    assert user.spacerun("diff", "--json", cwd=project.path).error["code"] == "usage"
    space = project.space("echo 1 >>a.txt; echo 1 >>src/b.txt", "--name=src", "--id=abcdef012345")
    both = ["a.txt", "src/b.txt"]
    assert diff() == diff(where="src") == both
    assert diff("--", "a.txt") == ["a.txt"]
    assert diff("--", "b.txt", where="src") == diff("--", "./src") == ["src/b.txt"]
    # As released, a space may follow `--`. Only a file beats the start of an id.
    assert diff("--", space.id) == diff("--", "src") == diff("--", "abc") == both
    project.sh("touch abc")
    assert "+1" not in user.spacerun("diff", "--", "abc", cwd=project.path).stdout
    assert "-- PATH" in user.spacerun("diff", "a.txt", cwd=project.path).stderr
    for where, owner in ((user.home, "default"), (project.path / "tree", "default"),
                         (project.path, "other")):
        assert user.spacerun("apply", "--owner", owner, cwd=where).returncode == 2

    user.create("--project", project.path / "tree")
    assert diff(where="tree") == []
    other = project.space("", "--no-start")
    error = user.spacerun("apply", "--json", cwd=project.path).error
    assert sorted(error["details"]["candidates"]) == sorted([space.id, other.id])
    assert f"{space.id}  src  from main" in error["message"]
    user.spacerun("rm", "-f", other.id).ok()
    user.spacerun("apply", "--", "a.txt", cwd=project.path).ok()
    assert project.sh("git diff --name-only") == "a.txt\n"


def test_a_hint_has_the_name_where_that_finds_the_space(user: Caller) -> None:
    names = {"web": "web", "it's $x": "'it'\\''s $x'", "-f": "", "0123456789ab": "", "a\u202eb": "",
             "twin": ""}
    user.create("--no-start", "--name=twin")
    user.create("--no-start", "--name=web", "--owner=other")
    for name, word in names.items():
        space = user.create("--no-start", f"--name={name}")
        assert space.exec("true").stderr.endswith(f"spacerun start {word or space.id}\n")


def test_waiting_work_is_known_or_said_to_be_unknown(caller: Caller) -> None:
    project = Project.make(caller)

    def work_after(*words: str) -> str:
        caller.spacerun(*words, cwd=project.path)
        return caller.spacerun("ls", "--format", "{{.Work}}").ok().stdout.strip()

    assert work_after("run", "--project=.", "--name=it", "sh", "-c",
                      "echo 1 >>a.txt; echo 2 >new; exit 3") == "waiting"
    listed, = caller.spacerun("list", "--json").json()
    assert {"projectName": "shop", "projectPath": str(project.path), "branch": "main",
            "work": "waiting", "waitingFiles": None, "heldQuestions": 0, "exitCode": 3
            }.items() <= listed.items()
    for line, work in (("diff", "2 files"), ("diff -- new", "2 files"),
                       ("apply --dry-run", "2 files"), ("apply", "none"),
                       ("apply --undo", "unknown"), ("apply --branch b", "none"),
                       ("cp a.txt it:more", "unknown"), ("rm it", "waiting"),
                       ("start it", "unknown"), ("diff", "unknown"), ("stop it", "unknown")):
        assert work_after(*line.split()) == work, line


def test_the_table(user: Caller) -> None:
    project = Project.make(user, name="a-project-with-a-long-name")
    project.sh("git switch -qc feature/" + "\u754c" * 20)
    project.space("", "--no-start", "--name", "fix-the-login", "--created=2001-02-03T04:05+01:00")
    project.sh("git switch -q --detach")
    asking = project.space("", "--ask")
    user.popen("exec", asking.id, "curl", "-s", "https://example.org")
    wait_for(lambda: asking.inspect()["heldQuestions"] == 1, "the question")

    heading, first, second = map(str.split, user.spacerun("ls").ok().stdout.splitlines())
    assert heading == "ID STATE CREATED NAME PROJECT BRANCH WORK ASKS EXIT".split()
    assert first[3:] == ["-", project.path.name, "-", "unknown", "1", "-"]
    assert second[2:4] == ["2001-02-03T04:05+01:00", "fix-the-login"] and second[6] == "none"
    terminal = user.pty("ls")
    terminal.wait()
    assert "fix-the-login" in terminal.output and "y ago" in terminal.output
    assert "EXIT" not in terminal.output and "\u2026" in terminal.output
    for line in terminal.output.splitlines():
        assert sum(1 + (unicodedata.east_asian_width(each) == "W") for each in line) <= 80
