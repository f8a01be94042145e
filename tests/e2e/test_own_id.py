"""--own-id: every verb on a space whose files and processes the caller does not own."""

import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Iterator

import pytest

from probes.lab import TOOLS, Caller, Lab, archives, kernel, wait_for
from probes.lab.projects import Project, apply, diff, paths
from probes.lab.subids import FILES, lent_ids
from probes.peers.web import Site, start_dispatcher

CLOSE_EVERYTHING = "mkdir -p a/b ~/c; echo x >a/b/f; chmod 0 a/b/f a/b a ~/c; chmod 700 . ~"


@pytest.fixture
def ids(user: Caller) -> Iterator[tuple[range, range]]:
    with lent_ids(user) as ranges:
        yield ranges


def owner(path: Path) -> tuple[int, int]:
    return path.lstat().st_uid, path.lstat().st_gid


def refusal(user: Caller) -> str:
    error = user.spacerun("create", "--json", "--own-id").error
    assert error["code"] == "own_id_unavailable"
    return str(error["message"])


def test_without_a_range_it_is_refused(user: Caller) -> None:
    assert "/etc/subuid has none for labuser" in refusal(user)
    with lent_ids(user):
        FILES[1].write_text(f"labother:500000:10\nlabuser:{user.uid}:1\nlabuser:0:9\nlabuser:x:9\n")
        assert "/etc/subgid has none" in refusal(user)
    assert not user.state.exists()


@pytest.mark.usefixtures("ids")
def test_a_newuidmap_that_is_missing_or_fails_is_named(user: Caller) -> None:
    failed = user.host("setpriv", "--no-new-privs", user.program, "create", "--json", "--own-id")
    assert failed.error["code"] == "own_id_unavailable" and "no_new_privs" in failed.stderr
    kernel.mount("/dev/null", "/usr/bin/newuidmap", flags=kernel.MS_BIND)
    try:
        assert "newuidmap, which is not installed" in refusal(user)
    finally:
        subprocess.run(["umount", "/usr/bin/newuidmap"], check=True)
    user.assert_nothing_left()


def test_a_used_up_range_is_refused_until_a_space_goes(user: Caller) -> None:
    with lent_ids(user, 1):
        space = user.create("--own-id", "--no-start")
        assert "belongs to a space" in refusal(user)
        user.spacerun("rm", space.id).ok()
        user.run("--own-id", "true").ok()
    user.assert_nothing_left()


def test_root_has_an_id_of_its_own_anyway(root: Caller) -> None:
    assert root.create("--own-id").inspect()["hostId"] >= 0x70000000


def test_it_keeps_its_id_and_its_files(user: Caller, ids: tuple[range, range]) -> None:
    space = user.create("--policy", user.write("policy.json", '{"ownId": true}'))
    assert space.sh("id -u; echo kept >f; echo out >/dev/stdout").ok().stdout == "1000\nout\n"
    uid, gid = owner(space.folder / "work/f")
    assert uid == space.inspect()["hostId"] and uid in ids[0] and gid in ids[1]
    assert user.create().inspect()["hostId"] is None
    for verb in ("stop", "start", "restart", "verify"):
        user.spacerun(verb, space.id).ok()
    assert space.sh("cat f; touch g").ok().stdout == "kept\n"
    assert owner(space.folder / "work/g") == (uid, gid)
    assert user.spacerun("stats", "--json", space.id).json()[0]["memoryBytes"] > 0
    user.pty("exec", space.id, "--", "sh", "-c", "echo on-$(tty) >/dev/tty").expect("on-/dev/pts")
    assert user.spacerun("exec", "--target", "gatekeeper", space.id, "id", "-u").ok().stdout


