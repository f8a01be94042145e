"""Removes one protection at a time from a copy of the source, and expects its probe to notice."""

import argparse
import platform
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Union

from . import enter
from .caller import Caller
from .evidence import MUTANTS, Edit, Mutant, Verifier, Wall, discover
from .lab import Lab, make
from .paths import REPOSITORY, ROOT
from .run_probes import ESCAPED, HELD, attempt, matches
from .source import FOLDERS, Source

SOURCE = ["Makefile", *FOLDERS, "scripts/make", "tests/unit", "build/gen", "build/obj"]


class Survived(Exception):
    pass


class Copy:
    """The source with its objects, so that make rebuilds only what an edit touches."""

    def __init__(self) -> None:
        self.source = ROOT / "mutant-source"
        self.source.mkdir()
        subprocess.run(["cp", "-R", "--preserve=timestamps", "--no-preserve=mode", "--parents",
                        *SOURCE, self.source], cwd=REPOSITORY, check=True)
        subprocess.run(["chmod", "+x", self.source / "build/gen/compile-filters"], check=True)
        self._source = Source(self.source)

    def apply(self, edit: Edit) -> None:
        path = self._source.apply(edit)
        (self.source / path).write_text(self._source.edited[path])

    def restore(self) -> None:
        while self._source.edited:
            path, _ = self._source.edited.popitem()
            (self.source / path).write_text(self._source.texts[path])

    def _make(self, *arguments: str) -> None:
        """Most of the time goes into linking."""
        linker = "-fuse-ld=lld" if shutil.which("ld.lld") else ""
        make(self.source, *arguments, "CFLAGS=-O0 -w", f"LDFLAGS=-s {linker}")

    def build(self) -> Path:
        """Gives the prefix: build/ is laid out as one."""
        self._make("programs")
        return self.source / "build"

    def build_unit(self, name: str) -> Path:
        self._make("build/unit-tests", f"ONLY={name}")
        return self.source / "build/unit-tests"


def refusing_check(caller: Caller, check: str) -> str:
    """A refusal lists its findings a line each. The gatekeeper's twin of a check may come first."""
    finding = re.compile(rf"(?:\n|\\n|\\x0a)  ((?:gatekeeper_)?{check}): ")
    found = (finding.search(result.stderr) for result in caller.history if result.returncode)
    return next((match[1] for match in found if match), "")


def judge(lab: Lab, mutant: Mutant, expected: Union[Verifier, Wall, None]) -> str:
    with lab.caller(mutant.caller) as caller:
        verdict, detail, *_ = attempt(lab, caller, mutant.probe, until=mutant.escape)
        if isinstance(expected, Verifier):
            if verdict != ESCAPED and (check := refusing_check(caller, expected.check)):
                return f"refused by the verifier ({check})"
        elif isinstance(expected, Wall):
            if verdict == HELD:
                return f"held by {expected.name}"
        elif verdict == ESCAPED and mutant.escape in detail:
            return f"escaped: {mutant.escape}"
    raise Survived(f"expected {expected or repr(mutant.escape)}, got {verdict} {detail}")


def run_one(lab: Lab, copy: Copy, mutant: Mutant) -> bool:
    started = time.monotonic()
    story, caught = [], True
    try:
        for step in [*mutant.steps, None]:
            if isinstance(step, Edit):
                copy.apply(step)
            else:
                lab.prefix = copy.build()
                story.append(judge(lab, mutant, step))
    except (Survived, LookupError, RuntimeError, OSError) as reason:
        story.append(str(reason))
        caught = False
    copy.restore()
    print(f"{'RED' if caught else 'FAILED':6} {mutant.probe.guarantee:3} {mutant.name} "
          f"({time.monotonic() - started:.1f} s): {', then '.join(story)}", flush=True)
    return caught


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="mutants, probes, topics or guarantees")
    parser.add_argument("--part", default="1/1", help="K/N: every N-th mutant, from the K-th")
    options = parser.parse_args()
    discover()
    part, parts = map(int, options.part.split("/"))
    chosen = [mutant for mutant in MUTANTS if mutant.machine in ("", platform.machine())
              and (mutant.name in options.names or matches(mutant.probe, options.names))]
    if not chosen:
        parser.error("no such mutant")
    with enter() as lab:
        copy = Copy()
        results = [run_one(lab, copy, mutant) for mutant in chosen[part - 1::parts]]
    print(f"Linux {platform.release()} {platform.machine()}")
    print(f"mutants: {results.count(True)} passed, {results.count(False)} failed")
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
