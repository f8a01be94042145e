#!/bin/sh
# The space's end of `sync`. It runs in front of code.sh, and uses its functions and variables.
#
# The merge is made here, so the host reads nothing of the agent's and picks what it sends alone.
# Nothing here scans the work tree. A version of a path is "MODE ID", or empty for none. Paths stay
# in git's quotes. Each file is replaced by a rename and the refs move last, so after a kill the
# same merge finds what is left to do.
# shellcheck disable=SC2034,SC2154

tab='	'

# with INDEX ARGUMENT...: git, on an index in the temporary folder.
with() {
    GIT_INDEX_FILE=$temporary/$1.index
    shift
    git "$@"
}

# fill INDEX: from the entries in the file of that name.
fill() {
    with "$1" update-index --index-info <"$temporary/$1"
}

# entry LIST VERSION: for $path.
entry() {
    printf '%s\t%s\n' "${2:-0 $no_id}" "$path" >>"$temporary/$1"
}

# report WORD LIST: the word, and the paths of that list, for sync_report.c.
report() {
    [ -s "$temporary/$2" ] || return 0
    sed "s/^/100644 $no_files$tab/" "$temporary/$2" | with "report-$2" update-index --index-info
    printf '/%s\0' "$1"
    with "report-$2" ls-files -z | head -c 65536
    printf '\0'
}

# The sender must not lose its reader before it is through.
refuse() {
    cat >/dev/null
    printf '/%s\0' "$1"
    exit 0
}

# compare_as TAG FROM TO: adds records for each_path.
compare_as() {
    [ "$2" = "$3" ] || git diff-tree -r --no-renames --ignore-submodules=none --line-prefix="$1 " \
        "${2:-$no_files}" "${3:-$no_files}" -- >>"$temporary/records"
}

# each_path FUNCTION: calls it once for each path of the records, which it uses up. For each TAG
# from a to e that has the path, it finds $TAG set, and the two versions in $TAG0 and $TAG1.
each_path() {
    [ -s "$temporary/records" ] || return 0
    sort -t "$tab" -k 2 -o "$temporary/sorted" "$temporary/records"
    : >"$temporary/records"
    echo >>"$temporary/sorted"
    path=
    while IFS=$tab read -r fields next <&3; do
        if [ "$next" != "$path" ]; then
            [ -z "$path" ] || "$1"
            path=$next a='' a0='' a1='' b='' b0='' b1='' c='' c0='' c1='' d='' d1='' e='' e0='' e1=''
        fi
        # shellcheck disable=SC2086
        [ -z "$next" ] || take_record $fields
    done 3<"$temporary/sorted"
}

# take_record TAG :MODE MODE ID ID STATUS
take_record() {
    from="${2#:} $4" to="$3 $5"
    [ "$2" != :000000 ] || from=
    [ "$3" != 000000 ] || to=
    eval "$1=\$6 ${1}0=\$from ${1}1=\$to"
}

# merge_versions BASE OURS THEIRS [--ours|--theirs]: sets $merged, and $clash to why they clash.
merge_versions() {
    clash='' merged=$3
    if [ "$2" = "$1" ] || [ "$2" = "$3" ]; then return 0; fi
    merged=$2
    [ "$3" != "$1" ] || return 0
    case $2:$3 in
    :*) clash=deleted-inside merged=$3 ;;
    *:) clash=deleted-outside ;;
    100*:100*) merge_lines "$@" ;;
    *) clash=not-text ;;
    esac
    case $clash:${4-} in
    ?*:--ours) merged=$2 ;;
    ?*:--theirs) merged=$3 ;;
    esac
}

merge_lines() {
    mode=${2% *}
    [ "$mode" != "${1% *}" ] || mode=${3% *}
    case ${1#* } in
    "${2#* }") merged="$mode ${3#* }" && return ;;
    "${3#* }") merged="$mode ${2#* }" && return ;;
    esac
    case $1 in
    100*) git cat-file blob "${1#* }" 2>/dev/null || true ;;
    esac >"$temporary/base"
    git cat-file blob "${2#* }" >"$temporary/ours"
    git cat-file blob "${3#* }" >"$temporary/theirs"
    clashes=0
    git merge-file --quiet ${4:+"$4"} -L space -L base -L host \
        "$temporary/ours" "$temporary/base" "$temporary/theirs" 2>/dev/null || clashes=$?
    [ "$clashes" -lt 128 ] || { clash=not-text && return; }
    [ "$clashes" = 0 ] || { [ -n "$1" ] && clash=same-lines; } || clash=both-made
    merged="$mode $(git hash-object -w --no-filters "$temporary/ours")"
}

