"""snapshot, fork, rollback, and diff between spaces."""

import fcntl
import json
import os
import random
import signal
import subprocess
from pathlib import Path

import pytest

from probes.lab import Caller, Space, wait_for
from probes.lab.archives import busybox, file, folder, tar
from probes.lab.projects import Project, apply, diff, outcome, paths, small_disk, sync
from probes.lab.subids import lent_ids
from probes.lab.terminal import Screen

# All that a program can tell of the work and the home, but for inode numbers and folders' times.
DESCRIBE = """
import hashlib, json, os, stat
seen = {}
def visit(path, name):
    found = os.lstat(path)
    what = [found.st_mode]
    if stat.S_ISLNK(found.st_mode): what += [os.readlink(path)]
    elif stat.S_ISREG(found.st_mode) and found.st_mode & 0o400:
        what += [found.st_mtime_ns, hashlib.md5(open(path, "rb").read()).hexdigest(),
                 {key: os.getxattr(path, key).hex() for key in os.listxattr(path)}]
    elif stat.S_ISDIR(found.st_mode) and found.st_mode & 0o400:
        for entry in os.listdir(path): visit(f"{path}/{entry}", f"{name}/{entry}")
    seen[name] = what
visit(".", "work"); visit("/home/space", "home")
print(json.dumps(seen))
"""
# Random steps among few names, so that they meet: a file becomes a folder, and comes back.
SHUFFLE = """
import os, random, shutil, sys
random.seed(sys.argv[1])
def pick(): return "/".join([random.choice([".", ".", "/home/space"]),
                             *random.choices("abc", k=random.randint(1, 3))])
def write(path, how):
    with open(path, how) as out: out.write(random.randbytes(random.choice([0, 9, 70000])))
def rename(path):
    other = pick()
    try: os.rename(path, other)
    except OSError as error: assert error.errno != 18 or path[0] != other[0], (path, other)
steps = [lambda path: write(path, "wb"), lambda path: write(path, "ab"), os.makedirs, os.makedirs,
         os.unlink, shutil.rmtree, rename, rename, lambda path: os.symlink("x", path),
         lambda path: os.path.isfile(path) and os.chmod(path, random.choice([0o444, 0o755])),
         lambda path: os.path.isfile(path) and os.setxattr(path, "user.k", random.randbytes(2))]
for _ in range(random.choice([2, 10, 60])):
    try: random.choice(steps)(pick())
    except OSError: pass
"""


def describe(space: Space) -> dict[str, object]:
    return json.loads(space.exec("python3", "-c", DESCRIBE).ok().stdout)


def snapshot(space: Space, *name: str) -> str:
    return space.caller.spacerun("snapshot", space.id, *name).ok().stdout.strip()


def fork(space: Space, *options: str) -> Space:
    made = space.caller.spacerun("fork", *options, space.id).ok()
    return Space(space.caller, made.stdout.strip())


def rollback(space: Space, to: str) -> dict[str, dict[str, int]]:
    return space.caller.spacerun("rollback", "--json", "-t", "0", space.id, to).ok().json()


def layers_of(space: Space) -> list[str]:
    return json.loads((space.folder / "record.json").read_text()).get("shared", [])


def shuffle(space: Space, seed: int, rounds: int) -> None:
    choose, kept = random.Random(seed), []
    for step in range(rounds):
        space.exec("python3", "-c", SHUFFLE, f"{seed}.{step}").ok()
        kept.append((space, snapshot(space), describe(space)))
        if choose.random() < 0.5:
            owner, number, then = choose.choice(kept[-3:])
            if choose.random() < 0.5:
                rollback(space := owner, number)
            else:
                space = fork(owner, "--from", number)
            assert describe(space) == then, (seed, step)
            assert len(layers_of(space)) <= 8
    for owner, number, then in choose.sample(kept, 3):
        assert describe(fork(owner, "--from", number)) == then, (seed, number)


def test_every_snapshot_gives_back_what_was_there(caller: Caller) -> None:
    shuffle(caller.create(), int(os.environ.get("LAB_SEED", caller.uid)),
            int(os.environ.get("LAB_SEQUENCES", 14)))
    caller.spacerun("rm", "-f", *caller.spacerun("list", "-q").stdout.split()).ok()
    assert caller.spacerun("df", "--json").json()["layers"] == []
    caller.assert_nothing_left()


def test_a_space_that_cannot_share_gets_copies(user: Caller) -> None:
    with lent_ids(user):
        space = user.create("--own-id")
        shuffle(space, 1, 5)
        other = fork(space)
        assert layers_of(other) == [] and other.inspect()["hostId"] != space.inspect()["hostId"]
        user.spacerun("rm", "-f", *user.spacerun("list", "-q").stdout.split()).ok()


