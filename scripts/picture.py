"""Draws captured terminal screens, {caption: text with its escapes}, as one SVG picture."""

import io
import json
import re
import sys
from pathlib import Path

from rich.console import Console
from rich.text import Text

COLUMNS = 100


def draw(screens: dict[str, str]) -> str:
    console = Console(record=True, width=COLUMNS, file=io.StringIO(), color_system="truecolor")
    for caption, screen in screens.items():
        console.rule(Text(caption, style="bold"), align="left", style="cyan")
        blank = True
        for line in Text.from_ansi(screen).split():
            if line.plain.strip() or not blank:
                console.print(line, no_wrap=True)
            blank = not line.plain.strip()
    picture = console.export_svg(title="spacerun claude", unique_id="session")
    return re.sub(r"(?s)@font-face \{.*?\}", "", picture)  # those would be fetched from the web


if __name__ == "__main__":
    sys.stdout.write(draw(json.loads(Path(sys.argv[1]).read_text())))
