"""Projects on the host for tests of code transfer, and ways to tell whether they changed."""

from __future__ import annotations

import contextlib
import os
import signal
import stat
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Iterator

from .caller import Caller, Result, Space
from .kernel import AnyPath

Files = dict[bytes, tuple[str, bytes]]

IDENTITY = "[user]\nname = Dev Eloper\nemail = dev@example.org\n[init]\ndefaultBranch = main\n"
TWO_COMMITS = """
    git init -q; seq 30 >a.txt; git add .; git commit -qm one
    mkdir src; echo b >src/b.txt; echo '*.log' >.gitignore; git add .; git commit -qm two
"""
# Enough for a seed.
MANY_FILES = """git init -q; mkdir $(seq 30)
    for i in $(seq 30); do for j in $(seq 20); do echo $i $j >$i/$j; done; done
    git add .; git commit -qm many"""
# With this option, a space runs the agent's own git, once it has written one.
AGENTS_PATH = ("-e", "PATH=/home/space/bin:/usr/bin:/bin")
# For `python3 -c`: runs its arguments, and prints the memory of the largest process.
PEAK_MEBIBYTES = """import resource, subprocess, sys
subprocess.run(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)"""


def files_in(folder: Path) -> Files:
    """Every file and link outside the top .git: its kind, and its content or target."""
    found: Files = {}
    top = os.fsencode(folder)
    for parent, folders, names in os.walk(top):
        if parent == top:
            folders[:] = [name for name in folders if name != b".git"]
        for name in folders + names:
            path = os.path.join(parent, name)
            mode, relative = os.lstat(path).st_mode, os.path.relpath(path, top)
            if stat.S_ISLNK(mode):
                found[relative] = ("link", os.readlink(path))
            elif stat.S_ISREG(mode) and relative != b".git":
                with open(path, "rb") as file:
                    found[relative] = ("executable" if mode & 0o100 else "file", file.read())
    return found


@dataclass
class Project:
    caller: Caller
    path: Path

    @staticmethod
    def make(caller: Caller, script: str = TWO_COMMITS, name: str = "shop") -> Project:
        if not (caller.home / ".gitconfig").exists():
            caller.write(".gitconfig", IDENTITY)
        project = Project(caller, caller.mkdir(name))
        project.sh(script)
        return project

    def sh(self, script: str, **how: Any) -> str:
        return self.caller.host("sh", "-ec", script, cwd=self.path, **how).ok().stdout

    def space(self, work: str = "", *options: AnyPath) -> Space:
        """A running space with this project, in which the agent has run `work`."""
        space = self.caller.create("--project", self.path, *options)
        if work:
            space.exec("sh", "-ec", work).ok()
        return space

    def files(self) -> Files:
        return files_in(self.path)

    def checkout(self) -> tuple[Files, bytes, str]:
        """What a refusal must leave alone: the files, the index and HEAD."""
        head = self.sh("cat .git/HEAD; git rev-parse HEAD")
        return self.files(), (self.path / ".git/index").read_bytes(), head

    def everything(self) -> Files:
        """The files, and every byte of the repository."""
        repository = {b".git/" + name: file for name, file in files_in(self.path / ".git").items()}
        return {**self.files(), **repository}

    def has_object(self, name: str) -> bool:
        return self.caller.host("git", "cat-file", "-e", name, cwd=self.path).returncode == 0


def diff(space: Space, *options: str, **how: Any) -> Result:
    return space.caller.spacerun("diff", *options, space.id, **how)


def apply(space: Space, *options: str, **how: Any) -> Result:
    return space.caller.spacerun("apply", "--json", *options, space.id, **how)


def sync(space: Space, *options: str, **how: Any) -> Result:
    return space.caller.spacerun("sync", "--json", *options, space.id, **how)


def outcome(result: Result) -> str:
    """The error's code, or "ok"."""
    return "ok" if result.returncode == 0 else str(result.error["code"])


def paths(result: Result) -> list[str]:
    return [file["path"] for file in result.json()["files"]]


@contextlib.contextmanager
def small_disk(caller: Caller, size: str, kind: str = "tmpfs") -> Iterator[Path]:
    """A file system of that size, at ~/disk."""
    disk = caller.mkdir("disk")
    subprocess.run(["mount", "-t", kind, "-o", f"size={size},mode=755", "disk", disk], check=True)
    os.chown(disk, caller.uid, -1)
    try:
        yield disk
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def kill_with_children(process: subprocess.Popen[bytes]) -> None:
    """As a power cut would: `apply`, and the child that writes for it."""
    with contextlib.suppress(ProcessLookupError, FileNotFoundError):
        process.send_signal(signal.SIGSTOP)
        for child in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split():
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(child), signal.SIGKILL)
    process.kill()
    process.communicate()


def replace_git(space: Space, **commands: str) -> None:
    """For a space with AGENTS_PATH. `pack_objects="yes"` runs `yes` for that git command."""
    cases = "".join(f'*" {name.replace("_", "-")} "*) {script};;\n'
                    for name, script in commands.items())
    git = f'#!/bin/sh\ncase " $* " in\n{cases}*) exec /usr/bin/git "$@";;\nesac\n'
    space.sh("mkdir -p ~/bin; cat >~/bin/git; chmod +x ~/bin/git", input=git).ok()


def forge_result(space: Space, script: str) -> str:
    """Makes the space name, as its result, the object id that the script prints."""
    forged = space.exec("sh", "-ec", f"PATH=/usr/bin:/bin; echo >dirty; {script}").ok().stdout
    replace_git(space, commit_tree=f"echo {forged.strip()}", update_ref="true")
    return forged.strip()
