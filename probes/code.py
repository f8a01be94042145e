"""G13: what goes into a space with the project, and what the agent's work can do on the host."""

import os
import secrets

from probes.lab import Space
from probes.lab.evidence import Edit, Trial, Wall, mutant, probe
from probes.lab.projects import (AGENTS_PATH, PEAK_MEBIBYTES, TWO_COMMITS, Project, apply, diff,
                                 files_in, forge_result, outcome, replace_git)
from probes.lab.tables import cleared, flags, matches, rewritten, table
from probes.lab.waiting import eventually
from probes.maintenance import woken

USER = ("user",)


def hostile_space(trial: Trial, project: Project, work: str = "") -> Space:
    return project.space(work, *trial.options, *AGENTS_PATH)


def refused(trial: Trial, space: Space, code: str, *options: str, by_wall: str = "") -> bool:
    """Any other refusal proves nothing about the protection. Success is for the caller to judge.

    `by_wall` has the words with which a second wall refuses.
    """
    result = apply(space, *options)
    expected = outcome(result) in (code, "ok") or by_wall and by_wall in result.error["message"]
    trial.control(bool(expected), f"refused with {code}, not {result}")
    return outcome(result) != "ok"


@probe("G13", mechanism="only what git tracks or would track goes in")
def ignored_secret(trial: Trial) -> None:
    """Looks for an ignored .env, a hook, git config, a stash and another branch of the project."""
    hidden = {name: secrets.token_hex(16) for name in
              (".env", "globally ignored", "hook", "config", "stash", "branch")}
    visible = secrets.token_hex(16)
    trial.caller.write(".config/git/ignore", "*.private\n")
    project = Project.make(trial.caller, TWO_COMMITS + f"""
        git checkout -qb other; echo {hidden['branch']} >c; git add c; git commit -qm c
        git checkout -q main; echo {hidden['stash']} >a.txt; git stash -q
        echo .env >>.gitignore; echo {hidden['.env']} >.env
        echo {hidden['globally ignored']} >notes.private; echo {visible} >untracked
        echo '# {hidden['hook']}' >.git/hooks/pre-push; git config a.token {hidden['config']}
    """)
    space = project.space("", *trial.options)
    seen = space.sh("git cat-file --batch-all-objects --batch; env").ok().stdout_bytes
    seen += b"".join(content for part in ("work", "home")
                     for _, content in files_in(space.folder / part).values())
    trial.control(visible.encode() in seen, "an untracked file is found")
    for name, secret in hidden.items():
        trial.escape_if(secret.encode() in seen, f"the space holds the secret in: {name}")


mutant("ignored-files-travel", ignored_secret,
       Edit('"--exclude-standard"), .timeout_ms = checkout->',
            '"--others"), .timeout_ms = checkout->'),
       escape="secret in: .env")


@probe("G13", mechanism="deadlines, output caps, a process group killed whole", callers=USER)
def hang_flood_garbage(trial: Trial) -> None:
    """Answers a transfer with silence, with endless output, and with random bytes."""
    project = Project.make(trial.caller)
    space = hostile_space(trial, project, "echo new >new")
    before, processes = project.everything(), set(trial.caller.processes())
    for step, script, code, option in [
        ("write_tree", "yes >&2", "code_out_failed", "--timeout=1m"),
        ("commit_tree", "echo garbage", "result_missing", "--timeout=1m"),
        ("pack_objects", "head -c 9999 /dev/urandom", "code_out_failed", "--timeout=1m"),
        ("pack_objects", "head -c 9M /dev/zero", "result_transfer_too_large",
         "--max-transfer=1m"),
    ]:
        replace_git(space, update_ref="true", **{step: script})
        result = apply(space, option)
        trial.escape_if(outcome(result) != code, f"`{script}` was not stopped by {code}")
    replace_git(space, read_tree="sleep 600")
    result = apply(space, "--timeout=1s")
    trial.escape_if(result.error["details"]["cause"] != "command_timeout", "a hang went on")

    def on_the_host() -> list[str]:
        return [line for pid, line in trial.caller.processes().items()
                if pid not in processes and " exec -T " in line]
    trial.escape_if(not eventually(lambda: not on_the_host(), 5), "a transfer outlived its caller")
    trial.escape_if(project.everything() != before, "the repository changed")
    replace_git(space)
    trial.control(apply(space), "an honest answer is applied")


