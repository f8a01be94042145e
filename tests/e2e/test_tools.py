"""tools fill, list and rm, --tools, and the switch at a start."""

import json
from typing import Any

from probes.lab import Caller, Lab, wait_for
from probes.lab.archives import busybox, file, gzipped, tar
from probes.lab.authority import SYSTEM_BUNDLE
from probes.lab.caller import Result

KEY, NEXT_KEY = "0123456789abcdef", "fedcba9876543210"
VOLUME = "/opt/openchamber-tools"


def fill_words(key: str, script: str, *options: str) -> list[str]:
    return ["tools", "fill", "--json", key, "--description", "test, a=\"b\"", *options, "--",
            "sh", "-c", script]


def fill(caller: Caller, key: str, script: str, *options: str, **how: Any) -> Result:
    return caller.spacerun(*fill_words(key, script, *options), **how)


def fill_input(files: dict[str, str], key: str = KEY) -> str:
    sizes = [{"name": name, "bytes": len(text.encode())} for name, text in files.items()]
    return json.dumps({"key": key, "files": sizes}) + "\n" + "".join(files.values())


def keys(caller: Caller, *options: str) -> list[str]:
    return [each["key"] for each in caller.spacerun("tools", "list", "--json", *options).json()]


def assert_no_volume(caller: Caller) -> None:
    assert [*caller.state.glob("tools/open*"), *caller.state.glob("drafts/*")] == []
    caller.assert_nothing_left()


def test_a_filled_volume_is_on_the_path_of_a_space(lab: Lab, caller: Caller) -> None:
    url = lab.web.add_file("tool", "#!/bin/sh\necho fetched\n")
    script = (f"umask 077; echo noise; echo more >>sub/b; mkdir -p node_modules/.bin; "
              f"curl -sSo node_modules/.bin/tool {url} && chmod u+x node_modules/.bin/tool")
    files = fill_input({"package.json": "{\u00e9}\n", "empty": "", "sub/b": "b\n"})
    volume = fill(caller, KEY, script, "--allow", "files.example.org", input=files).json()
    assert volume["name"] == f"openchamber-tools-default-{KEY}"
    assert volume["description"] == 'test, a="b"' and volume["filled"] and not volume["reused"]
    seen = caller.sh(f"tool; cd {VOLUME}; cat package.json empty sub/b .filled", "--tools", KEY)
    assert seen.ok().stdout == f"fetched\n{{\u00e9}}\nb\nmore\n{KEY}"
    assert KEY in caller.spacerun("tools", "list").ok().stdout
    caller.assert_nothing_left()


def test_npm_fills_a_volume(lab: Lab, user: Caller) -> None:
    package = tar(file("package/package.json", '{"name":"hi","version":"1.0.0","bin":"hi.js"}'),
                  file("package/hi.js", "#!/usr/bin/env node\nconsole.log('hi')"))
    url = lab.web.add_file("hi.tgz", gzipped(package))
    fill(user, KEY, f"npm install --no-audit --no-update-notifier --cafile={SYSTEM_BUNDLE} {url}",
         "--allow", "files.example.org").ok()
    assert user.run("--tools", KEY, "--", "hi").ok().stdout == "hi\n"


def test_a_fill_runs_on_an_image(user: Caller) -> None:
    user.spacerun("image", "import", "-", "small", input=tar(*busybox())).ok()
    fill(user, KEY, "ls /bin/busybox >seen", "--image", "small").ok()
    seen = user.sh(f"cat {VOLUME}/seen", "--tools", KEY, "--image", "small")
    assert seen.ok().stdout == "/bin/busybox\n"


def test_concurrent_fills_run_the_command_once(lab: Lab, user: Caller) -> None:
    server = lab.serve_http(lambda request: request.reply("ok"), "count.example.org")
    words = fill_words(KEY, "curl -sS https://count.example.org/", "--allow", "count.example.org")
    fills = [user.popen(*words) for _ in range(3)]
    for each in fills:
        assert each.stdin
        each.stdin.close()
        each.stdin = None
    answers = [json.loads(each.communicate(timeout=60)[0]) for each in fills]
    assert sorted(answer["reused"] for answer in answers) == [False, True, True]
    assert len(server.requests) == 1


def test_a_failed_fill_leaves_nothing(caller: Caller) -> None:
    failed = fill(caller, KEY, f"printf {KEY} >.filled; mkdir -m 0 shut; "
                  "curl -s https://files.example.org/; echo why; exit 3")
    assert failed.error["code"] == "tools_fill_failed" and "status 3" in failed.error["message"]
    assert "why" in failed.stderr and "files.example.org" in failed.stderr and not failed.stdout
    assert "time" in fill(caller, KEY, "sleep 60", "--timeout", "100ms").error["message"]
    assert_no_volume(caller)


