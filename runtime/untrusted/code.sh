#!/bin/sh
# The space's end of code transfer, compiled into spacerun:
#
#     code.sh PROJECT OBJECT-FORMAT running|stopped RAW-RULES STEP ARGUMENT...
#
# It runs with the agent's rights, so the host believes none of its output. It needs only a POSIX
# shell and git. The exit statuses 17 to 19 are named in inside.h.
set -eu
project=$1
export GIT_DEFAULT_HASH="$2" GIT_NO_REPLACE_OBJECTS=1 GIT_LFS_SKIP_SMUDGE=1 LC_ALL=C
state=$3 raw_rules=$4
shift 4
unset GIT_INDEX_FILE GIT_OBJECT_DIRECTORY GIT_COMMON_DIR GIT_NAMESPACE
# With no protocol, no config can make git fetch a missing object through a program.
export GIT_DIR="$project/.git" GIT_WORK_TREE="$project" GIT_ALLOW_PROTOCOL=none
# Stands in for a .git that the agent has broken.
spare=${project%/*}/.spacerun-spare.git
# The project, until it is whole. leftovers.c knows this name too.
arriving=${project%/*}/.spacerun-arriving
# A seed is at the project's place already, and has this file until then.
seeded=$project/.git/spacerun-seed
[ ! -e "$seeded" ] || arriving=$project
# The content of the Git LFS files that came in, each named by its SHA-256.
lfs_store=$project/.git/lfs/sent
# There while old files are on their way. It goes when the space stops, as their sender does.
pending=/dev/shm/.spacerun-history
system_path=/usr/local/bin:/usr/bin:/bin

# G15: nothing that the agent could have written runs in a space that the user has stopped.
if [ "$state" = stopped ]; then
    unset GIT_EXEC_PATH
    rest=$PATH: kept=
    while [ -n "$rest" ]; do
        # Only the real path stays: a link through /proc/self/cwd leads elsewhere after a cd.
        real=$(CDPATH='' cd -P "${rest%%:*}/" 2>/dev/null && pwd -P) || real=
        case $real/ in
        /home/space/* | /spaces/* | /tmp/* | /dev/* | *:* | /) ;;
        *) kept=$kept$real: ;;
        esac
        rest=${rest#*:}
    done
    PATH=$kept$system_path
else
    PATH=$PATH:$system_path
fi
command -v git >/dev/null || exit 19

git() {
    command git -c core.hooksPath=/dev/null -c core.fsmonitor= -c core.splitIndex=false \
        -c core.safecrlf=false -c checkout.workers=4 -c pack.threads=4 \
        -c core.bigFileThreshold=4m -c core.packedGitWindowSize=4m -c core.packedGitLimit=48m \
        -c core.untrackedCache=false -c pack.compression="${compression:-1}" "$@"
}

# What a killed step left. An unfinished object may be the agent's, if any git still runs.
clear_leftovers() {
    set -- "${project%/*}"/.spacerun-tmp-??????
    [ -e "$1" ] || return 0
    rm -rf "$@" "$project/.git/refs/spacerun/result.lock" "$spare/refs/spacerun/result.lock"
    clear_locks_of_sync
    set -- "$project"/.git/objects/??/tmp_obj_??????
    grep -qs '^git' /proc/[0-9]*/comm || rm -f "$@"
}

# Beside the project, because /tmp is small and may be full. The host runs one step at a time.
# supervisor/disk.c knows this name too.
make_temporary() {
    clear_leftovers 2>/dev/null || true
    temporary=$(mktemp -d "${project%/*}/.spacerun-tmp-XXXXXX" 2>/dev/null || mktemp -d)
    trap 'rm -rf "$temporary"' EXIT
}

enter() {
    cd "$1" || exit 18
}

ignore_global_config() {
    export HOME=/nonexistent XDG_CONFIG_HOME=/nonexistent GIT_CONFIG_GLOBAL=/dev/null
    export GIT_CONFIG_NOSYSTEM=1
}

# From here on, nothing that the agent can write decides which git runs or how it is set up.
distrust() {
    PATH=$system_path:$PATH
    ignore_global_config
}