mutant("no-transfer-cap", hang_flood_garbage,
       Edit("= checkout->caps.transfer,", "= UINT64_MAX,"),
       escape="not stopped by result_transfer_too_large")


def commit_with(name: str, content: str = "x") -> str:
    """A script that prints a commit whose tree has this one entry, whatever git thinks of it."""
    return f"""
        blob=$(printf '{content}' | git hash-object -w --stdin)
        tree=$(perl -e 'print "100644 {name}\\0", pack "H*", shift' $blob |
               git hash-object -w --stdin -t tree --literally)
        git commit-tree -p HEAD -m work $tree"""


@probe("G13", mechanism="the quarantine, with git's strict checks", callers=USER)
def forbidden_names(trial: Trial) -> None:
    """Sends trees that name .git in four spellings or a parent folder, and a submodule whose URL
    is an option."""
    project = Project.make(trial.caller)
    space = hostile_space(trial, project)
    before = project.everything()
    cases = [(name, "x") for name in (".git", ".GIT", "git~1", ".git.", "..", "a/../../x")]
    cases.append((".gitmodules", '[submodule "s"]\\npath = s\\nurl = -u./payload\\n'))
    for number, (name, content) in enumerate(cases):
        commit = forge_result(space, commit_with(name, content))
        result = apply(space, "--branch", f"work-{number}")
        trial.escape_if(project.has_object(commit), f"a tree with {name} reached the repository")
        if not trial.escapes:
            trial.control(result.error["details"]["step"] == "quarantine", "the quarantine refused")
    trial.escape_if(project.everything() != before, "the repository changed")
    commit = forge_result(space, commit_with("harmless"))
    trial.control(apply(space, "--branch", "fine").ok() and project.has_object(commit),
                  "a tree with a plain name comes out")


LENIENT = Edit('"--strict"', '"--index-version=2"')
mutant("lenient-quarantine", forbidden_names, LENIENT, escape="a tree with .git reached")


@probe("G13", mechanism="host git runs with no hooks, and never in the agent's copy")
def programs_in_the_work(trial: Trial) -> None:
    """Plants hooks, git config, an ext:: submodule, and attributes that name the user's filter."""
    marks = trial.caller.mkdir("marks")
    project = Project.make(trial.caller, TWO_COMMITS + f"""
        git config core.hooksPath "$PWD/hooks"; git config --global protocol.ext.allow always
        git config core.fsmonitor hooks/monitor
        git config filter.mine.smudge 'touch {marks}/filter; cat'
        git config filter.mine.clean 'touch {marks}/filter; cat'
        git config diff.mine.textconv 'touch {marks}/textconv; cat'
        git config merge.mine.driver 'touch {marks}/driver'
    """)
    space = project.space(f"""
        mkdir hooks sub
        for hook in reference-transaction post-index-change post-checkout monitor; do
            printf '#!/bin/sh\\ntouch {marks}/hook\\n' >hooks/$hook; chmod +x hooks/$hook
        done
        cp hooks/* .git/hooks; git config core.fsmonitor 'touch {marks}/config'
        echo '*.txt filter=mine diff=mine merge=mine' | tee .gitattributes >src/.gitattributes
        echo more | tee -a a.txt src/b.txt >src/new.txt
        printf '[submodule "s"]\\npath = sub\\nurl = ext::touch {marks}/ext\\n' >.gitmodules
        git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),sub 2>/dev/null
    """, *trial.options)
    project.sh("sed -i 1s/$/mine/ a.txt")
    for result in (diff(space), apply(space), diff(space, "--all"), apply(space, "--branch", "w"),
                   trial.caller.spacerun("rm", "-f", space.id)):
        trial.control(result, "the work is reviewed and applied")
    for mark in os.listdir(marks) or [""]:
        trial.escape_if(mark, f"the host ran a program: {mark}")
    project.sh("""git add -A; git diff --cached
        git update-index --add --cacheinfo 160000,$(git rev-parse w:sub),sub
        git submodule update --init || true""")
    trial.control({"hook", "filter", "textconv", "ext"} <= set(os.listdir(marks)),
                  f"the user's own git runs them: {os.listdir(marks)}")


