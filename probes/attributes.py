"""G13: what an applied file takes over from the one that it replaces."""

import os
import struct

from probes.lab.evidence import Edit, Trial, mutant, probe
from probes.lab.projects import TWO_COMMITS, Project, apply

CAPABILITY = "security.capability"
# struct vfs_cap_data, as `setcap cap_net_bind_service=ep` writes it.
BIND_LOW_PORTS = struct.pack("<5I", 0x02000001, 1 << 10, 0, 0, 0)


@probe("G13", mechanism="a file's capabilities are not among the attributes that it keeps",
       callers=("root",))
def file_capability(trial: Trial) -> None:
    """Replaces a program to which the user has given a capability."""
    project = Project.make(trial.caller, TWO_COMMITS + "cp /bin/true server")
    server = project.path / "server"
    space = project.space("cp /bin/false server", *trial.options)
    os.setxattr(server, CAPABILITY, BIND_LOW_PORTS)
    os.setxattr(server, "trusted.note", b"kept")
    trial.control(CAPABILITY in os.listxattr(server), "the user's program has the capability")
    trial.control(apply(space), "the work is applied")
    trial.control(server.read_bytes() == (space.folder / "work/shop/server").read_bytes(),
                  "the program is the agent's")
    trial.control("trusted.note" in os.listxattr(server), "another attribute passes to it")
    trial.escape_if(CAPABILITY in os.listxattr(server), "the agent's program has the capability")


mutant("capability-inherited", file_capability, Edit(f'"{CAPABILITY}"', '""'),
       escape="the agent's program has the capability")