# A new repository. It converts none of the large files that came in as they were.
init() {
    git init --quiet --template=
    mkdir "$GIT_DIR/info"
    [ -z "$raw_rules" ] || printf %s "$raw_rules" >"$GIT_DIR/info/attributes"
    [ ! -d "$lfs_store" ] || set_lfs_filter "$lfs_store"
}

# set_lfs_filter STORE: stands in for git-lfs. Content that came in becomes its pointer again. Any
# other stays as it is, so that it comes out, and the user's own git-lfs stores it.
set_lfs_filter() {
    # shellcheck disable=SC2016
    take='t=$(mktemp "$s/tmp-XXXXXX") && trap "rm $t" EXIT && cat >"$t" || exit 1'
    # shellcheck disable=SC2016
    git config filter.lfs.clean "s='$1'; $take"'
        id=$(sha256sum <"$t" | cut -c -64)
        if [ -f "$s/$id" ]; then
            echo version https://git-lfs.github.com/spec/v1
            echo "oid sha256:$id" && echo size $(($(wc -c <"$t")))
        else cat "$t"; fi'
    # shellcheck disable=SC2016
    git config filter.lfs.smudge "s='$1'; $take"'
        id=$(sed -n "1{/^version https:..git-lfs/!q;};2{s/^oid sha256://p;q;}" "$t")
        if [ -f "$s/$id" ]; then cat "$s/$id"; else cat "$t"; fi'
}

# list_files present|absent: the paths in the index, by whether the repository has their content.
list_files() {
    git ls-files --stage | sed -n '/^160000/!s/^[0-7]* \([0-9a-f]*\) .*/\1/p' |
        git cat-file --batch-check | sed -n 's/ missing$//p' >"$temporary/absent"
    if [ "$1" = present ]; then set -- -v; else set --; fi
    git ls-files --stage | { grep "$@" -Ff "$temporary/absent" || true; } | cut -f 2-
}

# What a partial clone lacks has been left out, not deleted.
skip_absent() {
    list_files absent >"$temporary/skip"
    git update-index --skip-worktree --stdin <"$temporary/skip"
}

# receive EDGES: a new repository with the pack on stdin.
receive() {
    init
    [ -z "$1" ] || echo "$1" >"$GIT_DIR/shallow"
    git index-pack --stdin >/dev/null
}

# seed EDGES COMMIT: its files, objects and index, and nothing that a space would not replace.
seed() {
    mkdir "$project"
    cd "$project"
    receive "$1"
    git read-tree --reset -u "$2"
    rm -rf .git/config .git/HEAD .git/info .git/refs .git/shallow
    : >"$seeded"
}

# restage FROM TO [OPTION]: the index gets TO's entry for each path in which the two differ.
restage() {
    git diff-tree -r --no-renames --ignore-submodules=none ${3:+"$3"} "$1" "$2" -- >.git/edits
    [ -s .git/edits ] || return 0
    sed 's/^:[0-7]* \([0-7]*\) [0-9a-f]* \([0-9a-f]*\) ./\1 \2/' .git/edits >.git/entries
    git update-index --index-info <.git/entries
}

# from_seed COMMIT START: looks only at the files that differ, unless their attributes do.
from_seed() {
    # An overlay makes each stat() dearer. This spares `git status` the folders that are unchanged.
    git config core.untrackedCache true
    export GIT_INDEX_FILE="$GIT_DIR/gone"
    restage "$2" "$1" --diff-filter=AT
    [ ! -s .git/edits ] || git read-tree --reset -u "$(git hash-object -t tree /dev/null)"
    unset GIT_INDEX_FILE
    restage "$1" "$2"
    sed '/^:[0-7]* 000000/d' .git/edits | cut -f 2- >.git/entries
    [ ! -s .git/entries ] || git checkout-index -u --force --stdin <.git/entries
    git diff-tree -r --quiet "$1" "$2" -- ':(glob)**/.gitattributes' && return
    rm .git/index
    git read-tree --reset -u "$2"
}

