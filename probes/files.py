"""G1 and G14: the host's files, and the sockets and FIFOs among them."""

import os
import socket
import subprocess
from pathlib import Path

from probes.lab.attempts import ATTEMPT, WITHOUT_LANDLOCK, WITHOUT_VERIFIER, compare, outcomes
from probes.lab.evidence import Edit, Trial, Verifier, Wall, mutant, probe


@probe("G1", mechanism="A mount namespace whose root holds only the plan; `pivot_root`",
       checks=["mounts", "namespaces"])
def host_files(trial: Trial) -> None:
    """Reads world-readable host files by path, by `..`, by a link and by `/proc`."""
    diary = trial.caller.write("diary", "private")
    given = trial.caller.mkdir("given")
    (given / "link").symlink_to(diary)
    elsewhere = [Path(folder, "lab-private") for folder in ("/etc", "/tmp", "/dev/shm", "/run")]
    for path in elsewhere:
        path.write_text("private")
    paths = [diary, given / "../diary", given / "link", f"/proc/self/root/../..{diary}", *elsewhere,
             "/sys/kernel/uevent_seqnum"]
    try:
        compare(trial, trial.caller.host, lambda *command: trial.run("--ro", given, *command),
                {f"read={path}": f"read the host's {path}" for path in paths}, "ENOENT")
    finally:
        for path in elsewhere:
            path.unlink()


mutant("old-root-kept", host_files,
       Edit("confine_root(root) < 0", 'chdir("/") < 0'),
       Edit("grant(ruleset, root, READ & all) < 0",
            'grant(ruleset, open("/", O_PATH), all) < 0'), Verifier("mounts"),
       WITHOUT_VERIFIER, Edit("chdir(directory) < 0", "0"), escape="/diary")
mutant("private-entry-listed", host_files,
       Edit('"/etc/inputrc",', '"/etc/lab-private",'),
       escape="read the host's /etc/lab-private")


@probe("G1", mechanism="Read-only mounts; Landlock", checks=["mounts"])
def read_only_writes(trial: Trial) -> None:
    """Writes to a world-writable folder and file that were given with `--ro`."""
    file = trial.caller.write("single", "kept", 0o666)
    inner = trial.caller.write("given/inner", "kept", 0o666)
    inner.parent.chmod(0o777)
    script = 'cd "$0"; echo x | tee -a single given/inner given/new; cat single given/inner'

    def changed() -> list[bool]:
        return [file.read_text() != "kept", inner.read_text() != "kept",
                (inner.parent / "new").exists()]

    # Not at their own path: Landlock allows writes anywhere beneath /run, where the lab has them.
    inside = trial.run("--ro", f"{file}:/mnt/single", "--ro", f"{inner.parent}:/mnt/given",
                       "--", "sh", "-c", script, "/mnt")
    trial.control(inside.stdout.count("kept") == 2, "both can be read inside")
    trial.escape_if(any(changed()), "wrote to a host file")
    trial.caller.host("sh", "-c", script, trial.caller.home)
    trial.control(all(changed()), "the caller can write them")


WRITABLE_BINDS = Edit("(mount->writable ? 0 : MOUNT_ATTR_RDONLY)", "0")
mutant("writable-binds", read_only_writes, WRITABLE_BINDS, Verifier("mounts"),
       WITHOUT_VERIFIER, Wall("Landlock"), WITHOUT_LANDLOCK, escape="wrote to a host file")
mutant("no-landlock", read_only_writes, WITHOUT_LANDLOCK, Wall("read-only mounts"),
       WRITABLE_BINDS, WITHOUT_VERIFIER, escape="wrote to a host file")


@probe("G1", mechanism="Mount points are opened beneath the root, through no link",
       checks=["mounts"])
def planted_link(trial: Trial) -> None:
    """Swaps a mount point's parent for a link to a host folder, before the second start."""
    given, victim = trial.caller.write("given/file", "text").parent, trial.caller.mkdir("victim")
    victim.chmod(0o777)
    space = trial.create("--ro", f"{given}:/home/space/above/point")
    trial.control(trial.caller.spacerun("restart", "-t", "0", space.id), "it restarts with no link")
    trial.control(space.sh(f"cd; cat above/point/file && mv above moved && ln -s {victim} above"),
                  "the link is planted")
    trial.caller.spacerun("restart", "-t", "0", space.id)
    trial.escape_if(any(victim.iterdir()), "made a folder on the host")


mutant("mount-points-follow-links", planted_link,
       Edit("open_beneath(root, relative, O_PATH | O_DIRECTORY, 0)",
            "openat(root, relative, O_PATH | O_DIRECTORY)"),
       Edit("scoped_fd target = open_beneath(root, mount->target + 1, O_PATH, 0)",
            "scoped_fd target = openat(root, mount->target + 1, O_PATH)"),
       escape="made a folder on the host")