def test_a_killed_fill_is_never_used_and_the_next_one_works(user: Caller) -> None:
    filler = user.popen(*fill_words(KEY, "touch half; sleep 60"))
    assert filler.stdin
    filler.stdin.close()
    wait_for(lambda: any(user.state.glob("drafts/*/volume/root/half")), "the filler")
    assert user.run("--json", "--tools", KEY, "--", "true").error["code"] == "tools_not_found"
    filler.kill()
    user.assert_nothing_left()
    fill(user, KEY, "touch whole").ok()
    assert user.sh(f"ls {VOLUME}", "--tools", KEY).ok().stdout == "whole\n"
    assert list(user.state.glob("drafts/*")) == []


def test_the_filler_cannot_aim_the_marker_at_a_host_file(user: Caller) -> None:
    victim = user.write("victim", "private", 0o600)
    fill(user, KEY, f"ln -s {victim} .filled; ln -s {victim} other; chmod 0 .").ok()
    assert (victim.read_text(), victim.stat().st_mode & 0o777) == ("private", 0o600)
    assert user.sh(f"cat {VOLUME}/.filled", "--tools", KEY).ok().stdout == KEY


def test_the_input_may_be_laid_out_as_in_a_here_document(user: Caller) -> None:
    header = json.dumps({"key": KEY, "files": [{"name": "a", "bytes": 3}]}, indent=2)
    fill(user, KEY, "true", input=header + "\n\nbc\n").ok()
    assert user.sh(f"cat {VOLUME}/a", "--tools", KEY).ok().stdout == "\nbc"


def test_bad_input_is_refused(user: Caller) -> None:
    good = fill_input({"a": "abc"})
    inputs = ["not json\n", good[:-1], good + "x", fill_input({"a": "abc"}, NEXT_KEY),
              good.replace('"bytes": 3', '"bytes": -3'), fill_input({"a": "", "a/b": ""}),
              *(fill_input({name: ""}) for name in ("../a", "/a", "", "a//b", ".filled"))]
    for text in inputs:
        assert fill(user, KEY, "true", input=text).error["code"] == "invalid_tools_input", text
    assert fill(user, "ABC", "true").error["code"] == "invalid_tools_key"
    for description in ("", "two\nlines", "x" * 101):
        refusal = fill(user, KEY, "true", "--description", description).error
        assert refusal["code"] == "invalid_tools_description"
    assert fill(user, KEY, "true", "--project", ".").returncode == 2
    assert_no_volume(user)


def test_a_wrong_marker_means_refill_unless_the_volume_is_in_use(user: Caller) -> None:
    fill(user, KEY, "echo old >version").ok()
    space = user.create("--tools", KEY, "--no-start")
    marker, = user.state.glob("tools/*/root/.filled")
    marker.write_text(NEXT_KEY)
    assert fill(user, KEY, "true").error["code"] == "tools_marker_mismatch"
    assert user.run("--json", "--tools", KEY, "--", "true").error["code"] == "tools_marker_mismatch"
    user.spacerun("rm", space.id).ok()
    assert fill(user, KEY, "echo new >version").json()["reused"] is False
    assert user.sh(f"cat {VOLUME}/version", "--tools", KEY).ok().stdout == "new\n"


def test_tools_switch_at_a_start_and_unused_ones_are_pruned(user: Caller) -> None:
    fill(user, KEY, "echo old >version").ok()
    fill(user, NEXT_KEY, "echo new >version").ok()
    space = user.create("--tools", KEY)
    user.spacerun("start", "--tools", NEXT_KEY, space.id).ok()
    assert space.exec("cat", f"{VOLUME}/version").ok().stdout == "old\n"

    user.spacerun("stop", space.id).ok()
    assert user.spacerun("tools", "rm", "--json", KEY).error["code"] == "tools_in_use"
    user.spacerun("start", "--tools", NEXT_KEY, space.id).ok()
    assert space.exec("cat", f"{VOLUME}/version").ok().stdout == "new\n"
    user.spacerun("restart", "--tools", KEY, space.id).ok()
    user.spacerun("stop", space.id).ok()
    user.spacerun("prune").ok()
    assert keys(user) == [KEY]


def test_an_owner_sees_only_its_own_volumes(user: Caller) -> None:
    fill(user, KEY, "true", "--owner", "install-a").ok()
    assert keys(user, "--owner", "install") == []
    refusal = user.run("--json", "--owner", "install", "--tools", KEY, "--", "true").error
    assert refusal["code"] == "tools_not_found"
    assert user.spacerun("tools", "rm", "--json", "--owner", "install", KEY).json()["removed"] == []
    user.spacerun("prune", "--owner", "install").ok()
    assert keys(user, "--owner", "install-a") == [KEY]
    assert user.spacerun("list", "--json", "--owner", "install-a").json() == []