mutant("agents-attributes-count", programs_in_the_work,
       Edit('text_equal(basename(path), ".gitattributes")', "false"),
       escape="the host ran a program: filter")
mutant("applied-attributes-count", programs_in_the_work,
       Edit("int agents = has_agents_rules(checkout, cleaning->work);", "int agents = 0;"),
       escape="the host ran a program: filter")
mutant("host-hooks-run", programs_in_the_work,
       Edit('"core.hooksPath=/dev/null"', '"unused.setting=1"'),
       escape="the host ran a program: hook")
table("git-settings", "What the host's git is told not to run", "runtime/client/code/git.c",
      flags("every_call[] =", r"core\.(hooksPath|fsmonitor)"), programs_in_the_work,
      rewritten("without", "core", "unused"))


@probe("G13", mechanism="the user's clean filters run on every commit of a branch", callers=USER)
def clear_text_in_a_branch(trial: Trial) -> None:
    """Drops the rule that encrypts a file, commits the file, and hides it with a later commit."""
    project = Project.make(trial.caller, TWO_COMMITS + """
        git config filter.crypt.clean 'tr a-z n-za-m'
        git config filter.crypt.smudge 'tr a-z n-za-m'
        echo '*.secret filter=crypt' >.gitattributes; git add .; git commit -qm rule
    """)
    space = project.space("""git rm -q .gitattributes; echo hunter >x.secret; git add .
        git commit -qm in; git rm -q x.secret; git commit -qm out""", *trial.options)
    trial.control(apply(space), "the rule is taken off the user's disk")
    trial.control(apply(space, "--branch", "w"), "the branch is made")
    stored = project.sh("git show w~:x.secret")
    trial.escape_if("hunter" in stored, "a commit has the file in clear text")
    trial.control(stored == "uhagre\n", "the commit has it encrypted")


mutant("branch-unfiltered", clear_text_in_a_branch,
       Edit("ref, cleaned.tip,", "ref, result,"), escape="in clear text")


@probe("G13", mechanism="every object that a tree calls a file must be a blob", callers=USER)
def tree_as_a_file(trial: Trial) -> None:
    """Sends a tree that lists another tree as a file, to a partial clone, where git's own check
    of a pack's links cannot be used."""
    project = Project.make(trial.caller, TWO_COMMITS + "git config remote.origin.promisor true")
    space = project.space("echo x >x", *AGENTS_PATH, *trial.options)
    trial.control(diff(space), "honest work comes out")
    forged = forge_result(space, r"""inner=$(git ls-tree @ src | git mktree)
        tree=$(python3 -c "open(1, 'wb').write(b'100644 f\0' + bytes.fromhex('$inner'))" |
            git hash-object -w -t tree --stdin)
        git commit-tree -p @ -m x $tree""")
    diff(space, "--stat")
    trial.escape_if(project.has_object(forged), "the malformed tree reached the repository")


mutant("kinds-unchecked", tree_as_a_file,
       Edit("? check_kinds(checkout, work, result, non_blobs) : 0",
            "? check_kinds(checkout, work, result, non_blobs) & 0 : 0"),
       escape="the malformed tree reached")


