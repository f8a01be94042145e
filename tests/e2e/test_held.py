"""run -d, attach, wait and kill, and questions on a terminal."""

import os
import random
import signal
import subprocess
import termios

import pytest
from test_terminal import BASH, exercise_job_control, usual_modes

from probes.lab import Caller, Space, wait_for
from probes.lab.projects import Project
from probes.lab.terminal import Screen

STATE = ("#{alternate_on} #{cursor_x},#{cursor_y} #{cursor_flag} #{mouse_button_flag} "
         "#{mouse_sgr_flag} #{keypad_cursor_flag} #{keypad_flag} #{wrap_flag} "
         "#{scroll_region_upper}-#{scroll_region_lower}")
INLINE = ("".join(f"line {number}\n" for number in range(40))
          + "\x1b[1;31mbold red\x1b[0;2m faint \x1b[22;3;38;5;200mitalic\x1b[0;4;48:2::1:2:3mdark"
          "\x1b[0m 漢字 é\n\x1b_Gnot text\x1b\\> input\nstatus\x1b[A\x1b[8G\x1b[?2004h\x1b[?25l")
FULL_SCREEN = (INLINE + "\x1b[?1049h\x1b[H\x1b[7mtitle\x1b[0m\x1b[24;1Hstatus\x1b[2;23r"
               "\x1b[10;5Hbody\x1b[?1002;1006h\x1b[?1h\x1b=\x1b[32m")
ASK = "curl -sS https://files.example.org/ > answer"


def detached(caller: Caller, *arguments: str) -> Space:
    return Space(caller, caller.run("-d", *arguments).ok().stdout.strip())


def log_of(space: Space) -> str:
    return space.caller.spacerun("logs", space.id).ok().stdout_bytes.decode(errors="replace")


def wait(space: Space) -> int:
    return int(space.caller.spacerun("wait", space.id).ok().stdout)


@pytest.mark.parametrize("flags, kind", [((), "pipe"), (("-t",), "tty")])
def test_output_is_logged_and_the_code_kept(caller: Caller, flags: tuple[str], kind: str) -> None:
    script = "[ -t 1 ] && echo tty || echo pipe; pwd >&2; exit 7"
    space = detached(caller, *flags, "-w", "/tmp", "--", "sh", "-c", script)
    assert [wait(space), wait(space), space.inspect()["exitCode"]] == [7, 7, 7]
    caller.spacerun("start", space.id).ok()
    assert caller.spacerun("wait", "--json", space.id).json() == {"id": space.id, "exitCode": 7}
    assert log_of(space) == f"{kind}\n/tmp\n" * 2


@pytest.mark.parametrize("flags", [(), ("-t",)])
def test_kill_signals_the_main_process_alone(user: Caller, flags: tuple[str]) -> None:
    script = "trap 'echo got' HUP; sleep 60 & echo ready; while kill -0 $!; do wait; done"
    space = detached(user, *flags, "--", "sh", "-c", script)
    wait_for(lambda: "ready" in log_of(space), "the trap")
    for count, name in enumerate(["HUP", "sighup", "1"], 1):
        assert user.spacerun("kill", "-s", name, space.id).ok().stdout == space.id + "\n"
        wait_for(lambda: log_of(space).count("got") == count, "the signal")
    assert user.spacerun("kill", "-s", "0", space.id).returncode == 2
    user.spacerun("kill", space.id).ok()
    assert space.inspect()["state"] == "exited" and wait(space) == 137
    assert user.spacerun("kill", "--json", space.id).error["code"] == "space_not_running"


def test_time_out_removal_and_refusals(user: Caller) -> None:
    assert user.run("-dt", "--", "no-such-program").returncode == 127
    assert user.run("-d", "--rm", "--project", Project.make(user).path).returncode == 2
    detached(user, "-t", "--rm", "--", "true")
    user.assert_nothing_left()
    assert wait(detached(user, "-t", "--timeout", "0.05s", "--", "sleep", "60")) == 124
    empty, shell = user.create(), detached(user)
    for verb, code in [(("attach", empty.id), "no_main_command"),
                       (("kill", "-s", "TERM", empty.id), "no_main_command"),
                       (("attach", shell.id), "no_terminal")]:
        assert user.spacerun(verb[0], "--json", *verb[1:]).error["code"] == code
    user.spacerun("verify", shell.id).ok()
    user.spacerun("stop", empty.id).ok()
    assert wait(empty) == 0


def test_attach_without_a_terminal_passes_on_output(user: Caller) -> None:
    script = "trap 'echo bye; exit 3' TERM; while sleep 0.02; do echo tick; done"
    space = detached(user, "--", "sh", "-c", script)
    terminal = user.pty("attach", space.id)
    terminal.expect("tick")
    user.spacerun("kill", "-s", "TERM", space.id).ok()
    assert terminal.wait() == 3 and "bye" in terminal.output


