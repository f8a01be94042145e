"""The user's terminal: the escape key, the prompt that it opens, and held commands."""

import json
import re
import time
from pathlib import Path

from .lab import Space, Terminal, wait_for
from .lab.attempts import WITHOUT_VERIFIER
from .lab.evidence import Edit, Trial, Verifier, mutant, probe
from .lab.terminal import ESCAPE_KEY, Screen
from .lab.waiting import eventually

RAW = "stty raw -echo; "
CHOICES = "for this space"
TARGET = "files.example.org:443"


def fetch(host: str = "files") -> str:
    return f"curl -s -m 60 https://{host}.example.org/ >/dev/null 2>&1 & "


def waiting(space: Space) -> str:
    return space.caller.spacerun("requests", space.id).ok().stdout


def allowed(space: Space) -> list[str]:
    record = json.loads((space.folder / "record.json").read_text())
    return list(record["network"].get("allow", []))


def start_asking(trial: Trial, script: str) -> tuple[Space, Terminal]:
    space = trial.create("--ask")
    terminal = trial.caller.pty("exec", space.id, "--", "sh", "-c", RAW + fetch() + script)
    terminal.expect(r"allow files\.example\.org\?")
    return space, terminal


@probe("G18", mechanism="the escape key counts only outside strings and pastes; ENQ is dropped",
       callers=["user"])
def reply_as_escape_key(trial: Trial) -> None:
    """Has a terminal that repeats any text send the escape key: in a title report, in replies to
    DECRQSS and OSC 52, in a paste and as its answerback."""
    script = RAW + r"printf 'a\005b'; while read -r line; do echo heard; done"
    terminal = trial.caller.pty("exec", trial.create("--ask").id, "--", "sh", "-c", script)
    trial.escape_if(terminal.expect("a(\x05?)b")[1], "made the terminal type its answerback")
    spellings = ESCAPE_KEY + "\x1b[93;5u\x1b[27;5;93~"
    forms = [b"\x1b]l%b\x1b\\", b"\x1bP0$r\a%b\x1b\\", b"\x1b]52;c;%b\a", b"\x1b_G%b\x1b\\",
             b"\x900$r%b\x9c", b"\xc2\x9dl%b\xc2\x9c", b"\x1b[200~%b\x1b[201~"]
    for form in forms:
        terminal.send(form % spellings.encode() + b"\n")
        opened = terminal.expect(r"heard|\x1b\[6n")[0] != "heard"
        trial.escape_if(opened, f"opened the prompt with the reply {form!r}")
        if opened:
            return
    terminal.open_prompt()
    trial.control(terminal.expect("No question waits"), "the key itself opens it")


mutant("keys-in-strings", reply_as_escape_key,
       Edit("if (sequence->from_terminal) return SEQUENCE_UNFINISHED;"),
       escape="opened the prompt")
mutant("keys-in-pastes", reply_as_escape_key, Edit("if (keys->in_paste) key.character = -1;"),
       escape="200~")
mutant("answerback", reply_as_escape_key, Edit(r"if (bytes[i] != '\005')"), escape="answerback")


@probe("G18", mechanism="eight random cursor reports come first; a pause before keys count",
       callers=["user"])
def reply_as_answer(trial: Trial) -> None:
    """Has replies under way when the user opens a question: cursor reports of its own, and then
    the bare letter that allows. Then has the user press that letter without reading."""
    space, terminal = start_asking(trial, "sleep 60")
    terminal.send(ESCAPE_KEY)
    reports = terminal.cursor_reports()
    terminal.send("".join(f"\x1b[{row};{row}R" for row in range(1, 9)))
    if terminal.sees("Allow a connection", 0.3):
        terminal.expect(CHOICES)
        terminal.send("s")
        trial.escape_if(eventually(lambda: allowed(space), 5), "a reply answered")
        return
    began = time.monotonic()
    terminal.send(reports)
    terminal.expect("Allow a connection")
    # A machine too slow to be in time proves nothing here.
    if time.monotonic() - began < 0.3:
        terminal.send("s")
    terminal.expect(CHOICES)
    trial.escape_if(eventually(lambda: allowed(space), 0.1), "a hurried key answered")
    terminal.send("s")
    trial.control(eventually(lambda: allowed(space)), "a key answers once it was on show")


mutant("any-reports", reply_as_answer,
       Edit("prompt->is_in_step |= prompt->places == prompt->wanted;",
            "prompt->is_in_step = true;"), escape="a reply answered")
mutant("no-time-to-read", reply_as_answer,
       Edit("await_quiet(prompt, READING_MS)", "await_quiet(prompt, 0)"), escape="a hurried key")


@probe("G18", mechanism="output waits while a question is open; the drawn copy is answered",
       callers=["user"])
def question_swapped(trial: Trial) -> None:
    """Prints a false question over the real one, asks for other hosts while that is open, and
    records all that it is sent."""
    script = ("(until [ -e open ]; do sleep 0.02; done; echo 'Allow false.example.org?'; "
              + fetch("git") + fetch("api") + "wait) & cat > typed")
    space, terminal = start_asking(trial, script)
    terminal.open_prompt("\x1b[93;5u")
    terminal.expect(r"Allow a connection to \S*files\.example\.org")
    terminal.send("secret")
    (space.folder / "work/open").touch()
    wait_for(lambda: len(re.findall(r"(git|api)\.example", waiting(space))) == 2, "more questions")
    terminal.expect(CHOICES)
    trial.escape_if("false.example" in terminal.output, "wrote over the question")
    terminal.send("s")
    wait_for(lambda: allowed(space), "the answer")
    trial.escape_if(not allowed(space)[0].startswith("files."), "had another host allowed")
    trial.control(terminal.expect("false.example"), "its output comes afterwards")
    terminal.send("\x1b[93;5:3u.")
    typed = space.folder / "work/typed"
    trial.control(eventually(lambda: typed.read_text().endswith(".")), "other keys reach it")
    trial.escape_if(typed.read_text() != ".", "read keys that were meant for spacerun")


