"""What many spaces cost."""

import re
import time
from pathlib import Path
from typing import Iterator

from probes.lab import Caller

from .frame import Bench, Contest, Ratio, Sampler, row
from .starting import ALLOW


def _fill(caller: Caller, count: int) -> Caller:
    caller.host("sh", "-ec", 'for _ in $(seq "$0"); do "$@"; done', str(count),
                caller.program, "create", *ALLOW, timeout=600).ok()
    return caller


def _total(caller: Caller, file: str, field: str) -> int:
    """Over every process of the caller's: supervisors, gatekeepers and inits."""
    return sum(int(value) for pid in caller.processes() for path in Path(f"/proc/{pid}").glob(file)
               for value in re.findall(rf"(?m)^{field}:\s+(\d+)", path.read_text()))


def _memory(bench: Bench, count: int, at_most: float) -> Contest:
    """A crowd at a time, or the two would share their programs' pages and halve that cost."""
    def sampler(kind: str) -> Sampler:
        def sample() -> float:
            with bench.lab.caller(kind) as caller:
                return _total(_fill(caller, count), "smaps_rollup", "Pss") / 1024 / count
        return sample
    return Contest("MiB", {"basic": sampler("user"), "strong": sampler("delegated")},
                   [Ratio("basic", at_most=at_most)], rounds=3, warm_up=False)


@row("memory")
def memory(bench: Bench) -> Iterator[Contest]:
    """PSS of an idle space, each of 20"""
    yield _memory(bench, bench.size(20, 3), 1.5)


@row("memory-200")
def memory_of_many(bench: Bench) -> Iterator[Contest]:
    """PSS of an idle space, each of 200"""
    yield _memory(bench, bench.size(200, 3), 2)


@row("wake-ups")
def wake_ups(bench: Bench) -> Iterator[Contest]:
    """Context switches of 200 idle spaces in 10 seconds"""
    def sampler(caller: Caller) -> Sampler:
        def switches() -> int:
            return _total(caller, "task/*/status", r"\w*voluntary_ctxt_switches")

        def sample() -> float:
            before = switches()
            time.sleep(bench.size(10, 1))
            return switches() - before
        return sample
    contenders = {grade: sampler(_fill(caller, bench.size(200, 3)))
                  for grade, caller in bench.grades.items()}
    time.sleep(1)  # the last one has yet to fall idle
    yield Contest("switches", contenders, [Ratio(grade, at_most=0) for grade in contenders],
                  rounds=1, warm_up=False)


@row("list")
def listing(bench: Bench) -> Iterator[Contest]:
    """`list` of 200 running spaces, and of 10"""
    with bench.lab.caller("user") as other:
        crowds = {"200": _fill(bench.basic, bench.size(200, 6)),
                  "10": _fill(other, bench.size(10, 2))}
        yield Contest("ms", {f"{name} spaces": bench.timer(caller, caller.program, "list", runs=10)
                             for name, caller in crowds.items()},
                      [Ratio("200 spaces", "10 spaces", at_most=20)])


def _start_beside(bench: Bench, kind: str, others: int) -> Sampler:
    """The crowd burdens the whole kernel, so it is built anew for each sample."""
    def sample() -> float:
        with bench.lab.caller(kind) as caller:
            _fill(caller, others)
            time.sleep(bench.size(2, 0))  # the kernel frees the last crowd's networks late
            return bench.timer(caller, caller.program, "run", *ALLOW, "--", "true", runs=25)()
    return sample


@row("start-200th")
def start_in_a_crowd(bench: Bench) -> Iterator[Contest]:
    """Starting the 200th live space, and the first"""
    contenders = {f"{grade}, {place}": _start_beside(bench, caller.kind, others)
                  for grade, caller in bench.grades.items()
                  for place, others in (("first", 0), ("200th", bench.size(199, 3)))}
    yield Contest("ms", contenders, [Ratio("basic, 200th", "basic, first", at_most=1.3),
                                     Ratio("strong, 200th", "strong, first")],
                  rounds=4, warm_up=False)


@row("start-1000th")
def start_in_a_large_crowd(bench: Bench) -> Iterator[Contest]:
    """Starting the 1,000th live space, and the first"""
    yield Contest("ms", {"first": _start_beside(bench, "user", 0),
                         "1,000th": _start_beside(bench, "user", bench.size(999, 3))},
                  [Ratio("1,000th", "first", at_most=1.5)], rounds=3, warm_up=False)