# arrive EDGES BASE STAGED START BRANCH SUBFOLDER NAME EMAIL PARTIAL [SEED]
arrive() {
    if [ -z "${10-}" ]; then
        [ ! -e "$project" ] || rmdir "$project" || exit 17
        rm -rf "$arriving"
        mkdir "$arriving"
        trap 'rm -rf "$arriving"' EXIT
    fi
    cd "$arriving"
    GIT_DIR=$arriving/.git GIT_WORK_TREE=$arriving
    receive "$1"
    [ -z "$5" ] || git symbolic-ref HEAD "$5"
    {
        echo "create refs/spacerun/start-index $3"
        echo "create refs/spacerun/start $4"
        [ -z "$2" ] || echo "create refs/spacerun/base $2"
        [ -n "$5" ] || echo "option no-deref"
        [ -z "$2" ] || echo "update HEAD $2"
    } | git update-ref --stdin
    if [ -n "${10-}" ]; then
        from_seed "${10}" "$4"
    elif [ -z "$9" ]; then
        git read-tree --reset -u "$4"
    else
        temporary=$GIT_DIR
        git read-tree "$4"
        list_files present | git checkout-index -u --stdin
        rm "$temporary/absent"
    fi
    [ "$3" = "$4" ] || restage "$4" "$3"
    rm -f .git/edits .git/entries .git/gone
    [ -z "$7" ] || git config user.name "$7"
    [ -z "$8" ] || git config user.email "$8"
    mkdir -p .git/hooks "./$6"
    trap - EXIT
}

# submodule PATH TREE NUMBER: its files, with no repository of their own.
submodule() {
    make_temporary
    mkdir -p "$arriving/$1"
    cd "$arriving/$1"
    export GIT_DIR="$arriving/.git" GIT_WORK_TREE="$arriving/$1" GIT_INDEX_FILE="$temporary/index"
    git index-pack --stdin >/dev/null
    git update-ref "refs/spacerun/submodules/$3" "$2"
    git read-tree --reset -u "$2"
}