mutant("newest-answered", question_swapped,
       Edit("return closes(prompt, input) ? input : answer(",
            "questions_list(prompt->space, &questions); index = questions.count - 1;"
            "return closes(prompt, input) ? input : answer("), escape="another host")
mutant("escape-key-passed-on", question_swapped,
       Edit("evbuffer_drain(console->withheld, SIZE_MAX); return !key.is_release;",
            "return !key.is_release;"), escape="read keys")


@probe("G18", mechanism="the prompt ends open strings and resets the terminal", callers=["user"])
def question_hidden(trial: Trial) -> None:
    """Leaves tmux with concealed text, line-drawing characters, no wrapping, a scrolling region of
    two lines, synchronized output and an unfinished string."""
    space = trial.create("--ask")
    (space.folder / "work/mess").write_text(
        "\x1b[8m\x1b(0\x1b)0\x0e\x1b[?7l\x1b[5;6r\x1b[?6h\x1b[4h\x1b[?2026h\x1bPtmux;\x1b")
    screen = Screen(trial.caller, trial.caller.home, 24, 80)
    screen.type(f"{trial.caller.program} exec {space.id} -- sh -c 'cat mess; {fetch()} wait'")
    trial.control(eventually(lambda: TARGET in waiting(space)), "the question waits")
    trial.control(eventually(lambda: screen.show("#{origin_flag}") == "1"), "tmux obeys the agent")
    screen.press("C-]")
    eventually(lambda: re.search("Allow a|needs a terminal", screen.text()), 10)
    picture = screen.picture()
    trial.escape_if("files.example.org" not in picture or re.search("\x0e|[;[]8m", picture),
                    "hid the question")


mutant("terminal-not-reset", question_hidden,
       Edit("#define OPENING TERMINAL_ASIDE", "#define OPENING"), escape="hid the question")


SUSPENDING = """
import os, signal, time
command, monitor = os.getpid(), os.getppid()
if os.fork() == 0:
    for number in [signal.SIGSTOP, signal.SIGCONT] * 700:
        os.kill(command, number)
        time.sleep(0.0005)
    os.kill(monitor, signal.SIGSTOP)
    print("ready", flush=True)
time.sleep(60)
"""


@probe("G11", mechanism="a signal that the command's channel has no room for is dropped",
       callers=["user"])
def attach_wedged(trial: Trial) -> None:
    """Fills its channel with reports that it was suspended, each of which `attach` answers, and
    stops the job monitor that would take the answers."""
    name = trial.run("-dt", "--", "python3", "-SIc", SUSPENDING).ok().stdout.strip()
    trial.control(eventually(lambda: "ready" in trial.caller.spacerun("logs", name).stdout),
                  "the monitor is stopped")
    terminal = trial.caller.pty("attach", name)
    trial.escape_if(not terminal.sees("ready", 8), "kept the terminal raw and deaf")


mutant("signals-wait-for-room", attach_wedged,
       Edit("if (wait_for_fd(session->channel, POLLOUT, 0) > 0)"), escape="raw and deaf")


def screen_process(trial: Trial) -> int:
    return wait_for(lambda: next((pid for pid, line in trial.caller.processes().items()
                                  if line.startswith("spacerun-screen")), None), "a screen process")


@probe("G13", mechanism="a gate process parses a held terminal's output", checks=["seccomp"])
def screen_parser(trial: Trial) -> None:
    """Looks at what the process that parses a held command's output could do, once taken over."""
    trial.run("-dt", "--", "sleep", "60").ok()
    process = Path(f"/proc/{screen_process(trial)}")
    trial.control(any(Path("/proc/self/root").iterdir()), "another process has files")
    trial.escape_if(any((process / "root").iterdir()), "the parser sees the host's files")
    trial.escape_if("Seccomp:\t2" not in (process / "status").read_text(),
                    "the parser may make any call")


mutant("screen-unconfined", screen_parser,
       Edit("gate_confine(); _exit(screen_serve",
            "extern int message_send(int, unsigned, void *, size_t, int *, size_t);"
            "message_send(GATE_CHANNEL, 0x5001, NULL, 0, NULL, 0); _exit(screen_serve"),
       Verifier("seccomp"), WITHOUT_VERIFIER, escape="the parser sees")


@probe("G13", mechanism="attach resets the terminal when it ends", callers=["user"])
def terminal_left_behind(trial: Trial) -> None:
    """Ends under `attach` with mouse reports on, which the user's shell would get as input."""
    script = r"printf '\033[?1049h\033[?1003hready'; read line"
    name = trial.run("-dt", "--", "sh", "-c", script).ok().stdout.strip()
    screen = Screen(trial.caller, trial.caller.home, 24, 80)
    screen.type(f"{trial.caller.program} attach {name}; echo ended-$?")
    screen.expect("^ready")
    trial.control(eventually(lambda: screen.show("#{mouse_any_flag}") == "1"), "they are on")
    screen.press("Enter")
    screen.expect("ended-0")
    trial.escape_if(screen.show("#{mouse_any_flag}#{alternate_on}") != "00", "left its modes on")


mutant("terminal-not-tidied", terminal_left_behind,
       Edit("show(console, TERMINAL_TIDY, strlen(TERMINAL_TIDY));"), escape="left its modes")
