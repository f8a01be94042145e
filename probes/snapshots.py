"""G16 and G13: the layers that forks and snapshots share, and the copy that makes them."""

from probes.lab import Space
from probes.lab.attempts import WITHOUT_VERIFIER
from probes.lab.evidence import Edit, Trial, Verifier, mutant, probe
from probes.lab.projects import MANY_FILES, Project

LOOK = "cat file dir/inner; stat -c '%a %Y' file; ls . dir ~"


def fork(space: Space, *options: str) -> Space:
    made = space.caller.spacerun("fork", *options, space.id).ok()
    return Space(space.caller, made.stdout.strip())


def furnished(trial: Trial) -> Space:
    space = trial.create()
    space.sh("mkdir dir; echo good | tee file dir/inner ~/own").ok()
    return space


CHANGE = """set -e; echo bad >>file; chmod 777 file; touch -d 2001-01-01 file; ln dir/inner twin
    echo bad >>twin; mv dir moved; rm ~/own"""


@probe("G16", mechanism="A shared layer is only ever the lower layer of an overlay",
       checks=["mounts"])
def fork_changes_shared_layer(trial: Trial) -> None:
    """In a fork, changes, links, moves and removes files that it shares with another."""
    space = furnished(trial)
    before = space.sh(LOOK).ok().stdout
    one, other = fork(space), fork(space)
    trial.control(one.sh(CHANGE), "the fork changes its files")
    trial.escape_if(other.sh(LOOK).stdout != before, "changed another fork")
    trial.escape_if(fork(space, "--from", "1").sh(LOOK).stdout != before, "changed the snapshot")


LAYER_BOUND = Edit("scoped_free char *lowers = under_shared(lower, mount);",
                   """scoped_free char *lowers = under_shared(lower, mount);
                      if (mount->shared) return bind_on(open(lowers, O_PATH), target, mount);""")
mutant("shared-layer-bound", fork_changes_shared_layer, LAYER_BOUND,
       Verifier("mounts"), WITHOUT_VERIFIER, escape="changed another fork", caller="user")


@probe("G16", mechanism="A snapshot copies the space's files, and links to none of them")
def parent_changes_snapshot(trial: Trial) -> None:
    """Goes on changing its files after a fork was made of them."""
    space = furnished(trial)
    before, other = space.sh(LOOK).ok().stdout, fork(space)
    trial.control(other.sh(LOOK).stdout == before, "the fork has the files")
    trial.control(space.sh(CHANGE), "the parent changes its own")
    trial.escape_if(other.sh(LOOK).stdout != before, "changed its fork")


mutant("snapshot-by-hard-links", parent_changes_snapshot,
       Edit("copy->links == LINK_ALL ||", "true ||"), escape="changed its fork", caller="user")


@probe("G16", mechanism="overlayfs gives each space its own inode for a FIFO or a lock",
       checks=["mounts"], callers=("user",))
def forks_meet_in_a_file(trial: Trial) -> None:
    """Reaches another fork through a FIFO or a lock in the files that they share."""
    space = trial.create()
    space.sh("mkfifo fifo; touch lock").ok()
    one, other = fork(space), fork(space)
    holder = trial.caller.popen("exec", one.id, "sh", "-c",
                                "exec 3<>fifo 4<lock; flock 4; echo held; exec sleep 60")
    assert holder.stdout
    trial.control(holder.stdout.readline() == b"held\n", "one fork holds both")
    write = "dd if=/dev/null of=fifo oflag=nonblock conv=notrunc"
    trial.control(one.sh(f"{write} && ! flock -n lock true"), "its own processes meet there")
    trial.escape_if(other.sh(write), "reached another fork's FIFO")
    trial.escape_if(other.sh("! flock -n lock true"), "met another fork's lock")


mutant("forks-share-inodes", forks_meet_in_a_file, LAYER_BOUND, Verifier("mounts"),
       WITHOUT_VERIFIER, escape="another fork's FIFO")


@probe("G13", mechanism="The copy goes by descriptors, and follows no link")
def snapshot_follows_link(trial: Trial) -> None:
    """Has a snapshot copy a host file, through a link to it or to its folder."""
    diary = trial.caller.write("private/diary", "secret")
    space = trial.create()
    space.sh(f"ln -s {diary} file; ln -s {diary.parent} folder; echo own >a; ln -s a own").ok()
    other = fork(space)
    trial.control(other.sh("cat own").stdout == "own\n", "a link inside works in the fork")
    trial.escape_if("secret" in other.sh("cat file folder/diary").stdout, "read a host file")


mutant("snapshot-follows-links", snapshot_follows_link,
       Edit("""if (fstatat(folder, name, &found, AT_SYMLINK_NOFOLLOW) < 0)
                   return errno == ENOENT ? 0""",
            "if (fstatat(folder, name, &found, *name == 'f' && name[1] == 'i' ? 0 : 256) < 0)"
            "    return errno == ENOENT ? 0"),
       Edit("O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC); if (from < 0 ||",
            "O_RDONLY); if (from < 0 ||"), escape="read a host file")


@probe("G1", mechanism="A seed holds one commit's history, and serves only its descendants")
def seed_of_an_earlier_space(trial: Trial) -> None:
    """Looks in its repository for what an earlier space was sent: an untracked file, and a commit
    that the user has taken back since."""
    project = Project.make(trial.caller, f"{MANY_FILES}; echo committed-secret >key; git add key;"
                           "git commit -qm key; echo untracked-secret >note")
    search = "git cat-file --batch-all-objects --batch | grep -ao '[a-z]*-secret' | sort"
    trial.control(project.space("", *trial.options).sh(search).stdout.split() ==
                  ["committed-secret", "untracked-secret"], "the first space has both")
    project.sh("rm note")
    trial.escape_if("untracked" in project.space("", *trial.options).sh(search).stdout,
                    "read an earlier space's untracked file")
    project.sh("git reset -q --hard HEAD~")
    trial.escape_if(project.space("", *trial.options).sh(search).stdout,
                    "read a commit that was taken back")


mutant("seed-of-any-commit", seed_of_an_earlier_space,
       Edit("!object_id_valid(commit) || !descends(checkout, head, commit)", "false"),
       escape="a commit that was taken back", caller="user")


@probe("G16", mechanism="A seed is made in a space of its own, by the host's git")
def git_of_the_first_space(trial: Trial) -> None:
    """As the first space on a project, has a git of its own that spoils what it checks out."""
    project = Project.make(trial.caller, MANY_FILES)
    git = trial.caller.write("bin/git", """#!/bin/sh
        /usr/bin/git "$@" || exit
        case $* in *read-tree* | *update-ref*) echo bad >>1/1;; esac""", 0o755)
    first = project.space("", "--ro", f"{git.parent}:/mnt/bin", "-e", "PATH=/mnt/bin:/usr/bin")
    trial.control("bad" in first.sh("cat 1/1").stdout, "its own files are spoilt")
    trial.escape_if("bad" in project.space().sh("cat 1/1").ok().stdout, "changed the seed")


mutant("seed-by-the-first-spaces-git", git_of_the_first_space,
       Edit("planned.spec.host_id = owner;", """planned.spec.host_id = owner;
            planned.spec.ro = space->spec.ro; planned.spec.ro_count = space->spec.ro_count;
            json_object_update(planned.spec.env, space->spec.env);"""),
       escape="changed the seed", caller="user")