def test_job_control_under_attach(caller: Caller) -> None:
    terminal = caller.pty("attach", detached(caller, "-t", "--", *BASH).id)
    terminal.expect(r"(?=ready> )")
    exercise_job_control(terminal)
    assert termios.tcgetattr(terminal.master) == usual_modes()


def test_ctrl_z_suspends_attach(user: Caller) -> None:
    script = ("import os, signal; signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCONT]);"
              "print('started'); signal.sigwait([signal.SIGCONT]); print('continued');"
              "os._exit(int(input()))")
    space = detached(user, "-t", "--", "python3", "-SIc", script)
    wait_for(lambda: "started" in log_of(space), "the command")
    terminal = user.host_pty(*BASH)
    terminal.send(f"{user.program} attach {space.id}\n")
    terminal.expect("continued")  # the SIGCONT of attach would undo an earlier Ctrl-Z
    terminal.send("\x1a")
    terminal.expect(r"Stopped[\s\S]*ready> ")
    terminal.send("fg; echo status-$?\n")
    wait_for(lambda: not termios.tcgetattr(terminal.master)[3] & termios.ISIG, "the raw mode")
    terminal.send("4\r")
    terminal.expect("status-4")


def test_the_command_outlives_each_loss_of_its_viewer(user: Caller) -> None:
    space = detached(user, "-t", "--", *BASH)
    before = None
    for number, loss in enumerate(["close", "SIGHUP", "SIGTERM", "SIGKILL", "second", "key"]):
        terminal = user.pty("attach", space.id)
        terminal.expect(f"mark-{number - 1}" if number else "ready> ")
        if before:
            assert before.wait() == 0 and "detached" in before.output
        terminal.send(f"echo mark-$(({number}))\n")
        terminal.expect(f"mark-{number}")
        before = terminal if loss == "second" else None
        if loss == "close":
            terminal.close()
        elif loss == "key":
            terminal.open_prompt("\x1b[27;5;93~")
            terminal.expect("detach")
            terminal.send("d")
            assert terminal.wait() == 0 and termios.tcgetattr(terminal.master) == usual_modes()
        elif not before:
            terminal.process.send_signal(getattr(signal, loss))
        if not before:
            terminal.process.wait(30)
    assert space.inspect()["state"] == "running"


def test_modes_come_back_and_queries_are_answered_for_nobody(user: Caller) -> None:
    modes = ["\x1b[?2004h", "\x1b[?1004h", "\x1b[>5u", "\x1b[>4;2m", "\x1b[5 q", "\x1b]0;title\a"]
    script = f"stty raw; printf '{''.join(modes)}\x1b[>1u\x1b[<u\x1b[6n'; head -c 6; echo done; cat"
    space = detached(user, "-t", "--", "sh", "-c", script)
    wait_for(lambda: "done" in log_of(space), "the cursor's report")
    terminal = user.pty("attach", space.id)
    terminal.expect(r"\x1b\[5 q")
    assert all(mode in terminal.output for mode in modes) and "\x1b[>1u" not in terminal.output


@pytest.mark.parametrize("drawing", [INLINE, FULL_SCREEN], ids=["inline", "full-screen"])
def test_the_screen_comes_back_after_attach_and_a_question(user: Caller, drawing: str) -> None:
    path = user.write("drawing", drawing)
    screen = Screen(user, user.home, 24, 80)

    def look() -> list[str]:
        return [line.rstrip() for line in screen.picture().split("\n")] + [screen.show(STATE)]

    screen.type(f"clear; cat {path}; read; reset; PS1=again")
    screen.expect("^status")
    bare = look()
    screen.press("Enter")
    script = f"cat {path}; stty -echo; read line; {ASK}; read line"
    space = detached(user, "-t", "--ask", "--ro", str(path), "--", "sh", "-c", script)
    screen.expect("^again")
    screen.type(f"{user.program} attach {space.id}; echo ended-$?")
    screen.expect("^status")
    assert look() == bare
    screen.press("Enter")
    screen.expect(r"^status +spacerun: allow files.example.org\? Ctrl-]")
    screen.press("C-]")
    screen.expect("once")
    screen.press("o")
    wait_for(lambda: look() == bare, "the screen as it was")
    wait_for(lambda: "hello" in (space.folder / "work/answer").read_text(), "the connection")
    screen.press("Enter")
    screen.expect("ended-0")
    assert "line 0\n" in screen.picture("-S", "-") and "line 39" in screen.text()


def test_a_smaller_terminal_gets_the_last_lines_and_sets_the_size(user: Caller) -> None:
    script = r"seq 20; printf 'last\033[H'; stty -echo; read a; printf '\033[K'; stty size; cat"
    space = detached(user, "-t", "--", "sh", "-c", script)
    wait_for(lambda: "last" in log_of(space), "the output")
    screen = Screen(user, user.home, 10, 60)
    screen.type(f"{user.program} attach {space.id}")
    screen.expect(r"^20\nlast")
    screen.press("Enter")
    screen.expect(r"\A10 60\n[\s\S]*last")


