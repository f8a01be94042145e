"""The three ways to put spacerun under the web server. tests/agents has the whole journey."""

import json
import re
import shutil

from test_remote import Remote, remote  # noqa: F401

from probes.lab import REPOSITORY, Caller, Lab
from tests.e2e.chamber import FILES, KEY, SPACES, Server, edited, install, package, serve_mirrors

HOST, DOCKER = f"{SPACES}/host.js", f"{SPACES}/places/docker.js"
DOCKER_IMPORT = "import { DOCKER_SSH_PLACE_ID, createDockerPlace } from './places/docker.js';\n"
PLACES = '["places"]\n'
OPENCODE = {
    "package.json": '{"name": "@opencode/cli", "version": "1.0.0", "bin": {"opencode": "run"}}',
    "postinstall.mjs": "",
    "run": "#!/bin/sh\ncurl -sSf http://gatekeeper:8080/model/anthropic/x >>notes.txt"}


def places(output: str) -> list[tuple[str, bool]]:
    return [(each["id"], each["available"]) for each in json.loads(output)["value"]]


def manuals_edit(lab: Lab) -> str:
    manual = (REPOSITORY / "docs/guide/web-server.md").read_text()
    snippet: str = re.findall(r"(?s)```js\n(.*?)```", manual)[0]
    return snippet.replace("/usr/local/", f"{lab.prefix}/")


def test_the_verb_and_the_bare_hook_take_dockers_seat(lab: Lab, delegated: Caller) -> None:
    programs = install(delegated).with_name("web-bin")
    plain = delegated.host("openchamber", "serve", input=PLACES)
    assert places(plain.stdout) == [("docker", False)]

    delegated.write(programs / "bun", "#!/bin/sh\necho Bun ignores the hook", 0o755)
    hook = {"NODE_OPTIONS": f"--import={lab.prefix}/share/spacerun/register.mjs"}
    for result in (delegated.spacerun("openchamber", input=PLACES),
                   delegated.host("openchamber", "serve", input=PLACES, env=hook)):
        assert places(result.ok().stdout) == [("spacerun", True)] and result.stderr == ""

    other = delegated.write("other.cjs",
                            "console.log(process.env.BUN_BINARY, require.main === module)")
    assert delegated.host("node", other, env=hook).ok().stdout == "undefined true\n"


def test_with_no_cgroup_from_an_odd_prefix(lab: Lab, user: Caller) -> None:
    install(user)
    prefix = user.home / 'a "b" #%20é'
    shutil.copytree(lab.prefix, prefix)
    result = user.host(prefix / "bin/spacerun", "openchamber", input=PLACES,
                       env={"NODE_OPTIONS": "--no-deprecation"}).ok()
    assert places(result.stdout) == [("spacerun", False)] and "--allow-basic" in result.stderr


def test_a_server_that_is_not_as_expected_does_not_start(lab: Lab, user: Caller) -> None:
    def refusal(*options: str) -> str:
        result = user.spacerun("openchamber", "--json", *options, input=PLACES)
        assert result.returncode > 0 and result.stdout == ""
        return json.dumps(result.error)

    assert "command_not_found" in refusal() and "id of its own" in refusal("--owner=x")
    servers = {
        "does not call createDockerPlace": edited(HOST, "places/docker.js", "places/box.js"),
        "no string SPACE_BASE_IMAGE": edited(DOCKER, "SPACE_BASE_IMAGE", "IMAGE"),
        "SPACE_SERVER_PORT is 27601": edited(f"{SPACES}/layout.js", "27600", "27601"),
        "no command after the image": edited(f"{SPACES}/hardening.js", "  image, ", ""),
        "errors.js": {name: FILES[name] for name in FILES if not name.endswith("errors.js")},
        "did not load spacerun's hook": {"bin/cli.js": "#!/bin/sh\necho 1.0.0"},
    }
    for number, (reason, files) in enumerate(servers.items()):
        install(user, files, f"web{number}")
        said = refusal()
        assert "server_unsupported" in said and reason in said

    # As in a runtime that has register(), but as a stub.
    stub = user.write("stub.cjs", "require('node:module').register = () => {}")
    install(user, folder="stubbed")
    result = user.spacerun("openchamber", env={"NODE_OPTIONS": f"--require={stub}"})
    assert result.returncode == 1 and "ignores Node's module hooks" in result.stderr

    # The files are in their places, but the server runs a bundle.
    install(user, {**FILES, "server/index.js": FILES[DOCKER] + "console.log('on Docker')"})
    result = user.spacerun("openchamber", "--allow-basic", input="")
    assert (result.returncode, result.stdout) == (1, "") and "cannot take Docker's" in result.stderr


def test_the_manuals_edit_as_printed(lab: Lab, root: Caller) -> None:
    install(root, edited(HOST, DOCKER_IMPORT, manuals_edit(lab)))
    assert places(root.host("openchamber", "serve", input=PLACES).stdout) == [("spacerun", True)]


def test_the_servers_own_recipe_fills_the_tools(lab: Lab, user: Caller) -> None:
    edit = manuals_edit(lab).replace(".url)", ".url, { image: null, allowBasic: true })")
    install(user, edited(HOST, DOCKER_IMPORT, edit))
    serve_mirrors(lab, package(OPENCODE))
    model = lab.serve_http(lambda call: call.reply("edited by the agent\n"), "api.anthropic.com")
    server = Server(user, "openchamber", "serve")
    assert server.do_a_task({})[0] == ["preparing_tools", "creating"]
    assert [each.headers["x-api-key"] for each in model.requests] == [KEY]
    server.close()
    user.assert_nothing_left()


def test_the_servers_other_machine(remote: Remote) -> None:  # noqa: F811
    install(remote.near)
    result = remote.near.spacerun("openchamber", "--allow-basic", "serve", "--machine", remote.url,
                                  input=PLACES).ok()
    assert places(result.stdout) == [("spacerun", True), ("docker-ssh", True)]
    assert "ssh://" + result.json()["value"][1]["machine"] == remote.url
    assert (remote.far.state / "format").exists()
    refused = remote("openchamber", "--json")
    assert refused.returncode == 2 and "does not take --host" in refused.error["message"]
