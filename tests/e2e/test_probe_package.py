"""spacerun-probes as it is installed, away from the checkout. Its lab is inside the tests' own."""

import json
import os
import shutil
import signal
from pathlib import Path
from typing import Any, Iterator
from xml.etree import ElementTree

import pytest

from probes.lab import REPOSITORY, Caller, Result, cgroups, wait_for
from probes.lab.lab import make
from probes.lab.paths import ROOT

REPORTS = ("--tap", "p.tap", "--junit", "p.xml", "--json", "p.json")
# On version 2 a lab that shares its cgroup gets no controllers. The outer lab's caps still hold.
NESTED = {"LAB_MEMORY": "unlimited", "LAB_PROCESSES": "unlimited"} if cgroups.unified() else {}

SAMPLES = r'''
import os, time
from probes.lab.evidence import probe

sample = probe("G1", mechanism="", callers=["user"])

@sample
def escapes(trial):
    trial.control(True, "")
    trial.escape_if(True, "wrote <&\x1b\udcff\nok 7")

@sample
def proves_nothing(trial):
    trial.control(False, "a dead server")

@sample
def ends_the_lab(trial):
    os._exit(0)

@sample
def waits(trial):
    print("waiting", flush=True)
    time.sleep(50)
'''


@pytest.fixture(scope="module")
def command() -> Iterator[Path]:
    staged = ROOT / "staged"
    make(REPOSITORY, "install-probes", "PREFIX=/usr", f"DESTDIR={staged}", "--old-file=lab-tools")
    (staged / "usr/lib/spacerun-probes/probes/samples.py").write_text(SAMPLES)
    yield staged / "usr/bin/spacerun-probes"
    assert not list(staged.rglob("__pycache__"))
    shutil.rmtree(staged)


def run(caller: Caller, command: Path, *arguments: str) -> Result:
    """With the checkout hidden."""
    return caller.host("unshare", "--mount", "sh", "-ec", 'mount -t tmpfs none "$0"; exec "$@"',
                       REPOSITORY, command, *arguments, env=NESTED)


def reports(caller: Caller) -> tuple[list[str], ElementTree.Element, Any]:
    tap = (caller.home / "p.tap").read_text().splitlines()
    return ([line for line in tap if not line.startswith("#")],
            ElementTree.parse(caller.home / "p.xml").getroot()[0],
            json.loads((caller.home / "p.json").read_text()))


def test_probes_run_and_every_report_agrees(root: Caller, command: Path) -> None:
    for planted in ("json.py", "probes/__init__.py"):
        root.write(planted, "raise SystemExit('imported from the current folder')")
    result = run(root, command, "host_files", "planted_link", *REPORTS).ok()
    assert result.stdout.endswith("probes: 4 passed, 0 failed\n")
    tap, suite, report = reports(root)
    names = [f"{probe} as {kind}" for probe in ("host_files", "planted_link")
             for kind in ("user", "root")]
    assert tap == ["TAP version 13", "1..4",
                   *(f"ok {number} - G1 {name}" for number, name in enumerate(names, 1))]
    assert [(case.get("name"), len(case)) for case in suite.iter("testcase")] == [
        (name, 0) for name in names]
    assert report["kernel"] == os.uname().release and report["guarantees"] == {"G1": "HELD"}
    assert report["grades"] == {"user": "basic", "root": "basic" if NESTED else "strong"}
    assert [f"{each['probe']} as {each['caller']}" for each in report["runs"]] == names
    root.assert_nothing_left()


def test_an_escape_a_failed_control_and_a_dead_lab_all_fail(root: Caller, command: Path) -> None:
    result = run(root, command, "escapes", "proves_nothing", "ends_the_lab", *REPORTS)
    assert result.returncode == 1 and "\x1b" not in result.stdout, result
    tap, suite, report = reports(root)
    assert tap[1:] == ["1..3", "not ok 1 - G1 escapes as user: ESCAPED",
                       "not ok 2 - G1 proves_nothing as user: NOT PROVEN",
                       "not ok 3 - G1 ends_the_lab as user: NOT PROVEN"]
    assert (suite.get("failures"), suite.get("errors")) == ("1", "2")
    assert suite.findtext("testcase/failure") == "wrote <&\\x1b\\udcff\nok 7"
    assert (report["passed"], report["failed"], report["guarantees"]) == (0, 3, {"G1": "ESCAPED"})
    assert "the lab ended first" in report["runs"][2]["detail"]


def test_a_spacerun_that_refuses_has_no_grade(root: Caller, command: Path) -> None:
    prefix = command.parents[2] / "other"
    root.mkdir(prefix / "libexec/spacerun")
    program = root.write(prefix / "bin/spacerun", """#!/bin/sh
        echo '{"available": false, "message": "too old"}'; exit 125""", 0o755)
    result = run(root, command, "host_files", "--spacerun", str(program), "--json", "-")
    report = json.loads(result.stdout)
    assert result.returncode == 1 and "too old" in result.stderr
    assert report["grades"] == {"root": None, "user": None} and report["passed"] == 0


def test_a_cancelled_run_still_reports(root: Caller, command: Path) -> None:
    log = root.home / "log"
    with log.open("w") as file:
        process = root.host_popen(command, "waits", *REPORTS, env=NESTED, stderr=file)
    wait_for(lambda: "waiting" in log.read_text())
    process.send_signal(signal.SIGTERM)
    assert process.wait(30) == 1
    assert reports(root)[2]["guarantees"] == {"G1": "NOT PROVEN"}
    root.assert_nothing_left()


@pytest.mark.parametrize("arguments, complaint", [
    (["G1", "G99"], "no such probe, topic or guarantee: G99"),
    (["host_files", "--as", "delegated"], "no probe of host_files runs as delegated"),
    (["--spacerun", "absent"], "cannot find absent"),
    (["--spacerun", "true"], "is not PREFIX/bin/spacerun"),
    (["--tap", "absent/p.tap"], "cannot write absent/p.tap"),
    (["--tap", "-", "--json", "-"], "a file of its own"),
])
def test_wrong_calls(root: Caller, command: Path, arguments: list[str], complaint: str) -> None:
    result = root.host(command, *arguments)
    assert result.returncode == 2 and complaint in result.stderr, result


def test_anybody_can_list_the_probes(user: Caller, command: Path) -> None:
    assert "host_files: " in user.host(command, "--list", "G1").ok().stdout