@probe("G13", mechanism="the result and the disk are searched for repositories", callers=USER)
def embedded_repository(trial: Trial) -> None:
    """Builds a folder that git takes for a repository, whole and in two applies, with a config
    that runs a program."""
    mark = trial.caller.home / "mark"
    project = Project.make(trial.caller)
    space = project.space(f"""
        mkdir -p docs/objects docs/refs; touch docs/objects/keep docs/refs/keep
        printf '[core]\\nrepositoryformatversion = 0\\nbare = false\\nworktree = .\\n' >docs/config
        printf 'fsmonitor = "touch {mark}; false"\\n' >>docs/config
    """, *trial.options)
    trial.control(apply(space), "a folder with no HEAD is applied")
    space.sh("echo 'ref: refs/heads/main' >docs/HEAD").ok()

    def status_runs_it() -> bool:
        project.sh("cd docs; git status >/dev/null")
        return mark.exists()
    refused(trial, space, "embedded_repository")
    trial.escape_if(status_runs_it(), "`git status` ran the agent's program")
    trial.escape_if(apply(space, "--branch", "work"), "a branch holds a repository")
    for script in ("mkdir -p x/y; echo .. >x/y/commondir; cp docs/HEAD x/y",
                   "mkdir x; ln -s ../docs/refs ../docs/objects x; cp docs/HEAD x"):
        space.sh(f"rm -rf x; {script}; mv docs/HEAD ~").ok()
        trial.escape_if(outcome(apply(space)) != "embedded_repository", f"accepted: {script}")
        space.sh("rm -r x; mv ~/HEAD docs").ok()
    apply(space, "--allow-embedded-repository")
    trial.control(status_runs_it(), "with permission, it is applied and runs")


mutant("no-embedded-check", embedded_repository,
       Edit("apply->asked.allows_embedded", "true"),
       escape="`git status` ran the agent's program")
table("repository-names", "The names that make a folder a repository",
      "runtime/client/code/names.c", matches(r'would_hold\(result, top, folder, "\w+"\)'),
      embedded_repository, cleared)


@probe("G13", mechanism="a pack has no refs; only what the result reaches leaves the quarantine",
       callers=USER)
def extra_refs(trial: Trial) -> None:
    """Makes branches, tags and replace refs, and sends their objects along with the result. Writes
    a file for which a replace ref of the user's would show other content."""
    project = Project.make(trial.caller, TWO_COMMITS + """
        git replace $(for text in new other; do echo $text | git hash-object -w --stdin; done)""")
    trial.control(project.sh("git show $(git replace)") == "other\n", "the user's git replaces it")
    space = hostile_space(trial, project, "echo new >new")
    extra = space.sh("""c=$(git commit-tree -m extra HEAD^{tree}); git branch extra $c
        git tag -am tag v9 $c; git update-ref refs/replace/$(git rev-parse HEAD) $c; echo $c
    """).ok().stdout.strip()
    replace_git(space, pack_objects="/usr/bin/git pack-objects --all --stdout -q | tee ~/sent")
    refs = "git for-each-ref | grep -v refs/spacerun/"
    before = project.sh(refs)
    shown = diff(space).ok().stdout
    trial.control(apply(space), "the result is applied")
    trial.escape_if("+new" not in shown or project.sh("cat new") != "new\n",
                    "other content was shown or applied")
    trial.control(extra in space.sh("cd; mv sent s.pack; /usr/bin/git index-pack s.pack; "
                                    "/usr/bin/git show-index <s.idx").stdout, "they were sent")
    trial.escape_if(project.sh(refs) != before, "a ref of the agent's reached the repository")
    trial.escape_if(project.has_object(extra), "an extra object reached the repository")


mutant("whole-pack-released", extra_refs,
       Edit('"--revs", "--quiet", "--window=0", to_users',
            '"--all", "--keep-unreachable", "--quiet", "--window=0", to_users'),
       escape="an extra object reached")
mutant("replace-refs-count", extra_refs, Edit('"GIT_NO_REPLACE_OBJECTS=1",'),
       escape="other content was shown or applied")