# fill_lfs_store STORE TREE: the tree has the content by its SHA-256, and the list `paths`.
fill_lfs_store() {
    ignore_global_config
    make_temporary
    mkdir -p "$1"
    cd "$1"
    GIT_DIR=$temporary/git GIT_WORK_TREE=$1
    receive ''
    git read-tree --reset -u "$2"
    mv paths "$temporary"
    # A git-lfs that the space may have finds them too.
    for id in *; do
        first=${id%"${id#??}"} rest=${id#??}
        place=../objects/$first/${rest%"${rest#??}"}
        mkdir -p "$place" && ln -f "$id" "$place/"
    done
}

# lfs TREE STAGED START
lfs() {
    store=$arriving${lfs_store#"$project"}
    fill_lfs_store "$store" "$1"
    cd "$arriving"
    GIT_DIR=$arriving/.git GIT_WORK_TREE=$arriving
    set_lfs_filter "$store"
    git read-tree --reset "$3"
    xargs -0 rm -f -- <"$temporary/paths"
    git checkout-index -u -z --stdin <"$temporary/paths"
    git read-tree --reset "$2"
    set_lfs_filter "$lfs_store"
}

# include TREE RULES: ignored files, as they are. The project's repository gains none of them.
include() {
    ignore_global_config
    make_temporary
    cd "$arriving"
    printf %s "$2" >>.git/info/exclude
    GIT_DIR=$temporary/git GIT_WORK_TREE=$arriving
    receive ''
    echo '* -text -filter -ident !working-tree-encoding' >"$GIT_DIR/info/attributes"
    git read-tree "$1"
    git checkout-index --all --force
}

# more_objects EDGES PROMISED: those of other branches and of tags.
more_objects() {
    enter "$project"
    git index-pack --stdin ${2:+--promisor} >/dev/null
    [ -n "$1" ] || return 0
    edges=$(echo "$1" | cat - "$GIT_DIR/shallow" 2>/dev/null | sort -u)
    echo "$edges" >"$GIT_DIR/shallow"
}

# set_remote NAME [URL [PUSH-URL]]: one that is there may be as the agent needs it.
set_remote() {
    ! git config "remote.$1.fetch" >/dev/null || return 0
    [ -z "${2-}" ] || git config "remote.$1.url" "$2"
    [ -z "${3-}" ] || git config "remote.$1.pushurl" "$3"
    git config "remote.$1.fetch" "+refs/heads/*:refs/remotes/$1/*"
}

# set_branch REF ID|- [REMOTE MERGE]: prints the update, unless the branch is the agent's by now.
set_branch() {
    section=branch.${1#refs/heads/}
    if [ -n "${3-}" ] && ! git config "$section.remote" >/dev/null; then
        git config "$section.remote" "$3"
        git config "$section.merge" "$4"
    fi
    [ "$2" != - ] || return 0
    old=$(git for-each-ref --format='%(objectname)%(worktreepath)' "$1")
    # shellcheck disable=SC2086
    case $old in
    '') [ "$1" = "$(git symbolic-ref --quiet HEAD)" ] || echo "create $1 $2" ;;
    */* | "$2") ;;
    *) [ -n "$(git rev-list -n 1 "$old" --not $users --)" ] || echo "update $1 $2 $old" ;;
    esac
}

# refs OTHERS BASE: stdin has the orders that choice.h describes.
refs() {
    enter "$project"
    make_temporary
    users="$1 $2"
    cat >"$temporary/orders"
    {
        [ -z "$1" ] || echo "update refs/spacerun/others $1"
        sed -n '/^update /p' "$temporary/orders"
        sed '/^update /d' "$temporary/orders" | while read -r kind name first second third; do
            case $kind in
            remote) set_remote "$name" "$first" "$second" ;;
            branch) set_branch "$name" "$first" "$second" "$third" ;;
            head) git symbolic-ref "$name" "$first" ;;
            esac
        done
    } >"$temporary/updates"
    # Where the history did not arrive, these would lead to commits that are not there.
    cut -d ' ' -f 3 "$temporary/updates" | git rev-list --quiet --stdin --not ${2:+"$2"} --
    git update-ref --no-deref --stdin <"$temporary/updates"
}

# Makes this a partial clone of itself. A git that lacks an object then asks this "remote", which
# answers once the history has arrived, or after 30 minutes.
promise_objects() {
    for pack in "$GIT_DIR"/objects/pack/*.pack; do : >"${pack%.pack}.promisor"; done
    git config remote.spacerun.url "$project"
    git config remote.spacerun.promisor true
    git config remote.spacerun.partialCloneFilter blob:none
    git config remote.spacerun.skipFetchAll true
    git config remote.spacerun.uploadPack "n=0
        while [ -e $pending ] && [ \$((n += 1)) -le 18000 ]; do sleep 0.1; done
        ${1:+echo 'spacerun: the project is a partial clone, and may lack this on the host too' >&2}
        git -c uploadpack.allowFilter -c uploadpack.allowAnySHA1InWant upload-pack"
}

# settle HISTORY-FOLLOWS PARTIAL
settle() {
    [ ! -e "$project" ] || [ -e "$seeded" ] || exit 17
    GIT_DIR=$arriving/.git GIT_WORK_TREE=$arriving
    cd "$arriving"
    [ -z "$2" ] || { make_temporary && skip_absent; }
    [ -z "$1$2" ] || promise_objects "$2"
    [ -z "$1" ] || : >"$pending"
    if [ -e "$seeded" ]; then rm "$seeded"; else mv "$arriving" "$project"; fi
}

# end_waiting PARTIAL
end_waiting() {
    rm -f "$pending"
    [ -z "$1" ] || return 0
    git config --remove-section remote.spacerun 2>/dev/null || true
    rm -f "$GIT_DIR"/objects/pack/*.promisor
}

# history BASE PARTIAL: what lies behind the base, which then is no edge.
history() {
    git index-pack --stdin ${2:+--promisor} >/dev/null
    end_waiting "$2"
    [ -e "$GIT_DIR/shallow" ] || return 0
    rest=$(grep -v "$1" "$GIT_DIR/shallow" || true)
    if [ -n "$rest" ]; then echo "$rest" >"$GIT_DIR/shallow"; else rm "$GIT_DIR/shallow"; fi
}

# history_lost BASE PARTIAL: commits without their files would make the repository look damaged.
history_lost() {
    end_waiting "$2"
    others=$(git rev-parse --quiet --verify refs/spacerun/others || true)
    git for-each-ref --merged "$1" ${others:+--merged "$others"} \
        --format='%(if)%(worktreepath)%(then)%(else)delete %(refname)%(end)' |
        grep -E ' refs/(heads/|tags/|remotes/|spacerun/others)' | git update-ref --no-deref --stdin || true
    grep -qs "$1" "$GIT_DIR/shallow" || echo "$1" >>"$GIT_DIR/shallow"
}

# make_spare BASE-IF-SHALLOW BASE
make_spare() {
    distrust
    rm -rf "$spare"
    GIT_DIR=$spare
    receive "$1"
    [ -z "$2" ] || git update-ref HEAD "$2"
}

choose_repository() {
    [ "$1" = own ] || { distrust && GIT_DIR=$spare; }
}

# snapshot own|spare START: commits the work tree on top of HEAD, and moves neither HEAD nor the
# index. Stdin has index entries for the new files that were applied. Prints the commit, the
# unmerged paths, and the paths that git would not take, each entry ended by a NUL and each list by
# one more.
snapshot() {
    enter "$project"
    choose_repository "$1"
    make_temporary
    tree=$(write_files "$2")

    head=$(git rev-parse --quiet --verify 'HEAD^{commit}' || true)
    result=$head
    if [ -z "$head" ] || [ "$(git rev-parse "$head^{tree}")" != "$tree" ]; then
        commit_rest
    fi
    git update-ref refs/spacerun/result "$result"

    printf '%s\0' "$result"
    head -c 262144 "$temporary/unmerged"
    printf '\0\0'
    [ ! -e "$temporary/left-out" ] || head -c 262144 "$temporary/left-out"
}

# G15: goes on with the repository's objects and ignore rules, and none of its filters.
leave_config_behind() {
    objects=$(git rev-parse --git-path objects)
    rules=$(git rev-parse --git-path info/exclude)
    more_rules=$(git config --path core.excludesFile ||
        echo "${XDG_CONFIG_HOME:-$HOME/.config}/git/ignore")
    endings=$(git config core.autocrlf || echo false)
    cp -p "$GIT_DIR"/sharedindex.* "$temporary" 2>/dev/null || true
    ignore_global_config
    export GIT_DIR="$temporary"
    init
    export GIT_OBJECT_DIRECTORY="$objects"
    [ "$state" = running ] || hold_objects
    git config core.excludesFile "$more_rules"
    git config core.autocrlf "$endings"
    [ ! -f "$rules" ] || cp "$rules" "$GIT_DIR/info/exclude"
}

# keep_moved_gitlinks REPOSITORY START: a submodule has no HEAD here, so only START shows a move that
# the user had not staged. The index gets it, where its entry is still as it arrived.
keep_moved_gitlinks() {
    staged=$(git --git-dir="$1" rev-parse --quiet --verify refs/spacerun/start-index) || return 0
    git diff-tree -r --ignore-submodules=none "$2" "$staged" -- >"$temporary/unstaged" || return 0
    git diff-index --cached --ignore-submodules=none "$2" -- | grep -Fxf "$temporary/unstaged" |
        sed -n 's/^:160000 \(160000 [0-9a-f]*\) [0-9a-f]* M/\1/p' | git update-index --index-info
}

# write_files START: prints the tree.
write_files() {
    set -e
    compression=0 repository=$GIT_DIR
    cp -p "$GIT_DIR/index" "$temporary/index" 2>/dev/null || true
    leave_config_behind
    export GIT_INDEX_FILE="$temporary/start"
    git read-tree "$1"
    [ -e "$temporary/index" ] || { skip_absent && cp "$temporary/start" "$temporary/index"; }
    # A file that the host has, and that is ignored now, would otherwise look deleted.
    git update-index -z --index-info
    git ls-files -z --stage --cached --ignored --exclude-standard >"$temporary/ignored"

    GIT_INDEX_FILE=$temporary/index
    git diff-files -z --name-only --diff-filter=U --ignore-submodules >"$temporary/unmerged"
    unhide_skipped
    # This finds changes to files that are marked assume-unchanged.
    git update-index -q --unmerged --ignore-submodules --really-refresh >/dev/null || true
    [ ! -s "$temporary/ignored" ] || git update-index -z --index-info <"$temporary/ignored"
    # `git add` would run `git status` in each nested repository, under that one's config.
    if [ -n "$(list_gitlinks)" ]; then
        keep_moved_gitlinks "$repository" "$1"
        list_gitlinks | git update-index --remove --stdin
        list_gitlinks | git update-index --assume-unchanged --stdin
    fi
    status=0
    # Not through a file: the error may be that the disk is full.
    errors=$(git add --all --ignore-errors 2>&1 >/dev/null) || status=$?
    [ "$status" -le 1 ] || { printf '%s\n' "$errors" >&2 && exit 1; }
    [ "$status" = 0 ] || list_differences >"$temporary/left-out" || true
    # A git-lfs in the space stages pointers, and keeps the content where it would not come out.
    git diff-index --cached -z --name-only --diff-filter=AM "$1" -- ':(attr:filter=lfs)' \
        >"$temporary/lfs" || true
    [ ! -s "$temporary/lfs" ] || git --literal-pathspecs add --renormalize --pathspec-file-nul \
        --pathspec-from-file="$temporary/lfs" 2>/dev/null || true
    git write-tree --missing-ok
    [ ! -e "$temporary/objects/info/alternates" ] || keep_objects
}

# refresh: gives the index the inodes of the files that it knows. No filter of the agent's runs.
refresh() {
    enter "$project"
    make_temporary
    cp -p "$GIT_DIR/index" "$temporary/index"
    leave_config_behind
    GIT_INDEX_FILE=$temporary/index git update-index -q --unmerged --ignore-submodules --refresh
    mv "$temporary/index" "$project/.git/index"
}

# New objects wait in the temporary folder, so that none stays if --disk ends the step.
hold_objects() {
    GIT_OBJECT_DIRECTORY=$temporary/objects
    printf '%s\n' "$objects" >"$GIT_OBJECT_DIRECTORY/info/alternates"
}

# Each arrives whole or not at all: by a link, or on another mount by a rename.
keep_objects() {
    rm -r "$GIT_OBJECT_DIRECTORY/info"
    cp -Rlf "$GIT_OBJECT_DIRECTORY/." "$objects/" 2>/dev/null && return
    for file in "$GIT_OBJECT_DIRECTORY"/*/*; do
        place=$objects${file#"$GIT_OBJECT_DIRECTORY"}
        if [ ! -f "$file" ] || [ -e "$place" ]; then continue; fi
        mkdir -p "${place%/*}"
        mv -f "$file" "${place%/*}/tmp_obj_moving"
        mv -f "${place%/*}/tmp_obj_moving" "$place"
    done
}

list_gitlinks() {
    git ls-files --stage | sed -n 's/^160000 [0-9a-f]* 0.//p'
}

# A file marked skip-worktree counts if it is there. One that is not has been left out, not deleted.
unhide_skipped() {
    git ls-files -t | sed -n 's/^S //p' >"$temporary/skipped"
    [ -s "$temporary/skipped" ] || return 0
    git update-index --no-skip-worktree --stdin <"$temporary/skipped"
    git ls-files --deleted | grep -Fxf "$temporary/skipped" | git update-index --skip-worktree --stdin
}

# The same files on the same HEAD keep their commit, so that it comes out only once.
commit_rest() {
    result=$(git rev-parse --quiet --verify 'refs/spacerun/result^{commit}' || true)
    if [ -z "$result" ] || [ "$(git rev-parse "$result^{tree}" "$result^@")" != \
        "$(printf '%s\n' "$tree" ${head:+"$head"})" ]; then
        name=$(git config user.name || echo spacerun)
        email=$(git config user.email || echo spacerun@localhost)
        result=$(git -c "user.name=$name" -c "user.email=$email" commit-tree --no-gpg-sign \
            -m 'Uncommitted changes' ${head:+-p "$head"} "$tree")
    fi
}

list_differences() {
    git diff-files -z --name-only --ignore-submodules=dirty &&
        git ls-files -z --others --exclude-standard
}

# pack own|spare RESULT KNOWN...: the objects that the host lacks.
pack() {
    choose_repository "$1"
    result=$2
    shift 2
    git cat-file -e "$result^{object}" || exit 20
    {
        echo "$result"
        for known; do
            ! git cat-file -e "$known^{tree}" 2>/dev/null || printf '^%s\n' "$known" "$known^{tree}"
        done
    } | git pack-objects --revs --stdout --quiet --delta-base-offset
}

# largest own|spare RESULT START: "SIZE PATH" for the largest new files.
largest() {
    choose_repository "$1"
    git rev-list --objects "$2" --not "$3" "$3^{tree}" -- |
        git cat-file --batch-check='%(objecttype) %(objectsize) %(rest)' |
        sed -n 's/^blob //p' | sort -nr | head -n 5 | tr '\n' '\0'
}

# compare FOLDER [IGNORE-RULES]: prints the paths that differ from the listing on stdin. It reads every file, in a
# new repository, so no config, flag or time stamp of the agent's can hide a change.
compare() {
    enter "$project/$1"
    distrust
    make_temporary
    compression=0
    [ "$1" = . ] || raw_rules=
    # An ignored file that the agent has added by force is work. Its index can only add to the list.
    [ "$1" != . ] || git ls-files -z --cached --ignored --exclude-standard >"$temporary/forced" || true
    objects=$GIT_DIR/objects
    export GIT_DIR="$temporary/git" GIT_WORK_TREE="$project/$1"
    init
    printf '%s\n' "$objects" "$spare/objects" >"$GIT_DIR/objects/info/alternates"
    printf %s "${2-}" >"$GIT_DIR/info/exclude"
    git update-index -z --index-info
    git update-index -q --refresh >/dev/null || true
    list_differences >"$temporary/paths" 2>"$temporary/errors" ||
        { cat "$temporary/errors" >&2 && exit 1; }
    # Git only warns of a folder that it cannot read.
    sed -n "s/^warning: could not open directory '\(.*\)': .*/\1/p" "$temporary/errors" |
        tr '\n' '\0' >>"$temporary/paths"
    [ ! -s "$temporary/forced" ] ||
        xargs -0 env git --literal-pathspecs ls-files -z --others -- \
            <"$temporary/forced" >>"$temporary/paths"
    head -c 262144 "$temporary/paths"
}

# ignored: "SIZE PATH" for each ignored file, up to what the host reads.
ignored() {
    enter "$project"
    git ls-files -z --others --ignored --exclude-standard |
        xargs -0 stat -c '%s %n' -- 2>/dev/null | head -c 67108864
}

# strays REMOTES OTHERS START KNOWN...: names the branches, stash and other work trees that have
# what the known commits and those remotes lack.
strays() {
    distrust
    remotes=$1 others=$2
    shift 2
    git cat-file -e "$1"
    set -- "$@" ${others:+"$others"}
    for remote in $remotes; do set -- "$@" "--remotes=$remote/*"; done
    for tree in "$GIT_DIR"/worktrees/*; do
        [ ! -e "$tree" ] || printf 'work tree %s\0' "${tree##*/}"
    done
    commits=$(git rev-list --ignore-missing --exclude='refs/spacerun/*' --all --not "$@" \
        --glob=refs/spacerun/former --)
    [ -n "$commits" ] || return 0
    make_temporary
    echo "$commits" >"$temporary/commits"
    git for-each-ref --format='%(objectname) %(*objectname) %(refname)' |
        grep -v ' refs/spacerun/' | grep -Ff "$temporary/commits" |
        sed 's|.* ||; s|^refs/heads/|branch |; s|^refs/stash$|the stash|' >"$temporary/names"
    [ -s "$temporary/names" ] || echo 'a detached HEAD' >"$temporary/names"
    head -n 1000 "$temporary/names" | tr '\n' '\0'
}

# staged START KNOWN...: prints the paths whose staged content is in none of these commits.
staged() {
    distrust
    make_temporary
    staged_since "$1" >"$temporary/paths"
    shift
    for known; do
        [ -s "$temporary/paths" ] || return 0
        git cat-file -e "$known" 2>/dev/null || continue
        staged_since "$known" >"$temporary/other"
        grep -Fxf "$temporary/other" "$temporary/paths" >"$temporary/both" || [ $? = 1 ]
        mv "$temporary/both" "$temporary/paths"
    done
    head -c 262144 "$temporary/paths" | tr '\n' '\0'
}

# A deletion and an intent to add hold no content.
staged_since() {
    git diff-index --cached --name-only --diff-filter=d --ita-invisible-in-index \
        --ignore-submodules "$1" --
}

"$@"
