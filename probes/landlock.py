"""G1's second wall by itself. The mounts hide it, so the lab opens a way past them."""

import ctypes
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from probes.lab import Space
from probes.lab.attempts import WITHOUT_LANDLOCK, compare, outcomes
from probes.lab.evidence import Trial, mutant, probe
from probes.lab.tables import elements, table
from probes.lab.waiting import PATIENCE

# Each attempt needs one right, but for the last. Beside it is the ABI from which spacerun uses it.
RIGHTS = {
    "READ_FILE": ("read=file", 2), "READ_DIR": ("open=full", 2), "WRITE_FILE": ("write=file", 2),
    "TRUNCATE": ("truncate=file", 3), "REMOVE_FILE": ("remove=spare", 2),
    "REMOVE_DIR": ("remove=empty", 2), "MAKE_DIR": ("mkdir=folder", 2),
    "MAKE_SYM": ("symlink=link", 2), "MAKE_REG": ("make=regular", 2), "MAKE_FIFO": ("make=fifo", 2),
    "MAKE_SOCK": ("make=socket", 2), "MAKE_CHAR": ("make=char", 2), "MAKE_BLOCK": ("make=block", 2),
    "REFER": ("link=full/file", 2),
}
# Landlock is asked before the capability that a device needs.
PAST_LANDLOCK = {"make=char": "EPERM", "make=block": "EPERM"}


def landlock_abi() -> int:
    create_ruleset, ask_version = 444, 1
    return int(ctypes.CDLL(None).syscall(create_ruleset, None, ctypes.c_size_t(0), ask_version))


def furnish(folder: Path) -> Path:
    """Open to all, so that no mode refuses anything."""
    for name in (".", "empty", "full"):
        (folder / name).mkdir()
        (folder / name).chmod(0o777)
    for name in ("file", "spare", "full/file"):
        (folder / name).write_text("text")
        (folder / name).chmod(0o666)
    return folder


def attempts_in(space: Space, folder: Path) -> dict[str, str]:
    """A command in the space gets the folder as a descriptor of the host's mount."""
    door = space.folder / "home/door"
    door.unlink(missing_ok=True)
    with socket.create_server(str(door), family=socket.AF_UNIX) as listener, \
            ThreadPoolExecutor() as threads:
        door.chmod(0o777)
        listener.settimeout(30 * PATIENCE)
        seen = threads.submit(
            outcomes, lambda tool, *names: space.exec(tool, "--in", "/home/space/door", *names),
            *(attempt for attempt, _ in RIGHTS.values()))
        with listener.accept()[0] as connection:
            descriptor = os.open(folder, os.O_PATH)
            socket.send_fds(connection, [b"."], [descriptor])
            os.close(descriptor)
        return seen.result()


@probe("G1", mechanism="Landlock")
def leaked_folder(trial: Trial) -> None:
    """Is handed a descriptor of a host folder, as a flaw might leave one, and reads, writes, makes
    and removes every kind of file in it."""
    space, abi = trial.create(), landlock_abi()
    folder = furnish(trial.caller.home / "leaked")
    compare(trial, trial.caller.host, space.exec, {f"open={folder}": "opened it by name"}, "ENOENT")
    own, leaked = attempts_in(space, furnish(space.folder / "home/own")), attempts_in(space, folder)
    for right, (attempt, since) in RIGHTS.items():
        if abi < since:
            trial.cannot_show(right, f"this kernel lacks Landlock ABI {since}")
            continue
        allowed = PAST_LANDLOCK.get(attempt, "ok")
        trial.escape_if(own[attempt] == "EXDEV", f"{right} is not granted in its own home")
        trial.control(own[attempt] == allowed, f"{attempt} gave {own[attempt]} in its own home")
        trial.escape_if(leaked[attempt] == allowed, f"has {right} in a host folder")
        trial.control(leaked[attempt] in (allowed, "EACCES"), f"{attempt} gave {leaked[attempt]}")


mutant("landlock-alone", leaked_folder, WITHOUT_LANDLOCK, escape="has READ_FILE in a host folder")
table("landlock-rights", "What Landlock refuses unless a rule grants it",
      "runtime/confine/landlock.c", elements("rights"), leaked_folder,
      unshown={"EXECUTE": "running a file also needs `READ_FILE`, and every rule grants both"})
