"""A wall that is a table in the source, and the mutants that a machine makes from its rows."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Callable, Iterator, Mapping, Optional, Sequence, Union

from .evidence import Edit, Probe
from .paths import REPOSITORY

TOKEN = re.compile(r'/\*.*?\*/|"(?:\\.|[^"\\])*"|\w+|\S', re.DOTALL)
END_MARKS = ("NULL", "{0}")


@dataclass(frozen=True)
class Unit:
    """A pure classifier is proved by tests/unit/test_NAME.c."""
    name: str


@dataclass(frozen=True)
class Change:
    verb: str
    row: str
    edit: Edit
    named: Sequence[str] = ()  # what the probe's report must hold


@dataclass(frozen=True)
class Rows:
    """The rows of one definition, each as its place in `text`."""
    text: str
    places: Sequence[tuple[int, int]]

    def __iter__(self) -> Iterator[tuple[str, Callable[[str], Edit]]]:
        """Each row, and a function that gives the edit which puts other text in its place."""
        for start, end in self.places:
            def replaced(new: str, start: int = start, end: int = end) -> Edit:
                rest = self.text[end:] if new else self.text[end:].removeprefix(",")
                return Edit(self.text, self.text[:start] + new + rest)
            yield " ".join(self.text[start:end].split()) or "a blank", replaced


Finder = Callable[[str], Rows]
Changer = Callable[[Rows], Iterator[Change]]


def _definition(source: str, name: str) -> tuple[str, list[re.Match[str]]]:
    """From the name to the semicolon, and the tokens of the value."""
    found = re.search(rf"\b{name}\[\w*\]\s*=", source)
    if not found:
        raise LookupError(f"no array is named {name}")
    text = source[found.start():]
    tokens: list[re.Match[str]] = []
    for token in TOKEN.finditer(text, len(found[0])):
        if token[0] == ";":
            return text[:token.end()], tokens
        if not token[0].startswith("/*"):
            tokens.append(token)
    raise LookupError(f"{name} has no end")


def elements(name: str) -> Finder:
    """Each element of an array is a row."""
    def find(source: str) -> Rows:
        text, tokens = _definition(source, name)
        places, depth, first = [], 0, 1
        for at, token in enumerate(tokens[1:], 1):
            if depth == 0 and token[0] in ",}":
                if at > first:
                    places.append((tokens[first].start(), tokens[at - 1].end()))
                first = at + 1
            depth += (token[0] in "{(") - (token[0] in "})")
        return Rows(text, [place for place in places if text[slice(*place)] not in END_MARKS])
    return find


def words(name: str, but: Sequence[str] = ()) -> Finder:
    """Each word in the strings of a definition is a row, except in the strings listed in `but`."""
    def find(source: str) -> Rows:
        text, tokens = _definition(source, name)
        return Rows(text, [word.span() for token in tokens
                           if token[0][0] == '"' and token[0][1:-1] not in but
                           for word in re.compile(r'[^\s"]+').finditer(text, *token.span())])
    return find


def flags(after: str, pattern: str, until: str = ";") -> Finder:
    """Each match of `pattern` is a row, from the start of `after` to the end of `until`."""
    def find(source: str) -> Rows:
        if source.count(after) != 1:
            raise LookupError(f"{after!r} does not occur once")
        text = "".join(source[source.index(after):].partition(until)[:2])
        return Rows(text, [flag.span() for flag in re.finditer(pattern, text)])
    return find


def characters(before: str) -> Finder:
    """Each character of the string that follows `before` is a row."""
    def find(source: str) -> Rows:
        found = re.search(re.escape(before) + r'"(?:\\.|[^"\\])*"', source)
        if not found:
            raise LookupError(f"no string follows {before!r}")
        return Rows(found[0], [each.span() for each in re.compile(r"\\?.").finditer(
            found[0], len(before) + 1, len(found[0]) - 1)])
    return find


def matches(pattern: str) -> Finder:
    """Each match in the file is a row."""
    def find(source: str) -> Rows:
        spans = [found.span() for found in re.finditer(pattern, source)]
        if not spans:
            raise LookupError(f"nothing matches {pattern!r}")
        first, last = spans[0][0], spans[-1][1]
        return Rows(source[first:last], [(start - first, end - first) for start, end in spans])
    return find


def removed(rows: Rows) -> Iterator[Change]:
    return (Change("without", row, replaced("")) for row, replaced in rows)


def rewritten(verb: str, pattern: str, new: str) -> Changer:
    """For the rows in which `pattern` is found."""
    def change(rows: Rows) -> Iterator[Change]:
        return (Change(verb, row, replaced(re.sub(pattern, new, row)))
                for row, replaced in rows if re.search(pattern, row))
    return change


cleared = rewritten("without", r".+", "0")


def added(more: Callable[[list[str]], Sequence[str]], form: str = '"{}", ') -> Changer:
    """One mutant adds all that `more` gives for the present rows. The probe must name each."""
    def change(rows: Rows) -> Iterator[Change]:
        new = more([row for row, _ in rows])
        row, replaced = next(iter(rows))
        yield Change("with", f"{len(new)} more rows",
                     replaced("".join(map(form.format, new)) + row), new)
    return change


@dataclass(frozen=True)
class Table:
    name: str
    what: str
    path: str
    find: Finder
    proof: Union[Probe, Unit]
    changers: Sequence[Changer]
    also: Sequence[Edit]
    unshown: Mapping[str, str]
    needed: bool

    def rows(self) -> Rows:
        return self.find((REPOSITORY / self.path).read_text())

    def changes(self) -> list[Change]:
        return [change for changer in self.changers for change in changer(self.rows())]


TABLES: list[Table] = []


def table(name: str, what: str, path: str, find: Finder, proof: Union[Probe, Unit],
          *changers: Changer, also: Sequence[Edit] = (),
          unshown: Optional[Mapping[str, str]] = None, needed: bool = False) -> None:
    """With no `changers`, each row is `removed`.

    `also` removes the layers that would hide a change. `unshown` maps a piece of a row's text to
    the reason why no attempt can show it. `needed` marks an allowlist: without some of its rows
    the confined process cannot run, which is counted apart.
    """
    TABLES.append(Table(name, what, path, find, proof, changers or [removed], also, unshown or {},
                        needed))