@pytest.mark.usefixtures("ids")
def test_it_has_cgroups_a_network_and_a_grant(lab: Lab, delegated: Caller) -> None:
    space = delegated.create("--own-id", "-m", "32m", "--allow", "example.org", "--grant", "openai",
                             env={"OPENAI_API_KEY": "dummy"})
    assert space.inspect()["grade"] == "strong"
    assert "hello from the lab" in space.exec("curl", "-s", "https://example.org").ok().stdout
    settings = space.folder / "home/.spacerun/codex.toml"
    assert owner(settings) == owner(settings.parent) == owner(space.folder / "home")
    delegated.spacerun("verify", space.id).ok()
    delegated.spacerun("rm", "-f", space.id).ok()
    delegated.assert_nothing_left()


@pytest.mark.usefixtures("ids")
@pytest.mark.parametrize("stopped", [False, True])
def test_work_comes_home_as_the_callers(user: Caller, stopped: bool) -> None:
    project = Project.make(user)
    space = project.space("umask 077; echo new >new; chmod 700 . ..", "--own-id")
    if stopped:
        user.spacerun("stop", space.id).ok()
    assert user.spacerun("rm", space.id).returncode == 1
    assert paths(diff(space, "--json")) == paths(apply(space)) == ["new"]
    assert owner(project.path / "new") == (user.uid, user.uid)
    user.spacerun("stop", space.id).ok()
    user.spacerun("rm", space.id).ok()
    user.assert_nothing_left()


@pytest.mark.usefixtures("ids")
def test_cp_has_the_agents_rights_inside_and_the_callers_outside(user: Caller) -> None:
    space = user.create("--own-id")
    space.sh("chmod 700 .; echo closed >closed; chmod 0 closed").ok()
    user.write("in/sub/f", "x" * 3_000_000, 0o600)
    for place in ("in", "/tmp/in"):
        totals = user.spacerun("cp", "--json", "in", f"{space.id}:{place}").json()
        assert totals["bytes"] == 3_000_000
        space.sh(f"echo more >>{place}/sub/f").ok()
    user.spacerun("stop", space.id).ok()
    user.spacerun("cp", f"{space.id}:in", "out").ok()
    assert (user.home / "out/sub/f").read_text().endswith("xmore\n")
    assert owner(user.home / "out/sub/f") == (user.uid, user.uid)
    assert "Permission denied" in user.spacerun("cp", f"{space.id}:closed", ".").stderr
    assert user.spacerun("cp", "--json", f"{space.id}:no", ".").error["code"] == "path_not_found"
    assert user.spacerun("cp", f"{space.id}:in", "no/such/folder").returncode == 1


@pytest.mark.usefixtures("ids")
def test_the_dispatcher_reads_closed_tokens_at_once(user: Caller) -> None:
    sites = [Site(user.create("--own-id")) for _ in range(3)]
    for site in sites:
        site.space.sh("chmod -R go= ~").ok()
    dispatcher = start_dispatcher(user)
    with ThreadPoolExecutor(len(sites)) as pool:
        answers = pool.map(lambda site: dispatcher.ask(site.prefix + "/x").status, sites)
    assert list(answers) == [200] * len(sites)


@pytest.mark.usefixtures("ids")
def test_df_rm_and_prune_reach_closed_folders(user: Caller) -> None:
    kept, cut = user.create("--own-id"), user.create("--own-id")
    for space in (kept, cut):
        space.sh(f"head -c 3M /dev/zero >large; {CLOSE_EVERYTHING}").ok()
    assert all(each["bytes"] > 3 << 20 for each in user.spacerun("df", "--json").json()["spaces"])
    user.spacerun("stop", cut.id).ok()
    cut.folder.rename(user.state / "trash/cut")
    user.spacerun("prune").ok()
    user.spacerun("rm", "-f", kept.id).ok()
    user.sh(CLOSE_EVERYTHING, "--own-id").ok()
    user.assert_nothing_left()


@pytest.mark.usefixtures("ids")
def test_a_read_only_mount_in_a_closed_home_is_verified(user: Caller) -> None:
    file = user.write("private/file", "shown")
    file.parent.chmod(0o700)
    space = user.create("--own-id", "--ro", f"{file}:/home/space/deep/file")
    space.sh("chmod 700 ~ ~/deep").ok()
    user.spacerun("restart", space.id).ok()
    assert space.sh("cat ~/deep/file").ok().stdout == "shown"


