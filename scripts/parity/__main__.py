"""Runs each suite as an ordinary user outside and in a default space, and lists what differs."""

import argparse
import re
import sys
from concurrent.futures import ThreadPoolExecutor

from probes.lab import REPOSITORY, Caller, enter

from .suites import SUITES
from .walls import WALLS

SECONDS = 3000
REPORTS = REPOSITORY / "build/parity"
Results = dict[str, tuple[str, str]]


def results(name: str, caller: Caller, *wrapper: str) -> Results:
    suite = SUITES[name]
    done = caller.host(*wrapper, "sh", "-c", suite.script, timeout=SECONDS)
    (REPORTS / f"{name}-{'inside' if wrapper else 'outside'}").write_bytes(done.stdout_bytes)
    found = {test: (verdict, said) for test, verdict, said in suite.read(done.stdout)}
    if not any(verdict == "pass" for verdict, _ in found.values()):
        sys.exit(f"No test passed: {done}")
    return found


def compare(name: str, outside: Results, inside: Results) -> int:
    """Gives the number of differences that no wall explains."""
    unexplained = differing = 0
    for test in sorted({*outside, *inside}):
        (there, said_there), (here, said) = (side.get(test, ("absent", ""))
                                             for side in (outside, inside))
        if there == here:
            continue
        wall = next((wall for wall, tests in WALLS.items() if re.search(tests, test, re.X)), "")
        if here == "pass":
            wall = "passes only inside"
        differing += 1
        unexplained += not wall
        print(f"{test}: {there} outside, {here} inside: "
              f"{wall or f'UNEXPLAINED: {said or said_there:.200}'}")
    print(f"{name}: {len(outside)} tests, {differing} differ, {unexplained} unexplained",
          flush=True)
    return unexplained


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", choices=[[], *SUITES])
    unexplained = 0
    REPORTS.mkdir(parents=True, exist_ok=True)
    names = parser.parse_args().suites or SUITES
    with enter() as lab, ThreadPoolExecutor() as pool:
        for name in names:
            with lab.caller("user") as bare, lab.caller("delegated") as confined:
                sides = (pool.submit(results, name, bare),
                         pool.submit(results, name, confined, "spacerun", "run", "--"))
                outside, inside = (side.result() for side in sides)
            unexplained += compare(name, outside, inside)
    return bool(unexplained)


if __name__ == "__main__":
    sys.exit(main())
