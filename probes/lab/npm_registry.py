"""A private npm registry, which names its own host in its answers as the real ones do."""

import gzip
import hashlib
import json
from base64 import b64encode
from typing import Any
from urllib.parse import unquote

from .archives import file, gzipped, tar
from .lab import Lab
from .servers import Request

TOKEN = "dummy-npm-token"
PACKAGES = {"left": {"@lab/right": "1.0.0"}, "@lab/right": {}}


class NpmRegistry:
    def __init__(self, lab: Lab, host: str = "registry.npmjs.org", path: str = "",
                 private: bool = True):
        self.url = f"https://{host}{path}"
        self.published: list[str] = []
        self._path, self._private = path, private
        self._files: dict[str, bytes] = {}
        for name, dependencies in PACKAGES.items():
            manifest = {"name": name, "version": "1.0.0", "dependencies": dependencies}
            self.add(manifest, gzipped(tar(file("package/package.json", json.dumps(manifest)),
                                           file("package/index.js", f"console.log('{name}')"))))
        self.server = lab.serve_http(self._answer, host)

    def add(self, manifest: dict[str, Any], packed: bytes) -> None:
        name, version = manifest["name"], manifest["version"]
        place = f"/{name}/-/{name.split('/')[-1]}-{version}.tgz"
        dist = {"tarball": self.url + place, "shasum": hashlib.sha1(packed).hexdigest(),
                "integrity": "sha512-" + b64encode(hashlib.sha512(packed).digest()).decode()}
        self._files[place] = packed
        self._files[f"/{name}"] = json.dumps({
            "name": name, "dist-tags": {"latest": version},
            "time": {version: "2020-01-01T00:00:00.000Z"},
            "versions": {version: {**manifest, "dist": dist}}}).encode()

    def _answer(self, request: Request) -> None:
        path = unquote(request.path).removeprefix(self._path)
        headers = {"content-type": "application/json"}
        if self._private and request.headers["authorization"] != f"Bearer {TOKEN}":
            request.reply("{}", 401, headers)
        elif request.command == "PUT":
            self.published.append(json.loads(request.body)["name"])
            request.reply('{"ok": true}', 200, headers)
        elif path not in self._files:
            request.reply("{}", 404, headers)
        elif path.endswith(".tgz"):
            request.reply(self._files[path])
        elif "gzip" in request.headers.get("accept-encoding", ""):
            request.reply(gzip.compress(self._files[path]), 200,
                          {**headers, "content-encoding": "gzip"})
        else:
            request.reply(self._files[path], 200, headers)