def test_a_copy_of_an_images_folder_shows_no_trace_of_a_deleted_file(user: Caller) -> None:
    with lent_ids(user):
        user.spacerun("image", "import", "-", "small",
                      input=tar(*busybox(), folder("srv/data", 0o777))).ok()
        space = user.create("--own-id", "--image", "small")
        space.sh("cd /srv/data; echo >gone; busybox seq 200000 >kept; busybox sleep 0.02").ok()
        user.spacerun("stop", "-t", "0", space.id).ok()
        snapshot(space)
        user.spacerun("start", space.id).ok()
        space.sh("rm /srv/data/gone").ok()
        assert fork(space).sh("ls /srv/data").stdout == "kept\n"
        user.spacerun("rm", "-f", *user.spacerun("list", "-q").stdout.split()).ok()


def test_a_file_that_came_and_went_stays_gone(user: Caller) -> None:
    space = user.create()
    for step in ("head -c 1M /dev/zero >kept; sleep 0.02", "touch passing", "rm passing"):
        space.sh(step).ok()
        snapshot(space)
    assert fork(space, "--from", "3").sh("ls").stdout == "kept\n"


def test_layers_go_with_their_last_user_after_a_merge(user: Caller) -> None:
    space = user.create()
    for number in range(7):
        space.sh(f"echo >{number}").ok()
        rollback(space, snapshot(space))
        user.spacerun("snapshot", "rm", space.id, "1", "2").ok()
    assert space.sh("ls").stdout.split() == list("0123456")
    assert {each["name"] for each in user.spacerun("df", "--json").json()["layers"]} == set(
        layers_of(space))


def test_a_venv_and_a_build_folder_work_in_a_fork(user: Caller) -> None:
    space = user.create()
    space.sh("""set -e; python3 -m venv --without-pip env; mkdir build lib
        echo $PWD/lib >$(echo env/lib/*/site-packages)/lib.pth; echo 'word = 1' >lib/mine.py
        printf '#!%s\\nimport mine; print(mine.word)' $PWD/env/bin/python >env/bin/tool
        chmod +x env/bin/tool; echo 'int main(void) { return 3; }' >main.c
        printf 'it: %s\\n\\tcc -o it $<' $PWD/main.c >build/Makefile; make -C build""").ok()
    assert fork(space).sh("""set -e; . env/bin/activate; make -qC build; build/it || echo $?
        echo 'word = 22' >lib/mine.py; tool; sed -i s/3/4/ main.c; make -sC build
        build/it || echo $?""").ok().stdout.split() == ["3", "22", "4"]
    assert space.sh("env/bin/tool; build/it; echo $?").stdout.split() == ["1", "3"]


@pytest.mark.parametrize("removal, code", [(["snapshot", "rm", "it", "1"], "snapshot_not_found"),
                                           (["rm", "-f", "it"], "space_not_found")])
def test_a_removal_during_a_fork_leaves_no_half_of_one(user: Caller, removal: list[str],
                                                       code: str) -> None:
    space = Project.make(user).space("echo work >new", "--name", "it")
    snapshot(space)
    trash = os.open(user.state / "trash", os.O_RDONLY)
    fcntl.flock(trash, fcntl.LOCK_EX)
    forking = user.popen("fork", "--json", "--from", "1", "it")
    wait_for(lambda: any(" -> FLOCK " in line and f":{os.fstat(trash).st_ino} " in line
                         for line in Path("/proc/locks").read_text().splitlines()), "the fork")
    forking.send_signal(signal.SIGSTOP)
    wait_for(lambda: ") T " in Path(f"/proc/{forking.pid}/stat").read_text(), "its pause")
    os.close(trash)
    removing = user.popen(*removal)
    wait_for(lambda: not (space.folder / "snapshots/1").exists(), "the removal")
    forking.send_signal(signal.SIGCONT)
    assert code.encode() in forking.communicate(timeout=30)[1] and removing.wait(30) == 0
    assert set(user.spacerun("list", "-q").stdout.split()) <= {space.id}


def test_odd_files_survive_and_take_no_more_room(user: Caller) -> None:
    space = user.create()
    space.sh("""set -e; truncate -s 50G sparse; echo end >>sparse; head -c 2M /dev/urandom >one
        for i in $(seq 50); do ln one twin$i; done; mkfifo fifo; echo x >"$(printf 'a\\377\\nb')"
        mkdir shut; echo secret >shut/file; chmod 0 shut/file shut; echo s >suid; chmod 4755 suid
        python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind("socket")'""").ok()
    assert fork(space).sh("""set -e; stat -c '%s %a %h' sparse one suid; tail -c 4 sparse; cat a?*b
        test -p fifo; test ! -e socket; stat -c %a shut; chmod 700 shut shut/file
        cat shut/file""").ok().stdout.splitlines() == [
            "53687091204 644 1", "2097152 644 51", "2 4755 1", "end", "x", "0", "secret"]
    assert user.spacerun("df", "--json").json()["layersBytes"] < 3 << 20


