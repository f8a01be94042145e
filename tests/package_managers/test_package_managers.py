"""Each real package manager installs from a private registry with nothing but `--grant npm`."""

import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from probes.lab import Caller, Lab
from probes.lab.npm_registry import TOKEN, NpmRegistry

INSTALLED = Path(__file__).parents[2] / "build/package-managers/node_modules"
INSIDE = "/opt/managers"


class Manager(NamedTuple):
    program: str
    lock: str
    frozen: str
    publish: str


MANAGERS = {
    "npm": Manager(shutil.which("npm") or "npm", "package-lock.json", "ci", "publish"),
    "pnpm-10": Manager(f"{INSIDE}/pnpm-10/bin/pnpm.cjs", "pnpm-lock.yaml",
                       "install --frozen-lockfile", "publish --no-git-checks"),
    "pnpm": Manager(f"{INSIDE}/@pnpm/exe.linux-*/pnpm", "pnpm-lock.yaml",
                    "install --frozen-lockfile", "publish --no-git-checks"),
    "yarn-classic": Manager(f"{INSIDE}/yarn/bin/yarn.js", "yarn.lock", "install --frozen-lockfile",
                            "publish --non-interactive"),
    "yarn-berry": Manager(f"{INSIDE}/@yarnpkg/cli-dist/bin/yarn.js", "yarn.lock",
                          "install --immutable", "npm publish"),
    "bun": Manager(f"{INSIDE}/@oven/bun-linux-*/bin/bun", "bun.lock", "install --frozen-lockfile",
                   "publish"),
}
PROJECT = ("mkdir app && cd app && echo '{\"name\": \"@lab/mine\", \"version\": \"1.0.0\", "
           "\"license\": \"MIT\", \"dependencies\": {\"left\": \"1.0.0\"}}' >package.json")


@pytest.mark.parametrize("host, path", [("registry.npmjs.org", ""), ("npm.example.org", "/a/npm")])
@pytest.mark.parametrize("name", MANAGERS)
def test_it_installs_locks_and_publishes(lab: Lab, user: Caller, name: str, host: str,
                                         path: str) -> None:
    registry, manager = NpmRegistry(lab, host, path), MANAGERS[name]

    def run(script: str, stdin: str = "") -> str:
        return user.sh(f"set -e; set -- {manager.program}; {PROJECT}; {script}",
                       "--ro", f"{INSTALLED}:{INSIDE}", "--grant", f"npm,upstream={registry.url}",
                       env={"NPM_TOKEN": TOKEN}, input=stdin, timeout=120).ok().stdout

    lock = run(f"$1 install >&2; cat {manager.lock}")
    assert "@lab/right" in lock and "gatekeeper" not in lock
    if name == "yarn-classic":  # as it writes them by default
        lock = lock.replace("registry.npmjs.org", "registry.yarnpkg.com")

    registry.server.requests.clear()
    assert run(f"cat >{manager.lock}; $1 {manager.frozen} >&2; $1 {manager.publish} >&2; "
               f"cat {manager.lock}", lock) == lock
    assert {"left-1.0.0.tgz", "right-1.0.0.tgz"} <= {
        request.path.split("/")[-1] for request in registry.server.requests}
    assert registry.published == ["@lab/mine"]


def test_yarn_1_hands_over_to_the_release_that_a_project_pins(lab: Lab, user: Caller) -> None:
    NpmRegistry(lab)
    classic, berry = MANAGERS["yarn-classic"].program, MANAGERS["yarn-berry"].program
    script = (f"{PROJECT} && echo 'yarnPath: {berry}' >.yarnrc.yml && {classic} install >&2 && "
              f"mkdir sub && cd sub && {classic} --version")
    result = user.sh(script, "--ro", f"{INSTALLED}:{INSIDE}", "--grant", "npm",
                     env={"NPM_TOKEN": TOKEN}, timeout=120)
    assert not result.ok().stdout.startswith("1.")
