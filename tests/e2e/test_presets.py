"""Real clients through the npm and github grants. tests/package_managers has more of them."""

import json

from probes.lab import Caller, Lab
from probes.lab.npm_registry import TOKEN, NpmRegistry
from probes.lab.servers import Request

WINDOW = "http://gatekeeper:8080/model/npm"


def test_npm_installs_locks_and_publishes(lab: Lab, user: Caller) -> None:
    registry = NpmRegistry(lab)
    script = """echo '{"name": "@lab/mine", "version": "1.0.0"}' >package.json
        npm install --no-audit left >&2 && npm publish >&2 && cat package-lock.json"""
    lock = user.sh(script, "--grant", "npm", env={"NPM_TOKEN": TOKEN}).json()
    assert lock["packages"]["node_modules/@lab/right"]["resolved"].startswith(registry.url)
    assert registry.published == ["@lab/mine"]


def test_download_urls_lead_to_the_window_wherever_a_chunk_ends(lab: Lab, user: Caller) -> None:
    def document(base: str) -> list[object]:
        return [{"tarball": f"{base}/a/-/{n}.tgz", "readme": '"tarball": "é"' + "x" * n}
                for n in range(300)] + [
            "tarball", {"tarball": 1}, {"tarball": "https://npm.example.org/path2/a.tgz"},
            {"tarball": "https://other.example.org/path/a.tgz"}, {"tarball": f"{base}/last"}]

    def trickle(request: Request) -> None:
        text = json.dumps(document("https://npm.example.org/path")).replace("/", "\\/").encode()
        request.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\n"
                            b"transfer-encoding: chunked\r\n\r\n")
        for piece in [text[at:at + 97] for at in range(0, len(text), 97)] + [b""]:
            request.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))

    lab.serve_http(trickle, "npm.example.org")
    for version in ("--http1.1", "--http1.0"):
        result = user.run("--grant", "npm,upstream=https://npm.example.org/path", "--", "curl",
                          "-fsS", version, f"{WINDOW}/a", env={"NPM_TOKEN": TOKEN})
        assert result.json() == document(WINDOW)


def test_git_reaches_each_repository_in_each_spelling(lab: Lab, user: Caller) -> None:
    host = "git.example.org"
    names = ["me/repo.git", "me/repo-docs.git", "you/public.git"]
    for name in names:
        lab.web.add_repository(name, {"file": name + "\n"})
    starts = [f"https://{host}/", f"git@{host}:", f"ssh://git@{host}/", f"ssh://git@{host}:22/"]
    urls = [start + name for start in starts for name in [*names, "me/repo"]]
    script = "".join(f"git clone -q {url} {n} && cat {n}/file && " for n, url in enumerate(urls))
    script += "git -C 3 push -q origin HEAD:refs/heads/new"
    grant = f"github,upstream=https://{host},path=/me/repo.git"
    result = user.sh(script, "--grant", grant, "--allow", host, env={"GH_TOKEN": "dummy"})
    assert result.ok().stdout.split() == [*names, names[0]] * len(starts)
    for request in lab.web.requests():
        assert bool(request["authorization"]) == request["uri"].startswith("/me/repo.git/")

    whole = user.sh(f"git ls-remote ssh://git@{host}/you/public.git", "--grant",
                    f"github,upstream=https://{host}", env={"GH_TOKEN": "dummy"})
    assert "refs/heads/main" in whole.ok().stdout
