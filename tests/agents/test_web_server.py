"""The stand-in web server, unmodified under the hook, with an image and the real OpenCode."""

import io
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from probes.lab import REPOSITORY, Lab
from probes.lab.archives import Image, debian
from probes.lab.registry import Registry
from tests.agents import models
from tests.e2e.chamber import KEY, SPACES, Server, edited, install, serve_mirrors

pytestmark = pytest.mark.timeout(900)

CONFIG = {"provider": {"anthropic": {"models": {"lab": {}}, "options": {
    "baseURL": "http://gatekeeper:8080/model/anthropic", "apiKey": "placeholder"}}}}


def node_layer() -> bytes:
    """The host's Node and npm, with the libraries that Debian's image lacks."""
    node, npm = (Path(str(shutil.which(name))).resolve() for name in ("node", "npm"))
    with tarfile.open(debian()) as image:
        present = {Path(name).name for name in image.getnames()}
    libraries = re.findall(r"(\S+) => (/\S+)", subprocess.check_output(["ldd", node], text=True))
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", dereference=True) as layer:
        layer.add(node, "usr/local/bin/node")
        layer.add(npm.parents[1], "usr/local/lib/npm")
        for folder in Path("/usr/share").glob("nodejs"):  # Debian keeps parts of both there
            layer.add(folder)
        for name, path in libraries:
            if name not in present:
                layer.add(path, f"usr/lib/{name}")
        link = tarfile.TarInfo("usr/local/bin/npm")
        link.type, link.linkname = tarfile.SYMTYPE, "../lib/npm/bin/npm-cli.js"
        layer.addfile(link)
    return buffer.getvalue()


@pytest.mark.parametrize("kind", ["delegated", "root"])
def test_from_an_installed_server_to_the_agents_work(lab: Lab, kind: str) -> None:
    with lab.caller(kind) as caller:
        # The server names its image as Docker does, with no registry.
        pushed = Registry(lab, caller, also="registry-1.docker.io").push(
            Image([debian().read_bytes(), node_layer()]).oci(bytes), "library/node:24",
            "--preserve-digests")
        install(caller, edited(f"{SPACES}/places/docker.js", "0" * 64, pushed[-64:]))
        serve_mirrors(lab, *map(Path.read_bytes, REPOSITORY.glob("build/opencode-mirror/*.tgz")))
        model = lab.serve_http(models.anthropic, "api.anthropic.com")

        server = Server(caller, "spacerun", "openchamber", "serve")
        steps, output = server.do_a_task(CONFIG, "run", "--standalone", "--auto",
                                         "--model=anthropic/lab", "Edit the notes.")
        assert steps == ["downloading_image", "preparing_tools", "creating"]
        assert models.DONE in output
        assert {each.headers["x-api-key"] for each in model.requests} == {KEY}
        seen = b"".join(each.body for each in model.requests)
        assert b"NEW_IN_THIS_VERSION=yes" in seen and KEY.encode() not in seen
        assert server.ask("disk")["freesImage"]
        server.close()
        caller.assert_nothing_left()
