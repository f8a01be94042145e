"""--host, against a real sshd. The far machine is an account with no access to the near home."""

import fcntl
import json
import os
import random
import signal
import struct
import subprocess
import termios
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Iterator

import pytest
from test_terminal import BASH, exercise_job_control, usual_modes

from probes.lab import Caller, Lab, Result, wait_for
from probes.lab.kernel import AnyPath
from probes.lab.remote import SSH_CONFIG, serve_ssh

KEY = "dummy-key-0451"
GRANT = "id=m,upstream=https://api.example.org/v1,header=x-api-key"
USE_GRANT = ("curl", "-fsS", "http://gatekeeper:8080/model/m/x")


@dataclass
class Remote:
    near: Caller
    far: Caller
    url: str
    sshd: "subprocess.Popen[bytes]"
    log: Path

    def words(self, *arguments: AnyPath) -> list[AnyPath]:
        return ["--host", self.url, *arguments]

    def __call__(self, *arguments: AnyPath, **how: Any) -> Result:
        return self.near.spacerun(*self.words(*arguments), **how)

    def create(self, *arguments: AnyPath) -> str:
        return self("create", *arguments).ok().stdout.strip()

    def project(self) -> Path:
        folder = self.near.write("my app/file", "committed\n").parent
        self.near.host("sh", "-ec", "git init -q; git add -A; git config user.name Me; "
                       "git config user.email me@example.org; git commit -qm One; "
                       "git commit -q --allow-empty -m Two; echo new > untracked", cwd=folder).ok()
        return folder

    def spaces(self) -> list[Path]:
        return [*self.far.state.glob("spaces/*"), *self.near.state.glob("remote/*/spaces/*")]


@pytest.fixture
def remote(lab: Lab, user: Caller) -> Iterator[Remote]:
    with lab.caller("other") as far:
        user.home.chmod(0o700)
        far.write(".bashrc", "echo a log-in script prints this\n")
        yield Remote(user, far, *serve_ssh(lab, user, far))


def test_the_users_ssh_settings_hold(remote: Remote) -> None:
    calls = remote.near.write("calls", "")
    spy = remote.near.write("spy/ssh", f'#!/bin/sh\n/usr/bin/ssh -G "$@" >{calls}\n'
                            'exec /usr/bin/ssh "$@"\n', 0o755)
    path = {"PATH": f"{spy.parent}:{remote.near.env['PATH']}"}
    remote("list", env=path).ok()
    assert {"connecttimeout 20", "serveraliveinterval 15"} <= set(calls.read_text().split("\n"))
    own = ["connecttimeout 77", "serveraliveinterval 66", "controlpersist 55"]
    SSH_CONFIG.write_text("\n".join([*own, "StdinNull yes", SSH_CONFIG.read_text()]))
    remote("list", env=path).ok()
    assert set(own) <= set(calls.read_text().split("\n"))


def test_create_exec_code_in_apply_and_remove(remote: Remote) -> None:
    project = remote.project()
    id = remote.create("--name", "there")
    assert [each["id"] for each in remote("list", "--json").json()] == [id]
    assert remote.near.spacerun("list", "--json").json() == []
    assert remote("code-in", "there", project).ok().stdout == f"/spaces/{id}/my-app\n"
    work = remote("exec", id, "sh", "-c",
                  "cat untracked; git rev-list --count HEAD; echo b >> file")
    assert work.ok().stdout == "new\n2\n"

    remote("stop", id).ok()
    remote.near.host("sh", "-c", "echo later >untracked", cwd=project).ok()
    assert "M untracked" in remote("sync", id).ok().stdout
    shown = remote("diff", id).ok().stdout
    assert "+b" in shown and "untracked" not in shown
    assert remote("rm", "--json", id).error["code"] == "work_not_applied"
    assert remote.far.spacerun("rm", "--json", id).error["code"] == "work_not_applied"
    assert remote.far.spacerun("apply", "--json", id).error["code"] == "project_elsewhere"
    assert remote("snapshot", "--json", id).error["code"] == "project_elsewhere"
    remote("apply", id).ok()
    assert (project / "file").read_text() == "committed\nb\n"
    assert remote("inspect", "--json", id).json()["state"] == "exited"
    remote("rm", id).ok()
    assert remote.spaces() == []
    assert "spacerun" not in remote.near.host("git", "for-each-ref", cwd=project).ok().stdout
    assert remote.log.read_text().count("Accepted publickey") == 1