# a: the host's old version, and the mode on the disk. b: the same for its new one.
find_present() {
    case $a1$b1 in
    100* | 120*) printf '%s\n' "$path" >>"$temporary/present" ;;
    esac
}

# A file that a sparse checkout or a partial clone leaves out has not been deleted.
is_left_out() {
    [ -e "$temporary/left-out" ] || with own ls-files -t >"$temporary/left-out"
    grep -Fqx "S $path" "$temporary/left-out"
}

# c: the agent's version.
merge_file() {
    ours=$c1
    if [ -z "$ours" ] && [ -n "$a0" ] && is_left_out; then ours=$a0; fi
    merge_versions "$a0" "$ours" "$b0"
    if [ -n "$clash" ]; then
        printf '%s\n' "$path" >>"$temporary/$clash"
        clashed=yes
    elif [ "$ours" = "$a0" ] && [ -n "$a0" ] && [ -n "$b0" ]; then
        printf 'e :%s %s %s %s M\t%s\n' "${a0% *}" "${b0% *}" "${a0#* }" "${b0#* }" "$path" \
            >>"$temporary/followed"
    fi
    [ "$merged" != "$c1" ] || return 0
    if [ -n "$partial" ] && [ -n "$merged" ] && ! git cat-file -e "${merged#* }" 2>/dev/null; then
        printf '%s\n' "$path" >>"$temporary/lacking"
        merged=
    fi
    [ -z "$c1" ] || printf '%s\n' "$project/$path" >>"$temporary/replaced"
    [ -z "$c1" ] || [ -n "$merged" ] || entry gone "$c1"
    [ -n "$merged" ] || return 0
    entry written "$merged"
    [ -n "$c1" ] || entry added "$merged"
    [ ! -d "$path" ] || printf './%s\0' "$path" >>"$temporary/folders"
}

# merge_files OLD NEW: two blobs with index entries, for the paths that the host has changed.
merge_files() {
    for side in "a $1" "b $2"; do
        git cat-file blob "${side#* }" >"$temporary/entries"
        with "${side% *}" update-index -z --index-info <"$temporary/entries"
        git diff-files --line-prefix="${side% *} " >>"$temporary/records"
    done
    each_path find_present
    [ -e "$temporary/sorted" ] || return 0
    sed '$d' "$temporary/sorted" >"$temporary/records"
    if [ -e "$temporary/present" ]; then
        with ours update-index --add --stdin <"$temporary/present"
        git diff-index --cached --line-prefix='c ' "$no_files" -- >>"$temporary/records"
    fi
    each_path merge_file
    [ -e "$temporary/added" ] || return 0
    fill added
    git ls-files --killed >"$temporary/killed"
    [ -s "$temporary/killed" ] || return 0
    cut -f 2- "$temporary/gone" >"$temporary/going" 2>/dev/null || true
    grep -Fvxf "$temporary/going" "$temporary/killed" >"$temporary/in-the-way" || [ $? = 1 ]
}

# a: the agent's change. b: the host's. The files say what clashes, so here the host's lines win.
graft_path() {
    [ -n "$a" ] || return 0
    merged=$a1
    [ -z "$b" ] || merge_versions "$a0" "$a1" "$b1" --theirs
    if [ -n "$b" ] && [ "$merged" = "$b1" ]; then return 0; fi
    if [ -n "$merged" ]; then
        printf 'M %s %s\n' "$merged" "$path"
    else
        printf 'D %s\n' "$path"
    fi >>"$temporary/grafts"
}

# graft FROM TO ONTO: sets $tree to the files of ONTO, changed as between the first two.
graft() {
    : >"$temporary/grafts"
    compare_as a "$1" "$2"
    compare_as b "$1" "$3"
    each_path graft_path
    {
        printf 'commit refs/graft\ncommitter a <a> 0 +0000\ndata 0\nfrom %s\n' "$3"
        sort "$temporary/grafts"
    } | git fast-import --quiet --force
    tree=$(git rev-parse 'refs/graft^{tree}')
}

