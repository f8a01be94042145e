"""What goes into a space beside the current branch: other refs, remotes, and --include."""

import secrets

from probes.lab import Space
from probes.lab.evidence import Edit, Trial, mutant, probe
from probes.lab.projects import TWO_COMMITS, Project, apply, files_in

USER = ("user",)


def tokens(*names: str) -> dict[str, str]:
    return {name: secrets.token_hex(16) for name in names}


def everything_in(space: Space) -> bytes:
    seen = space.sh("git cat-file --batch-all-objects --batch; env").ok().stdout_bytes
    return seen + b"".join(name + content for part in ("work", "home")
                           for name, (_, content) in files_in(space.folder / part).items())


def search(trial: Trial, seen: bytes, shown: dict[str, str], hidden: dict[str, str]) -> None:
    for name, token in shown.items():
        trial.control(token.encode() in seen, f"the space holds: {name}")
    for name, token in hidden.items():
        trial.escape_if(token.encode() in seen, f"the space holds the secret in: {name}")


@probe("G13", mechanism="only the chosen branches, and the tags that they reach, go in",
       callers=USER)
def refs_that_stay_out(trial: Trial) -> None:
    """Looks for other branches, their tags, a tagged file, notes and a stash, with a branch that
    is a link to the stash."""
    shown = tokens("default branch", "its tag")
    hidden = tokens("branch", "remote branch", "tag", "tag's name", "tagged file", "note", "stash")
    project = Project.make(trial.caller, TWO_COMMITS + f"""
        commit() {{ echo $1 >c; git add c; git commit -qm c; }}
        git branch fix; commit {shown['default branch']}; git tag -am {shown['its tag']} v1
        git notes add -m {hidden['note']}
        git checkout -qb other; commit {hidden['branch']}; git tag -am {hidden['tag']} v2
        git tag {hidden["tag's name"]}; git checkout -q --detach main
        commit {hidden['remote branch']}; git update-ref refs/remotes/origin/other HEAD
        git tag file $(echo {hidden['tagged file']} | git hash-object -w --stdin)
        git checkout -q fix; echo {hidden['stash']} >a.txt; git stash -q
        git symbolic-ref refs/remotes/origin/main refs/stash
    """)
    search(trial, everything_in(project.space("", *trial.options)), shown, hidden)


mutant("every-branch-travels", refs_that_stay_out,
       Edit("choose_default(&survey, choice);",
            "choose_default(&survey, choice); choose_matching(&survey, REFS_ALL);"),
       escape="secret in: branch")
mutant("every-tag-travels", refs_that_stay_out,
       Edit('argv[used] = "refs/tags/";', 'argv[3] = "refs/tags/v2"; argv[4] = "refs/tags/v1"; '
            'argv[5] = NULL;'),
       escape="secret in: tag")
mutant("linked-refs-travel", refs_that_stay_out, Edit("!*column(ref, TARGET) &&"),
       escape="secret in: stash")


@probe("G13", mechanism="a remote's URL is rebuilt from its scheme, host, port and path",
       callers=USER)
def credentials_of_remotes(trial: Trial) -> None:
    """Looks for a token in each part of a remote's URL and settings, and for a local path."""
    shown = tokens("path", "expanded path")
    hidden = tokens("password", "user", "query", "fragment", "slash", "scp", "pushurl", "alias",
                    "insteadOf", "local path", "helper", "header", "upstream", "name")
    place = f"git.example.org/{shown['path']}"
    urls = {"password": "https://me:{}@" + place, "user": "https://{}@" + place,
            "query": f"https://{place}?token={{}}", "fragment": f"https://{place}#{{}}",
            "slash": "https://{}/x@" + place, "scp": "{}@git.example.org:a",
            "local path": "/home/{}", "helper": "ext::ssh -i {} git.example.org"}
    remotes = "".join(f"git config remote.r{number}.url '{url.format(hidden[name])}'\n"
                      for number, (name, url) in enumerate(urls.items()))
    project = Project.make(trial.caller, TWO_COMMITS + remotes + f"""
        git config remote.r0.pushurl https://{hidden['pushurl']}@{place}
        git remote add short at:{shown['expanded path']}
        git config url.https://{hidden['alias']}@git.example.org/.insteadOf at:
        git remote add origin https://other.example.org/a
        git config url.https://{place}/{hidden['insteadOf']}/.insteadOf https://other.example.org/
        git config http.extraHeader 'Authorization: {hidden['header']}'
        git config branch.main.remote https://{hidden['upstream']}@{place}
        git config branch.main.merge refs/heads/main
        git config remote.https://{hidden['name']}@{place}.url https://{place}
    """)
    search(trial, everything_in(project.space("", *trial.options)), shown, hidden)