def test_run_keeps_a_space_whose_project_changed(remote: Remote) -> None:
    project = remote.project()
    assert remote("run", "--project", project, "cat", "file").ok().stdout == "committed\n"
    assert remote.spaces() == []
    result = remote("run", "--project", ".", "sh", "-c", "echo x > made; exit 3", cwd=project)
    id = remote("list", "-q").ok().stdout.strip()
    assert result.returncode == 3 and f"--host {remote.url} apply {id}" in result.stderr
    remote("apply", "--branch", "work", id).ok()
    assert remote.near.host("git", "show", "work:made", cwd=project).ok().stdout == "x\n"
    assert remote("run", "--json", "--project", "nowhere").error["code"] == "project_folder_missing"


def test_include_and_refs_are_read_on_this_machine(remote: Remote) -> None:
    project = remote.project()
    remote.near.host("sh", "-ec", "echo .env >.git/info/exclude; echo dummy >.env; git branch side",
                     cwd=project).ok()
    options = ("--project", project, "--include=.env", "--refs=side")
    id = remote.create(*options)
    assert remote("exec", id, "sh", "-c", "git log side -0 && cat .env").ok().stdout == "dummy\n"
    assert remote("inspect", id).json()["include"] == [".env"]
    grant = f"--grant=id=m,upstream=https://api.example.org,header=a,file={project}/.env"
    assert remote("create", "--json", *options, grant).error["code"] == "invalid_grant"


def test_arguments_and_streams_arrive_unchanged(remote: Remote) -> None:
    id = remote.create("--name", "it's $HOME; `x`")
    words = ["", " ", "a b", "'", '"', "\\", "$(touch x)", "*", "~", "\n", "--", "-h", "%h",
             "\udcff"]
    printed = remote("exec", "it's $HOME; `x`", "printf", r"%s\0", *words).ok().stdout
    assert printed.split("\0")[:-1] == words

    data = random.Random(1).randbytes(6 << 20) + b"\n~.\n"
    result = remote("exec", id, "sh", "-c", "cat; echo said >&2; exit 255", input=data)
    assert (result.returncode, result.stderr) == (255, "said\n") and result.stdout_bytes == data
    script = f"spacerun --host {remote.url} list -q; cat"
    assert remote.near.host("sh", "-c", script, input="rest").ok().stdout == f"{id}\nrest"
    assert remote("list", "--json", "--owner", "another").json() == []
    missing = remote("exec", "--json", "nothing", "true")
    assert (missing.returncode, missing.error["code"]) == (125, "space_not_found")


def test_files_and_variables_are_this_machines(remote: Remote) -> None:
    remote.near.write("names", "git.example.org\r\n")
    remote.near.write("policy.json", '{"allowFile": "names", "env": {"A": "1"}}')
    remote.near.write("vars", "B=2\n")
    result = remote("run", "--policy", "policy.json", "--env-file", "vars", "-e", "C", "--journal",
                    "journal", "sh", "-c", "echo $A$B$C; curl -s https://git.example.org",
                    env={"C": "3"})
    assert result.ok().stdout == "123\nhello from the lab\n"
    assert json.loads((remote.near.home / "journal").read_text())["host"] == "git.example.org"


def test_a_secret_is_read_here_and_is_in_no_argument_or_file(lab: Lab, remote: Remote) -> None:
    def key_used(id: str) -> str:
        lab.web.forget_requests()
        remote("exec", id, *USE_GRANT).ok()
        return wait_for(lab.web.requests)[0]["x-api-key"]

    source = remote.near.write("token", KEY)
    ca = remote.near.write("ca.pem", lab.authority.path.read_text())
    id = remote.create("--grant", f"{GRANT},file=token,ca={ca},methods=GET+HEAD")
    assert key_used(id) == KEY
    exposed = [Path(f"/proc/{pid}/{name}") for name in ("cmdline", "environ")
               for pid in [*remote.near.processes(), *remote.far.processes()]]
    exposed += [*remote.far.state.rglob("*"), *remote.near.state.rglob("*")]
    assert subprocess.run(["grep", "-lsF", "-D", "skip", KEY, source, *exposed],
                          capture_output=True, text=True).stdout.split() == [str(source)]

    source.write_text("renewed")
    remote("restart", id).ok()
    assert key_used(id) == "renewed"
    remote("grant", id, f"{GRANT},env=NEXT", env={"NEXT": "third"}).ok()
    assert key_used(id) == "third"
    assert remote("restart", "--json", id).json()["grants"][0]["state"] == "needs-access"
    assert remote("create", "--json", "--grant", "anthropic").error["code"] == "secret_unavailable"
    remote("create", "--grant", "anthropic", env={"ANTHROPIC_API_KEY": KEY}).ok()


