"""`spacerun worker`, with real workers in real spaces."""

import fcntl
import hashlib
import json
import os
import re
import select
import signal
import socket
import subprocess
import threading
import time
from pathlib import Path
from typing import Any, Optional

import pytest

from probes.lab import Caller, Lab, wait_for
from probes.lab.paths import REPOSITORY
from probes.peers.controller import HELLO, Controller, frame, framed, hello, spec

CLEAN: dict[str, Any] = {"code": None, "exitCode": 0, "grantsRevoked": False, "terminated": False,
                         "stage": None, "evidence": [], "promotedEvidence": False}
FAULTED = {**CLEAN, "exitCode": 143, "grantsRevoked": True, "terminated": True,
           "stage": "signal-exit", "evidence": ["process-signal"]}
REFUSED = {**CLEAN, "exitCode": None}
PROBE = {"probe": {"rows": 2, "bytes": 1000}}
GRANT = "id=db,upstream=https://db.example.org,header=x-api-key,env=KEY"
SCOPED = GRANT + ",methods=GET+HEAD,path=/rows"


def assert_result(controller: Controller, base: dict[str, Any], **changes: Any) -> None:
    expected = {**base, **changes}
    controller.finish()
    result = dict(controller.frames[-1])
    assert re.fullmatch("[0-9a-f]{32}", result.pop("messageId"))
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]+Z", result.pop("sentAt"))
    assert result == {"protocol": "spacerun/1", "correlationId": None, "workspaceId": "w1",
                      "sequence": len(controller.frames) - 1, "payloadSchema": "result",
                      "payload": expected}, controller.stderr()
    assert [each["sequence"] for each in controller.frames] == list(range(len(controller.frames)))
    assert controller.process.returncode == {None: 0, "invalid_worker_spec": 2}.get(
        expected["code"], 1)


def replay(caller: Caller, output: bytes, then: str = "exec sleep 60 >&-",
           **how: Any) -> Controller:
    """A worker that writes these bytes."""
    path = caller.write("tool/output", output)
    return Controller(caller, "--ro", f"{path.parent}:/opt/tool", "--", "sh", "-c",
                      f"cat /opt/tool/output; {then}", **how)


def running(caller: Caller, word: str) -> list[int]:
    return [pid for pid, line in caller.processes().items() if line == word]


def test_a_good_worker_is_relayed_unchanged(caller: Caller) -> None:
    payloads = ["é€😀", {"big": 2 ** 70, "nul": "\0"}, [{}] * 100000]
    output = b"".join(frame(n + 1, payload) for n, payload in enumerate(payloads))
    controller = replay(caller, hello(maxMessageBytes=500000) + frame(1, payloads[0])
                        + output.replace(b"Content-Length: ", b"content-LENGTH:"), then="")
    assert_result(controller, CLEAN)
    assert controller.events == payloads
    assert controller.frames[0]["payloadSchema"] == "ready"
    ready = controller.frames[0]["payload"]
    assert ready.pop("grade") in ("basic", "strong")
    assert ready == {"schemas": ["event@1"], "component": {"id": "linter"},
                     "capabilities": ["read"], "maxMessageBytes": 500000}
    caller.assert_nothing_left()


def test_other_languages_habits_are_accepted(user: Caller) -> None:
    controller = replay(user, hello(maxMessageBytes=1e5) + frame(1, "a", sentAt=1767225600000)
                        + frame(2, "b", correlationId=""), then="")
    assert_result(controller, CLEAN)
    assert controller.frames[0]["payload"]["maxMessageBytes"] == 100000
    assert controller.events == ["a", "b"]


