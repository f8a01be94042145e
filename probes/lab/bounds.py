"""How much of its machine one lab may take. LAB_MEMORY, LAB_PROCESSES and LAB_DISK set others."""

import os
import re
import sys
from typing import NamedTuple, Optional

UNLIMITED = "unlimited"
UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}
# The benchmarks need the most: 3.5 GiB of files to import the large image, and 400 live spaces.
MEMORY = 6 << 30
PROCESSES = 4096


class Refused(Exception):
    """The lab cannot be bounded as asked, so it does not start."""


class Bounds(NamedTuple):
    memory: Optional[int]
    processes: Optional[int]
    files: int  # the size of the lab's tmpfs, which counts as memory too
    on_disk: bool  # the lab's folder, /tmp and /var/tmp are on the machine's disk instead


def say(text: str) -> None:
    print(f"lab: {text}", file=sys.stderr, flush=True)


def _read(variable: str, default: int) -> Optional[int]:
    text = os.environ.get(variable, "").lower()
    if not text:
        return default
    if text == UNLIMITED:
        say(f"{variable} is {UNLIMITED}, so a test that goes wrong can exhaust this machine")
        return None
    if not (amount := re.fullmatch(r"([1-9][0-9]*)([kmg]?)", text)):
        raise Refused(f"{variable} must be like 500, 64m or 8g, or be {UNLIMITED}")
    return int(amount[1]) * UNITS[amount[2]]


def from_environment() -> Bounds:
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    usual = min(MEMORY, installed * 3 // 4)
    memory = _read("LAB_MEMORY", usual)
    # Less than the memory, so that a runaway writer gets ENOSPC and nothing is killed.
    share = (memory or usual) * 2 // 3
    files = _read("LAB_DISK", share)
    return Bounds(memory, _read("LAB_PROCESSES", PROCESSES), files or share, files is None)
