"""Two network namespaces and one link. Neither has a way to anything outside the lab."""

import contextlib
import os
import subprocess
from pathlib import Path
from typing import ContextManager, Iterator

from . import kernel

HOST = "198.51.100.2"
HOST6 = "2001:db8:ffff::2"
ATTACHED = "198.51.100.7"  # public by class, but on the host's own link
ATTACHED6 = "2001:db8:ffff::7"
PUBLIC = "203.0.113.10"
PUBLIC6 = "2001:db8:1::10"
PRIVATE = "192.168.77.10"
PRIVATE6 = "fd00:77::10"
LINK_LOCAL = "169.254.77.10"
RESOLVER = "203.0.113.53"

NAMESPACES = {"host": "/run/netns/host", "public": "/run/netns/public"}

HOST_SETUP = f"""
link set lo up
link add eth0 type veth peer name eth0 netns public
address add {HOST}/24 dev eth0
address add {HOST6}/64 dev eth0 nodad
address add fe80::2/64 dev eth0 nodad
link set eth0 addrgenmode none
link set eth0 up
route add default via 198.51.100.1
route add ::/0 via 2001:db8:ffff::1
"""
PUBLIC_SETUP = f"""
link set lo up
address add 198.51.100.1/24 dev eth0
address add {ATTACHED}/24 dev eth0
address add 2001:db8:ffff::1/64 dev eth0 nodad
address add {ATTACHED6}/64 dev eth0 nodad
address add fe80::1/64 dev eth0 nodad
link set eth0 addrgenmode none
link set eth0 up
address add 203.0.113.1/24 dev lo
address add {RESOLVER}/32 dev lo
address add {PRIVATE}/24 dev lo
address add {LINK_LOCAL}/24 dev lo
address add {PUBLIC6}/128 dev lo nodad
address add {PRIVATE6}/128 dev lo nodad
route add local 2001:db8:1::/64 dev lo
"""


@contextlib.contextmanager
def _joined(path: str) -> Iterator[None]:
    with open("/proc/thread-self/ns/net") as before, open(path) as target:
        kernel.setns(target.fileno())
        try:
            yield
        finally:
            kernel.setns(before.fileno())


def namespace(where: str) -> ContextManager[None]:
    """Sockets and processes that this thread makes meanwhile belong to "host" or "public"."""
    return _joined(NAMESPACES[where])


def beside(pid: int) -> ContextManager[None]:
    """The same for that process's network namespace."""
    return _joined(f"/proc/{pid}/ns/net")


def _pin(where: str) -> None:
    Path(NAMESPACES[where]).touch()
    kernel.mount("/proc/thread-self/ns/net", NAMESPACES[where], flags=kernel.MS_BIND)


def build() -> None:
    os.mkdir("/run/netns")
    _pin("host")
    with namespace("host"):
        kernel.unshare(kernel.CLONE_NEWNET)
        _pin("public")
    for where, script in (("host", HOST_SETUP), ("public", PUBLIC_SETUP)):
        with namespace(where):
            subprocess.run(["ip", "-batch", "-"], input=script, text=True, check=True)


@contextlib.contextmanager
def public_address(address: str) -> Iterator[None]:
    """Gives the `public` namespace one more IPv4 address."""
    command = ["ip", "-n", "public", "address"]
    subprocess.run([*command, "add", f"{address}/32", "dev", "lo"], check=True)
    try:
        yield
    finally:
        subprocess.run([*command, "del", f"{address}/32", "dev", "lo"], check=True)