def test_more_commands_at_once_than_one_connection_carries(remote: Remote) -> None:
    remote.near.env["SPACERUN_HOME"] = str(remote.near.home / ("long" * 50))
    id = remote.far.create().id
    commands = []
    for _ in range(4):  # sshd turns away more than 10 log-ins at a time
        batch = [remote.near.popen(*remote.words("exec", id, "sh", "-c", "echo up; cat"))
                 for _ in range(4)]
        assert all(each.stdout and each.stdout.readline() == b"up\n" for each in batch)
        commands += batch
    assert [each.communicate(b"x", 60) for each in commands] == [(b"x", b"")] * 16


def test_a_workers_spec_is_read_here(remote: Remote) -> None:
    remote.near.write("spec.json", '{"workspaceId": "w", "kind": "skill"}'.encode("utf-16"))
    refusal = remote("worker", "--json", "--spec", "spec.json", "true")
    assert refusal.error["code"] == "skill_execution_reclassify"


def test_a_terminal(remote: Remote) -> None:
    terminal = remote.near.pty(*remote.words("run", "--project", remote.project(), *BASH))
    exercise_job_control(terminal)
    assert termios.tcgetattr(terminal.master) == usual_modes()


def test_a_signal_overtakes_unread_input_and_a_dead_caller_ends_its_run(remote: Remote) -> None:
    script = "trap 'exit 5' TERM; echo ready; sleep 600 & wait"
    with open("/dev/zero", "rb") as endless:
        for number, status in ((signal.SIGTERM, 5), (signal.SIGKILL, -signal.SIGKILL)):
            run = remote.near.popen(*remote.words("run", "sh", "-c", script), stdin=endless)
            assert run.stdout and run.stdout.readline() == b"ready\n"
            run.send_signal(number)
            assert run.wait(30) == status
            wait_for(lambda: not remote.spaces(), "the space to go")


def test_connect_logs_and_cp(remote: Remote) -> None:
    server = ("import socket; s = socket.create_server(('127.0.0.1', 27600)); "
              "print('up', flush=True); c = s.accept()[0]; "
              "c.sendall(c.makefile('rb').read().upper()); c.close(); s.accept()")
    id = remote.create("python3", "-S", "-c", server)
    follower = remote.near.popen(*remote.words("logs", "-f", id))
    assert follower.stdout and follower.stdout.readline() == b"up\n"
    assert remote("connect", id, input="quiet").ok().stdout == "QUIET"

    remote.near.write("tree/sub/file", "x" * 300_000)
    report = remote("cp", "--json", "tree", f"{id}:").json()
    assert report == {"files": 1, "bytes": 300_000, "skipped": 0}
    remote("cp", f"{id}:tree", "back").ok()
    remote.near.host("diff", "-r", "tree", "back").ok()
    for operands in ((f"{id}:nothing", "x"), ("nothing", f"{id}:x")):
        assert remote("cp", "--json", *operands).error["code"] == "path_not_found"
    remote("stop", id).ok()
    assert follower.wait(30) == 0


def test_a_machine_that_does_not_answer_is_an_error(remote: Remote) -> None:
    def code(url: str) -> str:
        result = remote.near.spacerun("--host", url, "list", "--json")
        assert result.returncode != 0 and result.stdout == ""
        return str(result.error["code"])

    assert code("ssh://box:2223") == code("ssh://nobody@box:2222") == "host_unreachable"
    assert code(f"{remote.url}/no/such/spacerun") == "host_incompatible"
    for url in ("box", "ssh://", "ssh://-oProxyCommand=x", "ssh://a:b@box", "ssh://box:0",
                "ssh://a;b"):
        assert code(url) == "usage"

    run = remote.near.popen(*remote.words("run", "--json", "sh", "-c", "echo ready; cat"))
    assert run.stdout and run.stderr and run.stdout.readline() == b"ready\n"
    for pid, line in remote.far.processes().items():
        if line.startswith("sshd"):
            os.kill(pid, signal.SIGKILL)
    assert run.wait(30) == 125 and b"host_unreachable" in run.stderr.read()
    wait_for(lambda: not remote.spaces(), "the space to go")


