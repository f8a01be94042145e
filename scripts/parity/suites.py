"""Test suites from Debian's packages: how each is run, and how its report is read."""

import json
import re
from typing import Callable, Iterator, NamedTuple
from xml.etree import ElementTree

Outcome = tuple[str, str, str]  # the test, "pass", "fail" or "skip", and what it said

CPYTHON = """os subprocess socket threading multiprocessing_fork multiprocessing_spawn tempfile
    shutil pty posix signal fcntl mmap select selectors epoll resource pwd grp pathlib
    openpty time locale""".split()
GO = "net net/http/cgi os os/exec os/signal os/user path/filepath syscall time".split()
GLIB = """credentials environment file fileutils g-file g-file-info gsubprocess gutils-user-database
    inet-address io-channel mainloop mappedfile network-address network-monitor readwrite socket
    socket-service spawn-multithreaded spawn-singlethread testfilemonitor thread trash unix unix-fd
    unix-mounts unix-streams utils""".split()
JUNIT_VERDICTS = {"failure": "fail", "error": "fail", "skipped": "skip"}


def read_junit(report: str) -> Iterator[Outcome]:
    # A module that crashes leaves no trace in the report, and both sides would then agree.
    for module in CPYTHON:
        if f"test_{module}." not in report:
            raise RuntimeError(f"test_{module} has no result")
    for case in ElementTree.fromstring(report).iter("testcase"):
        verdicts = [(verdict, (found.text or "").strip())
                    for tag, verdict in JUNIT_VERDICTS.items()
                    if (found := case.find(tag)) is not None]
        verdict, said = verdicts[0] if verdicts else ("pass", "")
        said = said.rpartition("\n")[2]
        # A test whose subtests fail is reported with no name or verdict, and so counts as absent.
        if verdicts or "name" in case.attrib:
            yield case.get("name", f"set-up: {said}").removeprefix("test."), verdict, said


def read_go(report: str) -> Iterator[Outcome]:
    said: dict[str, str] = {}
    for event in (json.loads(line) for line in report.splitlines() if line.startswith("{")):
        name = f"{event['Package']}.{event.get('Test')}"
        if "Test" in event and event["Action"] in ("pass", "fail", "skip"):
            yield name, event["Action"], said.get(name, "")
        elif event.get("Output", "").startswith("    ") and "---" not in event["Output"]:
            said[name] = event["Output"].strip()


def read_glib(report: str) -> Iterator[Outcome]:
    for name, output, status in re.findall(r"(?ms)^@@ (\S+)\n(.*?)^@@ (\d+)$", report):
        skipped = re.search(r"(?m)^ok .*# SKIP(.*)", output)
        if status != "0":
            yield name, "fail", output.strip().rpartition("\n")[2]
        else:
            yield name, "skip" if skipped else "pass", skipped[1] if skipped else ""


class Suite(NamedTuple):
    script: str  # prints the report
    read: Callable[[str], Iterator[Outcome]]


SUITES = {
    # Without UDP-Lite, which a space and recent kernels lack, its tests crash the runner.
    "cpython": Suite(
        "python3 -m test -j6 --timeout 1200 --ignore '*UDPLITE*' --junit-xml report.xml "
        f"{' '.join(f'test_{name}' for name in CPYTHON)} >&2; cat report.xml", read_junit),
    "go": Suite(f"go test -short -json -vet=off {' '.join(GO)}", read_go),
    # A process for each test, since GLib's programs abort at their first failure.
    "glib": Suite(
        f"export G_TEST_SRCDIR=/usr/libexec/installed-tests/glib; for name in {' '.join(GLIB)}; do "
        "for test in $($G_TEST_SRCDIR/$name -l | grep ^/); do echo @@ $name$test; "
        "timeout 120 $G_TEST_SRCDIR/$name -p $test 2>&1; status=$?; echo; echo @@ $status; "
        "done; done", read_glib),
}
