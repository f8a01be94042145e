"""Debian's docker-registry, with TLS, on a public address of the lab."""

import json
import subprocess
from pathlib import Path

from .archives import sha256
from .caller import Caller
from .kernel import AnyPath
from .lab import Lab

NAME = "registry.example.org"


class Registry:
    def __init__(self, lab: Lab, caller: Caller, folder: AnyPath = ".", also: str = NAME):
        self.caller = caller
        self.storage = caller.mkdir(Path(folder, "registry"))
        address, certificate = lab.new_address(), lab.authority.issue(*{NAME, also})
        tls = {"certificate": str(certificate.path), "key": str(certificate.key)}
        config = caller.write("registry.yml", json.dumps({
            "version": 0.1, "storage": {"filesystem": {"rootdirectory": str(self.storage)}},
            "http": {"addr": f"{address}:443", "tls": tls}}))
        self.process = lab.start("docker-registry", "serve", config, stdout=subprocess.DEVNULL,
                                 stderr=subprocess.DEVNULL)
        for name in {NAME, also}:
            lab.dns.add(name, address)
        lab.wait_for_port(address, 443)

    def push(self, files: dict[str, bytes], name: str, *options: str) -> str:
        """Pushes the files of an OCI layout as NAME/name. Gives the reference by digest."""
        layout = self.storage.with_name(f"push-{sha256(files['index.json'])}")
        for path, data in files.items():
            self.caller.write(layout / path, data)
        self.caller.host("skopeo", "copy", "--quiet", "--digestfile", "digest", *options,
                         f"oci:{layout}", f"docker://{NAME}/{name}").ok()
        return f"{NAME}/{name.partition(':')[0]}@{(self.caller.home / 'digest').read_text()}"

    def blob(self, digest: str) -> Path:
        return self.storage / f"docker/registry/v2/blobs/sha256/{digest[:2]}/{digest}/data"
