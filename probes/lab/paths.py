"""Every lab has a /run of its own, so these paths are fixed and still not shared."""

from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
PYTHON = "/usr/bin/python3"
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

ROOT = Path("/run/lab")
DISK = Path("/run/disk")  # on the machine's disk, and for root alone to write: see state_on_disk()
TOOLS = ROOT / "tools"
REPORTS = ROOT / "sanitizer-reports"  # also in reports.c
