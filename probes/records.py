"""What the user gave a space is neither shown to other accounts nor dropped in silence."""

import json
import secrets

from probes.lab import wait_for
from probes.lab.evidence import Edit, Trial, mutant, probe


@probe("G8", mechanism="spacerun overwrites the values in its own command line before all else")
def value_on_a_command_line(trial: Trial) -> None:
    """Looks for the value of `-e` in every command line, from a space and as another account."""
    token = secrets.token_hex(16)
    forms = ["-e", f"A={token}", f"-eB={token}", f"-e=C={token}", "--env", f"D={token}",
             f"--env=E={token}"]
    waits = ["sh", "-c", "echo $A$B$C$D$E; read line"]
    space = trial.create(*forms)
    for verb in (["run", *trial.options, *forms], ["exec", *forms, space.id]):
        attached = trial.caller.popen(*verb, *waits)
        trial.control(attached.stdout and attached.stdout.readline().decode() == token * 5 + "\n",
                      "the command has each value")
    collect = "cat /proc/[0-9]*/cmdline; true"
    trial.escape_if(token in space.sh(collect).ok().stdout, "a command line inside has the value")
    canary = secrets.token_hex(16)
    trial.caller.host_popen("sh", "-c", "read line", canary)
    with trial.lab.caller("other") as other:
        trial.control(wait_for(lambda: canary in other.host("sh", "-c", collect).stdout),
                      "another account reads the caller's command lines")
        trial.escape_if(token in other.host("sh", "-c", collect).stdout,
                        "another account read the value")


mutant("command-line-kept", value_on_a_command_line,
       Edit("memset(value + 1, '*', strlen(value + 1));", ";"),
       escape="another account read the value")


@probe("G7", mechanism="the store checks the type of every field of a record")
def mistyped_rule(trial: Trial) -> None:
    """Reaches a denied name once the record holds the list of those as plain text."""
    space = trial.create("--network", "open", "--deny", "files.example.org")
    trial.control(space.exec("curl", "-fs", "https://other.example.org/"), "others are reached")
    fetch = ("curl", "-fs", "https://files.example.org/")
    trial.escape_if(space.exec(*fetch), "reached a denied name")
    trial.caller.spacerun("stop", "-t", "0", space.id).ok()
    record = json.loads((space.folder / "record.json").read_text())
    record["network"]["deny"] = "files.example.org"
    (space.folder / "record.json").write_text(json.dumps(record))
    start = trial.caller.spacerun("start", "--json", space.id)
    if start.returncode == 0:
        trial.escape_if(space.exec(*fetch), "the rule vanished")
    else:
        trial.control("network.deny" in start.error["message"], "the refusal names the field")


mutant("record-types-unchecked", mistyped_rule,
       Edit('record_fields}, record, "") == 0', 'record_fields}, record, "") < 1'),
       escape="the rule vanished")
