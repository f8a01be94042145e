"""What shared layers save, on a project of 50,000 files."""

import itertools
import time
from typing import Iterator

from probes.lab.projects import Project

from .frame import Bench, Contest, Ratio, Sampler, row
from .project import repository, settled, until_output

EDIT = "for file in $(git ls-files | sed -n '{0}~{1}p' | head -n 100); do echo edit >>$file; done"


def project_of(bench: Bench) -> Project:
    project = repository(bench.basic, bench.size(50000, 600))
    project.sh("echo edit >>0/0/0.c; echo new >new; git add new")
    return project


@row("second-space")
def second_space(bench: Bench) -> Iterator[Contest]:
    """Until the command starts, in a second space on a project of 50,000 files"""
    user, project = bench.basic, project_of(bench)
    project.space()
    clone = f"git clone -q --depth 1 file://{project.path} copy; echo started; rm -rf copy"
    yield Contest("ms", {
        "spacerun": settled(user, lambda: until_output(
            user, user.program, "run", "--rm", "--project", project.path, "--", "echo", "started")),
        "git clone": settled(user, lambda: until_output(user, "sh", "-ec", clone)),
    }, [Ratio("spacerun", "git clone", at_most=0.15)], rounds=5)


@row("second-disk")
def second_disk(bench: Bench) -> Iterator[Contest]:
    """The disk that the first and the second space on that project add"""
    user, project = bench.basic, project_of(bench)
    sizes = []
    for _ in range(2):
        project.space()
        usage = user.spacerun("df", "--json", timeout=600).json()
        sizes.append((usage["spacesBytes"] + usage["layersBytes"]) / (1 << 20))
    yield Contest("MiB", {"second": lambda: sizes[1] - sizes[0], "first": lambda: sizes[0]},
                  [Ratio("second", "first", at_most=0.05)], rounds=1, warm_up=False)


@row("fork")
def fork(bench: Bench) -> Iterator[Contest]:
    """Until the command runs in a fork of that project's first snapshot, and its hundredth"""
    user, space = bench.basic, project_of(bench).space()
    count = bench.size(100, 2)
    for number in range(count):
        space.sh(EDIT.format(number + 1, 100)).ok()
        user.spacerun("snapshot", space.id).ok()

    def until_it_runs(*words: str) -> Sampler:
        def sample() -> float:
            began = time.time()
            made = user.spacerun(*words, "--", "date", "+%s.%N").ok().stdout.strip()
            user.spacerun("wait", made).ok()
            ran = float(user.spacerun("logs", made).ok().stdout)
            user.spacerun("rm", "-f", made).ok()
            return (ran - began) * 1000
        return settled(user, sample)
    yield Contest("ms", {"first": until_it_runs("fork", "--from", "1", space.id),
                         "hundredth": until_it_runs("fork", "--from", str(count), space.id),
                         "empty": until_it_runs("create")},
                  [Ratio("first", "empty", at_most=2), Ratio("hundredth", "empty", at_most=2)],
                  rounds=21)


@row("snapshot")
def snapshot(bench: Bench) -> Iterator[Contest]:
    """A snapshot of a running space after 100 changed files, and a rollback of as many"""
    user, project = bench.basic, project_of(bench)
    space, turns = project.space(), itertools.count(1)
    user.spacerun("snapshot", space.id, "start").ok()

    def after_edits(*words: str) -> Sampler:
        timer = settled(user, bench.timer(user, user.program, *words))
        return lambda: space.sh(EDIT.format(next(turns), 100)).ok().returncode + timer()

    def copy() -> float:
        script = f"cp -a {project.path} copy; echo started; rm -rf copy"
        return until_output(user, "sh", "-ec", script)
    yield Contest("ms", {"snapshot": after_edits("snapshot", space.id),
                         "rollback": after_edits("rollback", space.id, "start"),
                         "cp -a": settled(user, copy)},
                  [Ratio(name, "cp -a", at_most=0.1) for name in ("snapshot", "rollback")],
                  rounds=5)
