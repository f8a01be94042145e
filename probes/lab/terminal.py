"""A program on a pseudo-terminal that the test types into."""

import errno
import fcntl
import os
import re
import select
import struct
import subprocess
import termios
import time
from pathlib import Path
from typing import TYPE_CHECKING, Callable, Union

from .waiting import eventually

if TYPE_CHECKING:
    from .caller import Caller

ESCAPE_KEY = "\x1d"


class Terminal:
    def __init__(self, start: Callable[[int], "subprocess.Popen[bytes]"], rows: int, columns: int):
        self.master, slave = os.openpty()
        self.resize(rows, columns)
        self.output = ""
        self._consumed = 0
        self.process = start(slave)
        os.close(slave)

    def resize(self, rows: int, columns: int) -> None:
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def send(self, text: Union[str, bytes]) -> None:
        os.write(self.master, text.encode() if isinstance(text, str) else text)

    def _read(self, deadline: float) -> bool:
        if not select.select([self.master], [], [], max(0, deadline - time.monotonic()))[0]:
            raise TimeoutError(f"the terminal went quiet after {self.output!r}")
        try:
            data = os.read(self.master, 65536)
        except OSError as error:
            if error.errno != errno.EIO:
                raise
            return False
        self.output += data.decode(errors="replace")
        return bool(data)

    def expect(self, pattern: str, timeout: float = 30) -> "re.Match[str]":
        """Waits for a regular expression, in what came after the last match."""
        deadline = time.monotonic() + timeout
        while not (match := re.compile(pattern).search(self.output, self._consumed)):
            if not self._read(deadline):
                raise EOFError(f"no {pattern!r} in {self.output[self._consumed:]!r}")
        self._consumed = match.end()
        return match

    def sees(self, pattern: str, timeout: float) -> bool:
        try:
            return bool(self.expect(pattern, timeout))
        except TimeoutError:
            return False

    def cursor_reports(self) -> str:
        """Waits for the queries with which a prompt opens, and gives what a terminal would send."""
        places = (self.expect(r"\x1b\[(\d+;\d+)H\x1b\[6n")[1] for _ in range(8))
        return "".join(f"\x1b[{place}R" for place in places)

    def open_prompt(self, key: str = ESCAPE_KEY) -> None:
        self.send(key)
        self.send(self.cursor_reports())

    def wait(self, timeout: float = 30) -> int:
        """Reads to the end, and returns the exit code."""
        deadline = time.monotonic() + timeout
        while self._read(deadline):
            pass
        return self.process.wait(timeout)

    def close(self) -> None:
        if self.master >= 0:
            os.close(self.master)
        self.master = -1


class Screen:
    """A caller's shell under tmux, for programs that draw: it shows what a user would see."""

    PROMPT = r"^lab\$\s*\Z"

    def __init__(self, caller: "Caller", folder: Path, rows: int = 50, columns: int = 200):
        self._caller = caller
        self._tmux("-u", "new-session", "-d", "-x", str(columns), "-y", str(rows), "-c",
                   str(folder), "env", "PS1=lab$ ", "bash", "--norc")
        self.expect(self.PROMPT)

    def _tmux(self, *arguments: str) -> str:
        socket = self._caller.home / "tmux"
        return self._caller.host("tmux", "-S", socket, *arguments).ok().stdout

    def text(self) -> str:
        return self._tmux("capture-pane", "-p", "-J")

    def show(self, facts: str) -> str:
        """Fills in one of tmux's formats, such as `#{cursor_x}`."""
        return self._tmux("display-message", "-p", facts).strip()

    def picture(self, *options: str) -> str:
        """The text with its colours and attributes."""
        return self._tmux("capture-pane", "-p", "-e", *options)

    def resize(self, rows: int, columns: int) -> None:
        self._tmux("resize-window", "-x", str(columns), "-y", str(rows))

    def type(self, line: str) -> None:
        """For a shell, which needs no pause before the Enter."""
        self._tmux("send-keys", "-l", line + "\r")

    def expect(self, pattern: str, timeout: float = 30) -> str:
        """Waits until the screen matches a regular expression, and returns its text."""
        seen = ""

        def matches() -> bool:
            nonlocal seen
            seen = self.text()
            return bool(re.search(pattern, seen, re.MULTILINE))

        if not eventually(matches, timeout):
            raise TimeoutError(f"no {pattern!r} on this screen:\n{seen}")
        return seen

    def lose(self) -> None:
        """As when its window is closed."""
        self._tmux("kill-server")

    def press(self, key: str) -> None:
        self._tmux("send-keys", key)

    def enter(self, line: str) -> None:
        self._tmux("send-keys", "-l", line)
        self.expect(re.escape(line))
        time.sleep(0.5)  # an Enter that comes with the text is taken for part of a paste
        self.press("Enter")
