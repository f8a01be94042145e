"""Debian's PostgreSQL on the loopback of the lab's host, for --service."""

import contextlib
import signal
from pathlib import Path
from typing import Iterator

from .lab import Lab
from .waiting import wait_for


@contextlib.contextmanager
def serve_postgres(lab: Lab, port: int = 5432) -> Iterator[list[str]]:
    """Gives a psql command that lacks only its SQL. It works in a space with `--service PORT`."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    psql = [str(programs / "psql"), "-XAt", "-h", "localhost", "-p", str(port), "-U", "lab",
            "postgres", "-c"]
    with lab.caller("other") as owner:
        owner.host(programs / "initdb", "-D", "data", "-U", "lab", "-A", "trust", "--no-sync",
                   "--no-locale", "--wal-segsize=1", "-E", "UTF8").ok()
        server = owner.host_popen(programs / "postgres", "-D", "data", "-p", str(port), "-k", "",
                                  "-F", "-B", "1MB", "-c", "log_min_messages=panic")
        try:
            wait_for(lambda: owner.host(*psql, "select 1").returncode == 0, "PostgreSQL")
            yield psql
        finally:
            server.send_signal(signal.SIGQUIT)  # a kill would leave its shared memory behind
            server.wait()
