/*
 * Each path that an apply changed has a trail of versions. The user holds its last one, unless the
 * file has gone back to an earlier one: exactly, or in every place where the two differ. Two things
 * count as the user's own choice, and not as a discard: a revert of work that they had committed,
 * and the deletion of a new file while the rest of its apply stays.
 */
#include "runtime/client/code/discards.h"

#include "runtime/client/code/disk.h"
#include "runtime/client/code/lines.h"

/* From one commit of the chain to the next. */
struct stage {
    struct changes changes;
    const char *head;
    bool undone; /* every path is back where it was before this stage */
};

struct move {
    const struct change *change;
    size_t stage;
};

struct trail {
    const struct move *moves;
    size_t count;
    size_t held; /* a version: the old side of that move, or `count` for the last */
    struct file now;
    bool edited;       /* it is none of its versions; now.id is then a blob */
    size_t none_kept;  /* the first version since which no line of the work is left, or `count` */
    bool lacks_a_part; /* of the work since the first version */
};

struct search {
    struct checkout *checkout;
    const struct work *work;
    struct stage *stages;
    struct move *moves;
    struct trail *trails;
    size_t stage_count, trail_count;
    bool modes_count;
};

#define for_each_trail(trail, search)            \
    for (struct trail *trail = (search)->trails; \
         trail != (search)->trails + (search)->trail_count; trail++)

static void search_free(struct search *search)
{
    for (size_t i = 0; i < search->stage_count; i++)
        changes_free(&search->stages[i].changes);
    free(search->stages);
    free(search->moves);
    free(search->trails);
}

static const char *path_of(const struct trail *trail)
{
    return trail->moves->change->path;
}

static const struct side *version(const struct trail *trail, size_t number)
{
    return number < trail->count ? &trail->moves[number].change->old
                                 : &trail->moves[trail->count - 1].change->new;
}

static const struct side *last(const struct trail *trail)
{
    return version(trail, trail->count);
}

static int by_path_and_stage(const void *a, const void *b)
{
    const struct move *one = a, *other = b;
    return strcmp(one->change->path, other->change->path)
               ?: (one->stage > other->stage) - (one->stage < other->stage);
}

static int list_stages(struct search *search)
{
    const struct work *work = search->work;
    const char *from = work->refs.id[REF_START];
    search->stages = allocate(2 * work->applies.count, sizeof *search->stages);
    for (size_t i = 0; i < 2 * work->applies.count; i++) {
        const struct step *step = &work->applies.steps[i / 2];
        const char *to = i % 2 ? step->agreed : step->base;
        if (text_equal(from, to))
            continue;
        struct stage *stage = &search->stages[search->stage_count++];
        stage->head = step->head;
        if (changes_list(search->checkout, &work->objects, from, to, &stage->changes) < 0)
            return -1;
        from = to;
    }
    return 0;
}

static void make_trails(struct search *search)
{
    size_t count = 0;
    for (size_t i = 0; i < search->stage_count; i++)
        count += search->stages[i].changes.count;
    struct move *move = search->moves = allocate(count, sizeof *move);
    for (size_t i = 0; i < search->stage_count; i++)
        for_each_change (change, &search->stages[i].changes)
            if (is_blob(&change->old) || is_blob(&change->new))
                *move++ = (struct move){change, i};
    count = (size_t)(move - search->moves);
    qsort(search->moves, count, sizeof *move, by_path_and_stage);
    search->trails = allocate(count, sizeof *search->trails);
    for (move = search->moves; move != search->moves + count; move++) {
        if (move == search->moves || !text_equal(move->change->path, move[-1].change->path))
            search->trails[search->trail_count++].moves = move;
        search->trails[search->trail_count - 1].count++;
    }
}

static bool is_version(const struct file *file, const struct side *side, bool with_mode)
{
    if (!is_blob(side))
        return file->mode == 0;
    return text_equal(file->id, side->id) &&
           (!with_mode || is_executable(file->mode) == is_executable(side->mode));
}

/* The mode counts only where nothing else tells two versions apart. */
static bool find_exact(const struct search *search, struct trail *trail)
{
    for (int with_mode = search->modes_count; with_mode >= 0; with_mode--)
        for (size_t back = 0; back <= trail->count; back++) {
            trail->held = trail->count - back;
            if (is_version(&trail->now, version(trail, trail->held), with_mode))
                return true;
        }
    trail->held = trail->count;
    return false;
}