# Makes the agent's commits again on the new base, unless that leads to other files than $1.
replay() {
    tip=$base
    for commit in $(git rev-list --reverse --topo-order --no-merges --ignore-missing "$head" \
        --not "$base" ${old_base:+"$old_base"} --); do
        graft "$(git rev-parse --quiet --verify "$commit^" || true)" "$commit" "$tip"
        [ -s "$temporary/grafts" ] || continue
        git cat-file commit "$commit" >"$temporary/commit"
        tip=$({
            printf 'tree %s\nparent %s\n' "$tree" "$tip"
            sed -E '1,/^$/{/^(author |committer |encoding |$)/!d;}' "$temporary/commit"
        } | git hash-object -t commit -w --stdin)
    done
    [ "$(git rev-parse "$tip^{tree}")" != "$1" ] || new_head=$tip moved=replayed
}

is_ancestor() {
    [ -z "$1" ] || git merge-base --is-ancestor "$1" "$2" || { [ $? = 1 ] && return 1 || exit 1; }
}

# Sets $new_head, and $moved to how it came about.
merge_head() {
    new_head=$head moved=kept rewritten=
    if [ -z "$base" ] || [ "$base" = "$old_base" ]; then return 0; fi
    is_ancestor "$old_base" "$base" || rewritten=yes
    if [ "$head" = "$old_base" ] || is_ancestor "$head" "$base"; then
        new_head=$base moved=followed
        return
    fi
    if [ -z "$rewritten" ] && is_ancestor "$base" "$head"; then return 0; fi
    # The host may have taken some of the agent's commits in.
    fork=$(git merge-base "$head" "$base" || true)
    if [ -z "$fork" ] || ! is_ancestor "$old_base" "$fork"; then fork=$old_base; fi
    graft "$fork" "$head" "$base"
    files=$tree
    [ -z "$rewritten" ] || replay "$files"
    [ "$moved" = kept ] || return 0
    moved=merged
    new_head=$(git -c user.name=spacerun -c user.email=spacerun@localhost commit-tree \
        -m "Merge the host's new commits" -p "$head" -p "$base" "$files")
}

# a: what is staged here. b: how HEAD moves. c: what the host had staged. d: what it has now.
# e: a file that the host had taken from here, and has changed.
merge_entry() {
    [ "$a" != U ] || refuse unmerged
    committed=$a0
    [ -z "$b" ] || committed=$b1
    if [ -n "$a" ] && { [ -z "$c" ] || [ "$a1" != "$c1" ]; }; then
        merge_versions "$a0" "$a1" "$committed" --ours
        if [ -n "$e" ] && [ "$a1" = "$e0" ]; then merged=$e1; fi
    elif [ -n "$d" ] && { [ -n "$a" ] || [ -z "$c" ] || [ "$c1" != "$d1" ]; }; then
        merged=$d1
    elif [ -n "$a$b" ]; then
        merged=$committed
    else
        return 0
    fi
    if [ -z "$a" ] || [ "$merged" != "$a1" ]; then entry own "$merged"; fi
}

merge_index() {
    with own diff-index --cached --ita-invisible-in-index --ignore-submodules=none \
        --line-prefix='a ' "${head:-$no_files}" -- >>"$temporary/records"
    if [ -s "$temporary/records" ] && [ -e "$temporary/followed" ]; then
        cat "$temporary/followed" >>"$temporary/records"
    fi
    compare_as b "$head" "$new_head"
    compare_as c "$old_base" "$old_staged"
    compare_as d "$base" "$staged"
    each_path merge_entry
    [ ! -e "$temporary/own" ] || fill own
    [ ! -e "$temporary/lacking" ] ||
        with own update-index --skip-worktree --stdin <"$temporary/lacking" 2>/dev/null || true
}

# The lock keeps the agent's git from committing meanwhile.
lock_index() {
    tries=0
    until (set -C && echo spacerun >"$own/index.lock") 2>/dev/null; do
        if [ "$state" != running ] || [ $((tries += 1)) -gt 20 ]; then refuse locked; fi
        sleep 0.1
    done
    trap 'rm -rf "$own/index.lock" "$temporary"' EXIT
}

clear_locks_of_sync() {
    grep -qx spacerun "$project/.git/index.lock" || return 0
    find "$project/.git/refs" -name '*.lock' -exec rm -f {} +
    rm -f "$project/.git/HEAD.lock" "$project/.git/index.lock"
}