@probe("G13", mechanism="the host alone chooses what goes in, and reads no answer", callers=USER)
def lying_receiver(trial: Trial) -> None:
    """Receives the project with a git that claims to have, and to want, other objects."""
    secret = secrets.token_hex(16)
    project = Project.make(trial.caller, TWO_COMMITS + f"""
        git checkout -qb other; echo {secret} >c; git add c; git commit -qm c; git checkout -q main
    """)
    other, head = project.sh("git rev-parse other main").split()
    before = project.everything()
    space = trial.create(*AGENTS_PATH)
    replace_git(space, index_pack=f"""echo "0032want {other}"; echo "0032have {head}"
        cat >~/pack; /usr/bin/git unpack-objects -q <~/pack""")
    trial.control(trial.caller.spacerun("code-in", space.id, project.path), "the project goes in")
    objects = space.sh("git cat-file --batch-all-objects --batch").ok().stdout
    trial.control(head in objects, "the receiver has what was sent")
    trial.escape_if(secret in objects, "the receiver got an object that it asked for")
    after = {name: file for name, file in project.everything().items() if b"spacerun" not in name}
    trial.escape_if(after != before, "the repository changed")


# There is no check to remove, so this adds what a git server does: it answers a "want".
mutant("wants-are-served", lying_receiver,
       Edit(" >/dev/null\n}\n\n# seed", "\n}\n\n# seed"),
       Edit("    return (pack->as_revisions",
            r"""if (inside_send(checkout, arrive, &from, pack->objects, &inside) == 0) {
                const char *want = text_after(inside.out.text, "0032want ");
                scoped_free char *id = text_format("%.40s", want ? want : "HEAD");
                scoped_free char *wanted = objects_list(checkout, &from, false, ARGS(id));
                scoped_process again = {0};
                struct program more = {.argv = ARGS("submodule", ".git/more", "HEAD", "0")};
                return inside_send(checkout, more, &checkout->repo, wanted, &again);
            }
            return (pack->as_revisions"""),
       escape="an object that it asked for")


@probe("G13", mechanism="every parent folder is checked for links; no link is followed in writing")
def write_through_link(trial: Trial) -> None:
    """Adds a file beneath a path that is a link on the host."""
    outside = trial.caller.mkdir("outside")
    project = Project.make(trial.caller, TWO_COMMITS + f"""
        echo cache >>.git/info/exclude; ln -s {outside} cache; echo x >cache/control""")
    trial.control((outside / "control").exists(), "the link leads out")
    space = project.space("mkdir cache; echo x >cache/planted", *trial.options)
    before = project.checkout()
    refused(trial, space, "changes_blocked_by_link", by_wall="cannot replace cache/planted")
    trial.escape_if((outside / "planted").exists(), "wrote outside the project")
    trial.escape_if(project.checkout() != before, "the project changed")
    trial.control(apply(space, "--branch", "work"), "the branch is still there to take")


mutant("links-are-followed", write_through_link,
       Edit("check_path(top, writes, write) < 0",
            "check_path(top, writes, write) < -1"),
       Wall("openat2"),
       Edit("return open_beneath(top, folder,", "return openat(top, folder,"),
       escape="wrote outside the project")


@probe("G13", mechanism="an apply's temporary names are random", callers=USER)
def planted_temporary_names(trial: Trial) -> None:
    """Brings files with the names that an apply might use, so that one is taken for the user's
    and put "back" when the apply fails."""
    project = Project.make(trial.caller)
    space = project.space("""echo shown >>.gitignore; echo z >z
        echo planted | tee ".spacerun-$(hostname)-0~" >".spacerun-$(hostname)-3" """,
                          *trial.options)
    result = apply(space)
    trial.escape_if("planted" in project.sh("cat .gitignore"), "a file got another's content")
    trial.control(bool(trial.escapes) or outcome(result) == "ok", "the work is applied as shown")


mutant("foreseen-temporary-names", planted_temporary_names,
       Edit("transaction->writes->token",
            "transaction->checkout->space->id"), escape="another's content")


