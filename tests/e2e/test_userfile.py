"""--policy, --allow-file and --env-file give the clean file's result, or name the fault."""

import json
import re
from typing import Any, Callable

import pytest

from probes.lab import Caller, Lab

ALLOW = "git.example.org\n*.files.example.org\napi.example.org:8443\n"
ENV = "A=é 😀\nB=two\n"
POLICY = '{\n"allow": ["git.example.org"],\n"env": {"A": "é 😀"},\n"tmp-size": "64m"\n}\n'
SAVINGS: dict[str, Callable[[str], bytes]] = {
    "mark": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "notepad": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "no mark": lambda text: text.encode("utf-16-le"),
    "no last newline": lambda text: text.rstrip().encode(),
    "padded": lambda text: ("\n" + text.replace("\n", " \t\u00a0\n\n  ")).encode(),
    "old code page in a comment": lambda text: "# café\n".encode("cp1252") + text.encode(),
}


def recorded(user: Caller, *options: str) -> Any:
    record = json.loads((user.create("--no-start", *options).folder / "record.json").read_text())
    return {key: record[key] for key in ("env", "network", "limits", "ro", "publish")}


def from_file(user: Caller, flag: str, content: Any, *options: str) -> Any:
    return recorded(user, flag, str(user.write("settings/file", content)), *options)


@pytest.mark.parametrize("flag, text, options", [
    ("--allow-file", ALLOW, [word for name in ALLOW.split() for word in ("--allow", name)]),
    ("--env-file", ENV, ["-e", "A=é 😀", "-e", "B=two"]),
    ("--policy", POLICY, ["--allow", "git.example.org", "-e", "A=é 😀", "--tmp-size", "64m"]),
], ids=["allow", "env", "policy"])
def test_however_it_was_saved(user: Caller, flag: str, text: str, options: list[str]) -> None:
    expected = recorded(user, *options)
    for name, save in SAVINGS.items():
        assert from_file(user, flag, save(text)) == expected, name


def test_a_key_file_however_it_was_saved(lab: Lab, user: Caller) -> None:
    server = lab.serve_http(lambda request: request.reply(), "mock.example.org")
    savings = [save for name, save in SAVINGS.items() if "comment" not in name]
    grants = [f"--grant=id={n},upstream=https://mock.example.org,header=k,file="
              + str(user.write(f"key{n}", save("dummy\n"))) for n, save in enumerate(savings)]
    user.run(*grants, "--", "curl", f"http://gatekeeper:8080/model/[0-{len(grants) - 1}]").ok()
    assert [request.headers["k"] for request in server.requests] == ["dummy"] * len(grants)


def test_an_allow_file_as_people_type_it(user: Caller) -> None:
    text = ('# names\nGit.Example.ORG.  # the forge\n"https://a.example.org/", b.example.org;\n'
            "http://c.example.org\n; no.example.org\n// no.example.org\ngit.example.org\n")
    assert from_file(user, "--allow-file", text)["network"]["allow"] == [
        "git.example.org", "a.example.org", "b.example.org", "c.example.org:80"]
    assert from_file(user, "--allow-file", "")["network"] == recorded(user)["network"]


def test_an_env_file_as_people_type_it(user: Caller) -> None:
    user.env["INHERITED"] = "yes"
    text = ("export A=1\nB = two words # note\nC=x#y=z\nD='$a \\n \"'\nE=\"a\\n\\\"b\\q\" # note\n"
            "F=\"first\n# second\"\nG=\nH= # nothing\nINHERITED\n# I=no\nA=again\n")
    assert from_file(user, "--env-file", text, "-e", "G=flag")["env"] == {
        "A": "again", "B": "two words", "C": "x#y=z", "D": '$a \\n "', "E": 'a\n"b\\q',
        "F": "first\n# second", "G": "flag", "H": "", "INHERITED": "yes"}
    assert user.spacerun("exec", "--env-file", "settings/file", user.create().id, "printenv",
                         "B").ok().stdout == "two words\n"


def test_an_env_file_warns_where_compose_and_dotenv_differ(user: Caller) -> None:
    differing = {"A": "`hunter2 c`", "B": "${A}/hunter2", "C": "x#hunter2", "D": "$A"}
    text = "".join(f"{name}={value}\n" for name, value in differing.items())
    text += 'E="a\\tb"\nF="x\n$A"\n' + "G='${A}#`'\nH: a=b\nI=\"#\\n\" # $A\nJ=5$ # $A\nK=a: b\n"
    assert from_file(user, "--env-file", text)["env"] == {
        **differing, "E": "a\tb", "F": "x\n$A", "G": "${A}#`", "H": "a=b", "I": "#\n", "J": "5$",
        "K": "a: b"}
    said = user.run("--env-file", "settings/file", "--", "true").ok().stderr
    assert re.findall(r"settings/file, line (\d+)", said) == list("123456")
    assert "hunter2" not in said


def test_a_leading_dot_means_the_name_and_its_subdomains(user: Caller) -> None:
    both = ["*.example.org", "example.org"]
    assert from_file(user, "--allow-file", ".example.org,.b.org:22\n")["network"]["allow"] == [
        *both, "*.b.org:22", "b.org:22"]
    assert from_file(user, "--policy", '{"deny": [".example.org"]}')["network"]["deny"] == both