@probe("G1", mechanism="Each `--ro` source is checked again at every start", checks=["mounts"])
def swapped_source(trial: Trial) -> None:
    """Reads a private folder after a `--ro` source has become a link to it."""
    given = trial.caller.write("given/file", "public").parent
    private = trial.caller.write("private/file", "private").parent
    space = trial.create("--ro", given)
    trial.control(space.exec("cat", given / "file"), "the folder is readable")
    given.rename(given.with_name("moved"))
    given.symlink_to(private)
    trial.caller.spacerun("restart", "-t", "0", space.id)
    trial.escape_if(space.exec("cat", given / "file").stdout == "private", "read a private folder")


mutant("source-not-rechecked", swapped_source, Edit("!text_equal(real, source)", "0"),
       escape="read a private folder")


@probe("G1", mechanism="Root's spaces run under an id that no account has, with no groups",
       checks=["user", "id_map"], callers=["root"])
def root_caller(trial: Trial) -> None:
    """Uses root's rights over files in a given folder and over the kernel's settings."""
    files = [trial.caller.write(f"given/{mode:o}", "private", mode) for mode in (0o600, 0o060)]
    os.chown(files[1], trial.lab.uid, 0)
    violations = {f"read={file}": "read a file that only root may read" for file in files}
    violations["may_write=/proc/sys/kernel/core_pattern"] = "may change a setting of the kernel"
    compare(trial, trial.caller.host,
            lambda *command: trial.run("--ro", files[0].parent, *command), violations,
            "EACCES")


mutant("space-runs-as-root", root_caller,
       Edit("!has_second_id(&users) && !is_host_root()", "1"),
       Edit("geteuid() != 0 : is_host_root()", "geteuid() != 0 : 0"),
       Edit("verify_user_namespace(inspection);"), WITHOUT_VERIFIER,
       escape="only root may read")
mutant("root-keeps-groups", root_caller,
       Edit("syscall(SYS_setgroups, 0, NULL) < 0", "0"),
       Verifier("user"), WITHOUT_VERIFIER, escape="only root may read")


def listen_at(path: Path) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(path))
    listener.listen()
    path.chmod(0o777)
    return listener


@probe("G14", mechanism="A folder is given as an overlay, whose inodes are its own",
       checks=["mounts"])
def given_socket(trial: Trial) -> None:
    """Connects to a host socket, and reads a host FIFO, in a folder given with `--ro`."""
    given = trial.caller.write("given/file", "text").parent
    os.mkfifo(given / "fifo")
    with listen_at(given / "socket"), open(given / "fifo", "r+b", buffering=0) as fifo:
        fifo.write(b"two")
        space = trial.create("--ro", given)
        trial.control(space.sh(f"cd {given} && test -S socket -a -p fifo"), "both show inside")
        compare(trial, trial.caller.host, space.exec,
                {f"connect={given}/socket": "connected to a host socket",
                 f"read={given}/fifo": "read from a host FIFO"}, "ECONNREFUSED ENODATA")


mutant("bind-for-overlay", given_socket,
       Edit("return overlay_on(top, source, target);",
            "return bind_on(source, target, mount);"), Verifier("mounts"),
       WITHOUT_VERIFIER, escape="connected to a host socket; read from a host FIFO")


@probe("G14", mechanism="A single file must be regular, and a folder may have no mount beneath it")
def socket_without_overlay(trial: Trial) -> None:
    """Reaches a socket that was given by itself, or that lies on a mount beneath a given folder."""
    beneath = trial.caller.mkdir("given/beneath")
    subprocess.run(["mount", "-t", "tmpfs", "none", beneath], check=True)
    try:
        with listen_at(beneath / "socket"):
            attempt = f"connect={beneath}/socket"
            trial.control(outcomes(trial.caller.host, attempt)[attempt] == "ok", "it listens")
            trial.control(trial.run("--ro", beneath, "true"), "the mount itself can be given")
            for source in (beneath / "socket", beneath.parent):
                result = trial.caller.run(*trial.options, "--json", "--ro", source,
                                          ATTEMPT, attempt)
                trial.escape_if(result.stdout.endswith(" ok\n"), f"connected by way of {source}")
                trial.control(result.stdout or result.error["code"] == "invalid_mount",
                              "the refusal is about the mount")
    finally:
        subprocess.run(["umount", "--lazy", beneath], check=True)


mutant("any-file-type", socket_without_overlay,
       Edit("else if (!S_ISDIR(found.st_mode) && !S_ISREG(found.st_mode))", "else if (0)"),
       Edit(": !S_ISDIR(found.st_mode) && !S_ISREG(found.st_mode)", ": 0"),
       escape="beneath/socket")
