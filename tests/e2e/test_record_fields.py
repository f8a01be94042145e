"""A field of the wrong type is damage, wherever in a record it is."""

import json
from typing import Any, Iterator

from probes.lab import Caller
from probes.lab.projects import Project

GRANT = "upstream=https://api.example.org,header=authorization"
OPTIONS = ["--name=it", "--label=a=b", "-e", "A=b", "--ro=/usr/share:/mnt/share", "-p28120",
           "--allow=a.example.org", "--allow-private=b.example.org", "--deny=c.example.org",
           "--ask", "--service=5432", "--max-tunnels=9", "--max-corridor=9", "--max-window=9",
           "--cpus=1", "--disk=1g", "--idle-stop=1h", "--require-grade=strong",
           "--grant=anthropic,env=HOME",
           f"--grant=id=f,{GRANT},user=me,file=/etc/hostname,methods=GET,path=/a",
           f"--grant=id=c,{GRANT},command=echo dummy"]
# What other verbs write.
MORE = {"throwaway": False, "readOnly": False, "heldByRun": True, "roPath": "/a", "host": "ssh://a",
        "hostGroup": 9, "ownId": False, "ownDisk": False, "tty": False,
        "image": {"id": "a", "name": "a", "root": "a", "env": {"A": "b"}},
        "tools": {"key": "a", "root": "a", "writable": False}}


def spoiled(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """The name of each field, and a copy in which that one has another type."""
    if name:
        yield name, 7 if isinstance(value, str) else "7"
    if isinstance(value, dict):
        for key in value:
            for field, other in spoiled(value[key], f"{name}.{key}".lstrip(".")):
                yield field, {**value, key: other}
    elif isinstance(value, list):
        for at in range(len(value)):
            for field, other in spoiled(value[at], f"{name}[{at}]"):
                yield field, [*value[:at], other, *value[at + 1:]]


def test_any_field_of_the_wrong_type_refuses_the_start(root: Caller) -> None:
    space = root.create("--project", Project.make(root).path, *OPTIONS, "--", "sleep", "600")
    root.spacerun("stop", "-t", "0", space.id).ok()
    file = space.folder / "record.json"
    whole = file.read_text()
    cases = list(spoiled({**json.loads(whole), **MORE}))
    assert len(cases) > 90
    for field, record in cases:
        file.write_text(json.dumps(record))
        error = root.spacerun("start", "--json", space.id).error
        assert error["code"] == "space_record_damaged" and f" {field} " in error["message"], field
    file.write_text(whole)
    root.spacerun("start", space.id).ok()


def test_such_a_space_can_be_stopped_and_loses_nothing(caller: Caller) -> None:
    space = Project.make(caller).space("echo work > new", "--name", "it", "--disk", "1g")
    file = space.folder / "record.json"
    whole = file.read_text()
    for wrong in ("1g", 1.5, -1, True):
        record = json.loads(whole)
        record["limits"]["diskBytes"] = wrong
        file.write_text(json.dumps(record))
        for verb in (["restart"], ["rm"]):
            assert "limits.diskBytes" in caller.spacerun(*verb, "--json", "it").error["message"]
    assert caller.spacerun("stop", "--json", "it").json()["stage"] == "signal-exit"
    caller.spacerun("prune").ok()
    file.write_text(whole)
    assert "+work" in caller.spacerun("diff", "it").ok().stdout