def test_a_running_space_is_caught_at_one_instant_and_goes_on(caller: Caller) -> None:
    space = caller.create("--", "python3", "-c", """
import itertools, mmap, os
with open("mapped", "w+b") as file:
    file.truncate(8); memory = mmap.mmap(file.fileno(), 8)
for i in range(300): open(f"middle{i}", "w").close()
for number in itertools.count():
    memory[:] = b"%8d" % number
    for name in "az":
        with open("next", "w") as file: file.write(str(number))
        os.rename("next", name)""")
    wait_for(lambda: space.exec("test", "-e", "z").returncode == 0, "the first round")
    last = -1
    for _ in range(3):
        other = Space(caller, caller.spacerun("fork", space.id, "sleep", "60").ok().stdout.strip())
        mapped, first, second = (int(other.exec("cat", name).stdout) for name in ("mapped", *"az"))
        assert last < second <= first <= mapped <= second + 1
        last = second


def test_a_shell_does_not_see_its_job_paused(user: Caller) -> None:
    space, screen = user.create(), Screen(user, user.home)
    screen.type(f"spacerun exec {space.id} bash --norc -ic 'sh -c \"echo up; cat\"; echo end $?'")
    screen.expect("^up$")
    for _ in range(5):
        snapshot(space)
    screen.press("C-d")
    assert "Stopped" not in screen.expect("^end 0$")


def test_forks_have_the_paths_and_policy_and_outlive_their_parent(caller: Caller) -> None:
    project = Project.make(caller)
    space = project.space("echo 31 >>a.txt; echo $PWD >made.log; echo h >~/h", "--allow",
                          "example.org", "-e", "A=b")
    made = caller.spacerun("fork", "-n", "2", space.id, "--name", "try", "--", "sh", "-c",
                           "echo $SPACERUN_FORK$A >number; exec sleep 99").ok().stdout.split()
    caller.spacerun("rm", "-f", space.id).ok()
    caller.spacerun("prune").ok()
    project.sh("git gc -q --prune=now")
    for number, each in enumerate((Space(caller, id) for id in made), 1):
        wait_for(lambda: each.sh("cat number").stdout == f"{number}b\n", "its command")
        assert each.inspect()["name"] == f"try-{number}"
        each.sh(f"""set -e; test "$(cat made.log)" = "$(pwd -P)"; test -e /spaces/{each.id}/shop
            git mv src lib; curl -sS https://example.org/; cat ~/h""").ok()
        assert len(each.journal()) == 1
        assert paths(diff(each, "--json")) == ["a.txt", "lib/b.txt", "number", "src/b.txt"]
        caller.spacerun("verify", each.id).ok()
    assert paths(caller.spacerun("diff", "--json", "try-1", "try-2")) == ["number"]
    assert "-1b\n+2b" in caller.spacerun("diff", "try-1", "try-2", "--", "number").ok().stdout
    caller.spacerun("stop", "-t", "0", *made).ok()
    caller.spacerun("cp", f"try-1:/spaces/{made[0]}/shop/.gitignore", caller.home / "out").ok()
    caller.spacerun("cp", caller.home / "out", "try-1:/home/space/in").ok()
    assert outcome(caller.spacerun("rm", "--json", "try-2")) == "work_not_applied"
    assert outcome(apply(each)) == "ok" and (project.path / "number").read_text() == "2b\n"
    caller.spacerun("rm", "try-2").ok()
    caller.spacerun("rm", "-f", "try-1").ok()
    assert project.sh("git for-each-ref refs/spacerun") == ""
    caller.assert_nothing_left()


@pytest.mark.parametrize("making", ["git init -q; seq 1 >a; git add a; git commit -qma",
                                    "seq 1 >a"])
def test_a_rollback_can_be_undone_and_keeps_the_host_in_step(user: Caller, making: str) -> None:
    project = Project.make(user, making)
    space = project.space("echo good >b")
    snapshot(space, "good")
    space.sh("echo bad >c; rm b").ok()
    assert paths(diff(space, "--json", "--from", "good")) == ["b", "c"]
    assert outcome(apply(space)) == "ok"
    undo = rollback(space, "good")["undo"]["number"]
    assert outcome(apply(space, "--undo")) == "ok" and not (project.path / "c").exists()
    assert paths(diff(space, "--json")) == ["b"]
    rollback(space, str(undo))
    project.sh("echo mine >>a")
    assert outcome(sync(space)) == "ok" and space.sh("cat a c").stdout == "1\nmine\nbad\n"
    rollback(space, "good")
    assert paths(diff(space, "--json")) == ["b"] and outcome(apply(space)) == "ok"
    assert project.sh("cat a b") == "1\nmine\ngood\n"
    assert [each["id"] for each in user.spacerun("list", "--json").json()] == [space.id]


