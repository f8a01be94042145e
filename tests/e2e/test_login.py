"""A space has what a Linux login has."""

import platform
import shutil

import pytest
from test_remote import remote  # noqa: F401

from probes.lab.archives import Image, busybox, tar, tar_of

ODD_TERMINAL = r"odd-term|a terminal of the lab, clear=WIPED, cols#80," + "\n"
SESSION = {"TZ": "Asia/Tokyo", "NO_COLOR": "1", "CI": "true", "LC_ALL": "C", "TERM": "vt100"}


def variables(result):
    return dict(line.split("=", 1) for line in result.ok().stdout.splitlines())


def import_busybox(caller, *settings):
    archive = tar_of(Image([tar(*busybox())], list(settings)).oci())
    caller.spacerun("image", "import", "-", "small", input=archive).ok()
    return "--image", "small"


def describe_terminal(caller, folder):
    caller.mkdir(folder)
    caller.host("tic", "-o", caller.home / folder, caller.write("odd.ti", ODD_TERMINAL)).ok()
    caller.env["TERM"] = "odd-term"


def test_the_account_has_a_name_and_a_shell(caller):
    assert caller.sh("echo $USER $LOGNAME $SHELL").ok().stdout == "space space /bin/bash\n"
    assert variables(caller.run(*import_busybox(caller), "env"))["SHELL"] == "/bin/sh"


@pytest.mark.parametrize("ours, inside", [
    ("/usr/bin/zsh", "/usr/bin/zsh"), ("/usr/sbin/nologin", "/bin/bash"),
    ("/bin/false", "/bin/bash"), ("/nowhere/fish", "/bin/bash"), ("", "/bin/bash")])
def test_the_callers_shell_comes_along_if_it_works_inside(user, ours, inside):
    assert variables(user.run("env", env={"SHELL": ours}))["SHELL"] == inside


def test_the_session_comes_along_with_each_command(user):
    space = user.create()
    assert "TZ" not in variables(space.exec("env"))
    user.env.update(SESSION)
    assert variables(space.exec("env")).items() >= SESSION.items()
    assert user.run("date", "-d@0", "+%H").ok().stdout == "09\n"
    assert variables(user.run("-e", "TZ=UTC", "env"))["TZ"] == "UTC"
    assert variables(user.run(*import_busybox(user, "TZ=EST5"), "env"))["TZ"] == "EST5"
    assert not variables(user.run("--plain-env", "env")).keys() & SESSION.keys()


def test_only_a_locale_that_the_space_has_comes_along(user):
    image = import_busybox(user)
    for name, options, inside in [("C.utf8", (), "C.utf8"), ("C.utf8", image, "C.UTF-8"),
                                  ("xx_YY.UTF-8", (), "C.UTF-8"), ("C", (), "C.UTF-8")]:
        assert variables(user.run(*options, "env", env={"LANG": name}))["LANG"] == inside


def test_a_toolchains_folder_is_named_only_where_it_is_shown(user):
    user.env["JAVA_HOME"] = str(jdk := user.mkdir("jdk"))
    assert "JAVA_HOME" not in variables(user.run("env"))
    assert variables(user.run("--ro", jdk, "env"))["JAVA_HOME"] == str(jdk)
    assert variables(user.run("--ro", f"{jdk}:/opt/jdk", "env"))["JAVA_HOME"] == "/opt/jdk"


@pytest.mark.parametrize("folder, variable", [
    (".terminfo", None), ("kitty/terminfo", "TERMINFO"), ("nix/terminfo", "TERMINFO_DIRS")])
def test_a_terminal_of_the_callers_own_is_known(caller, folder, variable):
    describe_terminal(caller, folder)
    if variable:
        caller.env[variable] = str(caller.home / folder)
    caller.pty("run", "clear", env={"TERM": "odd-term"}).expect("WIPED")


def test_an_image_gets_the_description_that_it_lacks(user):
    user.env["TERM"] = "xterm"
    assert user.sh("ls -A ~").ok().stdout == ""
    assert user.sh("ls ~/.terminfo/x", *import_busybox(user)).ok().stdout == "xterm\n"


def test_the_session_and_the_terminal_reach_another_machine(remote):  # noqa: F811
    describe_terminal(remote.near, ".terminfo")
    result = remote("run", "--", "sh", "-c", "clear; echo $TZ", env={"TZ": "EST5"})
    assert result.ok().stdout == "WIPEDEST5\n"


def test_a_toolchain_keeps_its_place_in_the_path(user):
    for name in ("first", "second", "last"):
        user.write(f"{name}/bin/git", f"#!/bin/sh\necho {name}", 0o755)
    first, second, last, hidden = (user.home / name for name in ("first", "second", "last", "no"))
    user.env["PATH"] = (f"{hidden}/bin:{first}/bin:/usr/local/bin:{second}/bin:/usr/bin:/bin:"
                        f"{last}/bin:/usr/lib/git-core")
    shown = ["--ro", last, "--ro", second, "--ro", first]
    assert user.run(*shown, "git").ok().stdout == "first\n"
    assert user.run("--ro", last, "git", "--version").ok().stdout.startswith("git version")
    assert variables(user.run(*shown, "env"))["PATH"] == (
        f"{first}/bin:/usr/local/bin:{second}/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:"
        f"/usr/bin:/sbin:/bin:{last}/bin:/usr/lib/git-core")
    assert variables(user.run(*import_busybox(user, "PATH=/bin"), *shown, "env"))["PATH"] == (
        f"{first}/bin:{second}/bin:/bin:{last}/bin")


def test_a_profile_that_links_into_the_system_is_searched(user):
    (user.home / "profile").symlink_to("/usr/lib/git-core")
    user.env["PATH"] = f"{user.home}/profile:/usr/bin"
    assert user.sh("command -v git-fetch").ok().stdout == "/usr/lib/git-core/git-fetch\n"


def test_a_server_listens_on_a_low_port(caller):
    script = ("import socket; server = socket.create_server(('', 80));"
              "print(socket.create_connection(('localhost', 80)).getpeername()[1])")
    assert caller.run("/usr/bin/python3", "-SIc", script).ok().stdout == "80\n"


def test_ping_reaches_the_space_itself(caller):
    assert shutil.which("ping")
    caller.sh("ping -4c1 localhost && ping -c1 ::1 && ping -c1 $(hostname)").ok()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the i386 calls exist only there")
def test_a_32_bit_program_is_told_why_it_died(user):
    source = user.write("exit.s", ".globl _start; _start: mov $1, %eax; mov $7, %ebx; int $0x80\n")
    program = user.home / "exit"
    user.host("cc", "-m32", "-nostdlib", "-static", source, "-o", program).ok()
    assert user.host(program).returncode == 7
    result = user.run("--ro", program, program)
    assert result.returncode == 159 and "32-bit" in result.stderr