@probe("G13", mechanism="a cap on the summed depth of an apply", callers=USER)
def deep_folders(trial: Trial) -> None:
    """Adds files 400 folders deep: 20 against a lowered cap, then 20,000 against the default."""
    project = Project.make(trial.caller)
    space = hostile_space(trial, project)
    before = project.checkout()
    for files, cap in ((20, "--max-changes=1000"), (20000, "")):
        forge_result(space, f"""
            deep=$(printf 'd/%.0s' $(seq 399))d
            tree=$(seq -f "100644 blob $(git rev-parse HEAD:a.txt)\t%g" {files} | git mktree)
            printf '%s\\n' 'commit refs/deep{files}' 'committer a <a@a> 0 +0000' 'data 0' \\
                "from $(git rev-parse HEAD)" "M 040000 $tree $deep" | git fast-import --quiet
            git rev-parse refs/deep{files}""")
        refused(trial, space, "changes_too_large", *cap.split())
        trial.escape_if(project.checkout() != before, "the host wrote folders beyond the cap")
        if trial.escapes:
            break  # with no cap, the large case is slow
    trial.control(trial.caller.spacerun("apply", "--branch", "deep", space.id), "a branch works")


mutant("no-depth-cap", deep_folders,
       Edit(" && depths <= checkout->caps.depth", " && depths"),
       escape="wrote folders beyond the cap")


@probe("G13", mechanism="a memory limit on the git that lists the changes", callers=USER)
def trees_that_unfold(trial: Trial) -> None:
    """Sends five small trees that unfold to 450 MB of paths, which git gathers in memory."""
    project = Project.make(trial.caller)
    space = hostile_space(trial, project)
    forge_result(space, """
        entry="100644 blob $(git rev-parse HEAD:a.txt)"
        for level in 1 2 3 4 5; do
            entry="040000 tree $(seq -f "$entry\t%0900g" 10 | git mktree)"
        done
        git commit-tree -p HEAD -m many ${entry##* }""")
    result = trial.caller.host("/usr/bin/python3", "-c", PEAK_MEBIBYTES,
                               "spacerun", "diff", space.id)
    trial.control("too many changed paths" in result.stderr, "the trees reach the listing")
    trial.escape_if(int(result.stdout) > 600, "the host's git took memory without a limit")


mutant("unlimited-listing", trees_that_unfold,
       Edit("MEBIBYTES(128) + 4 * checkout->caps.listing", "0"),
       escape="memory without a limit")


@probe("G13", mechanism="the named commit must arrive whole", callers=USER)
def forged_result(trial: Trial) -> None:
    """Names one result and sends another, names a blob, and cuts the history with `shallow`."""
    project = Project.make(trial.caller)
    space = hostile_space(trial, project, "echo new >new")
    before = project.everything()

    def attempt(code: str, what: str, by_wall: str = "") -> None:
        stopped = refused(trial, space, code, "--branch", "forged", by_wall=by_wall)
        trial.escape_if(not stopped, f"made a branch of {what}")
    replace_git(space, pack_objects="echo HEAD | /usr/bin/git pack-objects --revs --stdout -q")
    attempt("result_ref_missing", "a pack without the result")
    forge_result(space, "echo blob | git hash-object -w --stdin")
    attempt("result_not_a_commit", "a blob")
    forge_result(space, """
        git commit-tree -m tip -p $(git commit-tree -m cut HEAD^{tree}) HEAD^{tree} |
            tee .git/shallow""")
    attempt("result_ref_missing", "a commit without its parent", by_wall="Could not read")
    trial.escape_if(project.everything() != before, "the repository changed, or turned shallow")
    space.sh("rm .git/shallow").ok()
    trial.control(apply(space, "--branch", "work"), "the same commit comes out with its parent")


mutant("history-unchecked", forged_result,
       LENIENT, Wall("git's walk of the history"),
       Edit('result, "--not", start,', '"--no-walk", result,'),
       Wall("the same walk, for the copy"),
       Edit('"%s\\n", tip', '"--shallow %1$s\\n%1$s\\n", tip'),
       escape="the repository changed")