# Links keep the old files, so that a write in the last moment can be found afterwards.
check_at_rest() {
    : >"$temporary/checked"
    if [ -e "$temporary/replaced" ]; then
        mkdir "$temporary/old"
        with ours ls-files -z | xargs -0 cp -Pl --parents -t "$temporary/old" -- 2>/dev/null || true
        # shellcheck disable=SC2012
        ls -l /proc/[0-9]*/fd 2>/dev/null | sed -n 's/^l.w[^>]*> //p' |
            grep -Fxf "$temporary/replaced" >"$temporary/open" || true
        [ ! -s "$temporary/open" ] || cut -c "$((${#project} + 2))-" "$temporary/open" >"$temporary/busy"
        with ours -c core.trustctime=false diff-files --name-only >>"$temporary/busy"
    fi
    [ ! -e "$temporary/added" ] || [ -s "$temporary/killed" ] ||
        with added diff-files --name-only --diff-filter=d >>"$temporary/busy"
    [ ! -s "$temporary/busy" ] || { report busy busy && refuse writing; }
}

save_late_writes() {
    [ -e "$temporary/replaced" ] || return 0
    find "$temporary/old" -type f -links 1 -newer "$temporary/checked" >"$temporary/late"
    while IFS= read -r file; do
        path=${file#"$temporary/old/"}
        mkdir -p "$(dirname "./$path")"
        mv "$file" "./$path.spacerun-saved"
        printf '%s\n' "$path.spacerun-saved" >>"$temporary/saved"
    done <"$temporary/late"
    report saved saved
}

write_merged() {
    if [ -e "$temporary/written" ]; then
        fill written
        git checkout-index --all --prefix="$temporary/new/"
    fi
    [ ! -e "$temporary/gone" ] || fill gone
    [ "$state" != running ] || check_at_rest
    keep_objects
    [ ! -e "$temporary/gone" ] || with gone rm -qrf .
    [ ! -e "$temporary/folders" ] ||
        xargs -0 sh -c 'find "$@" -depth -type d -exec rmdir {} +' - <"$temporary/folders" \
            2>/dev/null || true
    [ ! -e "$temporary/written" ] || cp -RPlf "$temporary/new/." .
    [ "$state" != running ] || save_late_writes
}

# The agent's branch takes the host's new name, unless another of that name has work.
follow_branch() {
    current=$(git symbolic-ref --quiet HEAD || echo HEAD)
    target=$current
    if [ -n "$branch" ] && [ "$current" = "${old_branch:-HEAD}" ] && [ "$current" != "$branch" ]; then
        holder=$(git for-each-ref --format='%(worktreepath)' "$branch")
        other=$(git rev-parse --quiet --verify "$branch" || true)
        if [ -z "$holder" ] && { [ -z "$other" ] || [ -z "$(git rev-list -n 1 --ignore-missing \
            "$other" --not "$new_head" refs/spacerun/others --glob=refs/spacerun/former --)" ]; }; then
            target=$branch
        fi
    fi
    if [ "$target" != "$current" ]; then
        [ -z "$new_head" ] || git update-ref -m 'spacerun sync' "$target" "$new_head"
        git symbolic-ref -m 'spacerun sync' HEAD "$target"
        [ "$current" = HEAD ] || [ -z "$old_base" ] || echo "update $current $old_base"
    elif [ "$new_head" != "$head" ]; then
        echo "update HEAD $new_head $head"
    fi
    # So that `git diff main...` shows only the work of the agent's own branch.
    if [ -n "$branch" ] && [ "$branch" != "$target" ] && [ -n "$old_base" ] && [ -n "$base" ] &&
        [ "$(git for-each-ref --format='%(objectname)%(worktreepath)' "$branch")" = "$old_base" ]; then
        echo "update $branch $base $old_base"
    fi
}

move_refs() {
    unset GIT_INDEX_FILE GIT_OBJECT_DIRECTORY
    GIT_DIR=$own
    [ -z "$edges" ] || mv "$temporary/shallow" "$own/shallow"
    [ -z "$raw_rules" ] || {
        mkdir -p "$own/info" && touch "$own/info/attributes"
        more=$(printf %s "$raw_rules" | grep -Fvxf "$own/info/attributes" || true)
        [ -z "$more" ] || printf '%s\n' "$more" >>"$own/info/attributes"
    }
    [ ! -e "$temporary/own" ] || mv "$temporary/own.index" "$own/index"
    {
        [ "$base:$branch" = "$old_base:$old_branch" ] || follow_branch
        [ -z "$rewritten" ] || echo "update refs/spacerun/former/$old_base $old_base"
        [ -z "$base" ] || echo "update refs/spacerun/base $base"
        echo "update refs/spacerun/start-index $staged"
        echo "update refs/spacerun/start $start"
    } >"$temporary/updates"
    git -c user.name=spacerun -c user.email=spacerun@localhost update-ref -m 'spacerun sync' \
        --stdin <"$temporary/updates"
}

# G15: goes on in a new repository, which has the agent's objects and none of its config.
open_for_merge() {
    head=$(git rev-parse --quiet --verify 'HEAD^{commit}' || { [ $? = 1 ] || exit 1; })
    endings=$(git config core.autocrlf || echo false)
    ignore_global_config
    objects=$own/objects GIT_DIR=$temporary
    init
    printf '[core]\nautocrlf = %s\n' "$endings" >>"$temporary/config"
    hold_objects
    export GIT_OBJECT_DIRECTORY GIT_INDEX_FILE="$temporary/own.index"
    [ ! -e "$own/index" ] || ln "$own/index" "$temporary/own.index" 2>/dev/null ||
        cp -p "$own/index" "$temporary/own.index"
    for shared in "$own"/sharedindex.*; do [ ! -e "$shared" ] || cp -p "$shared" "$temporary"; done
    git index-pack --stdin ${partial:+--promisor} >/dev/null
    if [ -n "$edges" ] || [ -e "$own/shallow" ]; then
        { cat "$own/shallow" 2>/dev/null || true && echo "$edges"; } | sed '/^$/d' |
            sort -u >"$temporary/shallow"
        git rev-list --quiet "$start" --
    fi
}

# sync DRY MERGE OLD NEW OLD-BASE OLD-STAGED OLD-BRANCH BASE STAGED START BRANCH EDGES PARTIAL
# WORK-TAKEN: stdin has the pack. Prints what sync_report.c reads.
sync() {
    old_base=$5 old_staged=$6 old_branch=$7 base=$8 staged=$9 start=${10} branch=${11} edges=${12}
    partial=${13} taken=${14} own=$GIT_DIR clashed=
    enter "$project"
    no_files=4b825dc642cb6eb9a060e54bf8d69288fbee4904 no_id=0000000000000000000000000000000000000000
    [ "$GIT_DEFAULT_HASH" = sha1 ] || no_id=${no_id}000000000000000000000000 \
        no_files=6ef19b41225c5369f1c104d45d8d85efa9b057b53b14b4b9b939dd74decc5321
    [ -d "$own/objects" ] || refuse damaged
    for mark in rebase-merge:rebase rebase-apply:rebase MERGE_HEAD:merge sequencer:cherry-pick \
        CHERRY_PICK_HEAD:cherry-pick REVERT_HEAD:revert BISECT_START:bisect; do
        [ ! -e "$own/${mark%:*}" ] || refuse "${mark#*:}"
    done
    make_temporary
    lock_index
    open_for_merge
    merge_files "$3" "$4"
    for kind in same-lines both-made not-text deleted-inside deleted-outside in-the-way; do
        report "$kind" "$kind"
    done
    [ ! -s "$temporary/in-the-way" ] || refuse conflicts
    [ -z "$clashed" ] || [ -n "$2" ] || refuse conflicts
    merge_head
    # An edit of the host's alone leaves the index as it is.
    [ "$base:$staged:$taken" = "$old_base:$old_staged:" ] || merge_index
    if [ -z "$1" ]; then
        write_merged
        move_refs
    fi
    printf '/%s\0' "$moved"
}

# has_start START: whether a sync reached its end.
has_start() {
    [ "$(git rev-parse --quiet --verify refs/spacerun/start)" != "$1" ] || echo yes
}

# more_submodule TREE
more_submodule() {
    git index-pack --stdin >/dev/null
    git update-ref "refs/spacerun/submodules/$1" "$1"
}

# more_lfs TREE
more_lfs() {
    enter "$project"
    fill_lfs_store "$lfs_store" "$1"
    GIT_DIR=$project/.git GIT_WORK_TREE=$project
    git config filter.lfs.clean >/dev/null || set_lfs_filter "$lfs_store"
}