GOOD = hello() + frame(1, "good")
FAULTS: list[tuple[str, bytes, Optional[dict[str, Any]]]] = [
    ("frame_header_limit", GOOD + b"x" * 4097, None),
    ("frame_header_limit", GOOD + b"Content-Length:" + b" " * 5000 + b"2\r\n\r\n{}", None),
    ("frame_length_required", GOOD + b"Content-Type: x\r\n\r\n{}", None),
    ("frame_header_invalid", GOOD + b"Content-Length: 2\r\nX: y\r\n\r\n{}", None),
    ("frame_length_invalid", GOOD + b"Content-Length: 02\r\n\r\n{}", None),
    ("frame_message_limit", GOOD + b"Content-Length: 1048577\r\n\r\n", None),
    ("frame_message_limit", hello(maxMessageBytes=300) + frame(1, "good") + frame(2, "x" * 300),
     None),
    ("frame_json_invalid", GOOD + framed(b"{"), None),
    ("frame_json_invalid", GOOD + framed(b'{"a":1,"a":2}'), None),
    ("frame_json_invalid", GOOD + frame(2, json.loads("[" * 64 + "]" * 64)), None),
    ("frame_truncated", GOOD + frame(2)[:-1], None),
    ("envelope_schema_invalid", GOOD + frame(2, sentAt=...), None),
    ("envelope_schema_invalid", GOOD + frame(2, sentAt=None), None),
    ("envelope_schema_invalid", GOOD + frame(2, correlationId=0), None),
    ("envelope_schema_invalid", GOOD + frame("2"), None),
    ("envelope_schema_invalid", GOOD + frame(2, schema="event@2"), None),
    ("envelope_schema_invalid", GOOD + frame(2, CLEAN, "result"), None),
    ("envelope_schema_invalid", GOOD + frame(2, PayloadSchema="result"), None),
    ("envelope_schema_invalid", frame(0), None),
    ("envelope_workspace_mismatch", GOOD + frame(2, workspaceId="w2"), None),
    ("handshake_protocol_mismatch", frame(0, HELLO, "hello", protocol="spacerun/2"), None),
    ("handshake_schema_mismatch", hello(supportedSchemas=["event@2"]), None),
    ("handshake_identity_mismatch", hello(component={"id": "other"}), None),
    ("handshake_capability_escalation", hello(capabilities=["read", "write"]), None),
    ("sequence_gap", GOOD + frame(3), None),
    ("message_id_conflict", GOOD + frame(1, "gold"), None),
    ("message_id_conflict", hello() + frame(1, "x" * 999) * 2 + frame(1, "x" * 998 + "y"),
     {"probe": {"rows": 1, "bytes": 9999}}),
    ("output_limit", GOOD + frame(2), {"limits.outputBytes": len(GOOD + frame(2)) - 1}),
    ("probe_row_limit", hello() + frame(1) + frame(2) + frame(3), PROBE),
    ("probe_byte_limit", hello() + frame(1) + frame(2, "x" * 1000), PROBE),
    ("sequence_gap", hello() + frame(1) + frame(3), PROBE),
]


@pytest.mark.parametrize("code, output, changes", FAULTS, ids=[each[0] for each in FAULTS])
def test_bad_output_ends_the_worker(user: Caller, code: str, output: bytes, changes: Any) -> None:
    controller = replay(user, output, changes=changes)
    assert_result(controller, FAULTED, code=code)
    assert controller.events == (["good"] if frame(1, "good") in output else [])
    assert controller.stderr().startswith("spacerun: ")
    user.assert_nothing_left()


REFUSALS: list[tuple[str, dict[str, Any], list[str], str]] = [
    ("skill_execution_reclassify", {"kind": "skill"}, [], "skill"),
    ("execution_grant_required", {"executionGranted": ...}, [], "executionGranted"),
    ("execution_grant_required", {"executionGranted": "true"}, [], "executionGranted"),
    ("strong_isolation_unavailable", {"risk": "high"}, [], "spacerun check"),
    ("invalid_worker_spec", {"risk": "High"}, [], "risk"),
    ("invalid_worker_spec", {"limits.cpuMs": ...}, [], "limits.cpuMs"),
    ("invalid_worker_spec", {"limits.cpuMs": "10"}, [], "without quotes"),
    ("invalid_worker_spec", {"limits.queue.low": 48}, [], "low < high"),
    ("invalid_worker_spec", {"Probe": {}}, [], 'unknown key "Probe"'),
    ("invalid_worker_spec", {"supportedSchemas": ["result"]}, [], "result"),
    ("invalid_worker_spec", {"component.digest": "0" * 64}, [], "component.path"),
    ("invalid_worker_spec", {"component.path": "/opt/absent"}, [], "--ro"),
    ("invalid_worker_spec", {"component.path": "/dev/zero"}, [], "regular"),
    ("handshake_identity_mismatch", {"component.path": "/bin/sh", "component.digest": "0" * 64},
     [], "digest"),
    ("probe_session_not_readonly", PROBE, ["--allow", "example.org"], "--grant"),
    ("probe_session_not_readonly", PROBE, ["--network", "open"], "--grant"),
    ("probe_principal_not_readonly", PROBE, ["--grant", GRANT + ",path=/rows"], "methods="),
    ("probe_principal_not_readonly", PROBE, ["--grant", GRANT + ",methods=GET+PUT,path=/rows"],
     "methods="),
    ("probe_scope_required", PROBE, ["--grant", GRANT + ",methods=GET"], "path="),
]