# A stand-in for the far spacerun, which asks one question and prints the answer.
INQUISITIVE = """#!/usr/bin/python3
import os, struct, sys
def send(kind, body): os.write(1, struct.pack("<II", kind, len(body)) + body)
os.write(1, b"\\1spacerun wire 1")
send(10, open(sys.argv[0] + ".question", "rb").read())
kind = 0
while kind != 4:
    kind, length = struct.unpack("<II", sys.stdin.buffer.read(8))
    body = sys.stdin.buffer.read(length)
send(6, body)
send(11, bytes(4))
"""


def test_the_far_end_gets_only_what_the_command_called_for(remote: Remote) -> None:
    def answer(verb: list[str], **question: object) -> Any:
        remote.far.write("program.question", json.dumps(question))
        return remote.near.spacerun("--host", f"{remote.url}{program}", *verb).json()

    remote.near.env["KEY"] = KEY
    id = remote.create("--grant", f"{GRANT},env=KEY", "--project", remote.project(), "--name=mine")
    labels = remote("inspect", "--json", id).json()["labels"]
    program = remote.far.write("program", INQUISITIVE, 0o755)
    source, = remote.near.state.glob("remote/*/sources/*")
    name = f"SPACERUN_SENT_{source.name}"
    assert answer(["start", id], op="secret", name=name) == {"result": KEY}
    assert answer(["list"], op="secret", name=name) == {"result": None}
    for other in ("KEY", f"SPACERUN_SENT_../sources/{source.name}", "SPACERUN_SENT_" + "0" * 32):
        assert answer(["start", id], op="secret", name=other) == {"result": None}
    bring_in, apply = 0, 6
    for op, step in (("plan", None), ("step", bring_in), ("step", apply)):
        assert answer(["list"], op=op, step=step, labels=labels)["error"]["code"] == "remote_failed"

    # It cannot turn the user's `apply` on the repository of a space that they did not name.
    remote("exec", id, "sh", "-c", "echo planted > file").ok()
    for other in ("0123456789ab", "other"):
        remote.far.write("program.question", json.dumps({
            "op": "step", "step": apply, "labels": {**labels, "openchamber.space.name": other}}))
        result = remote.near.spacerun("--host", f"{remote.url}{program}", "apply", other)
        assert (remote.near.home / "my app/file").read_text() == "committed\n"
        assert "ended with status 0" in result.stderr
    for word in (id[:5], "mine"):
        assert "planted" in remote("diff", word).ok().stdout


# A stand-in for the far spacerun, whose whole output is a file.
REPLAYING = """#!/bin/sh
cat "$0.output"; cat > /dev/null
"""


def test_a_far_end_cannot_make_cp_write_outside_its_destination(remote: Remote) -> None:
    def piece(kind: int, body: bytes = b"") -> bytes:
        return struct.pack("<4I2q", kind, len(body), 0o755, 0, 0, 0) + body

    def copy(*entries: bytes) -> Result:
        stream = b"".join([piece(folder, b"../top"), *entries, piece(end)])
        remote.far.write("program.output", b"\1spacerun wire 1" + struct.pack("<II", 6, len(stream))
                         + stream + struct.pack("<III", 11, 4, 0))
        return remote.near.spacerun("--host", f"{remote.url}{program}", "cp", "s:x", "out/copy")

    folder, file, link, data, end = range(1, 6)
    program, out = remote.far.write("program", REPLAYING, 0o755), remote.near.mkdir("out")
    copy(piece(file, b"plain"), piece(end)).ok()
    for name in (b"../file", bytes(out / "file"), b"..", b"a\0b", b""):
        assert "nonsense" in copy(piece(file, name), piece(end)).stderr
    assert "nonsense" in copy(piece(folder, b".."), piece(file, b"file"), piece(end)).stderr
    assert "a link is in the way" in copy(piece(link, b"here"), piece(data, b"."),
                                          piece(folder, b"here"), piece(end)).stderr
    assert [path.name for path in out.iterdir()] == ["copy"]


