"""--disk, of whichever kind the caller gets. Root gets the kernel's only in `make test-vm`."""

import pytest

from probes.lab import TOOLS, Caller, Space, wait_for
from probes.lab.keeper import in_guest
from probes.lab.projects import Project, apply, diff, paths, small_disk
from probes.peers.web import Site, start_dispatcher

UNDUMPABLE = """import ctypes, time
ctypes.CDLL(None).prctl(4, 0)
held = open("held", "w"), open("/home/space/held", "w")
time.sleep(600)"""


def kind_for(caller: Caller) -> str:
    return "kernel" if caller.uid == 0 and in_guest() else "watched"


def await_stop(space: Space) -> None:
    wait_for(lambda: space.inspect()["stopReason"] == "disk", "the stop", 120)


def test_inspect_names_the_kind_and_the_kernels_can_be_required(caller: Caller) -> None:
    made = caller.spacerun("create", "--json", "--disk", "1g", "--require-disk", "kernel")
    if kind_for(caller) == "kernel":
        made.ok()
    else:
        assert made.error["code"] == "limit_unenforceable"
        assert ("loop-control" if caller.uid == 0 else "only root") in made.error["message"]
        assert not caller.state.exists()
    assert caller.create().inspect()["diskKind"] is None
    space = caller.create("--disk", "1g", "--require-disk", "watched")
    assert space.inspect()["diskKind"] == kind_for(caller) and not space.inspect()["damaged"]
    caller.spacerun("verify", space.id).ok()


@pytest.mark.parametrize("options", ["--require-disk=kernel", "--disk=1g --require-disk=hard"])
def test_a_requirement_that_means_nothing_is_refused(user: Caller, options: str) -> None:
    assert user.spacerun("create", "--json", *options.split()).error["code"] == "invalid_option"


def test_no_work_is_lost_at_the_limit(caller: Caller) -> None:
    project = Project.make(caller)
    space = project.space("echo work >new", "--disk", "4m")
    space.sh("head -c 9M /dev/urandom >large")
    await_stop(space)
    for _ in range(3):
        assert paths(diff(space, "--json", "--stat")) == ["large", "new"]
    assert caller.spacerun("df", "--json").json()["spacesBytes"] > 4 << 20
    caller.spacerun("cp", f"{space.id}:large", "copy").ok()
    apply(space).ok()
    large = (project.path / "large").read_bytes()
    assert len(large) > 3 << 20 and large == (caller.home / "copy").read_bytes()
    caller.spacerun("start", space.id).ok()
    space.sh("rm -rf large .git; sleep 1; echo more >new").ok()
    assert space.inspect()["state"] == "running"
    caller.spacerun("rm", "-f", space.id).ok()
    caller.assert_nothing_left()


def test_work_that_git_has_no_room_for_is_kept(caller: Caller) -> None:
    space = Project.make(caller).space("echo work >new; truncate -s 200M sparse", "--disk", "4m")
    caller.spacerun("stop", space.id).ok()
    refused = diff(space)
    assert refused.returncode == 1
    assert "outgrew the space's --disk" in refused.stderr and f"cp {space.id}:" in refused.stderr
    assert caller.spacerun("rm", space.id).returncode == 1
    caller.spacerun("cp", f"{space.id}:new", "copy").ok()
    caller.spacerun("start", space.id).ok()
    space.sh("rm sparse; git fsck").ok()
    assert paths(apply(space)) == ["new"]


def test_work_comes_out_of_a_repository_on_another_mount(user: Caller) -> None:
    space = Project.make(user).space("echo work >new; mv .git ~/git; ln -s ~/git .git")
    user.spacerun("stop", space.id).ok()
    shown = diff(space, "--json")
    assert paths(shown) == ["new"] and "damaged" not in shown.stdout + shown.stderr


def test_a_size_that_takes_no_disk_is_not_limited(caller: Caller) -> None:
    """.NET does this to a memory file as it starts."""
    script = "import os; os.ftruncate(os.memfd_create('code'), 2 << 40)"
    caller.sh(f'python3 -c "{script}" && truncate -s 1G sparse', "--disk", "4m").ok()


def test_the_dispatcher_logs_in(caller: Caller) -> None:
    site = Site(caller.create("--disk", "64m"))
    assert start_dispatcher(caller).ask(site.prefix + "/x").status == 200


def test_tmp_and_posix_fallocate_work_as_without_it(caller: Caller) -> None:
    caller.sh("head -c 70M /dev/zero >/tmp/f && fallocate --posix -l 512K f && "
              "fallocate --punch-hole -l 4K f", "--disk", "1m").ok()


def test_what_others_write_is_not_held_against_a_space(user: Caller) -> None:
    space = user.create("--disk", "4m", "--ro", TOOLS, "--", TOOLS / "hoard", "open", "2", "600")
    closed = user.create("--disk", "4m", "--", "python3", "-c", UNDUMPABLE)
    wait_for((closed.folder / "home/held").exists, "the files to be open")
    user.write("elsewhere", bytes(32 << 20))
    space.sh("sleep 2").ok()
    assert space.inspect()["state"] == closed.inspect()["state"] == "running"


def test_git_says_why_it_failed_on_a_full_file_system(user: Caller) -> None:
    """On the kernel's disk, its words are what the hint goes by."""
    with small_disk(user, "16m") as disk:
        user.env["SPACERUN_HOME"] = str(disk / "state")
        space = Project.make(user).space("truncate -s 200M sparse")
        user.spacerun("stop", space.id).ok()
        refused = diff(space)
        assert refused.returncode == 1
        assert "Out of diskspace" in refused.stderr or "No space left" in refused.stderr
        user.spacerun("rm", "-f", space.id).ok()
