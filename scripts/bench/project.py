"""How long a project takes to go in, and to be kept up to date, against git's own commands."""

import random
import time
from typing import Iterator

from probes.lab import Caller
from probes.lab.kernel import AnyPath
from probes.lab.projects import Project

from .frame import Bench, Contest, Ratio, Sampler, row

COMMITS = 20


def history(files: int) -> bytes:
    """For git fast-import: files of about 2 KiB, 25 to a folder, and then edits to 1% of them."""
    rng = random.Random(files)
    words = [rng.randbytes(rng.randint(1, 5)).hex() for _ in range(2000)]
    stream = []
    for number in range(COMMITS):
        stream.append(f"commit refs/heads/main\ncommitter a <a@a> {number} +0000\ndata 0\n")
        for file in rng.sample(range(files), files // 100) if number else range(files):
            text = "".join(" ".join(rng.choices(words, k=7)) + "\n" for _ in range(40))
            stream.append(f"M 100644 inline {file // 625}/{file // 25}/{file}.c\n"
                          f"data {len(text)}\n{text}")
    return "".join(stream).encode()


def until_output(caller: Caller, *command: AnyPath) -> float:
    began = time.monotonic()
    process = caller.host_popen(*command)
    assert process.stdout and process.stdout.readline() == b"started\n", process.communicate()
    elapsed = time.monotonic() - began
    process.communicate(timeout=600)
    return elapsed * 1000


def settled(user: Caller, sampler: Sampler) -> Sampler:
    """No side waits for what another has left to write."""
    def sample() -> float:
        user.host("sync", "-f", ".", timeout=600).ok()
        return sampler()
    return sample


def repository(user: Caller, files: int) -> Project:
    project = Project.make(user, "git init -q")
    project.sh("git fast-import --quiet; git gc -q; git reset -q --hard; sleep 1; git status -s",
               input=history(files), timeout=600)
    return project


def contest(bench: Bench, files: int) -> Contest:
    user = bench.basic
    project = repository(user, files)
    project.sh("echo edit >>0/0/0.c; echo new >new; git add new")

    def spacerun() -> float:
        return until_output(user, user.program, "run", "--rm", "--project", project.path, "--",
                            "echo", "started")

    def clone() -> float:
        return until_output(user, "sh", "-ec", f"git clone -q --depth 1 file://{project.path} copy;"
                            "echo started; rm -rf copy")

    def first_space() -> float:
        user.spacerun("prune", timeout=600).ok()  # of the last round's seed
        return settled(user, spacerun)()
    return Contest("ms", {"spacerun": first_space, "git clone": settled(user, clone)},
                   [Ratio("spacerun", "git clone", at_most=2)], rounds=5)


@row("project-5k")
def small(bench: Bench) -> Iterator[Contest]:
    """Until the command starts, in the first space on a project of 5,000 files"""
    yield contest(bench, bench.size(5000, 100))


@row("project-50k")
def large(bench: Bench) -> Iterator[Contest]:
    """Until the command starts, in the first space on a project of 50,000 files"""
    yield contest(bench, bench.size(50000, 100))


@row("sync")
def sync(bench: Bench) -> Iterator[Contest]:
    """`sync` of one changed file, in a project of 50,000 files"""
    user = bench.basic
    project = repository(user, bench.size(50000, 100))
    space = project.space("echo work >>0/1/25.c")
    status = bench.timer(user, "git", "status", cwd=project.path)

    def after(change: str) -> float:
        project.sh(f"echo edit >>0/0/0.c; {change}")
        elapsed = bench.timer(user, user.program, "sync", space.id)()
        assert space.exec("cat", "0/0/0.c").stdout == (project.path / "0/0/0.c").read_text()
        return elapsed
    yield Contest("ms", {"an edit": lambda: after("true"),
                         "a commit": lambda: after("git commit -qam edit"), "git status": status},
                  [Ratio("an edit", "git status", at_most=3),
                   Ratio("a commit", "git status", at_most=3)], rounds=15)