def test_a_named_run_on_a_terminal_is_kept_there(remote: Remote) -> None:
    assert remote.near.pty(*remote.words("run", "--name", "a", "--rm", "true")).wait() == 0
    remote("run", "--name", "a", "true").ok()
    assert remote.spaces() == []
    terminal = remote.near.pty(*remote.words("run", "-n", "--name", "a", "touch", "file"))
    assert terminal.wait() == 0
    start, enter, remove = terminal.output.splitlines()[1:]
    second = remote.near.pty(*remote.words("run", "--name", "a", "true"))
    assert second.wait() == 125 and start in second.output
    steps = remote.near.host("sh", "-ec", f"{start} >&2; echo ls | {enter}; {remove} >&2")
    assert steps.ok().stdout == "file\n" and remote.spaces() == []


def test_n_leaves_the_input_here(remote: Remote) -> None:
    loop = (f"seq 3 | while read x; do spacerun --host {remote.url} exec -n {remote.create()} "
            "sh -c \"cat; echo got $x\"; done")
    assert remote.near.host("sh", "-c", loop).ok().stdout == "got 1\ngot 2\ngot 3\n"


def test_a_variable_is_on_no_command_line_at_either_end(remote: Remote) -> None:
    run = remote.near.popen(*remote.words("run", "--project", remote.project(), "-e", f"A={KEY}",
                                          "sh", "-c", "echo $A; read line"))
    assert run.stdout and run.stdout.readline().decode() == KEY + "\n"
    assert KEY not in str([remote.near.processes(), remote.far.processes()])


def test_a_space_that_is_woken_from_here_has_no_network(remote: Remote) -> None:
    id = remote.create("--project", remote.project(), "--allow", "files.example.org")
    fetch = ("exec", id, "curl", "-fs", "https://files.example.org/")
    remote(*fetch).ok()
    remote("stop", id).ok()
    with next(remote.near.state.glob(f"remote/*/spaces/{id}/transfer/lock")).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        diff = remote.near.popen(*remote.words("diff", id))
        wait_for(lambda: remote.far.spacerun("exec", id, "true").returncode == 0, "it to wake")
        assert remote(*fetch).returncode == 7
        assert remote("inspect", "--json", id).json()["network"]["domains"] == ["files.example.org"]
        allow = remote.far.popen("allow", id, "other.example.org")
        start = remote.far.popen("start", id)
        assert remote(*fetch).returncode == 7
    assert [each.wait(30) for each in (diff, allow, start)] == [0, 0, 0]
    remote(*fetch, "https://other.example.org/").ok()


def test_a_detached_command_outlives_the_link(remote: Remote) -> None:
    name = remote("run", "-dt", "--", *BASH).ok().stdout.strip()
    lost = remote.near.pty(*remote.words("attach", name))
    lost.expect("ready> ")
    lost.send("echo mark-$((1+1))\n")
    lost.expect("mark-2")
    os.kill(next(pid for pid, line in remote.near.processes().items() if line.startswith("ssh ")),
            signal.SIGKILL)
    lost.expect(r"\x1b\[\?1049l")
    assert lost.wait() == 125
    terminal = remote.near.pty(*remote.words("attach", name))
    terminal.expect("mark-2")
    terminal.open_prompt()
    terminal.expect("detach")
    terminal.send("d")
    assert terminal.wait() == 0
    assert f"spacerun --host {remote.url} attach" in terminal.output
    remote("kill", "-s", "USR1", name).ok()
    assert remote("wait", name).ok().stdout == "138\n"


def test_a_profile_is_read_here_and_a_cache_over_there(remote: Remote) -> None:
    entry = remote.far.write("warm/entry", "far\n")
    remote.near.spacerun("profile", "save", "mine", "-e", "WORD=near").ok()
    result = remote("run", "--profile", "mine", "--cache", f"{entry.parent}:/mnt/warm", "--",
                    "sh", "-ec", "echo $WORD >>/mnt/warm/entry; cat /mnt/warm/entry")
    assert result.ok().stdout == "far\nnear\n"
    assert entry.read_text() == "far\n"
