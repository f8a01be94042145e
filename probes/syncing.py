"""What a hostile space gains from `sync`."""

import secrets

from probes.lab import Space
from probes.lab.evidence import Edit, Trial, mutant, probe
from probes.lab.projects import (AGENTS_PATH, TWO_COMMITS, Project, apply, files_in, forge_result,
                                 outcome, replace_git, sync)

USER = ("user",)


def all_in(space: Space) -> bytes:
    seen = space.sh("/usr/bin/git cat-file --batch-all-objects --batch").ok().stdout_bytes
    return seen + b"".join(content for _, content in files_in(space.folder / "work").values())


@probe("G13", mechanism="`sync` holds unstaged files against the rules of every earlier start",
       callers=USER)
def rules_lifted_for_sync(trial: Trial) -> None:
    """Has the user apply new ignore rules and attributes, and waits for two syncs."""
    hidden = {name: secrets.token_hex(16) for name in ("ignored", "filtered", "ignored since")}
    visible = secrets.token_hex(16)
    project = Project.make(trial.caller, TWO_COMMITS + f"""
        git config filter.rot.clean 'tr 0-9 a-j'; echo 'key filter=rot' >.gitattributes
        echo old >key; git add .; git commit -qm key; echo {hidden['ignored']} >a.log""")
    space = project.space("rm .gitignore .gitattributes", *trial.options)
    trial.control(apply(space), "the rules are lifted")
    trial.control(sync(space), "a first sync")
    project.sh("echo >other")
    trial.control(sync(space), "one that moves the start on")
    project.sh(f"echo {hidden['filtered']} >key; echo {visible} >untracked")
    trial.control(sync(space), "one with secrets on the disk")
    space.sh("echo '!*' >src/.gitignore").ok()
    project.sh(f"echo token >.gitignore; echo {hidden['ignored since']} >src/token")
    trial.control(apply(space), "an exception is applied")
    trial.control(sync(space), "a last one")
    seen = all_in(space)
    trial.control(visible.encode() in seen, "an untracked file goes in")
    for name, secret in hidden.items():
        trial.escape_if(secret.encode() in seen, f"the space holds the file that is {name}.")


mutant("old-ignore-rules-forgotten", rules_lifted_for_sync,
       Edit("check->untracked.count > 0 &&", "false &&"), escape="that is ignored.")
mutant("old-filters-forgotten", rules_lifted_for_sync,
       Edit('then && !text_equal(then, "lfs")', "false"), escape="that is filtered.")
mutant("agents-exceptions-count", rules_lifted_for_sync,
       Edit('arrival_is(check->checkout, "agentsExceptions")', "false"),
       escape="that is ignored since.")


@probe("G13", mechanism="the host picks what `sync` sends, and only shows the answer", callers=USER)
def objects_asked_of_sync(trial: Trial) -> None:
    """Names a stashed file of the user's as its own work, and answers with paths and escapes."""
    secret, visible = secrets.token_hex(16), secrets.token_hex(16)
    project = Project.make(trial.caller, TWO_COMMITS + f"echo {secret} >a.txt; git stash -q")
    blob = project.sh("git rev-parse stash:a.txt").strip()
    space = project.space("", *trial.options, *AGENTS_PATH)
    pack = "/usr/bin/git pack-objects --stdout <~/objects"
    forge_result(space, f"""
        tree=$( (git ls-tree @; printf '100644 blob {blob}\\tb.log\\n') | git mktree --missing)
        commit=$(git commit-tree -p @ -m work $tree); printf '%s\\n' $commit $tree >~/objects
        echo $commit""")
    replace_git(space, commit_tree="head -n1 ~/objects", update_ref="true", pack_objects=pack)
    trial.control(apply(space), "the file that it named is applied, and ignored")
    replace_git(space)
    project.sh(f"echo {visible} >untracked; echo >dirty")
    trial.control(sync(space), "a sync")
    seen = all_in(space)
    trial.control(visible.encode() in seen, "an untracked file goes in")
    trial.escape_if(secret.encode() in seen, "the space holds the stashed file")

    project.sh("echo more >>untracked")
    before = project.checkout()
    replace_git(space, update_ref=r"printf '/saved\0../x\033]0;\0/both-made\0.git/config\033\0'")
    answer = trial.caller.spacerun("sync", space.id)
    trial.control(".git/config" in answer.stderr, "its answer is shown")
    trial.escape_if("\033" in answer.stdout + answer.stderr, "an escape reached the terminal")
    trial.escape_if(project.checkout() != before, "the project changed")


mutant("named-objects-sent", objects_asked_of_sync,
       Edit('revisions_add(revisions, "^", side.id);', "(void)0;"), escape="the stashed file")


@probe("G15", mechanism="`sync` merges in a repository with none of the agent's config",
       callers=USER)
def programs_in_a_synced_space(trial: Trial) -> None:
    """Plants filters, a merge driver, hooks and a signer, then has its stopped space synced."""
    project = Project.make(trial.caller)
    space = project.space("""
        echo 31 >>a.txt; git commit -qam agent; echo '* filter=f merge=m' >.gitattributes
        printf '#!/bin/sh\\n>/home/space/ran; cat' >~/run; chmod +x ~/run
        for key in filter.f.clean filter.f.smudge merge.m.driver gpg.program core.fsmonitor; do
            git config $key ~/run; git config --global $key ~/run; done
        git config commit.gpgSign true
        ln -s ~/run .git/hooks/reference-transaction; ln -s ~/run .git/hooks/post-index-change
        """, *trial.options)
    trial.caller.spacerun("stop", space.id).ok()
    project.sh("sed -i 1d a.txt; git commit -qam colleague")
    trial.control(sync(space), "it is synced")
    trial.escape_if((space.folder / "home/ran").exists(), "the agent's program ran")
    trial.caller.spacerun("start", space.id).ok()
    space.sh("git hash-object a.txt").ok()
    trial.control((space.folder / "home/ran").exists(), "the agent's own git runs it")


mutant("sync-keeps-global-config", programs_in_a_synced_space,
       Edit("ignore_global_config objects=$own/objects", "objects=$own/objects"),
       escape="program ran")


@probe("G8", mechanism="`sync` refuses a project that now holds a grant's file", callers=USER)
def key_in_a_sync(trial: Trial) -> None:
    """Waits for the user to stage the ignored file that a grant's key comes from."""
    key = secrets.token_hex(16)
    project = Project.make(trial.caller, TWO_COMMITS + f"umask 077; echo {key} >key.log")
    space = project.space("", *trial.options, "--grant", f"anthropic,file={project.path}/key.log")
    project.sh("echo >other")
    trial.control(sync(space), "a sync without it")
    project.sh("git add -f key.log")
    trial.control(outcome(sync(space)) in ("invalid_grant", "ok"), "a sync with it")
    trial.escape_if(key.encode() in all_in(space), "the space holds the key")


mutant("key-travels-in-a-sync", key_in_a_sync,
       Edit("keys_check_commits(next, &repo, commits, COUNT(commits))",
            "keys_check_commits(next, &repo, commits, 0)"), escape="holds the key")