/* Only a file that is none of its versions goes to git, and so to the user's filters. */
static int read_files(struct search *search)
{
    scoped_paths lines = {0};
    for_each_trail (trail, search) {
        trail->now = disk_look(search->checkout, search->work->top, path_of(trail));
        trail->edited = !find_exact(search, trail) && S_ISREG(trail->now.mode) && *trail->now.id &&
                        trail->now.size <= search->checkout->caps.apply;
        scoped_free char *line = trail->edited ? path_quoted_line(path_of(trail)) : NULL;
        if (line) {
            paths_add(&lines, line);
            lines.length--; /* it ends with its newline */
        }
    }
    scoped_process git = {0};
    struct program hash = {
        .argv = ARGS("-c", "core.safecrlf=false", "hash-object", "-w", "--stdin-paths"),
        .input = lines.text,
        .input_length = lines.length,
        .timeout_ms = search->checkout->caps.timeout_ms,
    };
    if (lines.count > 0 && git_run(&search->work->project, hash, &git) < 0)
        return -1;
    char *ids = git.out.text;
    for_each_trail (trail, search) {
        if (!trail->edited)
            continue;
        object_id_copy(trail->now.id, strsep(&ids, "\n") ?: "");
        trail->edited = !find_exact(search, trail);
    }
    return 0;
}

static bool have_lines(const struct side *one, const struct side *other)
{
    return S_ISREG(one->mode) && S_ISREG(other->mode);
}

struct comparisons {
    struct comparison *items;
    struct trail **trails;
    size_t *versions;
    size_t count, capacity;
};

static void comparisons_free(struct comparisons *list)
{
    free(list->items);
    free(list->trails);
    free(list->versions);
}

static void compare_later(struct comparisons *list, struct trail *trail, size_t number,
                          const char *now)
{
    if (list->count == list->capacity) {
        list->capacity = 2 * list->count + 8;
        list->items = reallocate(list->items, list->capacity, sizeof *list->items);
        list->trails = reallocate(list->trails, list->capacity, sizeof(void *));
        list->versions = reallocate(list->versions, list->capacity, sizeof *list->versions);
    }
    list->trails[list->count] = trail;
    list->versions[list->count] = number;
    list->items[list->count++] = (struct comparison){
        .before = version(trail, number)->id, .after = last(trail)->id, .now = now};
}

/* Of the versions that the file has gone back to, it holds the nearest. */
static int judge_edited(struct search *search)
{
    scoped(comparisons_free) struct comparisons list = {0};
    for_each_trail (trail, search) {
        bool last_has_lines = have_lines(version(trail, trail->count - 1), last(trail));
        trail->none_kept = trail->count - !last_has_lines;
        for (size_t i = 0; trail->edited && i < trail->count; i++)
            if (have_lines(version(trail, i), last(trail)))
                compare_later(&list, trail, i, trail->now.id);
    }
    if (lines_compare(search->checkout, search->work, list.items, list.count) < 0)
        return -1;
    size_t nearest = 0;
    for (size_t i = 0; i < list.count; i++) {
        struct comparison *found = &list.items[i];
        struct trail *trail = list.trails[i];
        unsigned mode = version(trail, list.versions[i])->mode;
        if (search->modes_count && mode != last(trail)->mode)
            found->reverted += is_executable(trail->now.mode) == is_executable(mode);
        trail->lacks_a_part |= list.versions[i] == 0 && found->reverted > 0;
        if (found->kept == 0 && list.versions[i] < trail->none_kept &&
            !same_side(version(trail, list.versions[i]), last(trail)))
            trail->none_kept = list.versions[i];
        if (found->kept == 0 && found->reverted > 0 &&
            (trail->held == trail->count || found->distance <= nearest)) {
            trail->held = list.versions[i];
            nearest = found->distance;
        }
    }
    return 0;
}

/*
 * Where the user had changed the very lines before the apply, going back looks like a rewrite. It
 * is none if the file is what their HEAD held then.
 */
static void judge_checked_out(struct search *search)
{
    for_each_trail (trail, search) {
        const char *head = search->stages[trail->moves[trail->count - 1].stage].head;
        if (!trail->edited || trail->held < trail->count || trail->none_kept == trail->count ||
            !*head)
            continue;
        scoped_free char *name = text_format("%s:%s", head, path_of(trail));
        object_id then;
        if (git_resolve(&search->checkout->repo, name, then) && text_equal(then, trail->now.id))
            trail->held = trail->none_kept;
    }
}

