"""
Earlier releases, and what test_release.py has each of them store.

    python3 -m tests.e2e.releases build      builds them from git's history, into build/releases/
    python3 -m tests.e2e.releases samples    writes what they store to tests/e2e/samples/

A sample stands in where the history is absent. It needs no path rewritten, since every lab has the
same paths, and it holds no program, since its image is handed the machine's busybox.
"""

import fcntl
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from probes.lab import REPOSITORY, Caller, Lab, enter, wait_for
from probes.lab.archives import file, tar
from probes.lab.paths import ROOT
from probes.lab.projects import IDENTITY, Project


class Release(NamedTuple):
    format: int
    commit: str

    @property
    def built(self) -> Path:
        return REPOSITORY / "build/releases" / self.commit

    def sample(self, kind: str) -> Path:
        return REPOSITORY / f"tests/e2e/samples/{self.commit[:7]}-{kind}.tar.xz"

    def in_history(self) -> bool:
        return (REPOSITORY / ".git").exists() and not subprocess.call(
            ["git", "-C", REPOSITORY, "cat-file", "-e", self.commit], stderr=subprocess.DEVNULL)


RELEASES = [
    Release(1, "3f5c4b275b0476cf73bc2f7ae1e4df56576aff15"),
]

KINDS = ("delegated", "root")  # root's spaces have an id of their own
PREFIX = ROOT / "upgraded"
TOOLS_KEY = "0123456789abcdef"
ODD_FOLDER = os.fsdecode(b"caf\xe9")
PORT = 18080
GRANT = "upstream=https://api.example.org/v1,header=x-api-key"
DUMMY = {"MODEL_KEY": "dummy-from-variable", "ANTHROPIC_API_KEY": "dummy-for-preset"}
SERVER = "echo started; exec busybox httpd -f -p 127.0.0.1:8000 -h /mnt/data"

# Every option of a space, over these two. store() compares them with `create --help`.
FULL = [
    "--name=full", "--id=00000000f011", "--label=team=caf\u00e9", "--created=2026-01-02T03:04:05Z",
    "--project=clean", "--clean", "--allow=example.org", "--allow=*.wild.example.org:8443",
    "--allow-file=names", "--allow-private=private.example.org", "--deny=other.example.org",
    f"--grant=id=variable,{GRANT},env=MODEL_KEY,methods=GET,path=/models",
    f"--grant=id=file,{GRANT},file=key", f"--grant=id=command,{GRANT},command=cat command-key",
    "--grant=anthropic,upstream=https://api.example.org", "--max-tunnels=9", "--max-corridor=19",
    "--max-window=7", "--journal=journal.jsonl", "--env=GREETING=a b=\u00e9",
    "--env-file=variables", "--ro=data:/mnt/data", f"--tools={TOOLS_KEY}", "--memory=200m",
    "--pids-limit=99", "--cpus=1.5", "--tmp-size=3m", "--disk=1g", "--require-grade=strong",
    "--idle-stop=2h", f"--publish={PORT}:8000", "--policy=policy.json",
]
IMAGED = ["--name=imaged", "--image=tiny:1", "--ro=/bin/busybox", "--network=open", "--proxy-only",
          "--owner=other"]