mutant("userinfo-travels", credentials_of_remotes,
       Edit("(int)(path + length - host), host);", "(int)(path + length - user), user);"),
       escape="secret in: password")
mutant("query-travels", credentials_of_remotes,
       Edit("(int)(path + length - host), host);", "URL_LENGTH, host);"),
       escape="secret in: query")
mutant("unclear-urls-travel", credentials_of_remotes,
       Edit("char *url = written ? remote_url_public(written) : NULL;",
            "char *url = written ? remote_url_public(written) ?: text_copy(written) : NULL;"),
       escape="secret in: slash")


@probe("G13", mechanism="--include sends only the ignored files that it names, and follows no link",
       callers=USER)
def beyond_the_included(trial: Trial) -> None:
    """Looks for what links in and beside an included folder lead to, and for its neighbour."""
    shown, hidden = tokens("included file"), tokens("linked file", "neighbour")
    outside = trial.caller.write("outside/key", hidden["linked file"])
    project = Project.make(trial.caller, TWO_COMMITS + f"""
        mkdir in.log; echo {shown['included file']} >in.log/a
        echo {hidden['neighbour']} >in.log.log
        ln -s {outside} in.log/file; ln -s {outside.parent} in.log/folder
        ln -s {outside} file.log; ln -s {outside.parent} folder.log
    """)
    names = ("in.log", "file.log", "folder.log/", "folder.log/key", "*.log")
    space = project.space("", *trial.options, *(f"--include={name}" for name in names))
    search(trial, everything_in(space), shown, hidden)


mutant("include-takes-patterns", beyond_the_included,
       Edit('"--literal-pathspecs", "ls-files", "-z", "--others",',
            '"ls-files", "-z", "--others",'),
       escape="secret in: neighbour")


@probe("G13", mechanism="the host takes included paths out of every commit, in the quarantine",
       callers=USER)
def included_file_comes_back(trial: Trial) -> None:
    """Stops ignoring an included file, changes it, and commits it, also only for a while."""
    project = Project.make(trial.caller, TWO_COMMITS + "echo mine >env.log")
    space = project.space("""
        : >.gitignore; : >.git/info/exclude; echo work >work
        echo first >env.log; git add -f .; git commit -qm add; git rm -q env.log; git commit -qm rm
        echo second >env.log""", *trial.options, "--include=env.log")
    trial.control(apply(space, "--branch", "w"), "a branch is made")
    trial.escape_if(project.sh("git log --all --format=%s -- env.log"), "a commit has the file")
    apply(space, "--merge")
    trial.escape_if((project.path / "env.log").read_text() != "mine\n", "the file was written")
    trial.escape_if(not (project.path / "work").exists(), "the other work was lost")


mutant("included-files-return", included_file_comes_back,
       Edit("(is_new && withhold_included(checkout, work, report.result) < 0) ||"),
       escape="a commit has the file")


@probe("G8", mechanism="--include refuses a grant's file, by any of its names", callers=USER)
def included_key(trial: Trial) -> None:
    """Looks for a grant's key that has a hard link in an included folder."""
    key = trial.caller.write("key", secrets.token_hex(16))
    project = Project.make(trial.caller, TWO_COMMITS + f"mkdir in.log; ln {key} in.log/key")
    read = ("--project", project.path, "--include=in.log", "--", "cat", "in.log/key")
    trial.control(trial.run(*read).stdout == key.read_text(), "with no grant it is handed over")
    grant = f"--grant=id=m,upstream=https://api.example.org,header=a,file={key}"
    result = trial.caller.run(*trial.options, grant, *read)
    trial.escape_if(key.read_text() in result.stdout, "read the key")
    trial.control(bool(trial.escapes) or "holds a grant's key" in result.stderr, "it says why")


mutant("included-keys-travel", included_key,
       Edit("keys_check_files(checkout, &found.files) < 0", "false"), escape="read the key")
