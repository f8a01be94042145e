"""Random days of a user and an agent, held against apply_model.py. LAB_SEED picks other days."""

import collections
import contextlib
import errno
import itertools
import os
import random
import re
import shutil
import time
from dataclasses import replace
from pathlib import Path
from typing import Callable, Iterator, Optional

import apply_model as model
import pytest
from apply_model import File, Host, Outcome, Tree, with_file, with_slot

from probes.lab import Caller, Result
from probes.lab.projects import Project, files_in, kill_with_children, outcome, small_disk

SEED = int(os.environ.get("LAB_SEED", "1"))
START = {name: model.new_file(f"# {name}") for name in ("a.py", "b.py", "lib/c.py")}
PAGE = 4096


class Day:
    def __init__(self, user: Caller, project: Project, seed: str, seen: collections.Counter[str]):
        self.user, self.project, self.rng, self.seen = user, project, random.Random(seed), seen
        self.space = project.space()
        self.inside = self.space.folder / "work" / project.path.name
        self.work: Tree = START
        self.host = self.head = Host(START, START, START)
        self.junk: set[str] = set()
        self.numbers = itertools.count()
        self.diary = [seed]

    def note(self, kind: str, *details: object) -> None:
        self.seen[kind] += 1
        self.diary.append(f"{kind} {details}")

    def save(self, top: Path, name: str, file: Optional[File]) -> None:
        if file is None:
            (top / name).unlink(missing_ok=True)
        else:
            self.user.write(top / name, model.text_of(file))

    def lines(self, who: str, count: int) -> model.Slot:
        return tuple(f"    {who}_{next(self.numbers)}()" for _ in range(count))

    def holds(self, host: Host) -> bool:
        return self.project.files() == {name.encode(): ("file", model.text_of(file))
                                        for name, file in host.files.items()}

    def agent_edits(self) -> None:
        for _ in range(self.rng.randint(1, 3)):
            names, choice = sorted(set(self.work) - self.junk), self.rng.random()
            file: Optional[File] = None
            if choice < 0.2 or not names:
                name = f"{self.rng.choice(['', 'lib/', 'new/deep/'])}n{next(self.numbers)}.py"
                file = model.new_file(f"# {name}")
            else:
                name = self.rng.choice(names)
            if names and choice >= 0.27:
                number = self.rng.randint(1, model.FUNCTIONS)
                fewest = 0 if self.work[name][number] == model.UNTOUCHED else 1
                file = with_slot(self.work[name], number,
                                 self.lines("agent", self.rng.randint(fewest, 2)))
            self.note("agent edit", name, file)
            self.work = with_file(self.work, name, file)
            self.save(self.inside, name, file)

    def user_edits(self) -> None:
        """Not where work was just discarded: no file could show that it was not rewritten."""
        host = self.host
        places = [(name, number) for name, file in sorted(host.files.items())
                  for number in range(len(file)) if name in host.base and name in host.last_applied
                  and host.base[name][number] == host.last_applied[name][number]]
        hot = [(name, number) for name, number in places
               if name not in self.work or self.work[name][number] != host.base[name][number]]
        if not places:
            return
        name, number = self.rng.choice(hot if hot and self.rng.random() < 0.3 else places)
        slot = (self.lines("user", self.rng.randint(1, 2)) if number
                else self.lines("user", 11) + host.files[name][0])
        self.note("user edit", name, number, slot)
        self.host = replace(host, files=with_file(host.files, name,
                                                  with_slot(host.files[name], number, slot)))
        self.save(self.project.path, name, self.host.files[name])

    def commits(self) -> None:
        self.note("commit")
        self.project.sh("git add -A; git commit -qm day --allow-empty")
        self.head = self.host

    def shows_as_discard(self, name: str) -> bool:
        """False where the last commit has the user's own lines in the place of the work."""
        file, then, now = (tree.get(name) for tree in
                           (self.head.files, self.head.base, self.host.last_applied))
        if file is None or then is None or now is None:
            return file == then or then == now
        return all(mine == old or old == new for mine, old, new in zip(file, then, now))

    def discards(self) -> None:
        names = sorted({*self.head.files, *self.host.files, *self.host.base})
        script = "git checkout -q HEAD -- . || true; git clean -qfd"
        if self.head.files and self.rng.random() < 0.7:
            lacking = [name for name in sorted(self.head.files)
                       if self.head.base.get(name) != self.host.base.get(name)]
            names = [self.rng.choice(lacking or sorted(self.head.files))]
            script = f"git checkout -q HEAD -- {names[0]}"
        if not all(map(self.shows_as_discard, names)):
            return
        lost = any(self.host.base.get(name) != self.head.base.get(name) for name in names)
        self.note("discard of work" if lost else "discard", names)
        self.project.sh(script)
        for name in names:
            self.host = replace(
                self.host, files=with_file(self.host.files, name, self.head.files.get(name)),
                base=with_file(self.host.base, name, self.head.base.get(name)))

    def spacerun(self, verb: str, *more: str) -> Result:
        return self.user.spacerun(verb, "--json", self.space.id, *more)

    def merges(self, expected: Outcome, names: list[str]) -> None:
        """Both sides' lines must be in the file. The user then takes the agent's."""
        result = self.spacerun("apply", "--merge", "--", *names)
        assert outcome(result) == "changes_have_conflicts", result
        for name in expected.conflicts:
            path = self.project.path / name
            text = path.read_bytes()
            assert not set(model.text_of(self.host.files[name]).splitlines()) - {
                *text.splitlines(), *model.text_of(self.host.base[name]).splitlines()}
            if name in self.work:
                self.user.write(path, re.sub(rb"(?ms)^<<<<<<< .*?^=======\n(.*?)^>>>>>>> space\n",
                                             rb"\1", text))
            else:
                path.unlink()

    def applies(self) -> None:
        before, waiting = self.host, model.pending(self.host, self.work)
        names = self.rng.sample(waiting, 1) if len(waiting) > 1 and self.rng.random() < 0.4 else []
        expected = model.apply(before, self.work, names or None)
        kind = "conflict" if expected.conflicts else "partial apply" if names else "apply"
        self.note(kind, names)
        result = self.spacerun("apply", "--", *names)
        if expected.conflicts:
            assert result.error["details"]["conflicts"]["paths"] == expected.conflicts, result
            assert outcome(result) == "changes_do_not_apply" and self.holds(before)
            self.merges(expected, names)
        else:
            assert outcome(result) == ("ok" if expected.changed else "nothing_to_apply"), result
        self.host = expected.host
        assert self.holds(self.host)
        if expected.changed and not expected.conflicts:
            self.regrets(before)

    def regrets(self, before: Host) -> None:
        new = sorted(set(self.host.files) - set(before.files) - set(self.head.files))
        stays = any(self.host.base.get(name, file) != file for name, file in before.base.items())
        choice = self.rng.random()
        if choice < 0.1:
            self.note("undo")
            self.spacerun("apply", "--undo").ok()
            self.host = before
        elif choice < 0.5 and new and stays:
            self.note("junk deleted", new[0])
            self.junk.add(new[0])
            self.save(self.project.path, new[0], None)
            self.host = replace(self.host, files=with_file(self.host.files, new[0], None))
            self.commits()

    def settles(self, expected: Outcome) -> bool:
        """After a mishap, the files have all of the apply or none of it. True for all."""
        written = not self.holds(self.host)
        assert not written or not expected.conflicts and self.holds(expected.host)
        self.host = expected.host if written else self.host
        return written

    def is_killed(self) -> None:
        expected = model.apply(self.host, self.work)
        present = [name for name in expected.changed if name in self.host.files]
        with contextlib.ExitStack() as stack:
            # A file that is open to write holds the apply up, midway through its files.
            midway = present and not expected.conflicts and self.rng.random() < 0.6
            if midway:
                stack.enter_context(open(self.project.path / present[-1], "ab"))
            victim = self.user.popen("apply", self.space.id)
            while midway and victim.poll() is None and not (
                    self.space.folder / "transfer/writing").exists():
                time.sleep(0.001)
            time.sleep(self.rng.uniform(0, 0.004 if midway else 0.15))
            kill_with_children(victim)
        warnings = self.spacerun("diff", "--stat").json()["warnings"]
        self.note("kill while writing" if "cut short" in str(warnings) else "kill")
        self.settles(expected)

    def runs_out_of_space(self) -> None:
        expected = model.apply(self.host, self.work)
        with open(self.project.path.parent / "filler", "wb", buffering=0) as filler:
            disk = os.statvfs(filler.name)
            os.posix_fallocate(filler.fileno(), 0, (disk.f_bavail - self.rng.randint(0, 14)) * PAGE)
            result = self.spacerun("apply")
            (self.project.path.parent / "filler").unlink()
        full = os.strerror(errno.ENOSPC) in result.stderr
        self.note("full disk" if full else "nearly full disk", result.stderr)
        assert not self.settles(expected) or result.returncode == 0
        if result.returncode == 0:
            self.host = expected.host

    def live(self) -> None:
        steps: dict[Callable[[], None], int] = {
            self.agent_edits: 5, self.user_edits: 5, self.commits: 2, self.discards: 3,
            self.applies: 4, self.is_killed: 1, self.runs_out_of_space: 1}
        self.agent_edits()
        for step in self.rng.choices(list(steps), list(steps.values()), k=self.rng.randint(3, 10)):
            step()
            assert self.holds(self.host)
        if self.rng.random() < 0.5:
            self.applies()
        # The agent's files are as it left them, and `rm` lets go only of what the user has.
        assert files_in(self.inside) == {name.encode(): ("file", model.text_of(file))
                                         for name, file in self.work.items()}
        refusal = self.spacerun("rm").error["message"]
        assert ("changed files" in refusal) == bool(model.pending(self.host, self.work)), refusal


def days(user: Caller, disk: Path, count: int, seen: collections.Counter[str]) -> Iterator[Day]:
    for name, file in START.items():
        user.write(disk / "template" / name, model.text_of(file))
    Project.make(user, "git init -q --template=; git add .; git commit -qm start", "disk/template")
    for number in range(count):
        user.host("cp", "-a", disk / "template", disk / "shop").ok()
        day = Day(user, Project(user, disk / "shop"), f"{SEED}-{number}", seen)
        yield day
        day.spacerun("rm", "-f").ok()
        shutil.rmtree(disk / "shop")
        user.forget_finished()


@pytest.mark.parametrize("count", [
    15, pytest.param(int(os.environ.get("LAB_SEQUENCES", "10000")),
                     marks=[pytest.mark.slow, pytest.mark.timeout(0)])], ids=["quick", "long"])
def test_no_line_is_lost_or_misplaced(user: Caller, count: int) -> None:
    seen: collections.Counter[str] = collections.Counter()
    with small_disk(user, "2m") as disk:
        for day in days(user, disk, count, seen):
            try:
                day.live()
            except BaseException:
                print(*day.diary, sep="\n")
                raise
    print(f"{count} sequences:", dict(sorted(seen.items())))
