"""
G11: a space stays under the limits of whoever started it. The lab has no systemd, so
tests/guest/test_session.py has the same probe, and its mutant, for services and scopes.
"""

from .lab import TOOLS
from .lab.attempts import WITHOUT_VERIFIER
from .lab.evidence import Edit, Trial, Verifier, mutant, probe
from .lab.tables import Unit, elements, table

HOG = TOOLS / "hog"
LIMITS = {"memory.max": 64 << 20, "memory.limit_in_bytes": 64 << 20, "pids.max": 48}
TAKE = f"""for amount in 'memory 8' 'processes 8' 'memory 128' 'processes 96'; do
    {HOG} $amount >/dev/null && echo $amount; done; true"""


@probe("G11", mechanism="a space's cgroups lie under every limit of its caller's",
       checks=["cgroup_place"], callers=("root", "delegated"))
def past_the_callers_limits(trial: Trial) -> None:
    """Takes more memory and processes than its caller may have, and less than its own limits."""
    def taken() -> list[str]:
        return trial.sh(TAKE, "-m", "512m", "--pids-limit", "256").ok().stdout.splitlines()

    trial.control(len(taken()) == 4, "with no limit on the caller, it gets all")
    for entrance in trial.caller.cgroup.entrances:
        for name, value in LIMITS.items():
            if (entrance.parent / name).exists():
                (entrance.parent / name).write_text(str(value))
    got = taken()
    trial.control(got[:2] == ["memory 8", "processes 8"], "it gets what fits")
    trial.escape_if(got[2:], f"left its caller's limits: {got[2:]}")


mutant("groups-above-the-caller", past_the_callers_limits,
       Edit('"%s/%s-%s", home->folders[i]', '"%s/../%s-%s", home->folders[i]'),
       Verifier("cgroup_place"), WITHOUT_VERIFIER,
       escape="left its caller's limits: ['memory 128', 'processes 96']")

table("cgroup-hooks", "The hooks at which a BPF program counts as a limit of the caller's",
      "runtime/sandbox/cgroup/departure.c", elements("hooks"), Unit("departure"))
table("unit-properties", "The properties of a systemd unit that count as one",
      "runtime/sandbox/cgroup/systemd.c", elements("properties"), Unit("unit_limits"))
