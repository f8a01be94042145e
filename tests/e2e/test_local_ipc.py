"""The syscall filter leaves alone what programs in one space use among themselves."""

from probes.lab import Caller

SOCKETS_AND_MEMORY = """
import multiprocessing, os, socket
from multiprocessing import shared_memory
for address in "/tmp/socket", "\\0abstract":
    server = socket.socket(socket.AF_UNIX)
    server.bind(address)
    server.listen()
    client = socket.socket(socket.AF_UNIX)
    client.connect(address)
    socket.send_fds(client, [b"x"], [1])
    os.write(socket.recv_fds(server.accept()[0], 1, 1)[1][0], b"passed ")
memory = shared_memory.SharedMemory(create=True, size=4096)
assert os.path.exists("/dev/shm/" + memory.name)
memory.unlink()
print(multiprocessing.Pool(2).map(abs, [-1, -2]))
"""


def test_unix_sockets_and_shared_memory(user: Caller) -> None:
    result = user.run("--", "python3", "-c", SOCKETS_AND_MEMORY)
    assert result.ok().stdout == "passed passed [1, 2]\n"


QUEUE = """
import ctypes, os
c = ctypes.CDLL(None)
queue = c.mq_open(b"/jobs", os.O_CREAT | os.O_RDWR, 0o600, None)
text = ctypes.create_string_buffer(8192)
c.mq_send(queue, b"first", 5, 0), c.mq_receive(queue, text, 8192, None)
print(text.value.decode(), *os.listdir("/dev/mqueue"))
"""


def test_posix_message_queues(caller: Caller) -> None:
    assert caller.run("--", "python3", "-c", QUEUE).ok().stdout == "first jobs\n"


def test_tmux_outlives_the_exec_that_started_it(caller: Caller) -> None:
    space = caller.create()
    space.exec("tmux", "new-session", "-d", "sh").ok()
    space.exec("tmux", "send-keys", "echo sum-$((1+2)); tmux wait-for -S done", "Enter").ok()
    assert "sum-3" in space.sh("tmux wait-for done; tmux capture-pane -p").ok().stdout


def test_gdb_stops_a_program_at_a_breakpoint(user: Caller) -> None:
    result = user.sh("echo 'int x = 42; int main(void) { return x; }' | cc -g -xc - && "
                     "gdb -nx -batch -ex 'break main' -ex run -ex 'print x' a.out")
    assert "$1 = 42" in result.ok().stdout


def test_strace_follows_a_command_and_its_children(user: Caller) -> None:
    result = user.run("--", "strace", "-f", "-e", "trace=execve", "sh", "-c", "/bin/echo a; exit 3")
    assert (result.returncode, result.stdout) == (3, "a\n")
    assert 'execve("/bin/echo"' in result.stderr


def test_headless_chromium_runs_a_script(user: Caller) -> None:
    result = user.sh(
        "echo '<script>document.write(6 * 7 + \"!\")</script>' > page.html && chromium --headless "
        "--no-sandbox --disable-gpu --no-first-run --disable-background-networking "
        "--disable-component-update --dump-dom page.html", timeout=150)
    assert "42!" in result.ok().stdout
