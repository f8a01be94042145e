"""
An oracle for `apply` that knows neither git nor diffs.

A file is a row of functions with the same body, and each has one slot in the middle. Both sides
edit slots, so the right merge is known slot by slot. The oracle is also told of each discard, which
spacerun has to work out from the files.
"""

from dataclasses import dataclass, field
from typing import Optional

Slot = tuple[str, ...]
File = tuple[Slot, ...]  # the first slot is the top of the file
Tree = dict[str, File]

FUNCTIONS = 3
UNTOUCHED = ("    pass",)


def new_file(top: str) -> File:
    return ((top,), *(UNTOUCHED if number else () for number in range(FUNCTIONS)))


def text_of(file: File) -> bytes:
    lines = list(file[0])
    for number, slot in enumerate(file[1:]):
        lines += [f"def f{number}():", "    a()", "    b()", "    c()", *slot, "    d()", "    e()",
                  "    f()", ""]
    return "".join(f"{line}\n" for line in lines).encode()


def with_file(tree: Tree, name: str, file: Optional[File]) -> Tree:
    rest = {other: each for other, each in tree.items() if other != name}
    return rest if file is None else {**rest, name: file}


def with_slot(file: File, number: int, slot: Slot) -> File:
    return (*file[:number], slot, *file[number + 1:])


def merge(base: Optional[File], ours: Optional[File],
          theirs: Optional[File]) -> tuple[Optional[File], bool]:
    """The merged file, with theirs wherever both changed; and whether they did anywhere."""
    if base == theirs:
        return ours, False
    if ours in (base, theirs):
        return theirs, False
    if base is None or ours is None or theirs is None:
        return theirs, True
    slots = list(zip(base, ours, theirs))
    return (tuple(mine if old == new else new for old, mine, new in slots),
            any(len({old, mine, new}) == 3 for old, mine, new in slots))


@dataclass(frozen=True)
class Host:
    files: Tree
    base: Tree  # what the files have of the agent's work
    last_applied: Tree  # the base before any discard since


@dataclass
class Outcome:
    host: Host
    changed: list[str] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)


def pending(host: Host, space: Tree) -> list[str]:
    return sorted(name for name in {*host.base, *space} if host.base.get(name) != space.get(name))


def apply(host: Host, space: Tree, names: Optional[list[str]] = None) -> Outcome:
    files, base, changed, conflicts = host.files, host.base, [], []
    for name in pending(host, space):
        if names is None or name in names:
            merged, conflict = merge(base.get(name), files.get(name), space.get(name))
            files, base = with_file(files, name, merged), with_file(base, name, space.get(name))
            changed.append(name)
            conflicts += [name] * conflict
    return Outcome(Host(files, base, base), changed, conflicts) if changed else Outcome(host)
