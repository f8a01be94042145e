"""/run, and the folders of an image that a space may write to."""

import contextlib
import json
import platform
import subprocess
from typing import Iterator, Sequence

import pytest

from probes.lab import Caller, Lab
from probes.lab.archives import Entry, Image, busybox, file, folder, hard_link, symlink, tar, tar_of
from probes.lab.subids import lent_ids
from probes.peers.controller import Controller, hello

TMPFS_CAN_BE_UPPER = tuple(map(int, platform.release().split(".")[:2])) >= (6, 6)

LOGIN = """set -e
    for path in /run /var/run /run/lock /var/lock /var/tmp "$XDG_RUNTIME_DIR"; do
        test ! -e $path/mine; touch $path/mine; rm $path/mine
    done
    touch /var/run/mine; ls /run/mine; stat -c '%n %a %u' "$XDG_RUNTIME_DIR" """
LOGIN_SHOWS = "/run/mine\n/run/user/1000 700 1000\n"

# As the official images have them, with what a Dockerfile that builds on one adds as root.
TOOLCHAINS = (
    folder("go", 0o1777), folder("go/bin", 0o1777), file("go/pkg/mod/cache/lock", "held\n"),
    file("usr/local/cargo/bin/rustup", "#!/bin/sh\necho rustup", 0o777, mtime=1000),
    hard_link("usr/local/cargo/bin/cargo", "usr/local/cargo/bin/rustup"),
    symlink("usr/local/cargo/bin/rustc", "rustup"), file("usr/local/cargo/registry/old/crate"),
    symlink("gems", "/usr/local/bundle"), folder("usr/local/bundle"),
    folder("srv/data", 0o777), folder("usr/local/go"))
VARIABLES = ["GOPATH=/go", "CARGO_HOME=/usr/local/cargo", "GEM_HOME=/gems", "GOROOT=/usr/local/go",
             "npm_config_cache=/var/cache/npm", "GOCACHE=off", "GOBIN=/bin/busybox/bin"]
BUILD = """set -e
    echo more >>/go/pkg/mod/cache/lock; chmod 600 /go/pkg/mod/cache/lock
    cd /usr/local/cargo; rm -r registry; mkdir registry
    for path in /go/pkg/mod registry /gems /srv/data /var/cache/npm; do touch $path/new; done
    for path in / /usr/local /usr/local/go /srv; do touch $path/new 2>&- && exit 1; done; true"""
BUILT = """cd /usr/local/cargo; cat /go/pkg/mod/cache/lock; bin/cargo; bin/rustc
    stat -c %Y bin/cargo; ls registry; ls /usr/local/bundle"""


def load(caller: Caller, *entries: Entry, env: Sequence[str] = ()) -> None:
    image = Image([tar(*busybox()), tar(*entries)], env)
    caller.spacerun("image", "import", "-", "it", input=tar_of(image.oci())).ok()


@contextlib.contextmanager
def state_with_no_upper_layer(caller: Caller) -> Iterator[None]:
    disk = caller.mkdir("disk")
    subprocess.run(["mount", "-t", "ramfs", "disk", disk], check=True)
    subprocess.run(["chown", str(caller.uid), disk], check=True)
    caller.env["SPACERUN_HOME"] = str(disk / "state")
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_run_is_writable_and_starts_empty(caller: Caller) -> None:
    note = caller.write("note", "hello")
    space = caller.create("--ro", f"{note}:/var/run/given/note")
    assert space.sh(LOGIN).ok().stdout == LOGIN_SHOWS
    caller.spacerun("restart", "-t", "0", space.id).ok()
    assert space.sh(LOGIN + "; cat /run/given/note").ok().stdout == LOGIN_SHOWS + "hello"


def test_run_starts_with_what_the_image_ships(caller: Caller) -> None:
    load(caller, folder("run/postgresql", 0o2777), file("run/app/seed", "seed\n"),
         folder("run/user/1000"), symlink("var/run", "../run"), folder("var/tmp", 0o1777))
    script = "; touch /var/run/postgresql/pid; echo more >>/run/app/seed; cat /run/app/seed"
    for _ in range(2):
        shown = caller.sh(LOGIN + script, "--image", "it").ok()
        assert shown.stdout == LOGIN_SHOWS + "seed\nmore\n"

    load(caller, folder("var/run/mysqld"), file("var/tmp/kept"), folder("var/tmp", 0o1777))
    caller.sh("touch /var/run/mysqld/pid /run/pid /var/tmp/new; rm /var/tmp/kept && ls /run/pid "
              "/var/run/mysqld/pid /var/tmp/new", "--image", "it").ok()


