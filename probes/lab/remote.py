"""A real sshd between two callers, for --host."""

import pwd
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

from .caller import Caller
from .lab import Lab

SSH_CONFIG = Path("/etc/ssh/ssh_config")


class Ssh(NamedTuple):
    url: str
    sshd: subprocess.Popen[Any]
    log: Path


def serve_ssh(lab: Lab, near: Caller, far: Caller) -> Ssh:
    """Lets `near` log in as `far`, which is not root, by an alias of ssh's own."""
    for owner in (near, far):
        owner.host("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key").ok()
    far.write("authorized", (near.home / "key.pub").read_text())
    settings = far.write("sshd_config", f"""
        ListenAddress 127.0.0.1:2222
        HostKey {far.home}/key
        AuthorizedKeysFile {far.home}/authorized
        StrictModes no
        PidFile none
        SetEnv {" ".join(f"{name}={value}" for name, value in far.env.items())}
        """)
    log = far.home / "sshd.log"
    sshd = far.host_popen("/usr/sbin/sshd", "-D", "-f", settings, "-E", log)
    known = near.write("known", f"[127.0.0.1]:2222 {(far.home / 'key.pub').read_text()}")
    SSH_CONFIG.write_text(
        f"IdentityFile {near.home}/key\nUserKnownHostsFile {known}\n"
        "KexAlgorithms curve25519-sha256\nHost box\n  HostName 127.0.0.1\n")
    lab.wait_for_port("127.0.0.1", 2222)
    return Ssh(f"ssh://{pwd.getpwuid(far.uid).pw_name}@box:2222", sshd, log)
