"""Changes one row of a table at a time in a copy of the source, and expects that to be noticed."""

import argparse
import platform
import random
import subprocess
import sys
import time
from collections import Counter, defaultdict
from typing import Mapping

from . import enter
from .evidence import Probe, discover
from .lab import Lab
from .run_mutants import Copy
from .run_probes import ESCAPED, HELD, NOT_PROVEN, Outcome, attempt
from .tables import TABLES, Change, Table, Unit

RED, NEEDED, UNSHOWN, FAILED = RESULTS = ("RED", "NEEDED", "UNSHOWN", "FAILED")  # best to worst


def run_unit(copy: Copy, unit: Unit) -> Outcome:
    done = subprocess.run([copy.build_unit(unit.name), "--timeout", "60"], text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if "Assertion" in done.stdout:
        said = [line.partition("[----]")[2] for line in done.stdout.splitlines()]
        return Outcome(ESCAPED, " ".join(" ".join(said).split()))
    return Outcome(NOT_PROVEN, done.stdout) if done.returncode else Outcome(HELD)


def prove(lab: Lab, copy: Copy, table: Table) -> Outcome:
    if not isinstance(table.proof, Probe):
        return run_unit(copy, table.proof)
    lab.prefix = copy.build()
    with lab.caller(table.proof.callers[0]) as caller:
        return attempt(lab, caller, table.proof)


def baseline(lab: Lab, copy: Copy, table: Table) -> Outcome:
    """A mutant shows something only if the proof holds with every row in place."""
    for edit in table.also:
        copy.apply(edit)
    outcome = prove(lab, copy, table)
    copy.restore()
    return outcome


def judge(table: Table, change: Change, outcome: Outcome,
          unshown: Mapping[str, str]) -> tuple[str, str]:
    if outcome.verdict == ESCAPED:
        missed = [name for name in change.named if name not in outcome.detail
                  and not any(row in name for row in unshown)]
        return (FAILED, f"not noticed: {' '.join(missed)}") if missed else (RED, outcome.detail)
    if outcome.verdict == NOT_PROVEN:
        if table.needed and change.verb == "without":
            return NEEDED, "the confined process cannot run without it"
        return FAILED, f"{NOT_PROVEN}: {outcome.detail}"
    reasons = [reason for row, reason in unshown.items() if row in change.row]
    return (UNSHOWN, reasons[0]) if reasons else (FAILED, "the proof still holds")


def run_one(lab: Lab, copy: Copy, table: Table, change: Change, before: Outcome) -> str:
    started = time.monotonic()
    try:
        if before.verdict != HELD:
            raise RuntimeError(f"with every row in place: {before.verdict} {before.detail}")
        for edit in (change.edit, *table.also):
            copy.apply(edit)
        result, detail = judge(table, change, prove(lab, copy, table),
                               {**table.unshown, **before.unshown})
    except (LookupError, RuntimeError, OSError) as reason:
        result, detail = FAILED, str(reason)
    copy.restore()
    print(f"{result:7} {table.name} {change.verb} {change.row} "
          f"({time.monotonic() - started:.1f} s): {detail if result == FAILED else detail[:160]}",
          flush=True)
    return result


def print_summary(results: Mapping[str, Mapping[str, str]]) -> None:
    print(f"\nLinux {platform.release()} {platform.machine()}")
    print(f"{'table':24} rows proved needed unshown failed")
    for name, rows in results.items():
        counts = Counter(rows.values())
        print(f"{name:24} {len(rows):4}",
              *(f"{counts[each]:{width}}" for each, width in zip(RESULTS, (6, 6, 7, 6))))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="tables; default: all")
    parser.add_argument("--row", default="", help="only rows that hold this text")
    parser.add_argument("--sample", type=int, help="this many mutants, spread over the tables")
    parser.add_argument("--seed", default="1", help="chooses the sample")
    options = parser.parse_args()
    discover()
    chosen = [(table, change) for table in TABLES if table.name in (options.names or [table.name])
              for change in table.changes() if options.row in change.row]
    if not chosen:
        parser.error("no such table or row")
    if options.sample:
        sizes, chance = Counter(table.name for table, _ in chosen), random.Random(options.seed)
        chosen.sort(key=lambda each: chance.random() * sizes[each[0].name])
        del chosen[options.sample:]

    mutants: Counter[str] = Counter()
    rows: dict[str, dict[str, str]] = defaultdict(dict)
    baselines: dict[str, Outcome] = {}
    with enter() as lab:
        copy = Copy()
        for table, change in chosen:
            if table.name not in baselines:
                baselines[table.name] = baseline(lab, copy, table)
            result = run_one(lab, copy, table, change, baselines[table.name])
            mutants[result] += 1
            if not change.named:
                so_far = rows[table.name].get(change.row, RED)
                rows[table.name][change.row] = max(so_far, result, key=RESULTS.index)
    print_summary(rows)
    print(f"rows: {mutants[RED] + mutants[NEEDED]} passed, {mutants[FAILED]} failed, "
          f"{mutants[UNSHOWN]} cannot be shown here")
    return bool(mutants[FAILED])


if __name__ == "__main__":
    sys.exit(main())
