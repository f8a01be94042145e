"""The product's source in memory, where a mutant's edits find their place by text alone."""

import re
from pathlib import Path

from .evidence import Edit

FOLDERS = ("policy", "netns", "gatekeeper", "runtime")


class Source:
    def __init__(self, top: Path) -> None:
        self.texts = {path.relative_to(top): path.read_text() for folder in FOLDERS
                      for path in (top / folder).rglob("*") if path.suffix in (".c", ".h", ".sh")}
        self.edited: dict[Path, str] = {}

    def apply(self, edit: Edit) -> Path:
        """Gives the file, whose new text is in `edited`. A LookupError when there is not one."""
        tokens = re.findall(r"\w+|\S", edit.old)
        pattern, longest = re.compile(r"\s*".join(map(re.escape, tokens))), max(tokens, key=len)
        found = [(path, match) for path, text in {**self.texts, **self.edited}.items()
                 if longest in text for match in pattern.finditer(text)]
        if len(found) != 1:
            places = ", ".join(str(path) for path, _ in found) or "no file"
            raise LookupError(f"edits {edit.old!r}, which is in {places}")
        (path, match), = found
        self.edited[path] = match.string[:match.start()] + edit.new + match.string[match.end():]
        return path
