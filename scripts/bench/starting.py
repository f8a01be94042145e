"""What one command costs."""

import subprocess
from typing import Iterator

from probes.lab import TOOLS, Caller, Space, wait_for

from . import peers
from .frame import Bench, Contest, Ratio, Sampler, median_of, row

ALLOW = ("--allow", "files.example.org")


def create(bench: Bench, grade: str, *options: str) -> Space:
    """A space that really has the grade that its figures are printed under."""
    space = bench.grades[grade].create(*ALLOW, "--ro", TOOLS, *options)
    assert space.inspect()["grade"] == grade, space.inspect()
    return space


@row("run")
def run(bench: Bench) -> Iterator[Contest]:
    """`run --allow NAME -- true`"""
    basic, strong = bench.basic, bench.strong
    bundle = peers.runc_bundle(strong, "run", "true")
    yield Contest("ms", {
        "basic": bench.timer(basic, basic.program, "run", *ALLOW, "--", "true", runs=15),
        "bwrap": bench.timer(basic, *peers.BWRAP, "true", runs=15),
        "strong": bench.timer(strong, strong.program, "run", "--require-grade", "strong", *ALLOW,
                              "--", "true", runs=15),
        "runc run": bench.timer(strong, *peers.runc(strong), "run", "-b", bundle, "run", runs=5),
    }, [Ratio("basic", "bwrap", at_most=1.5), Ratio("strong", "runc run")], rounds=15)


@row("run-none")
def run_with_no_network(bench: Bench) -> Iterator[Contest]:
    """`run --network none -- true`"""
    contenders = {grade: bench.timer(caller, caller.program, "run", "--network", "none", "--",
                                     "true", runs=15) for grade, caller in bench.grades.items()}
    contenders["bwrap"] = bench.timer(bench.basic, *peers.BWRAP, "true", runs=15)
    yield Contest("ms", contenders, [Ratio("basic", "bwrap", at_most=1.2)], rounds=15)


@row("pasta")
def pasta(bench: Bench) -> Iterator[Contest]:
    """`run --allow NAME -- true` against bubblewrap with pasta's network"""
    # pasta needs /dev/net/tun. Where that is root's alone, both sides run as root.
    for_all = bench.basic.host("test", "-w", "/dev/net/tun").returncode == 0
    with bench.lab.caller("user" if for_all else "root") as caller:
        yield Contest("ms", {
            "spacerun": bench.timer(caller, caller.program, "run", *ALLOW, "--", "true", runs=15),
            "bwrap, pasta": bench.timer(caller, *peers.bwrap_with_pasta(caller), "true", runs=15),
        }, [Ratio("spacerun", "bwrap, pasta", at_most=1)], rounds=15)


@row("podman")
def podman(bench: Bench) -> Iterator[Contest]:
    """The same against rootless podman"""
    basic = bench.basic
    yield Contest("ms", {
        "basic": bench.timer(basic, basic.program, "run", *ALLOW, "--", "true", runs=15),
        "podman run": bench.timer(basic, *peers.podman_run(basic), "true"),
    }, [Ratio("podman run", "basic")])


def _runc_exec(bench: Bench, caller: Caller) -> Sampler:
    runc = peers.runc(caller)
    bundle = peers.runc_bundle(caller, "exec", "sleep", "3600")
    caller.host_popen(*runc, "run", "-b", bundle, "exec", stdout=subprocess.DEVNULL)
    wait_for(lambda: '"running"' in caller.host(*runc, "state", "exec").stdout, "runc to start")
    return bench.timer(caller, *runc, "exec", "exec", "true", runs=10)


@row("exec")
def execute(bench: Bench) -> Iterator[Contest]:
    """`exec SPACE true`"""
    contenders = {}
    for grade, caller in bench.grades.items():
        contenders[grade] = bench.timer(caller, caller.program, "exec", create(bench, grade).id,
                                        "true", runs=30)
    contenders["runc exec"] = _runc_exec(bench, bench.basic)
    contenders["runc exec, limits"] = _runc_exec(bench, bench.strong)
    yield Contest("ms", contenders, [Ratio("runc exec", "basic", at_least=8),
                                     Ratio("runc exec, limits", "strong")], rounds=15)


# Both sides get the same short environment, so that a locale or a PATH favours neither.
CLEAN = ("env", "-i", "PATH=/usr/bin:/bin", "HOME=/nonexistent")
MAKE = ("make", "-B", "-s", "-j2", "-C", "tree", "CFLAGS=-pipe")
MAKE_SOURCES = """
set -e; mkdir tree; cd tree
for file in $(seq "$1"); do
    printf '#include <stdio.h>\\nint f%s(void) { return puts("x"); }\\n' "$file" > "c$file.c"
done
printf 'all: $(patsubst %%.c,%%.o,$(wildcard *.c))\\n\\t$(AR) rc all.a $^\\n' > Makefile
"""
MAKE_TREE = MAKE_SOURCES + """
for folder in $(seq "$2"); do
    mkdir "d$folder"
    for file in $(seq 100); do echo "$folder $file" > "d$folder/f$file.txt"; done
done
printf '*.o\\n*.a\\n' > .gitignore
sleep 1; git init -q; git add -A
git -c user.name=bench -c user.email=bench@example.org -c gc.auto=0 commit -qm Tree
"""


def _work(bench: Bench, rounds: int, *command: str) -> Contest:
    """Timed where it runs, so the cost of entering the space is not part of it."""
    make = (*CLEAN, "sh", "-c", MAKE_TREE, "sh", str(bench.size(100, 3)), str(bench.size(500, 5)))
    timed = (*CLEAN, str(TOOLS / "stopwatch"), "1", *command)

    def making(grade: str) -> Space:
        space = create(bench, grade)
        space.exec(*make, timeout=600).ok()
        return space

    def fork(space: Space) -> Space:
        made = space.caller.spacerun("fork", space.id, timeout=600).ok()
        return Space(space.caller, made.stdout.strip())

    def inside(space: Space) -> Sampler:
        return lambda: median_of(
            space.exec("env", "-C", f"/spaces/{space.id}", *timed, timeout=600).ok().stdout)

    user = bench.basic
    user.host(*make, timeout=600).ok()
    made = user.spacerun("create", "--ro", TOOLS, "--project", "tree", timeout=600).ok()
    contenders = {grade: inside(making(grade)) for grade in bench.grades}
    contenders["fork"] = inside(fork(Space(user, made.stdout.strip())))
    contenders["fork, made inside"] = inside(fork(making("basic")))
    contenders["outside"] = lambda: median_of(bench.basic.host(*timed, timeout=600).ok().stdout)
    return Contest("ms", contenders,
                   [Ratio("basic", "outside", at_most=1.05), Ratio("strong", "outside"),
                    Ratio("fork", "outside", at_most=1.15), Ratio("fork, made inside", "outside")],
                   rounds)


@row("build")
def build(bench: Bench) -> Iterator[Contest]:
    """`make -j2` of 100 C files, inside and outside"""
    yield _work(bench, 12, *MAKE)


@row("git-status")
def git_status(bench: Bench) -> Iterator[Contest]:
    """`git status` of 50,000 files, inside and outside"""
    yield _work(bench, 150, "git", "-C", "tree", "status", "--porcelain")