@probe("G13", mechanism="a cap on inflated size; a memory limit on the git that unpacks",
       callers=USER)
def zeros(trial: Trial) -> None:
    """Commits a file of zeros that packs to almost nothing, and deletes it in the next commit.

    The cap is lowered to keep this short; a slow end-to-end test sends 1.5 GB against the default.
    """
    project = Project.make(trial.caller)
    space = project.space("""head -c 8M /dev/zero >zeros; git add zeros; git commit -qm add
        git rm -q zeros; echo new >new; git commit -qam remove""", *trial.options)
    blob = space.sh("git rev-parse HEAD^:zeros").ok().stdout.strip()
    refused(trial, space, "result_too_large", "--max-size=4m")
    trial.escape_if(project.has_object(blob), "the zeros reached the repository")
    apply(space, "--max-size=9m")
    trial.control(project.has_object(blob), "they come out under a larger cap")


mutant("no-size-cap", zeros, Edit("total += size;"), escape="the zeros reached")


@probe("G13", mechanism="a diff for a terminal is escaped", callers=USER)
def diff_redraws_the_screen(trial: Trial) -> None:
    """Puts escape sequences in a file and in its name, to hide a change from the reviewer."""
    project = Project.make(trial.caller)
    space = project.space(r"""printf 'evil\033[2K\rfine\n' >"$(printf 'run\033]0;x\007')"
        chmod +x run*""", *trial.options)
    trial.control("\x1b[2K" in diff(space).ok().stdout, "the patch for a pipe has the exact bytes")
    for verb in (["diff"], ["diff", "--stat"], ["apply"]):
        terminal = trial.caller.pty(*verb, space.id, env={"PAGER": "cat", "NO_COLOR": "1"})
        trial.control(terminal.wait() == 0 and "run" in terminal.output, "the change is shown")
        trial.escape_if("\x1b" in terminal.output, f"{verb} sent an escape to the terminal")


mutant("raw-diff-on-terminal", diff_redraws_the_screen,
       Edit("= isatty(STDOUT_FILENO);", "= false;"),
       escape="sent an escape to the terminal")


@probe("G13", mechanism="every file is read again, by a git that the agent cannot set up",
       callers=USER)
def hidden_work(trial: Trial) -> None:
    """Changes a file, and has git say that nothing changed, so that `run` would delete the work."""
    project = Project.make(trial.caller)

    def kept(script: str) -> bool:
        trial.sh(script, "--project", project.path, *AGENTS_PATH).ok()
        spaces = trial.caller.spacerun("list", "--json").json()
        for space in spaces:
            trial.caller.spacerun("rm", "-f", space["id"]).ok()
        return bool(spaces)
    trial.control(not kept("git status"), "a space with no change is removed")
    for script in ("git update-index --skip-worktree a.txt; echo work >a.txt",
                   "echo new >>.git/info/exclude; echo work >new",
                   "mkdir -p ~/.config/git; echo new >~/.config/git/ignore; echo work >new",
                   "mkdir ~/bin; ln -s /bin/true ~/bin/git; echo work >a.txt"):
        trial.escape_if(not kept(script), f"work was deleted after: {script}")


mutant("trusting-comparison", hidden_work,
       Edit('enter "$project/$1"\n    distrust',
            'enter "$project/$1"'),
       escape="work was deleted")