def test_the_root_of_a_space_with_sudo_goes_along(caller: Caller) -> None:
    caller.spacerun("image", "import", "-", "small",
                    input=tar(*busybox(), file("opt/old"), file("opt/dir/old"))).ok()
    space = caller.create("--image", "small", "--sudo", "-u", "root")
    space.sh("cd /opt; rm -r old dir; mkdir dir; echo >new; chown 7 new; echo >>/etc/hosts").ok()
    other = fork(space)
    other.sh("echo >/opt/newer; busybox nc gatekeeper 3128 </dev/null").ok()
    caller.spacerun("commit", other.id, "later").ok()
    script, shown = "cd /opt; find . | busybox sort; stat -c %u new", ". ./dir ./new ./newer 7"
    assert other.sh(script).stdout.split() == shown.split()
    assert caller.sh(script, "--image", "later", "--sudo", "-u0").stdout.split() == shown.split()


def test_names_and_their_mistakes(user: Caller) -> None:
    space = user.create()
    assert (snapshot(space, "first"), snapshot(space)) == ("1", "2")
    for words, code in ((("snapshot", space.id, "first"), "snapshot_failed"),
                        (("snapshot", space.id, "7"), "invalid_option"),
                        (("snapshot", space.id, "../x"), "invalid_option"),
                        (("rollback", space.id, "../snapshots/1"), "snapshot_not_found"),
                        (("fork", "--from", "3", space.id), "snapshot_not_found"),
                        (("fork", "-n", "0", space.id), "invalid_option"),
                        (("snapshot", "rm", space.id, "1", "3"), "snapshot_not_found")):
        assert outcome(user.spacerun(*words[:-1], "--json", words[-1])) == code, words
    user.spacerun("snapshot", "rm", space.id, "first").ok()
    listed = user.spacerun("snapshot", "ls", "--json", space.id).json()
    assert [each["number"] for each in listed] == [2]
    left = user.mkdir(space.folder / "files.next")  # by a rollback that was killed
    assert user.spacerun("prune").ok() and not left.exists()
    space.sh("mkdir -p $(printf 'd/%.0s' $(seq 600))").ok()
    assert "500 folders deep" in user.spacerun("snapshot", space.id).stderr


def test_a_full_disk_leaves_the_state_as_it_was(user: Caller) -> None:
    with small_disk(user, "12m") as disk:
        user.env["SPACERUN_HOME"] = str(disk / "state")
        space = user.create()
        space.sh("echo 1 >small").ok()
        snapshot(space)
        space.sh("head -c 7M /dev/urandom >large").ok()
        before = describe(space)
        for words in (("snapshot",), ("fork",), ("rollback", "-t", "0")):
            result = user.spacerun(*words, "--json", space.id, *["1"] * (len(words) > 1))
            assert outcome(result) == "store_write_failed"
        user.spacerun("start", space.id).ok()
        assert describe(space) == before
        assert subprocess.check_output(["ls", "-A", disk / "state/drafts"]) == b""
        user.spacerun("rm", "-f", space.id).ok()


def test_a_fork_publishes_no_port_and_its_disk_limit_counts_only_its_changes(user: Caller) -> None:
    space = user.create("-p", "18123:80", "--disk", "8m")
    space.sh("head -c 6M /dev/urandom >shared").ok()
    other = fork(space)
    assert [user.spacerun("port", each.id).ok().stdout.count("18123")
            for each in (space, other)] == [1, 0]
    other.sh("head -c 6M /dev/urandom >own").ok()
    user.spacerun("stop", "-t", "0", other.id).ok()
    user.spacerun("start", other.id).ok()
    assert other.sh("cat shared own | wc -c").ok().stdout == f"{12 << 20}\n"
    other.sh("head -c 6M /dev/urandom >more")
    wait_for(lambda: other.inspect()["stopReason"] == "disk", "the stop", 120)


def test_check_says_when_forks_are_copies(user: Caller) -> None:
    assert user.spacerun("check", "--json").json()["features"]["sharedLayers"]
    with small_disk(user, "12m", "ramfs") as disk:
        user.env["SPACERUN_HOME"] = str(disk / "state")
        report = user.spacerun("check", "--json").json()
        assert not report["features"]["sharedLayers"] and "copy all files" in str(report["advice"])
        space = user.create()
        shuffle(space, 2, 3)
        assert fork(space).sh("stat -fc %T .").ok().stdout == "ramfs\n"
        user.spacerun("rm", "-f", *user.spacerun("list", "-q").stdout.split()).ok()