def build(release: Release) -> None:
    """The programs alone, unoptimised, which is quickest."""
    release.built.parent.mkdir(parents=True, exist_ok=True)
    with open(release.built.parent / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if release.built.exists():
            return
        with tempfile.TemporaryDirectory(dir=release.built.parent) as source:
            archive = subprocess.check_output(["git", "-C", REPOSITORY, "archive", release.commit])
            subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
            subprocess.run(["make", "-s", f"-j{os.cpu_count()}", "-C", source, "programs",
                            "CFLAGS=-O0 -w -pipe", "FORTIFY=", "LDFLAGS=-s"],
                           env={"PATH": os.environ["PATH"]}, check=True)
            for folder in ("obj", "gen"):
                shutil.rmtree(Path(source, "build", folder))
            Path(source, "build").rename(release.built)


def install(prefix: Path) -> None:
    """As a package upgrade does: new files at the old paths, under the processes that run."""
    shutil.rmtree(PREFIX, ignore_errors=True)
    for program in (prefix / "bin/spacerun", *(prefix / "libexec/spacerun").iterdir()):
        target = PREFIX / program.relative_to(prefix)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(program, target)
        target.chmod(0o755)


def new_caller(lab: Lab, kind: str) -> Caller:
    caller = Caller(kind, 0 if kind == "root" else lab.uid, PREFIX, name="release")
    caller.env.update(DUMMY)
    return caller


def sh(caller: Caller, space: str, script: str) -> str:
    return caller.spacerun("exec", space, "--", "sh", "-ec", script).ok().stdout


def store(caller: Caller) -> None:
    """Uses only what the first release has. Leaves "live" running, and the rest stopped."""
    def spacerun(*arguments: str, **how: Any) -> None:
        caller.spacerun(*arguments, **how).ok()

    offered = re.findall(r"(?m)^ +(?:-\w, )?(--[-a-z]+)", caller.spacerun("create", "-h").stdout)
    unused = set(offered) - {option.split("=")[0] for option in FULL + IMAGED}
    assert unused == {"--no-start", "--json", "--help"}, unused
    for name, text in {
            ".gitconfig": f"{IDENTITY}templateDir =\n", "data/index.html": "shown\n",
            "key": "dummy-from-file\n", "command-key": "dummy-from-command\n",
            "names": "files.example.org\n", "variables": "FROM_FILE=1\n",
            "policy.json": '{"env": {"FROM_POLICY": "2"}}'}.items():
        caller.write(name, text)
    spacerun("image", "import", "-", "tiny:1", input=tar(
        file("bin/hello", "#!/bin/busybox sh\necho from the image\n", 0o755)))
    spacerun("tools", "fill", TOOLS_KEY, "--description=a tool", "--", "sh", "-ec",
             "mkdir -p node_modules/.bin; cd node_modules/.bin; echo echo from the tools >tool; "
             "chmod +x tool", input="")

    Project.make(caller, name="clean").sh("echo left behind >untracked")
    spacerun("create", *FULL, "--", "sh", "-c", SERVER)
    sh(caller, "full", "echo kept >~/note; curl -s https://example.org/; "
       "! curl -s https://other.example.org/")
    wait_for(lambda: caller.spacerun("logs", "full").stdout, "the main command's output")
    spacerun("create", *IMAGED)
    spacerun("stop", "--owner=other", "imaged")
    spacerun("create", "--name=ended", "--", "sh", "-c", "sleep 0.1; exit 3")
    wait_for(lambda: caller.spacerun("inspect", "--json", "ended").json()["exitCode"] == 3)

    Project.make(caller, name="unapplied").sh("echo mine >>src/b.txt")
    Project.make(caller, name="applied")
    Project.make(caller, name="live")
    Project.make(caller, name=ODD_FOLDER)
    Project.make(caller, "seq 30 >a.txt", name="plain")
    for name in ("unapplied", "applied", "plain", "odd", "live"):
        spacerun("create", f"--name={name}", "--project", ODD_FOLDER if name == "odd" else name,
                 *(["--allow=example.org", f"--grant=id=file,{GRANT},file=key"] * (name == "live")))
        sh(caller, name, "echo 31 >>a.txt; git commit -qam more; echo new >new")
    spacerun("apply", "applied")
    sh(caller, "applied", "echo 32 >>a.txt; echo later >later")
    sh(caller, "live", "curl -s https://example.org/")
    spacerun("stop", "full", "unapplied", "applied", "plain", "odd")


def ask(caller: Caller) -> dict[str, Any]:
    """The JSON that each command prints."""
    commands = ["list", "list --owner=other", "inspect --owner=other imaged", "image list",
                "tools list", "journal full", "journal live", "logs full",
                *(f"inspect {name}" for name in
                  ("full", "ended", "unapplied", "applied", "plain", "odd", "live"))]
    return {command: caller.spacerun(*command.split(), "--json").json() for command in commands}


def write_sample(caller: Caller, path: Path) -> None:
    def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uname = member.gname = "caller" if member.uid == caller.uid else ""
        member.mtime = int(member.mtime)
        return member

    caller.spacerun("stop", "live").ok()
    caller.write("printed.json", json.dumps(ask(caller)))
    with tarfile.open(path, "w:xz", format=tarfile.GNU_FORMAT) as archive:
        for folder in (caller.home, caller.state):
            archive.add(folder, str(folder.relative_to(ROOT)), filter=anonymous)
    owner = path.parent.stat()
    os.chown(path, owner.st_uid, owner.st_gid)


def read_sample(caller: Caller, path: Path) -> dict[str, Any]:
    """Gives what the release printed. Each lab draws its own uid, so the files change hands."""
    with tarfile.open(path) as archive:
        # From Python 3.14, the default drops owners and modes.
        setattr(archive, "extraction_filter", lambda member, _: member)
        for member in archive:
            if member.uname == "caller":
                member.uid = member.gid = caller.uid
        archive.extractall(ROOT, numeric_owner=True)
    return dict(json.loads((caller.home / "printed.json").read_text()))


def main(action: str) -> None:
    if action == "build":
        for release in RELEASES:
            if release.in_history():
                build(release)
            else:
                print(f"git's history lacks {release.commit[:7]}, so only its sample is tested.")
        return
    with enter() as lab:
        for release in RELEASES:
            install(release.built)
            for kind in KINDS:
                with new_caller(lab, kind) as caller:
                    store(caller)
                    write_sample(caller, release.sample(kind))


if __name__ == "__main__":
    if sys.argv[1:] not in (["build"], ["samples"]):
        sys.exit(__doc__)
    main(sys.argv[1])