@pytest.mark.usefixtures("ids")
def test_images_and_tools(user: Caller) -> None:
    key = "0123456789abcdef"
    image = archives.tar(*archives.busybox(), archives.file("secret", "of the image", 0o600))
    user.spacerun("image", "import", "-", "small", input=image).ok()
    fill = ["tools", "fill", "--own-id", key, "--description", "test", "--", "sh", "-c"]
    assert "status 1" in user.spacerun(*fill, "mkdir d; touch d/f; chmod 0 d; false").stderr
    assert not list(user.state.glob("drafts/*"))
    user.spacerun(*fill, "umask 077; mkdir d; echo tool >d/f").ok()
    assert {owner(path) for path in user.state.glob("tools/**/*")} == {(user.uid, user.uid)}
    shown = user.sh("cat /secret /opt/openchamber-tools/d/f", "--own-id", "--image", "small",
                    "--tools", key)
    assert shown.ok().stdout == "of the imagetool\n"
    user.spacerun("tools", "rm", key).ok()


@pytest.mark.usefixtures("ids")
@pytest.mark.parametrize("way", ["closed-folder", "open", "mapped", "in-flight", "undumpable"])
def test_its_disk_is_watched(user: Caller, way: str) -> None:
    result = user.run("--own-id", "--disk", "2m", "--ro", TOOLS, TOOLS / "hoard", way, "6", "50")
    assert result.returncode == 137 and "outgrew --disk" in result.stderr
    user.assert_nothing_left()


@pytest.mark.usefixtures("ids")
def test_what_git_wrote_past_the_limit_is_taken_back(user: Caller) -> None:
    space = Project.make(user).space("truncate -s 200M sparse", "--own-id", "--disk", "4m")
    user.spacerun("stop", space.id).ok()
    assert "--disk" in diff(space, "--json").error["message"]
    assert user.spacerun("df", "--json").json()["spacesBytes"] < 4 << 20


@pytest.mark.usefixtures("ids")
def test_it_dies_with_its_supervisor_and_with_its_run(user: Caller) -> None:
    space = user.create("--own-id", "--", "sleep", "600")
    os.kill(space.inspect()["pids"]["supervisor"], signal.SIGKILL)
    wait_for(lambda: not user.processes(), "the space to die")
    user.spacerun("rm", space.id).ok()
    run = user.popen("run", "--own-id", "sh", "-c", f"{CLOSE_EVERYTHING}; echo ready; sleep 600")
    assert run.stdout and run.stdout.readline() == b"ready\n"
    run.kill()
    user.assert_nothing_left()


def test_a_range_that_was_taken_back_starts_nothing_and_loses_nothing(user: Caller) -> None:
    with lent_ids(user):
        space = user.create("--own-id")
        space.sh("echo work >f").ok()
        user.spacerun("stop", space.id).ok()
    assert user.spacerun("start", "--json", space.id).error["code"] == "own_id_unavailable"
    user.spacerun("df").ok()
    with lent_ids(user):
        user.spacerun("start", space.id).ok()
        assert space.exec("cat", "f").ok().stdout == "work\n"


@pytest.mark.parametrize("other_range", ["", "labuser:500000:10\n"])
def test_each_verb_names_the_id_that_was_taken_back(user: Caller, other_range: str) -> None:
    with lent_ids(user):
        space = user.create("--own-id")
        space.sh("echo work >~/f").ok()
        user.spacerun("stop", space.id).ok()
        uid = space.inspect()["hostId"]
        FILES[0].write_text(other_range)
        for verb in (["start", space.id], ["cp", f"{space.id}:/home/space/f", "."],
                     ["rm", space.id], ["prune"]):
            said = user.spacerun(*verb).stderr
            assert "/etc/subuid" in said and f"--add-subuids {uid}-{uid} " in said, verb
    with lent_ids(user):
        user.spacerun("prune").ok()
    user.assert_nothing_left()
