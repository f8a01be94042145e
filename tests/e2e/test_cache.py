"""--cache and its presets. probes/caches.py has what a space cannot do with one."""

import os
import shutil
from typing import Any

from probes.lab import Caller
from probes.lab.archives import Image, busybox, folder, tar, tar_of
from probes.lab.subids import lent_ids


def places(caller: Caller, *options: str, **how: Any) -> dict[str, str]:
    made = caller.spacerun("create", "--no-start", "--json", *options, **how)
    return {cache["source"].removeprefix(f"{caller.home}/"): cache["target"]
            for cache in made.ok().json()["cache"] or []}


def test_changes_last_through_a_restart_and_the_loss_of_the_folder(caller: Caller) -> None:
    cache = caller.write("a cache,1/sub/old", "old\n", 0o600).parent.parent
    policy = caller.write("policy.json", '{"cache": "a cache,1:~/.cache/tool"}')
    space = caller.create("--policy", policy)
    assert space.inspect()["cache"] == [{"source": str(cache), "target": "/home/space/.cache/tool"}]
    space.sh("mkdir ~/.cache/other; cd ~/.cache/tool/sub; echo more >>old; echo new >new").ok()
    caller.spacerun("stop", "-t", "0", space.id).ok()
    caller.write(cache / "sub/later", "later\n")
    caller.spacerun("start", space.id).ok()
    assert space.sh("cat ~/.cache/tool/sub/*").ok().stdout == "later\nnew\nold\nmore\n"
    assert (cache / "sub/old").read_text() == "old\n"
    caller.spacerun("verify", space.id).ok()
    shutil.rmtree(cache)
    caller.spacerun("restart", "-t", "0", space.id).ok()
    assert space.sh("cat ~/.cache/tool/sub/*").ok().stdout.split() == ["new", "old", "more"]
    caller.spacerun("rm", "-f", space.id).ok()
    caller.assert_nothing_left()


def test_presets_follow_the_variables_on_both_sides(user: Caller) -> None:
    assert places(user, "--cache=@go", "--cache=@NPM") == {}
    for name in ("build", "path/pkg/mod", "xdg/pip", "rust/registry", "npm/_cacache"):
        user.mkdir(name)
    user.write(".config/go/env", f"GOCACHE={user.home}/build\nGOFLAGS=-mod=mod -trimpath\n")
    moved = {"GOPATH": f"{user.home}/path:/other", "XDG_CACHE_HOME": f"{user.home}/xdg",
             "CARGO_HOME": f"{user.home}/rust", "npm_config_cache": f"{user.home}/npm"}
    presets = ["--cache=@go", "--cache=@pip", "--cache=@cargo", "--cache=@npm", "--cache=@go"]
    assert places(user, *presets, "-e", "PIP_CACHE_DIR=/tmp/pip", env=moved) == {
        "build": "/home/space/.cache/go-build", "path/pkg/mod": f"{user.home}/path/pkg/mod",
        "xdg/pip": "/tmp/pip", "rust/registry": "/home/space/.cargo/registry",
        "npm/_cacache": "/home/space/.npm/_cacache"}
    assert user.sh("echo $GOMODCACHE $GOFLAGS", "--cache=@go", env=moved).ok().stdout.split() == [
        f"{user.home}/path/pkg/mod", "-trimpath"]


def test_a_preset_goes_where_an_image_keeps_it(caller: Caller) -> None:
    caller.write(".cargo/registry/crate", "crate\n")
    image = Image([tar(*busybox(), folder("usr/local/cargo"))], ["CARGO_HOME=/usr/local/cargo"])
    caller.spacerun("image", "import", "-", "rust", input=tar_of(image.oci())).ok()
    script = "cd $CARGO_HOME; touch lock registry/new && cat registry/crate"
    assert caller.sh(script, "--image", "rust", "--cache", "@cargo").ok().stdout == "crate\n"


def test_what_cannot_be_a_cache_is_named(user: Caller) -> None:
    cache, foreign = user.mkdir(".cache/pip"), user.mkdir("foreign")
    os.chown(foreign, 0, 0)
    cases: list[tuple[list[Any], str]] = [
        (["absent"], "--cache absent"), ([user.write("file", "")], "is not a folder"),
        ([f"{cache}:here"], "absolute path"), ([f"{cache}:/tmp"], "--cache cannot go to /tmp"),
        ([user.state.parent], "state folder"), ([foreign], "another user"), (["@og"], "@og"),
        ([cache, "--ro", cache], "both go to"), ([cache, "--own-id"], "--own-id"),
        ([cache, *(f"--cache={cache}:/mnt/{n}" for n in range(32))], "up to 32"),
    ]
    with lent_ids(user):
        for options, words in cases:
            error = user.spacerun("create", "--json", "--cache", *options).error
            assert error["code"] == "invalid_mount" and words in error["message"], options
        told = user.run("--own-id", "--cache", "@pip", "true").ok().stderr
        assert "--cache @pip goes without" in told and "--own-id" in told
    wide = user.run("--cache", "@pip", "true", env={"PIP_CACHE_DIR": str(user.home)})
    assert "holds your home folder" in wide.ok().stderr
    user.assert_nothing_left()