@pytest.mark.parametrize("code, changes, options, said", REFUSALS, ids=[r[0] for r in REFUSALS])
def test_a_refused_worker_never_runs(user: Caller, code: str, changes: Any, options: list[str],
                                     said: str) -> None:
    controller = Controller(user, *options, "--", "sh", "-c", "echo it-ran >&2", changes=changes)
    assert_result(controller, REFUSED, code=code)
    stderr = controller.stderr()
    assert said in stderr and "it-ran" not in stderr
    user.assert_nothing_left()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_spec_saved_on_windows_is_read(user: Caller, encoding: str) -> None:
    text = json.dumps(spec({"limits.cpuMs": 1e4}), indent=2).replace("\n", "\r\n")
    result = user.spacerun("worker", "--json", "--spec", user.write("s", text.encode(encoding)),
                           "true")
    assert result.error["code"] == "handshake_missing"


def test_the_host_hashes_the_component(caller: Caller) -> None:
    digest = hashlib.sha256(hello()).hexdigest()
    controller = replay(caller, hello(), then="", changes={
        "component.path": "/opt/tool/output", "component.digest": digest.upper()})
    assert_result(controller, CLEAN)
    assert controller.frames[0]["payload"]["component"] == {
        "id": "linter", "path": "/opt/tool/output", "digest": digest}


def test_a_component_on_a_writable_mount_is_refused(user: Caller) -> None:
    project = user.write("project/main.sh", "true").parent
    controller = Controller(user, "--id", "0123456789ab", "--project", project, "--", "true",
                            changes={"component.path": "/spaces/0123456789ab/project/main.sh"})
    assert_result(controller, REFUSED, code="invalid_worker_spec")
    assert "read-only mount" in controller.stderr()


def test_high_risk_runs_at_grade_strong(delegated: Caller) -> None:
    controller = replay(delegated, hello(), then="", changes={"risk": "high"})
    assert_result(controller, CLEAN)
    assert controller.frames[0]["payload"]["grade"] == "strong"


def test_a_crash_is_no_success(user: Caller) -> None:
    assert_result(replay(user, GOOD, then="exit 3"), CLEAN, code="worker_failed", exitCode=3)
    assert_result(replay(user, b"", then=""), CLEAN, code="handshake_missing")
    assert_result(Controller(user, "--", "absent"), REFUSED, code="command_not_found")


def test_the_environment_has_handles_and_no_secret(user: Caller) -> None:
    controller = Controller.of_script(user, "open('x', 'w'); send(dict(os.environ))",
                                      "--grant", GRANT.replace("id=db", "id=my-db"))
    assert_result(controller, CLEAN)
    environment, = controller.events
    assert environment["SPACERUN_WORKSPACE_ID"] == "w1"
    assert environment["SPACERUN_SECRET_HANDLE_MY_DB"] == "http://gatekeeper:8080/model/my-db"
    assert "dummy-key" not in json.dumps(environment)


def test_stderr_is_escaped_and_counts_as_output(user: Caller) -> None:
    controller = replay(user, hello(), then=r"printf '\033[2J\303' >&2; printf '\251\n' >&2")
    assert_result(controller, CLEAN)
    assert controller.stderr() == "\\x1b[2Jé\n"
    noisy = replay(user, b"", then="exec yes >&2", changes={"limits.outputBytes": 1000})
    assert_result(noisy, FAULTED, code="output_limit")


