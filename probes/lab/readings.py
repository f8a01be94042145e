"""What the kernel says of a process."""

import re
from pathlib import Path


def process_status(pid: int) -> dict[str, str]:
    return dict(line.split(":\t") for line in Path(f"/proc/{pid}/status").read_text().splitlines())


def process_limits(pid: int) -> dict[str, tuple[float, float]]:
    """Soft and hard, by a name such as "cpu time"."""
    text = Path(f"/proc/{pid}/limits").read_text().replace("unlimited", "inf")
    return {name: (float(soft), float(hard))
            for name, soft, hard in re.findall(r"Max (.+?) +(\d+|inf) +(\d+|inf)", text)}
