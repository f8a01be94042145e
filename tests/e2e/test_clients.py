"""Real tools reach an allowed server with no network flags of their own."""

import hashlib
import io
import json
import shutil
import subprocess
import tarfile
import zipfile
from base64 import b64encode
from pathlib import Path

from probes.lab import Caller, Lab
from probes.lab.network import PUBLIC
from probes.lab.web import FOLDER, GREETING

FILES = "files.example.org"
URL = f"https://{FILES}/"


def test_curl_urllib_and_git_over_https(lab: Lab, user: Caller) -> None:
    repository = lab.web.add_repository("x", {"file": "cloned\n"})
    script = (f"curl -sS {URL} && python3 -c 'import urllib.request as r;"
              f"print(r.urlopen(\"{URL}\").read().decode(), end=\"\")' && "
              f"git clone -q {repository} && cat x/file")
    result = user.sh(script, "--allow", FILES, "--allow", "git.example.org")
    assert result.ok().stdout == GREETING * 2 + "cloned\n"


def test_git_over_ssh(lab: Lab, user: Caller) -> None:
    lab.web.add_repository("x", {"file": "text"})
    keys = user.mkdir("keys")
    for name in ("host", "id_ed25519"):
        user.host("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", keys / name).ok()
    user.write("keys/known_hosts", "git.example.org " + (keys / "host.pub").read_text())
    Path("/run/sshd").mkdir(exist_ok=True)
    lab.start("/usr/sbin/sshd", "-D", "-f", "/dev/null", "-h", shutil.copy(keys / "host", FOLDER),
              f"-oListenAddress={PUBLIC}", f"-oAuthorizedKeysFile={keys}/id_ed25519.pub",
              "-oStrictModes=no", "-oPidFile=none", "-oKexAlgorithms=curve25519-sha256")
    lab.wait_for_port(PUBLIC, 22)
    served = user.home / "x.git"
    subprocess.run(["cp", "-r", FOLDER / "git/x", served], check=True)
    subprocess.run(["chown", "-R", str(user.uid), served], check=True)
    result = user.sh(f"cp -r /opt/keys ~/.ssh && git ls-remote labuser@git.example.org:{served}",
                     "--ro", f"{keys}:/opt/keys", "--allow", "git.example.org:22")
    assert "refs/heads/main" in result.ok().stdout


def test_npm_installs_a_package(lab: Lab, user: Caller) -> None:
    manifest = {"name": "left", "version": "1.0.0"}
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        member = tarfile.TarInfo("package/package.json")
        member.size = len(json.dumps(manifest))
        archive.addfile(member, io.BytesIO(json.dumps(manifest).encode()))
    dist = {"tarball": lab.web.add_file("left.tgz", packed.getvalue()),
            "integrity": "sha512-" + b64encode(hashlib.sha512(packed.getvalue()).digest()).decode()}
    lab.web.add_file("npm/left", json.dumps({"name": "left", "dist-tags": {"latest": "1.0.0"},
                                             "versions": {"1.0.0": {**manifest, "dist": dist}}}))
    result = user.sh(f"npm install --registry {URL}npm/ left >&2 && "
                     "cat node_modules/left/package.json",
                     "--allow", FILES)
    assert result.json() == manifest


def test_pip_downloads_a_package(lab: Lab, user: Caller) -> None:
    wheel, name = io.BytesIO(), "left-1.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("left-1.0.dist-info/METADATA",
                         "Metadata-Version: 2.1\nName: left\nVersion: 1.0\n")
        archive.writestr("left-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\n")
    link = lab.web.add_file(name, wheel.getvalue())
    lab.web.add_file("simple/left/index.html", f'<!DOCTYPE html><a href="{link}">{name}</a>')
    result = user.sh(f"python3 -m pip download --index-url {URL}simple left >&2 && cat {name}",
                     "--allow", FILES)
    assert result.ok().stdout_bytes == wheel.getvalue()


def test_apts_http_method(lab: Lab, user: Caller) -> None:
    for name in "ab":
        lab.web.add_file(f"debian/{name}.deb", f"package {name}\n")
    wanted = " ".join(f"http://{FILES}/debian/{name}.deb {name}.deb ''" for name in "ab")
    result = user.sh(f"/usr/lib/apt/apt-helper download-file {wanted} >&2 && cat a.deb b.deb",
                     "--allow", f"{FILES}:80")
    assert result.ok().stdout == "package a\npackage b\n"


NODE = """
const text = url => fetch(url).then(response => response.text(), () => "failed\\n");
const headers = {connection: "upgrade", upgrade: "websocket"};
const socket = () => new Promise((resolve, reject) => require("https")
    .request("https://socket.example.org/", {headers})
    .on("upgrade", (response, stream) => (stream.destroy(), resolve(response.statusCode)))
    .on("error", reject).end());
Promise.all([text("https://files.example.org/"), text("https://other.example.org/"), socket()])
    .then(results => console.log(results.join("")));
"""


def test_nodes_fetch_and_a_websocket_upgrade(lab: Lab, user: Caller) -> None:
    headers = {"Connection": "upgrade", "Upgrade": "websocket"}
    lab.serve_http(lambda request: request.reply("", 101, headers), "socket.example.org")
    result = user.run("--allow", FILES, "--allow", "socket.example.org",
                      "--", "node", "-e", NODE)
    assert result.ok().stdout == GREETING + "failed\n101\n"
    assert "other.example.org" not in lab.dns.queries()


JAVA = """
class Get {
    public static void main(String[] urls) {
        for (String url : urls) {
            try (var in = new java.net.URL(url).openStream()) {
                in.transferTo(System.out);
            } catch (java.io.IOException error) {
                System.out.println("failed");
            }
        }
    }
}
"""


def test_a_java_client(lab: Lab, user: Caller) -> None:
    result = user.sh(f"cat >Get.java && java -XX:TieredStopAtLevel=1 Get.java {URL} "
                     "https://other.example.org/", "--allow", FILES, input=JAVA)
    assert result.ok().stdout == GREETING + "failed\n"
    assert "other.example.org" not in lab.dns.queries()
