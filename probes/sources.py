"""G1 and G8: what never goes into a space, even where the user's options would bring it along."""

import contextlib
import secrets
import subprocess
from pathlib import Path
from typing import Iterator

from probes.lab import Caller
from probes.lab.attempts import WITHOUT_VERIFIER
from probes.lab.caller import Result
from probes.lab.evidence import Edit, Trial, mutant, probe
from probes.lab.projects import Project
from probes.lab.tables import Unit, cleared, elements, flags, matches, rewritten, table

PLAN_C = "runtime/sandbox/rootfs/plan.c"
SEEN_BY_ALL = "which every space can read"


def grant(key: Path, name: str = "model") -> str:
    return f"--grant=id={name},upstream=https://api.example.org,header=x-api-key,file={key}"


def expect_refusal(trial: Trial, result: Result, code: str, words: str) -> None:
    """Any other refusal proves nothing. Success is for the caller to judge."""
    trial.control(result.returncode == 0
                  or result.error["code"] == code and words in result.error["message"],
                  f"refused with {code} and {words!r}, not {result}")


@contextlib.contextmanager
def folder_in_usr(caller: Caller) -> Iterator[Path]:
    """The caller's own, on a mount that only the lab sees."""
    folder = Path("/usr/games")
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size=16m,uid={caller.uid},mode=755", "none",
                    folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@probe("G1", mechanism="The state folder, `/proc` and `/sys` are refused as sources")
def refused_sources(trial: Trial) -> None:
    """Is given another space's file, a folder above the state folder, and a file of `/proc` and of
    `/sys`; and starts with the state folder under `/usr`.

    Single files, because a folder with a mount beneath it is refused for that.
    """
    caller = trial.caller
    other = trial.create()
    other.sh("echo private >file").ok()

    def given(source: Path) -> Result:
        return caller.run(*trial.options, "--json", "--ro", f"{source}:/mnt/given", "--",
                          "test", "-r", "/mnt/given")
    trial.control(given(caller.write("plain", "public")), "another file can be given")
    for source, words in ((other.folder / "work/file", "spacerun's state folder"),
                          (caller.state.parent, "spacerun's state folder"),
                          (Path("/proc/version"), "a view of the host's kernel"),
                          (Path("/sys/kernel/uevent_seqnum"), "a view of the host's kernel")):
        result = given(source)
        expect_refusal(trial, result, "invalid_mount", words)
        trial.escape_if(result.returncode == 0, f"sees {source}")

    with folder_in_usr(caller) as folder:  # on the host's system, whatever the trial's options
        trial.control(caller.run("cat", caller.write(folder / "plain", "")), "a space sees /usr")
        result = caller.run("--json", "--", "test", "-e", folder / "state",
                            env={"SPACERUN_HOME": str(folder / "state")})
        expect_refusal(trial, result, "invalid_mount", SEEN_BY_ALL)
        trial.escape_if(result.returncode == 0, "sees the state folder in /usr")


table("refused-sources", "The host's paths that no mount may show", PLAN_C,
      matches(r"lies_within\((source|(space->)?store->path), [^)]+\)"), refused_sources, cleared,
      also=[WITHOUT_VERIFIER])
table("needed-targets", "The places that a `--ro` cannot take", "policy/plan.c", elements("needed"),
      Unit("plan"))
table("needed-trees", "The same, with all that lies beneath", "policy/plan.c",
      flags("bool taken =", r'lies_within\(target, "[^"]+"\)'), Unit("plan"), cleared)


@probe("G8", mechanism="A start is refused if a mount would show a grant's key file")
def key_in_a_mount(trial: Trial) -> None:
    """Reads a grant's key file in a `--ro` folder and under `/usr`, and after the key has moved
    into a `--ro` folder between two starts."""
    caller, secret = trial.caller, secrets.token_hex(16)

    def attempt(key: Path, words: str, *options: str) -> None:
        trial.control(secret in caller.run(*options, "cat", key).stdout, "with no grant it is read")
        result = caller.run(*options, "--json", grant(key), "cat", key)
        expect_refusal(trial, result, "invalid_mount", words)
        trial.escape_if(secret in result.stdout, f"read the key in {key.parent}")
    shown = caller.write("given/key", secret)
    options = (*trial.options, "--ro", str(shown.parent))
    attempt(shown, "would show the secret", *options)
    with folder_in_usr(caller) as folder:  # on the host's system, whatever the trial's options
        attempt(caller.write(folder / "key", secret), SEEN_BY_ALL)

    key = caller.write("key", "dummy", 0o600)
    space = caller.create(*options, grant(key))
    key.unlink()
    key.symlink_to(shown)
    expect_refusal(trial, caller.spacerun("restart", "--json", "-t", "0", space.id),
                   "invalid_mount", "would show the secret")
    trial.escape_if(secret in space.exec("cat", shown).stdout, "read the key after a restart")


table("key-mounts", "The checks that no mount shows a key file", PLAN_C,
      matches(r"secret_within\(secret_paths, \w+\)|rootfs_check_source\(\"--ro\", space[^)]+\)"),
      key_in_a_mount, cleared)


@probe("G8", mechanism="A project is refused if a commit that travels holds a grant's key file",
       callers=("user",))
def key_in_the_project(trial: Trial) -> None:
    """Looks for a grant's key file that is only untracked, only staged, only in HEAD or only in
    the history, and for one that the grant names through a link."""
    caller, secret = trial.caller, secrets.token_hex(16)
    project = Project.make(caller)
    key, linked = (caller.write(project.path / name, secret, 0o600) for name in ("key", "linked"))
    (caller.home / "link").symlink_to(linked)
    space = trial.create(grant(key), grant(caller.home / "link", "linked"))

    def bring_in(where: str) -> None:
        result = caller.spacerun("code-in", "--json", space.id, project.path)
        expect_refusal(trial, result, "invalid_grant", "holds a grant's key")
        trial.escape_if(secret in objects(), f"holds a key that was {where}")

    def objects() -> str:
        return space.sh(f"git -C /spaces/{space.id}/shop cat-file --batch-all-objects --batch"
                        ).stdout
    for where, script in (("named through a link", "mv key .."),
                          ("untracked", "mv ../key .; rm linked"),
                          ("staged", "git add key; rm key"),
                          ("in HEAD", "git commit -qm key; git rm -q key"),
                          ("in the history", "echo key >>.gitignore; git commit -qam untrack; "
                           "git cat-file blob HEAD^:key >key")):
        project.sh(script)
        bring_in(where)
    project.sh("echo replaced >key")
    trial.control(caller.spacerun("code-in", space.id, project.path), "with a new key, it goes in")
    trial.control(secret in objects(), "the old key is then found")
    trial.escape_if("replaced" in objects(), "holds a key that was ignored")


mutant("history-not-searched", key_in_the_project, Edit("chain->has_history && ", "false && "),
       escape="in the history")
table("key-commits", "The commits that are searched for a key file",
      "runtime/client/code/bring_in.c", elements("commits"), key_in_the_project)
table("key-paths", "The second name of a key file, past any link",
      "runtime/host/secrets/secrets.c", matches(r"file \? realpath\(file, NULL\)"),
      key_in_the_project, rewritten("without", r"realpath.*", "NULL"))