def test_a_policy_of_another_sandbox_gets_our_nearest_key(user: Caller) -> None:
    cases: list[tuple[Any, str, str]] = [
        ({"network": {"allowedDomains": ["a.org"]}}, "allowedDomains", "allow"),
        ({"network": {"deniedDomains": []}}, "deniedDomains", "deny"),
        ({"filesystem": {"denyRead": []}}, "filesystem", "ro"),
        ({"sandbox": {"enabled": True, "network": {"allowedDomains": []}}}, "sandbox", "allow"),
        ({"image": "debian", "forwardPorts": [80]}, "forwardPorts", "publish"),
        ({"containerEnv": {}}, "containerEnv", "env"),
        ({"alow": []}, "alow", "allow"), ({"pidLimit": 1}, "pidLimit", "pids-limit")]
    for settings, theirs, ours in cases:
        user.write("file", json.dumps(settings))
        message = user.spacerun("create", "--json", "--policy", "file").error["message"]
        assert f'unknown key "{theirs}"' in message and message.endswith(f'"{ours}"')


def test_a_policy_holds_every_kind_of_option_and_the_command_line_wins(user: Caller) -> None:
    user.write("settings/names", "a.example.org\n")
    user.write("names", "planted.example.org\n")
    token, tool = user.write("settings/token", "dummy"), user.write("tool/file", "").parent
    text = """{ // the team's policy
      "Network": "open", "proxyOnly": true, "clean": false, "pids_limit": 99, /* few */
      "allow-file": "names", "allow": "https://b.example.org/", "ro": ["~/tool"],
      "publish": [8000], "env": {"A": 1, "B": "// # kept"},
      "grant": [{"id": "m", "upstream": "https://api.example.org", "header": "k",
                 "file": "token"},],
    }"""
    overrides = ("--network", "allowlist", "-e", "A=2", "--allow", "c.example.org")
    assert from_file(user, "--policy", text, *overrides) == recorded(
        user, "--proxy-only", "--pids-limit", "99", "--allow", "a.example.org", "--allow",
        "b.example.org", "--ro", str(tool), "-p", "8000", "-e", "B=// # kept", "--grant",
        f"id=m,upstream=https://api.example.org,header=k,file={token}", *overrides)


FAULTS = [
    ("--allow-file", "a.example.org\r\n\r\n10.0.0.1\r\n", 3, "10.0.0.1"),
    ("--allow-file", "\n*\n", 2, "*"),
    ("--allow-file", "\n.com\n", 2, "too wide"),
    ("--allow-file", "a.example.org\n\0", 2, "NUL"),
    ("--allow-file", "a.example.org\nb".encode("utf-16") + b"\x00\xd8", 2, "UTF-16"),
    ("--env-file", 'A="x\ny"\nmy hunter2\n', 3, "NAME=value"),
    ("--env-file", '\nA="hunter2\n', 2, "never closed"),
    ("--env-file", 'A="x"hunter2\n', 1, "closing quote"),
    ("--env-file", "A=1\nhunter2\n", 2, "no variable"),
    ("--env-file", b"A=hunter2\xe9\n", 1, "UTF-8"),
    ("--policy", "", 1, "empty"),
    ("--policy", "\nallow: a.example.org", 2, "JSON object"),
    ("--policy", '{"deny": [],\n"alow": []}', 2, 'unknown key "alow"'),
    ("--policy", '{"policy": "other"}', 1, "unknown key"),
    ("--policy", '{"deny": [],\n"deny": []}', 2, "duplicate"),
    ("--policy", '{"deny": [],\n"Deny": []}', 2, "second time"),
    ("--policy", '{"allow": [\n"a.example.org",\n"localhost"]}', 3, "localhost"),
    ("--policy", '{\n"memory": "lots"}', 2, "not a size"),
    ("--policy", '{\n"network": "closed"}', 2, "closed"),
    ("--policy", '{\n"pids-limit": "many"}', 2, "many"),
    ("--policy", '{"grant": [\n"id=m"]}', 2, "upstream"),
    ("--policy", '{\n"proxy-only": "false"}', 2, "true or false"),
    ("--policy", '{\n"deny": null}', 2, "deny"),
    ("--policy", '{"allow": ["a.example.org"]\n/* "deny": []}', 2, "expected"),
]


def test_a_fault_names_its_line_and_cause_and_creates_nothing(user: Caller) -> None:
    for flag, content, line, cause in FAULTS:
        assert isinstance(content, (str, bytes))
        user.write("file", content)
        result = user.run("--json", flag, "file", "--", "true")
        message = result.error["message"]
        assert message.startswith(f"file, line {line}: ") and cause in message, (content, message)
        assert result.returncode == 125 and "hunter2" not in result.stderr
    user.write("shut", "{}", 0)
    for path, cause in (("nothing", "No such file"), ("shut", "Permission denied"),
                        (".", "Is a directory"), ("/dev/zero", "limit of 1.0 MiB")):
        assert cause in user.spacerun("create", "--json", "--policy", path).error["message"]
    assert not user.state.exists()
