"""Checks that every relative link and anchor in the Markdown files that it is given resolves."""

import re
import sys
from collections import Counter
from pathlib import Path
from typing import Iterator
from urllib.parse import unquote, urlsplit

LINK = re.compile(r"\]\(([^)\s]+)[^)]*\)|^\[[^]\n]+\]: +(\S+)", re.M)


def without(pattern: str, text: str) -> str:
    """Keeps the line ends, so that a fault has its line's number."""
    return re.sub(pattern, lambda match: "\n" * match[0].count("\n"), text)


def prose(page: Path) -> str:
    return without(r"(?ms)^ *```.*?^ *```", page.read_text())


def anchors(page: Path) -> set[str]:
    """As GitHub makes them: a repeated heading gains -1, -2 and so on."""
    counts = Counter(re.sub(r"[^\w -]", "", title.strip().lower()).replace(" ", "-")
                     for title in re.findall(r"(?m)^#+ (.*)", prose(page)))
    return {f"{name}-{i}" if i else name for name, count in counts.items() for i in range(count)}


def faults(page: Path) -> Iterator[str]:
    text = without(r"`[^`]*`", prose(page))
    for link in LINK.finditer(text):
        url = urlsplit(link[1] or link[2])
        if url.scheme or url.netloc:
            continue
        line = text.count("\n", 0, link.start()) + 1
        target = page.parent / unquote(url.path) if url.path else page
        if not target.exists():
            yield f"{page}:{line}: there is no {url.path}"
        elif url.fragment and target.suffix == ".md" and url.fragment not in anchors(target):
            yield f"{page}:{line}: {target.name} has no heading for #{url.fragment}"


if __name__ == "__main__":
    sys.exit("\n".join(fault for name in sys.argv[1:] for fault in faults(Path(name))) or None)
