"""Starts each kind of confined process, and gives the pids by which the lab can look at them."""

from typing import Sequence

from .archives import file, tar
from .caller import Caller, Space
from .evidence import NotProven, Trial
from .kernel import AnyPath
from .waiting import eventually

Pids = dict[str, int]
Wrapper = Sequence[AnyPath]  # the command that starts spacerun


def _named(caller: Caller, start: str) -> list[int]:
    return [pid for pid, line in caller.processes().items() if line.startswith(start)]


def _create(trial: Trial, wrapper: Wrapper, *options: str) -> Space:
    caller = trial.caller
    made = caller.host(*wrapper, caller.program, "create", *trial.options, *options, timeout=120)
    return Space(caller, made.ok().stdout.strip())


def space_processes(trial: Trial, wrapper: Wrapper = (), *options: str) -> Pids:
    space = _create(trial, wrapper, *options)
    command = trial.caller.popen("exec", space.id, "sleep", "7002")
    eventually(lambda: _named(trial.caller, "sleep 7002") or command.poll() is not None)
    command_pid, = _named(trial.caller, "sleep 7002")
    return {"a command in a space": command_pid}


def gate_processes(trial: Trial, wrapper: Wrapper = ()) -> Pids:
    caller = trial.caller
    space = _create(trial, wrapper, "--grant=id=files,upstream=http://files.example.org")
    space.sh("curl -fsS -m 20 http://gatekeeper:8080/model/files/").ok()
    dispatcher = caller.host_popen(*wrapper, caller.program, "dispatch", "--listen", "127.0.0.1:0",
                                   "--token-file", caller.write("token", "dummy-token\n", 0o600))
    assert dispatcher.stdout and dispatcher.stdout.readline(), "the dispatcher did not start"
    return {f"the {name}": _named(caller, f"spacerun-{name}")[0]
            for name in ("corridor", "window", "dispatcher")}


def unpack_processes(trial: Trial, wrapper: Wrapper = ()) -> Pids:
    """An import that waits for the rest of its archive."""
    caller = trial.caller
    importer = caller.host_popen(*wrapper, caller.program, "image", "import", "-")
    assert importer.stdin
    importer.stdin.write(tar(file("first"), file("second", bytes(1 << 20)))[:-20000])
    importer.stdin.flush()
    eventually(lambda: any(caller.state.glob("drafts/*/root/first")) or importer.poll() is not None)
    helpers = {"the decompressor": _named(caller, "unpack decompress"),
               "the extractor": _named(caller, "unpack archive")}
    if not all(helpers.values()):
        raise NotProven(f"an import runs two helpers: {caller.processes()}")
    return {name: pids[0] for name, pids in helpers.items()}


def free_process(trial: Trial, wrapper: Wrapper = ()) -> int:
    """For a control: the caller's own, started in the same way."""
    process = trial.caller.host_popen(*wrapper, "sleep", "7003")
    eventually(lambda: _named(trial.caller, "sleep 7003"))
    return process.pid