def test_stderr_that_is_unread_at_the_exit_counts(user: Caller) -> None:
    controller = replay(user, hello(), then="head -c 60000 /dev/zero >&2",
                        changes={"limits.outputBytes": 59000})
    assert controller.finish()["code"] == "output_limit"


def test_time_runs_out_though_nobody_reads_stderr(user: Caller) -> None:
    controller = replay(user, b"", then="exec yes >&2", changes={"limits.wallClockMs": 300})
    while controller.receive()["payloadSchema"] != "result":
        pass
    controller.stderr()
    assert_result(controller, FAULTED, code="wall_clock_limit")


def test_cpu_runs_out_in_one_process(user: Caller) -> None:
    controller = replay(user, hello(), then="(trap '' XCPU; while :; do :; done) & exec sleep 60",
                        changes={"limits.cpuMs": 150})
    assert_result(controller, FAULTED, code="cpu_limit")


def test_cpu_is_summed_at_grade_strong(delegated: Caller) -> None:
    controller = replay(delegated, hello(), then="while :; do /bin/true; done & exec sleep 60",
                        changes={"limits.cpuMs": 200})
    assert_result(controller, FAULTED, code="cpu_limit")


def peak_memory(controller: Controller) -> int:
    status = Path(f"/proc/{controller.process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) << 10


def has_output(controller: Controller) -> bool:
    return bool(select.select([controller.process.stdout], [], [], 0)[0])


def test_a_burst_is_paused_and_a_deaf_controller_is_a_fault(lab: Lab, user: Caller) -> None:
    script = "for n in range(20000): send(n)\nreceive()"
    burst = Controller.of_script(user, script)
    assert burst.next_event() == 0
    deaf = Controller.of_script(user, script + " # deaf")
    assert deaf.next_event() == 0
    while burst.next_event() < 19999:
        pass
    assert lab.sanitized or peak_memory(deaf) < 8 << 20
    burst.close_input()
    assert_result(burst, CLEAN, stage="protocol-exit", evidence=["protocol-cancel"])
    assert burst.events == list(range(20000))
    wait_for(lambda: not any(user.state.glob("spaces/*")), "the stalled worker's end")
    assert_result(deaf, FAULTED, code="backpressure_limit")
    assert deaf.events == list(range(len(deaf.events)))


@pytest.mark.slow
def test_a_slow_controller_on_a_socket_is_no_fault(user: Caller) -> None:
    ours, theirs = socket.socketpair()
    with ours, theirs:
        controller = Controller.of_script(user, "while True: send(0)", stdout=theirs)
        for _ in range(13):
            time.sleep(1)
            ours.recv(4096)
        assert any(user.state.glob("spaces/*")) and controller.process.poll() is None


def test_a_controller_that_is_stuck_in_a_write_gets_its_result(user: Caller) -> None:
    controller = replay(user, hello() + frame(1, "x" * 500000) + framed(b"{"))
    wait_for(lambda: has_output(controller) and not any(user.state.glob("spaces/*")),
             "the worker's end")
    writer = threading.Thread(target=controller.send, args=[frame(0, "x" * 500000)], daemon=True)
    writer.start()
    writer.join(30)
    stuck = writer.is_alive()
    assert_result(controller, FAULTED, code="frame_json_invalid")
    assert not stuck


def test_frames_may_go_to_a_file(user: Caller) -> None:
    output = frame(1, "x" * 500000) + frame(2)
    with user.write("frames", "").open("ab+") as frames:
        assert replay(user, hello() + output, then="", stdout=frames).process.wait(60) == 0
        frames.seek(0)
        assert output in frames.read()


def test_a_frame_of_many_small_values_does_not_swell(lab: Lab, user: Caller) -> None:
    controller = replay(user, hello() + frame(1, [{}] * 260000), then="exec cat >/dev/null")
    assert len(controller.next_event()) == 260000
    assert lab.sanitized or peak_memory(controller) < 12 << 20


def test_requests_beyond_the_concurrency_wait(user: Caller) -> None:
    controller = Controller.of_script(user, """
first, second = receive(), receive()
send("two")
send(receive()["payloadSchema"])
""", changes={"limits.concurrency": 2})
    controller.send(frame(0) + frame(1) + frame(2))
    assert controller.next_event() == "two"
    controller.send(frame(3, schema="cancel"))
    assert_result(controller, CLEAN, stage="protocol-exit", evidence=["protocol-cancel"])
    assert controller.events == ["two", "cancel"]
    assert "never saw: 1" in controller.stderr()


@pytest.mark.parametrize("key", ["messageId", "correlationId"])
def test_an_answer_lets_the_next_request_in(user: Caller, key: str) -> None:
    controller = Controller.of_script(
        user, f"for _ in range(50): r = receive(); send(r['payload'], r['{key}'])",
        changes={"limits.concurrency": 1})
    controller.send(b"".join(frame(n, n, correlationId=f"c{n}") for n in range(50)))
    assert_result(controller, CLEAN)
    assert controller.events == list(range(50))


def test_requests_may_come_from_a_file(user: Caller) -> None:
    with user.write("requests", frame(0, "a") + frame(1, "b")).open("rb") as requests:
        controller = Controller.of_script(
            user, "for _ in range(3): send(receive()['payload'])", stdin=requests)
    assert_result(controller, CLEAN, stage="protocol-exit", evidence=["protocol-cancel"])
    assert controller.events == ["a", "b", {}]


def test_a_bad_frame_from_the_controller_is_named(user: Caller) -> None:
    controller = replay(user, GOOD)
    controller.next_event()
    controller.send(frame(0, workspaceId="w2"))
    assert_result(controller, FAULTED, code="controller_frame_invalid")


def test_the_callers_streams_stay_blocking(user: Caller) -> None:
    reading, writing = os.pipe()
    controller = replay(user, GOOD, stdout=writing, stderr=writing)
    assert os.read(reading, 1) == b"C"
    assert not fcntl.fcntl(writing, fcntl.F_GETFL) & os.O_NONBLOCK
    controller.process.kill()
    user.assert_nothing_left()
    os.close(reading)
    os.close(writing)


def test_a_controller_that_leaves_ends_the_worker(user: Caller) -> None:
    controller = Controller.of_script(user, "while True: send(0)")
    controller.next_event()
    assert controller.process.stdout
    controller.process.stdout.close()
    assert "cannot write to the controller" in controller.stderr()
    assert controller.process.wait() == 1
    user.assert_nothing_left()


FAMILY = """
signal.signal(signal.SIGTERM, signal.SIG_IGN)
if os.fork() == 0:
    if os.fork() == 0:
        os.setsid()
        os._exit(0) if os.fork() else os.execvp("sleep", ["sleep", "902"])
    os.execvp("sleep", ["sleep", "901"])
"""
STAGES = [
    ("protocol-exit", "send(0); receive()", {}, 0, ["protocol-cancel"]),
    ("signal-exit", "signal.signal(signal.SIGTERM, signal.SIG_DFL); send(0); time.sleep(60)",
     {"cancel.graceMs": 50}, 143, ["protocol-cancel", "grace-expired", "process-signal"]),
    ("process-tree-kill", "send(0); time.sleep(60)",
     {"cancel.graceMs": 50, "cancel.signalGraceMs": 50}, 137,
     ["protocol-cancel", "grace-expired", "process-signal", "signal-grace-expired",
      "process-tree-kill"]),
]


@pytest.mark.parametrize("trigger", ["frame", "end-of-input", "SIGTERM"])
@pytest.mark.parametrize("stage, script, changes, status, evidence", STAGES,
                         ids=[each[0] for each in STAGES])
def test_cancellation(user: Caller, trigger: str, stage: str, script: str, changes: Any,
                      status: int, evidence: list[str]) -> None:
    controller = Controller.of_script(user, FAMILY + script, changes=changes)
    controller.next_event()
    wait_for(lambda: running(user, "sleep 901") and running(user, "sleep 902"), "the descendants")
    family = running(user, "sleep 901") + running(user, "sleep 902")
    assert os.getsid(family[0]) != os.getsid(family[1])
    if trigger == "frame":
        controller.send(frame(0, schema="cancel"))
    elif trigger == "SIGTERM":
        controller.process.send_signal(signal.SIGTERM)
    else:
        controller.close_input()
    assert controller.receive()["payloadSchema"] == "result"
    assert not [pid for pid in family if Path(f"/proc/{pid}").exists()]
    assert_result(controller, CLEAN, exitCode=status, stage=stage, evidence=evidence,
                  terminated=stage != "protocol-exit")
    user.assert_nothing_left()


def test_a_worker_that_forks_without_end_is_ended(user: Caller) -> None:
    controller = Controller.of_script(user, """
signal.signal(signal.SIGTERM, signal.SIG_IGN)
send(0)
if os.fork():
    time.sleep(60)
for _ in range(20000):
    if os.fork():
        os._exit(0)
    os.setsid()
""", "--pids-limit", "64", changes={"cancel.graceMs": 100, "cancel.signalGraceMs": 100})
    controller.next_event()
    controller.close_input()
    assert controller.finish()["stage"] == "process-tree-kill"
    assert not user.processes()


def test_the_space_of_a_worker_is_not_restarted(user: Caller) -> None:
    controller = Controller.of_script(user, "send(0)\ntime.sleep(60)", "--name", "it")
    controller.next_event()
    assert user.spacerun("restart", "--json", "it").error["code"] == "space_running"
    user.spacerun("exec", "it", "true").ok()


def test_an_inspection_that_ends_well_is_promoted(lab: Lab, caller: Caller) -> None:
    upstream = lab.serve_http(lambda request: request.reply("[]"), "db.example.org")
    controller = Controller.of_script(caller, """
send(call("/rows/1"))
home = os.environ["HOME"]
send([path for path in (".", "/", home, "/spaces/" + os.uname()[1], "/tmp", "/dev/shm")
      if os.access(path, os.W_OK)])
""", "--grant", SCOPED, changes=PROBE)
    assert_result(controller, CLEAN, promotedEvidence=True)
    assert controller.events == ["200", [".", "/tmp"]]
    assert [each.headers["x-api-key"] for each in upstream.requests] == ["dummy-key-123"]


def test_held_frames_do_not_count_against_the_queue(user: Caller) -> None:
    controller = Controller.of_script(user, "for n in range(2000): send(n)",
                                      changes={"probe": {"rows": 2000, "bytes": 1 << 20}})
    assert_result(controller, CLEAN, promotedEvidence=True)
    assert controller.events == list(range(2000))


@pytest.mark.parametrize("attempt", [
    "call('/secrets')", "call('/rows', 'POST')",
    "os.system('curl -s https://example.org/ >/dev/null')"])
def test_a_refused_request_spoils_an_inspection(user: Caller, attempt: str) -> None:
    script = f"send('row')\ntry: {attempt}\nexcept OSError: pass\n"
    waiting = Controller.of_script(user, script + "time.sleep(60)", "--grant", SCOPED,
                                   changes=PROBE)
    assert_result(waiting, FAULTED, code="probe_scope_denied")
    hasty = Controller.of_script(user, script + "os._exit(0)", "--grant", SCOPED, changes=PROBE)
    assert hasty.finish()["code"] == "probe_scope_denied"
    assert waiting.events == hasty.events == []


def test_a_cancelled_or_crashed_inspection_delivers_nothing(user: Caller) -> None:
    cancelled = Controller.of_script(user, "send('row'); receive()", changes=PROBE)
    cancelled.send(frame(0, schema="cancel"))
    assert_result(cancelled, CLEAN, stage="protocol-exit", evidence=["protocol-cancel"])
    crashed = Controller.of_script(user, "send('row'); sys.exit(1)", changes=PROBE)
    assert_result(crashed, CLEAN, code="worker_failed", exitCode=1)
    assert cancelled.events == crashed.events == []


def test_the_manuals_controller_and_worker_run(user: Caller) -> None:
    page = (REPOSITORY / "docs/reference/workers.md").read_text()
    files = re.findall(r"^`([\w./]+)`[^\n]*\n\n```\w+\n(.*?)^```", page, re.S | re.M)
    assert [name for name, _ in files] == ["spec.json", "tool/worker.py", "controller.py"]
    for name, text in files:
        user.write(name, text)
    command, output = re.findall(r"```console\n\$ (.*?)\n(.*?)```", page, re.S)[0]
    assert user.host("sh", "-c", command, stdin=subprocess.DEVNULL).ok().stdout == output