def test_wait_gets_the_code_of_a_run_that_removes_its_space(user: Caller) -> None:
    run = user.pty("run", "--id", "0123456789ab", "--", "sh", "-c", "echo ready; read a; exit 6")
    run.expect("ready")
    assert user.spacerun("attach", "--json", "0123").error["code"] == "no_main_command"
    waiter = user.popen("wait", "0123")
    wait_for(lambda: "pidfd" in subprocess.getoutput(f"ls -l /proc/{waiter.pid}/fd"), "its wait")
    user.spacerun("inspect", "0123").ok()
    run.send("\n")
    assert waiter.communicate(timeout=30)[0] == b"6\n"


def test_a_question_under_run_leaves_the_lines_above(user: Caller) -> None:
    screen, script = Screen(user, user.home, 24, 200), f"echo first; {ASK}; echo $?"
    screen.type(f"clear; echo above; {user.program} run --ask -- sh -c '{script}'")
    screen.expect("Ctrl-]")
    screen.press("C-]")
    assert "detach" not in screen.expect("back")
    screen.press("n")
    assert "Ctrl-]" not in screen.expect(r"\Aabove\nfirst *\n *curl: .*\n56\n[\s\S]*lab\$")


def test_the_bell_tab_and_the_answer_for_a_project(user: Caller) -> None:
    script = "curl -s https://git.example.org/ & read line; curl -sS https://api.example.org/; wait"
    space = detached(user, "-t", "--ask", "--project", str(Project.make(user).path),
                     "--", "sh", "-c", script)
    terminal = user.pty("attach", space.id)
    terminal.expect(r"\a[\s\S]*allow git\.example\.org\?")
    terminal.send("\n")
    terminal.expect("2 questions wait")
    terminal.open_prompt()
    terminal.expect(r"Question 1 of 2[\s\S]*git\.example[\s\S]*Esc  back")
    terminal.send("\t")
    terminal.expect(r"Question 2 of 2[\s\S]*api\.example[\s\S]*this project[\s\S]*Esc  back")
    terminal.send("p")
    terminal.expect("hello from the lab")
    profile, = user.home.glob(".config/spacerun/profiles/*@*.json")
    assert '"api.example.org"' in profile.read_text() and "git.example" not in profile.read_text()
    assert [each["host"] for each in space.requests()] == ["git.example.org"]


@pytest.mark.slow
def test_a_viewer_that_takes_nothing_does_not_block_the_command(user: Caller) -> None:
    script = "echo ready; read a; seq 500000; touch done; cat"
    space = detached(user, "-t", "--", "sh", "-c", script)
    terminal = user.pty("attach", space.id)
    terminal.expect("ready")
    terminal.send("\n")
    wait_for((space.folder / "work/done").exists, "the end of the output")
    terminal.expect(r"500000\x1b\[0m")


@pytest.mark.slow
@pytest.mark.parametrize("harm", [signal.SIGKILL, signal.SIGSTOP])
def test_a_screen_process_is_replaced(user: Caller, harm: int) -> None:
    terminal = user.pty("attach", detached(user, "-t", "--", *BASH).id)
    terminal.expect("ready> ")
    os.kill(next(pid for pid, line in user.processes().items() if "spacerun-screen" in line), harm)
    terminal.send("echo again-$((1+1))\n")
    terminal.expect("again-2")
    terminal.send("exit 5\n")
    assert terminal.wait() == 5


def test_odd_output_does_not_harm_the_screen_process(user: Caller) -> None:
    chance = random.Random(1)
    odd = b"\x1b[9b\x1b[" + b"1;" * 40 + b"m" + chance.randbytes(100000) + b"".join(
        f"\x1b[{chance.choice(['', '?'])}{chance.choice([0, 1, 6, 69, 1049, 9999, 2 ** 31])};"
        f"{chance.randrange(99)}{chr(chance.randrange(64, 127))}x\u0301\n".encode()
        for _ in range(5000))
    path = user.write("odd", "")
    path.write_bytes(odd)
    script = (f"stty -echo; read a; cat {path}; printf '\\033\\\\\\033c'; stty rows 3 cols 9999; "
              "echo the-end; sleep 60")
    space = detached(user, "-t", "--ro", str(path), "--", "sh", "-c", script)
    processes = {pid for pid, line in user.processes().items() if "spacerun-screen" in line}
    first = user.pty("attach", space.id)
    first.expect(r"\x1b\[0 q\x1b\(B")
    first.send("\n")
    first.expect("the-end")
    user.pty("attach", space.id).expect("the-end")
    assert processes and processes <= set(user.processes())