static int by_trails_path(const void *path, const void *trail)
{
    return strcmp(path, path_of(trail));
}

static bool awaits_commits(const struct trail *trail, size_t stage)
{
    return trail && trail->held < trail->count && trail->moves[trail->count - 1].stage == stage;
}

/* Looks through the user's commits since a stage, for the paths that it was the last to change. */
static int keep_committed(struct search *search, size_t stage)
{
    const char *then = search->stages[stage].head;
    scoped(changes_free) struct changes committed = {0};
    scoped(comparisons_free) struct comparisons list = {0};
    if (changes_committed(search->checkout, then, &committed) < 0)
        return -1;
    for_each_change (change, &committed) {
        struct trail *trail = bsearch(change->path, search->trails, search->trail_count,
                                      sizeof *trail, by_trails_path);
        if (!awaits_commits(trail, stage))
            continue;
        const struct side *held = version(trail, trail->held);
        if (same_side(&change->new, last(trail)) || (!held->mode && change->new.mode))
            trail->held = trail->count;
        else if (have_lines(held, last(trail)) && S_ISREG(change->new.mode))
            compare_later(&list, trail, trail->held, change->new.id);
    }
    if (lines_compare(search->checkout, search->work, list.items, list.count) < 0)
        return -1;
    for (size_t i = 0; i < list.count; i++)
        if (list.items[i].kept > 0 && list.items[i].reverted == 0)
            list.trails[i]->held = list.trails[i]->count;
    return 0;
}

static int keep_all_committed(struct search *search)
{
    for (size_t stage = 0; stage < search->stage_count; stage++) {
        bool awaited = false;
        for_each_trail (trail, search)
            awaited |= awaits_commits(trail, stage);
        if (awaited && keep_committed(search, stage) < 0)
            return -1;
    }
    return 0;
}

/* The version that a path had before a stage. */
static size_t version_before(const struct trail *trail, size_t stage)
{
    size_t number = 0;
    while (number < trail->count && trail->moves[number].stage < stage)
        number++;
    return number;
}

static void keep_deletions(struct search *search)
{
    for (size_t stage = 0; stage < search->stage_count; stage++) {
        bool undone = true;
        for (size_t i = 0; undone && i < search->trail_count; i++) {
            const struct trail *trail = &search->trails[i];
            size_t before = version_before(trail, stage);
            undone = trail->held <= before || (is_blob(last(trail)) && !trail->now.mode) ||
                     same_side(version(trail, trail->held), version(trail, before));
        }
        search->stages[stage].undone = undone;
    }
    scoped_paths deleted = {0};
    for_each_trail (trail, search) {
        if (trail->held < trail->count && trail->now.mode == 0 &&
            !search->stages[trail->moves[trail->held].stage].undone) {
            trail->held = trail->count;
            paths_add(&deleted, path_of(trail));
        }
    }
    checkout_warn_of(search->checkout, &deleted,
                     "new files that you deleted stay deleted (`apply --all` brings them back)");
}

static void offer_everything(struct search *search)
{
    for_each_trail (trail, search) {
        const struct change *work = changes_find(&search->work->all, path_of(trail));
        bool up_to_date = work && same_side(&work->new, version(trail, trail->held));
        if (trail->edited && is_blob(version(trail, 0)) && (up_to_date || trail->lacks_a_part))
            trail->held = 0;
    }
}

int discards_find(struct checkout *checkout, const struct work *work, bool all,
                  struct paths *entries)
{
    if (work->applies.count == 0)
        return 0;
    scoped(search_free) struct search search = {
        .checkout = checkout,
        .work = work,
        .modes_count = git_setting(&checkout->repo, "core.fileMode", true)};
    if (list_stages(&search) < 0)
        return -1;
    make_trails(&search);
    if (read_files(&search) < 0 || judge_edited(&search) < 0)
        return -1;
    judge_checked_out(&search);
    if (!all && keep_all_committed(&search) < 0)
        return -1;
    if (all)
        offer_everything(&search);
    else
        keep_deletions(&search);
    for_each_trail (trail, &search)
        if (trail->held < trail->count)
            side_entry(entries, path_of(trail), version(trail, trail->held));
    return 0;
}
