"""Rows for a wall whose table is a run of conditions or calls, and not one definition."""

import re

from .tables import Finder, Rows


def matches(pattern: str) -> Finder:
    """Each match in the file is a row."""
    def find(source: str) -> Rows:
        spans = [found.span() for found in re.finditer(pattern, source)]
        if not spans:
            raise LookupError(f"nothing matches {pattern!r}")
        first, last = spans[0][0], spans[-1][1]
        return Rows(source[first:last], [(start - first, end - first) for start, end in spans])
    return find
