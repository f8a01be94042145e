"""Installs and drives openchamber/, which stands in for the OpenChamber web server."""

import json
import subprocess
import tarfile
from io import BytesIO
from pathlib import Path
from typing import Any

from probes.lab import Caller, Lab
from probes.lab.archives import file, gzipped, tar
from probes.lab.npm_registry import NpmRegistry

SOURCE = Path(__file__).with_name("openchamber")
FILES = {str(path.relative_to(SOURCE)): path.read_text() for path in SOURCE.rglob("*.*")}
SPACES = "server/lib/spaces"
KEY = "dummy-chamber-key"
# As from a file that the user pasted, with its line end.
GRANT = {"id": "anthropic", "upstream": "https://api.anthropic.com/v1", "header": "x-api-key",
         "secret": KEY + "\n"}


def install(caller: Caller, files: dict[str, str] = FILES, folder: str = "web") -> Path:
    """As `npm install -g` does, with a link to its command in PATH."""
    for name, text in files.items():
        caller.write(f"{folder}/{name}", text, 0o755)
    programs = caller.mkdir(f"{folder}-bin")
    (programs / "openchamber").symlink_to(caller.home / folder / "bin/cli.js")
    caller.env["PATH"] = f"{programs}:{caller.env['PATH']}"
    return caller.home / folder


def edited(name: str, old: str, new: str) -> dict[str, str]:
    assert old in FILES[name]
    return {**FILES, name: FILES[name].replace(old, new)}


def package(files: dict[str, str]) -> bytes:
    return gzipped(tar(*(file(f"package/{name}", text, 0o755) for name, text in files.items())))


def serve_mirrors(lab: Lab, *opencode: bytes) -> None:
    """npm with those tarballs too, and GitHub, which sends a download on to another name."""
    npm = NpmRegistry(lab, private=False)
    plugin = {"package.json": '{"name": "@opencode/plugin", "version": "1.0.0"}'}
    for packed in (package(FILES), package(plugin), *opencode):
        with tarfile.open(fileobj=BytesIO(packed)) as archive:
            manifest = next(archive.extractfile(each) for each in archive
                            if each.name == "package/package.json")
            assert manifest
            npm.add(json.load(manifest), packed)
    asset = lab.web.add_file("uv", "#!/bin/sh\necho uv from the mirror\n")
    lab.serve_http(lambda request: request.reply("", 302, {"location": asset}), "github.com")


class Server:
    def __init__(self, caller: Caller, *command: str, **how: Any):
        self.caller = caller
        self.process = caller.host_popen(*command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                         stderr=None, **how)

    def ask(self, *call: object) -> Any:
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(json.dumps(call).encode() + b"\n")
        self.process.stdin.flush()
        answer = json.loads(self.process.stdout.readline())
        print(call[0], answer)
        assert "error" not in answer, answer
        return answer.get("value")

    def close(self) -> None:
        self.process.communicate(timeout=60)
        assert self.process.returncode == 0

    def do_a_task(self, start_config: object, *words: str) -> tuple[list[str], str]:
        """From no space to its work in the user's repository. Gives the steps and the output."""
        caller = self.caller
        top = str(caller.write("project/notes.txt", "first line\n").parent)
        caller.host("sh", "-ec", "git init -q; git add .; "
                    "git -c user.name=Me -c user.email=me@example.org commit -qm One", cwd=top).ok()
        made = self.ask("create", top, GRANT, json.dumps(start_config))
        assert made["findings"] == []
        script = "uv; echo $NEW_IN_THIS_VERSION; cd /opt/openchamber-tools; cat extra.bin; ls .fi*"
        assert self.ask("run", made["id"], ["sh", "-c", script]) == (
            "uv from the mirror\nyes\n000aff.filled\n")

        answer = self.ask("opencode", made["id"], words)
        assert not answer["failed"], answer
        self.ask("bringOut", made["id"], top)
        assert caller.host("git", "show", "from-the-space:notes.txt", cwd=top).ok().stdout == (
            "first line\nedited by the agent\n")
        assert caller.host("grep", "-rqsF", KEY, caller.state / "spaces").returncode != 0
        assert self.ask("remove", made["id"])["failed"] == [] and self.ask("list") == []
        return made["steps"], answer["stdout"]