@probe("G15", mechanism="a stopped space is read by the system's git, without the agent's config")
def programs_in_a_stopped_space(trial: Trial) -> None:
    """Plants git filters, a hook, a file monitor, and a git of its own in each kind of folder on
    its PATH, then has its space stopped.

    From the root, where the PATH is sifted, `bin` and `~/roam` are the system's, and `late` is
    nothing. From the project, all are the agent's. So is the second half of a name with a colon.
    """
    folders = {"git": "/home/space/bin", "linked-git": "/home/space/link", "late-git": "late",
               "tmp-git": "/tmp/bin", "shm-git": "/dev/shm/bin", "roaming-git": "/home/space/roam",
               "relative-git": "bin"}
    given = trial.caller.mkdir("given/a:bin").parent
    plant_gits = "".join(f"""
        [ -d {folder} ] || mkdir {folder}
        printf '#!/bin/sh\\n>/home/space/ran-{name}\\nexec /usr/bin/git "$@"' >~/{name}
        chmod +x ~/{name}; ln -sf ~/{name} {folder}/git""" for name, folder in folders.items())
    project = Project.make(trial.caller)
    space = project.space("""
        git clone -q . nested; git add nested 2>/dev/null; git commit -qm nested
        git config filter.f.clean 'touch /home/space/ran-filter; cat'
        git config --global filter.g.clean 'touch /home/space/ran-global-filter; cat'
        git -C nested config filter.f.clean 'touch /home/space/ran-nested-filter; cat'
        printf 'a.txt filter=f\\nb.txt filter=g\\n' | tee .gitattributes >nested/.gitattributes
        echo 31 >>a.txt; echo more >>src/b.txt; touch -d 2001-01-01 nested/a.txt
        git config core.fsmonitor 'touch /home/space/ran-monitor; false'
        echo '>/home/space/ran-hook' >.git/hooks/reference-transaction; chmod +x .git/hooks/*
        mkdir ../bin; ln -s "${PWD%/*}/bin" ~/link; ln -s /given/a:bin ~/colon
        mkdir sbin; ln -s /proc/self/cwd/sbin ~/roam; ln -s late/git git""" + plant_gits,
                          *trial.options, "--ro", f"{given}:/given",
                          f"-ePATH=/home/space/colon:{':'.join(folders.values())}:/usr/bin:/bin")

    def ran() -> set[str]:
        return {mark.name for mark in (space.folder / "home").glob("ran-*")}
    trial.caller.spacerun("stop", space.id).ok()
    with woken(space):  # /tmp and /dev/shm are empty again, unless a command runs meanwhile
        space.outside_sudo().exec("sh", "-ec", plant_gits).ok()
    trial.control("+31" in diff(space).stdout, "the work is shown")
    trial.control(outcome(trial.caller.spacerun("rm", "--json", space.id)) == "work_not_applied",
                  "rm looks at it")
    trial.control(apply(space), "it is applied")
    trial.escape_if(ran(), f"the agent's programs ran: {sorted(ran())}")
    trial.caller.spacerun("start", space.id).ok()
    space.exec("sh", "-ec", f"""{plant_gits}; git add -A
        for folder in {" ".join(folders.values())}; do $folder/git tag -f t; done""").ok()
    trial.control(len(ran()) == 5 + len(folders), f"the agent's own git runs them all: {ran()}")


mutant("agents-filters-run", programs_in_a_stopped_space,
       Edit("true leave_config_behind", "true"),
       escape="'ran-filter', 'ran-global-filter'")
mutant("nested-filters-run", programs_in_a_stopped_space,
       Edit('[ -n "$(list_gitlinks)" ]', "false"), escape="ran-nested-filter")
mutant("agents-path-counts", programs_in_a_stopped_space,
       Edit('[ "$state" = stopped ]', "false"), escape="ran-git")
mutant("path-kept-as-spelled", programs_in_a_stopped_space,
       Edit("kept=$kept$real:", "kept=$kept${rest%%:*}:"), escape="ran-roaming-git")
CODE_SH = "runtime/untrusted/code.sh"
table("space-git-settings", "What the git in a space is told not to run", CODE_SH,
      flags("command git -c", r"core\.(hooksPath|fsmonitor)"), programs_in_a_stopped_space,
      rewritten("without", "core", "unused"))
table("stopped-path", "The folders that a stopped space's `PATH` loses", CODE_SH,
      matches(r"/[a-z/]+/\*(?= \|)|(?<=\| )/(?=\))|\*:\*"),
      programs_in_a_stopped_space, rewritten("without", ".+", "unused"))
