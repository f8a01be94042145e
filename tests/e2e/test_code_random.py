"""Seeded random edits, and SIGKILL at random moments. LAB_SEED picks another sequence."""

import os
import random
import signal
import time

import pytest

from probes.lab import Caller, wait_for
from probes.lab.projects import TWO_COMMITS, Project, apply, files_in, outcome

SEED = int(os.environ.get("LAB_SEED", "1"))
NAMES = [b"a", b"b", b"B", b"with space", b"end ", b"new\nline", b"tab\t", b"\xff\xfe", b"-rf",
         b'qu"o\\te', "é☃".encode(), b"*", b":(glob)x", b".hidden"]


def quoted(data: bytes) -> str:
    return "$'" + "".join(f"\\x{byte:02x}" for byte in data) + "'"


def random_edit(rng: random.Random, existing: list[bytes]) -> str:
    """One line of bash. `place` makes room for a path, whatever is in its way."""
    new = quoted(b"./" + b"/".join(rng.choices(NAMES, k=rng.randint(1, 3))))
    old = quoted(b"./" + rng.choice(existing)) if existing else new
    path = rng.choice([old, new])
    text = b"".join(rng.choices([b"line\n", b"crlf\r\n", b" \t\n", b"-- a\n", b"\\ x\n", b"end"],
                                k=rng.randint(0, 12)))
    binary = "".join(f"\\x{byte:02x}" for byte in b"\0" + rng.randbytes(rng.randint(0, 300)))
    return rng.choice([
        f"place {path}; printf %s {quoted(text)} >{path}",
        f"place {path}; printf '{binary}' >{path}",
        f"place {path}; ln -s -- {quoted(rng.choice([*NAMES, b'../a', b'.']))} {path}",
        f"if plain {old}; then printf %s {quoted(text)} >>{old}; fi",
        f"if plain {old}; then chmod {rng.choice(['+x', '-x'])} {old}; fi",
        f"if plain {old}; then mv {old} ~/moving; place {new}; mv ~/moving {new}; fi",
        f"place {old}",
        rng.choice(["git add -A", "git add -A; git commit -qm step --allow-empty"]),
    ])


HELPERS = """
plain() { [ -f "$1" ] && [ "$(realpath "$1"; echo .)" = "$(realpath -s "$1"; echo .)" ]; }
place() {
    local at=. rest=${1#./}
    while [[ $rest == */* ]]; do
        at=$at/${rest%%/*} rest=${rest#*/}
        [ -d "$at" ] && [ ! -L "$at" ] || { rm -f "$at"; mkdir "$at"; }
    done
    rm -rf "$1"
}
"""


@pytest.mark.parametrize("start", [TWO_COMMITS, "true"], ids=["repository", "plain folder"])
@pytest.mark.parametrize("rounds", [8, pytest.param(200, marks=pytest.mark.slow)])
def test_random_edits_leave_both_trees_equal(user: Caller, start: str, rounds: int) -> None:
    rng = random.Random(f"{SEED}{start}")
    project = Project.make(user, start)
    space = project.space()
    inside = space.folder / "work/shop"
    for number in range(rounds):
        existing = sorted(files_in(inside))
        edits = "\n".join(random_edit(rng, existing) for _ in range(25))
        space.exec("bash", "-e", input=HELPERS + edits).ok()
        result = apply(space)
        assert outcome(result) in ("ok", "nothing_to_apply"), f"round {number}: {result}"
        assert project.files() == files_in(inside), (SEED, number)
        if start == TWO_COMMITS and rng.random() < 0.3:
            project.sh("git add -A; git commit -qm keep --allow-empty")


@pytest.mark.parametrize("stopped", [False, True], ids=["running", "stopped"])
@pytest.mark.parametrize("kills", [6, pytest.param(200, marks=pytest.mark.slow)])
def test_sigkill_during_apply_loses_nothing(user: Caller, kills: int, stopped: bool) -> None:
    rng = random.Random(SEED + stopped)
    project = Project.make(user, TWO_COMMITS + "echo mine >untracked")
    space = project.space()
    inside, index = space.folder / "work/shop", project.checkout()[1:]

    def work(number: int) -> None:
        user.spacerun("start", space.id).ok()
        space.sh(f"for i in $(seq 60); do echo {number} >>src/$i; done").ok()
        if stopped:
            user.spacerun("stop", space.id).ok()
    work(-1)
    began = time.monotonic()
    apply(space).ok()
    duration = time.monotonic() - began
    for number in range(kills):
        work(number)
        before = project.files()
        victim = user.popen("apply", space.id)
        time.sleep(rng.uniform(0, duration * 1.3))
        os.killpg(victim.pid, signal.SIGKILL)
        victim.wait()
        wait_for(lambda: not any(" apply " in line for line in user.processes().values()),
                 "the writer")
        written = project.files() == files_in(inside)
        assert written or project.files() == before
        assert outcome(apply(space)) == ("nothing_to_apply" if written else "ok")
        assert project.files() == files_in(inside) and project.checkout()[1:] == index
    project.sh("git fsck --no-dangling")


def test_applies_at_once_write_the_changes_once(user: Caller) -> None:
    project = Project.make(user)
    space = project.space("echo 31 >>a.txt")
    user.spacerun("stop", space.id).ok()
    applies = [user.popen("apply", "--json", space.id) for _ in range(3)]
    errors = sorted(each.communicate(timeout=60)[1] for each in applies)
    assert errors[0] == b"" and all(b"nothing_to_apply" in error for error in errors[1:])
    assert project.files() == files_in(space.folder / "work/shop")