@pytest.mark.parametrize("entries", [
    [file("run/large", bytes(65 << 20))],
    [file("srv/large", bytes(65 << 20)), symlink("run", "/srv")]], ids=["folder", "link"])
def test_a_large_run_is_not_copied_into_memory(user: Caller, entries: list[Entry]) -> None:
    load(user, *entries)
    result = user.sh("df -k | awk '$6 ~ /run$/ && $3 > 1024'", "--image", "it").ok()
    assert result.stdout == "" and "run stays read-only: it holds over 64 MiB" in result.stderr


@pytest.mark.parametrize("kind, options, overlaid", [
    ("user", [], True), ("root", [], True), ("root", ["--disk", "64m"], True),
    ("user", ["--own-id"], False), ("user", [], False)])
def test_tool_homes_are_writable_and_kept(lab: Lab, kind: str, options: list[str],
                                          overlaid: bool) -> None:
    with lab.caller(kind) as caller, contextlib.ExitStack() as stack:
        if "--own-id" in options:
            stack.enter_context(lent_ids(caller))
        elif not overlaid:
            stack.enter_context(state_with_no_upper_layer(caller))
        load(caller, *TOOLCHAINS, env=VARIABLES)
        made = caller.spacerun("create", "--name", "it", "--image", "it", *options).ok()
        assert "read-only" not in made.stderr

        def sh(script: str) -> str:
            return caller.spacerun("exec", "it", "sh", "-c", script).ok().stdout

        sh(BUILD)
        caller.spacerun("restart", "-t", "0", "it").ok()
        assert sh(BUILT).split() == "held more rustup rustup 1000 new new".split()
        if not overlaid or TMPFS_CAN_BE_UPPER:
            assert ("overlay /go overlay rw,nosuid,nodev" in sh("cat /proc/mounts")) == overlaid
        caller.spacerun("verify", "it").ok()
        caller.spacerun("rm", "-f", "it").ok()
        assert not [*caller.state.glob("spaces/*"), *caller.state.glob("trash/*")]


def test_ro_goes_over_and_into_a_tool_home(user: Caller) -> None:
    load(user, *TOOLCHAINS, env=VARIABLES)
    given = user.write("given/note", "hello\n").parent
    script = "touch /go/new && cat /go/src/app/note && ls /usr/local && ! touch /go/src/app/new"
    shown = user.sh(script, "--image", "it", "--ro", f"{given}:/go/src/app", "--ro",
                    f"{given}:/usr/local")
    assert shown.ok().stdout == "hello\nnote\n"


def test_a_folder_that_stays_read_only_is_named(user: Caller) -> None:
    with state_with_no_upper_layer(user):
        load(user, file("go/large", bytes(3 << 20)), env=["GOPATH=/go"])
        result = user.sh("ls /go/large && ! touch /go/new", "--image", "it", "--disk", "4m").ok()
        assert "/go stays read-only: a copy of it would take over half of --disk" in result.stderr
        load(user, *(file(f"{name}/large", bytes(3 << 19)) for name in "abc"),
             env=["GOPATH=/a:/b:/c"])
        result = user.sh("touch /a/new && ls /c/large", "--image", "it", "--disk", "4m").ok()
        assert "/b stays read-only" in result.stderr
        load(user, *(folder(f"open/{number:02}", 0o777) for number in range(18)))
        result = user.sh("touch /open/15/new", "--image", "it").ok()
        assert "/open/16 and 1 more stay read-only" in result.stderr


def test_a_workers_component_may_lie_in_a_tool_home(user: Caller) -> None:
    load(user, file("go/hello", hello()), env=["GOPATH=/go"])
    controller = Controller(user, "--image", "it", "--", "cat", "/go/hello",
                            changes={"component.path": "/go/hello"})
    assert controller.finish()["code"] is None


def test_a_read_only_space_gets_none_of_it(user: Caller) -> None:
    load(user, *TOOLCHAINS, env=VARIABLES)
    space = user.create("--image", "it")
    user.spacerun("stop", "-t", "0", space.id).ok()
    record = space.folder / "record.json"
    record.write_text(json.dumps({**json.loads(record.read_text()), "readOnly": True}))
    user.spacerun("start", space.id).ok()
    space.sh('! touch /go/new && ! mkdir -p /run/new && test -z "$XDG_RUNTIME_DIR"').ok()
