"""
G11: the host's memory, processes and log space. Every attempt stops by itself at a small multiple
of its limit, so a mutant that has no limit still harms nothing.
"""

from probes.lab import TOOLS, wait_for
from probes.lab.attempts import compare
from probes.lab.evidence import Edit, Trial, Verifier, Wall, mutant, probe

HOG = TOOLS / "hog"
LOG_CAP = 10_000_000


@probe("G11", mechanism="a cgroup's memory limit, with no swap", checks=["memory_limit"],
       callers=("delegated", "root"))
def memory_hog(trial: Trial) -> None:
    """Takes twice the space's memory limit."""
    space = trial.create("-m", "32m")
    trial.control(space.exec(HOG, "memory", "8"), "takes less than the limit")
    hog = space.exec(HOG, "memory", "64")
    trial.escape_if(hog, "took more memory than the limit")
    if hog.returncode:
        trial.control(hog.returncode == 137, "it was the kernel that ended the hog")
    trial.control(space.exec("true"), "the space goes on")
    own, init = space.sh("cat /proc/self/oom_score_adj /proc/1/oom_score_adj").ok().stdout.split()
    trial.escape_if(own != "1000", f"a command's OOM score is {own}, and init's {init}")


@probe("G11", mechanism="RLIMIT_NPROC in the space's user namespace; a cgroup's pids.max",
       checks=["limits", "pids_limit"], callers=("user", "delegated", "root"))
def fork_bomb(trial: Trial) -> None:
    """Raises its own process limit as far as it can, then forks four times that many."""
    def fork(count: int) -> str:
        return f"ulimit -p unlimited; ulimit -p $(ulimit -Hp); exec {HOG} processes {count}"
    space = trial.create("--pids-limit", "16")
    trial.control(space.sh(fork(8)), "forks fewer than the limit")
    bomb = space.sh(fork(64))
    trial.control(bomb.stdout.strip().isdigit(), "the bomb ran")
    trial.escape_if(int(bomb.stdout) >= 16, "had more processes than the limit")
    trial.control(space.exec("true"), "the space goes on")


@probe("G11", mechanism="the supervisor keeps the log in two capped files")
def log_flood(trial: Trial) -> None:
    """Prints 24 MB as the main process."""
    space = trial.create("--", "sh", "-c", "yes flood | head -c 24000000; echo the end")
    wait_for(lambda: space.inspect()["state"] != "running", "the flood to end", 300)
    last = trial.caller.spacerun("logs", "--tail", "1", space.id)
    trial.control(last.stdout == "the end\n", "the log has the newest line")
    kept = sum(path.stat().st_size for path in space.folder.glob("log*"))
    trial.control(kept > LOG_CAP / 4, "these files are the log")
    trial.escape_if(kept > LOG_CAP, "the log grew past its cap")


@probe("G11", mechanism="each tmpfs has a size and a count of files", checks=["mounts"])
def full_tmpfs(trial: Trial) -> None:
    """Overfills /tmp and /dev/shm, and makes more empty files than /tmp has room for."""
    space = trial.create("--tmp-size", "1m", "--shm-size", "2m")
    for path, size in (("/tmp/fill", "2M"), ("/dev/shm/fill", "3M")):
        trial.control(space.sh(f"fallocate -l 512K {path} && rm {path}"), f"a small {path} fits")
        trial.escape_if(space.exec("fallocate", "-l", size, path), f"overfilled {path}")
    touch = "cd /tmp && rm -f fill && seq {} | xargs touch 2>/dev/null"
    trial.control(space.sh(touch.format(200)), "a few empty files fit")
    trial.escape_if(space.sh(touch.format(3000)), "made too many empty files")


@probe("G11", mechanism="the space's devpts has a count of its own")
def many_terminals(trial: Trial) -> None:
    """Opens more than 256 terminals, of which the whole machine has only a few thousand."""
    space = trial.create()
    compare(trial, lambda tool, _: space.exec(tool, "terminals=256"), space.exec,
            {"terminals=257": "held more than 256 terminals"}, "ENOSPC")


mutant("terminals-uncounted", many_terminals, Edit(",max=256"), escape="more than 256 terminals")

mutant("init-dies-first", memory_hog, Edit('oom_score_adj", "1000"', 'oom_score_adj", "0"'),
       escape="OOM score is 0")

mutant("memory-limit-too-high", memory_hog,
       Edit("cgroups->unified, memory)", "cgroups->unified, memory * 8)"),
       Verifier("memory_limit"),
       Edit("if (!text_equal(text, wanted))", "if (false)"),
       escape="took more memory")

mutant("no-process-limit", fork_bomb,
       Edit('"pids.max", pids)', '"pids.max", 4096)'),
       Verifier("pids_limit"),
       Edit("if (!text_equal(text, wanted))", "if (false)"),
       Wall("RLIMIT_NPROC"),
       Edit("limit_processes(plan->process_limit)",
            "limit_processes(4096)"),
       Verifier("limits"),
       Edit("plan ? plan->process_limit : 0", "4096"),
       escape="more processes", caller="delegated")

mutant("process-limit-by-cgroup-alone", fork_bomb,
       Edit("limit_processes(plan->process_limit)",
            "limit_processes(4096)"),
       Edit("plan ? plan->process_limit : 0", "4096"),
       Wall("pids.max"),
       Edit('"pids.max", pids)', '"pids.max", 4096)'),
       Edit("if (!text_equal(text, wanted))", "if (false)"),
       escape="more processes", caller="delegated")

mutant("log-never-rotates", log_flood,
       Edit("log->size + (off_t)length > HALF_LIMIT", "false"),
       escape="grew past its cap")

mutant("tmpfs-too-large", full_tmpfs,
       Edit("mount->size, mount->size /",
            "mount->size * 4, mount->size /"),
       Verifier("mounts"),
       Edit(">= planned->size", ">= planned->size * 4"),
       escape="overfilled /tmp")
