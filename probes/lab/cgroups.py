"""
Each caller gets a cgroup beneath the lab's, which is beneath the one that the lab was started in.
It is how a caller's processes are found afterwards, and for the "delegated" caller it is its own.
The lab's group has the caps, and its init, tests and servers are in a leaf beside the callers.
"""

import contextlib
import os
from pathlib import Path

from .bounds import UNLIMITED, Bounds, Refused, say
from .waiting import wait_for

MOUNT = Path("/sys/fs/cgroup")
CONTROLLERS = ("pids", "memory", "cpu", "cpuacct")
KEEPER = "lab-keeper"


def unified() -> bool:
    return (MOUNT / "cgroup.controllers").exists()


def needs_systemd_scope() -> bool:
    return unified() and Path("/run/systemd/system").is_dir()


def _pass_controllers_down(group: Path) -> None:
    available = (group / "cgroup.controllers").read_text().split()
    (group / "cgroup.subtree_control").write_text(
        " ".join(f"+{name}" for name in CONTROLLERS if name in available))


def prepare_own() -> list[Path]:
    """This process's group in each hierarchy that matters, ready to have children."""
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    if not unified():
        return [MOUNT / names / path.lstrip("/") for _, names, path in lines
                if set(names.split(",")) & set(CONTROLLERS)]
    own = MOUNT / next(path for _, names, path in lines if not names).lstrip("/")
    # Version 2 lets only a group with no processes pass controllers down. One that holds nothing
    # but this process was made for it: a scope from systemd, or a caller's in an outer lab.
    if (own / "cgroup.procs").read_text().split() == [str(os.getpid())]:
        (own / KEEPER).mkdir()
        (own / KEEPER / "cgroup.procs").write_text("0")
        _pass_controllers_down(own)
    return [own]


def restore_own(own: Path) -> None:
    """Undoes prepare_own(), once the lab's group is gone."""
    if not (own / KEEPER).exists():
        return
    passed = (own / "cgroup.subtree_control").read_text().split()
    (own / "cgroup.subtree_control").write_text(" ".join(f"-{name}" for name in passed))
    for pid in (own / KEEPER / "cgroup.procs").read_text().split():
        with contextlib.suppress(ProcessLookupError):
            (own / "cgroup.procs").write_text(pid)
    remove(own / KEEPER)


def make(group: Path) -> None:
    group.mkdir()
    if unified():
        _pass_controllers_down(group)


def _files(groups: list[Path], *names: str) -> list[Path]:
    """Those that exist: the names differ between the versions, and so do the hierarchies."""
    return [group / name for group in groups for name in names if (group / name).exists()]


def _set(groups: list[Path], value: int, *names: str) -> bool:
    found = _files(groups, *names)
    for file in found:
        file.write_text(str(value))
    return bool(found)


def _no_controller(controller: str, variable: str) -> Refused:
    return Refused(f"this cgroup gives its children no {controller} controller. Start the lab "
                   f"alone in a cgroup that has one, or do without: {variable}={UNLIMITED}")


def cap(groups: list[Path], bounds: Bounds) -> None:
    if bounds.memory:
        if not _set(groups, bounds.memory, "memory.max", "memory.limit_in_bytes"):
            raise _no_controller("memory", "LAB_MEMORY")
        if not (_set(groups, 0, "memory.swap.max")
                or _set(groups, bounds.memory, "memory.memsw.limit_in_bytes")
                or "SwapTotal: 0 kB" in " ".join(Path("/proc/meminfo").read_text().split())):
            say("this kernel does not count swap, so the lab's use of it has no cap")
    if bounds.processes and not _set(groups, bounds.processes, "pids.max"):
        raise _no_controller("pids", "LAB_PROCESSES")


def join(groups: list[Path]) -> None:
    """Puts this process under the caps. Version 1 leaves its share of the CPU as it was."""
    for group in groups:
        if unified() or _files([group], "memory.limit_in_bytes", "pids.max"):
            (group / "init").mkdir()
            (group / "init" / ("cgroup.procs" if unified() else "tasks")).write_text("0")


def caps_reached(groups: list[Path], bounds: Bounds) -> list[str]:
    """As far as the kernel keeps peaks. Memory is charged in batches, so it may stop just short."""
    def reached(limit: float, *names: str) -> bool:
        return any(0 < limit <= int(file.read_text()) for file in _files(groups, *names))
    found = []
    if reached((bounds.memory or 0) * 0.99, "memory.peak", "memory.max_usage_in_bytes"):
        found.append(f"LAB_MEMORY={(bounds.memory or 0) >> 20}m")
    if reached(bounds.processes or 0, "pids.peak"):
        found.append(f"LAB_PROCESSES={bounds.processes}")
    return found


def subtree(group: Path) -> list[Path]:
    """Children first."""
    return [Path(folder) for folder, _, _ in os.walk(group, topdown=False)]


def remove(group: Path) -> None:
    def gone() -> bool:
        for folder in subtree(group):
            with contextlib.suppress(OSError):  # busy until its last process has been reaped
                folder.rmdir()
        return not group.exists()
    wait_for(gone, f"{group} to empty")


class Group:
    """One group in every hierarchy. On version 2 its processes are in a leaf, as at a log-in."""

    def __init__(self, name: str, owner: int):
        self.folders = [Path(parent, name) for parent in os.environ["LAB_CGROUPS"].split(":")]
        for folder in self.folders:
            make(folder)
        if unified():
            (self.folders[0] / "shell").mkdir()
            self.entrances = [self.folders[0] / "shell/cgroup.procs"]
        else:
            self.entrances = [folder / "tasks" for folder in self.folders]
        self._own = self._all()
        for folder in self._own if owner else []:
            for entry in (".", "tasks", "cgroup.procs", "cgroup.threads", "cgroup.subtree_control"):
                with contextlib.suppress(FileNotFoundError):
                    os.chown(folder / entry, owner, owner)

    def _all(self) -> list[Path]:
        return [group for folder in self.folders for group in subtree(folder)]

    def children(self) -> list[Path]:
        """The groups that something other than the lab made."""
        return [group for group in self._all() if group not in self._own]

    def pids(self) -> set[int]:
        found: set[int] = set()
        for group in self._all():
            with contextlib.suppress(OSError):
                found.update(map(int, (group / "cgroup.procs").read_text().split()))
        return found - {0}

    def remove(self) -> None:
        for folder in self.folders:
            remove(folder)
