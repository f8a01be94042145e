"""How scripts/test counts a stage."""

import subprocess
from pathlib import Path

import pytest

from probes.lab import REPOSITORY
from scripts.suite import count


@pytest.mark.parametrize("output, succeeded, expected", [
    ("12 passed, 3 deselected in 4.5s", True, (12, 0)),
    ("1 failed, 12 passed, 2 errors in 4.5s", False, (12, 3)),
    ("[====] Synthesis: Tested: 9 | Passing: 8 | Failing: 1 | Crashing: 0", False, (8, 1)),
    ("7 passed\nmutants: 5 passed, 0 failed", True, (5, 0)),
    ("lint: 6 passed, over 500 files", True, (6, 0)),
    ("3 probes and 4 mutants are declared", True, (7, 0)),
    ("G1 has no probe\n3 probes and 4 mutants are declared", False, (0, 1)),
    ("12 passed in 4.5s", False, (12, 1)),
])
def test_the_last_summary_counts(output: str, succeeded: bool, expected: tuple[int, int]) -> None:
    assert count(output, succeeded) == expected


@pytest.mark.parametrize("output", [
    "", "make: Nothing to be done for 'fuzz'.", "3 skipped in 0.1s", "mutants: 0 passed, 0 failed",
    "[====] Synthesis: Tested: 0 | Passing: 0 | Failing: 0 | Crashing: 0",
    "0 probes and 0 mutants are declared",
])
def test_a_stage_that_ran_nothing_fails(output: str) -> None:
    assert count(output, True) == (0, 1)


def stage(*arguments: str) -> tuple[int, int]:
    done = subprocess.run(["make", "-s", "--old-file=FORCE", *arguments], cwd=REPOSITORY,
                          stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True)
    return count(done.stdout, True)


def test_make_counts_only_what_ran(tmp_path: Path) -> None:
    (tmp_path / "notes").write_text("No checker reads this.\n")
    assert stage("lint", f"FILES={tmp_path}/notes") == (0, 1)
    assert stage("fuzz", "FUZZ_NAMES=") == (0, 1)
