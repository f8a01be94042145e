#include "runtime/client/code/choice.h"

#include <fnmatch.h>

#include "policy/remote_url.h"

#define MOST_BRANCHES 1000
#define MOST_TAGS 10000
#define MOST_REMOTES 100
#define HEADS "refs/heads/"
#define REMOTES "refs/remotes/"

/* What the listing says of each ref, in this order. */
enum column {
    ID,
    TARGET,
    UPSTREAM,
    UPSTREAM_REMOTE,
    UPSTREAM_THERE,
    COLUMNS
};
static const char format[] = "--format=%(refname) %(objectname) %(symref) %(upstream) "
                             "%(upstream:remotename) %(upstream:remoteref)";

struct survey {
    struct checkout *checkout;
    json_t *settings; /* the first value of each key that matters here */
    json_t *refs;     /* from each name to its columns */
    json_t *chosen;   /* the same, for the branches that go in */
    char *own;        /* the branch that the space works on */
    bool has_tags;
};

static void survey_free(struct survey *survey)
{
    json_decref(survey->settings);
    json_decref(survey->refs);
    json_decref(survey->chosen);
    free(survey->own);
}

static const char *column(const json_t *ref, enum column which)
{
    return json_string_value(json_array_get(ref, which)) ?: "";
}

static void order(struct choice *choice, char *line)
{
    paths_add(&choice->orders, line);
    free(line);
}

static int read_refs(struct survey *survey)
{
    scoped_free char *listing = git_text(
        &survey->checkout->repo, ARGS("for-each-ref", format, HEADS, REMOTES, "refs/tags/"));
    for (char *rest = listing, *line; (line = strsep(&rest, "\n"));) {
        const char *name = strsep(&line, " ");
        survey->has_tags |= text_after(name, "refs/tags/") != NULL;
        if (!text_after(name, HEADS) && !text_after(name, REMOTES))
            continue;
        json_t *columns = json_array();
        for (int i = 0; i < COLUMNS; i++)
            json_array_append_new(columns, json_string_nocheck(strsep(&line, " ") ?: ""));
        json_object_set_new_nocheck(survey->refs, name, columns);
    }
    return listing ? 0 : -1;
}

static void read_settings(struct survey *survey, struct choice *choice)
{
    scoped_process git = {0};
    struct program ask = {.argv = ARGS("config", "-z", "--get-regexp",
                                       "^(remote\\..*\\.(url|pushurl)|init\\.defaultbranch)$")};
    if (git_run(&survey->checkout->repo, ask, &git) < 0)
        return;
    for_each_path (entry, &LISTING(&git)) { /* "<key>\n<value>" */
        scoped_free char *key = text_copy(entry);
        char *value = key;
        strsep(&value, "\n");
        if (value && !json_object_get(survey->settings, key))
            json_object_set_new_nocheck(survey->settings, key, json_string_nocheck(value));
        *strrchr(key, '.') = '\0';
        /* A URL can stand as a remote's name, and code.sh has a remote of its own. */
        const char *name = text_after(key, "remote.");
        if (text_made_of(name, LETTERS DIGITS "-._/", 1, 100) && !strchr("-./", *name) &&
            !text_equal(name, "spacerun") && choice->remotes.count < MOST_REMOTES)
            paths_add_once(&choice->remotes, name);
    }
}

static bool has_remote(const struct choice *choice, const char *name)
{
    for_each_path (remote, &choice->remotes)
        if (text_equal(remote, name))
            return true;
    return false;
}

/* A rule of insteadOf is where people keep a token, so it counts only where the URL needs it. */
static char *public_url(const struct survey *survey, const char *remote, const char *kind)
{
    scoped_free char *key = text_format("remote.%s.%s", remote, kind);
    const char *written = json_string_value(json_object_get(survey->settings, key));
    char *url = written ? remote_url_public(written) : NULL;
    if (!written || (url && (strstr(written, "://") || strchr(written, '@'))))
        return url;
    free(url);
    scoped_free char *expanded =
        git_text(&survey->checkout->repo, ARGS("ls-remote", "--get-url", "--", written));
    return expanded ? remote_url_public(expanded) : NULL;
}

static void choose_remotes(const struct survey *survey, struct choice *choice)
{
    for_each_path (name, &choice->remotes) {
        scoped_free char *url = public_url(survey, name, "url");
        scoped_free char *push = url ? public_url(survey, name, "pushurl") : NULL;
        order(choice, text_format("remote %s %s %s", name, url ?: "", push ?: ""));
    }
}

/* A ref that only names another could lead to a stash. */
static bool choose(struct survey *survey, const char *name)
{
    json_t *ref = json_object_get(survey->refs, name);
    return ref && !*column(ref, TARGET) && json_object_set_nocheck(survey->chosen, name, ref) == 0;
}

static void choose_with_upstream(struct survey *survey, const char *name)
{
    if (choose(survey, name))
        choose(survey, column(json_object_get(survey->refs, name), UPSTREAM));
}

/* A clone of another branch has it only as the remote's. `git diff main...` needs a local one. */
static bool choose_default_named(struct survey *survey, const char *remote, const char *name)
{
    scoped_free char *local = text_format(HEADS "%s", name);
    scoped_free char *far = text_format(REMOTES "%s/%s", remote, name);
    if (choose(survey, far) && !json_object_get(survey->refs, local))
        json_object_set_new_nocheck(
            survey->refs, local,
            json_pack("[ssoso]", column(json_object_get(survey->refs, far), ID), "",
                      json_string_nocheck(far), remote, json_string_nocheck(local)));
    choose_with_upstream(survey, local);
    return json_object_get(survey->chosen, local);
}

static void choose_default(struct survey *survey, struct choice *choice)
{
    const char *remote = column(json_object_get(survey->refs, survey->own), UPSTREAM_REMOTE);
    if (has_remote(choice, "origin") || !has_remote(choice, remote))
        remote = has_remote(choice, "origin") ? "origin" : choice->remotes.text ?: "origin";
    scoped_free char *prefix = text_format(REMOTES "%s/", remote);
    scoped_free char *head = text_format("%sHEAD", prefix);
    const char *target = column(json_object_get(survey->refs, head), TARGET);
    if (text_after(target, prefix) && choose(survey, target))
        order(choice, text_format("head %s %s", head, target));
    const char *const names[] = {
        text_after(target, prefix),
        json_string_value(json_object_get(survey->settings, "init.defaultbranch")),
        "main",
        "master",
        "trunk",
    };
    for (size_t i = 0; i < COUNT(names); i++)
        if (names[i] && choose_default_named(survey, remote, names[i]))
            return;
}

static void choose_matching(struct survey *survey, const char *pattern)
{
    bool any = false;
    const char *name;
    json_t *ref;
    json_object_foreach (survey->refs, name, ref) {
        const char *brief = text_after(name, HEADS) ?: name + strlen(REMOTES);
        if (text_equal(pattern, REFS_ALL) || fnmatch(pattern, brief, 0) == 0 ||
            (text_after(pattern, "refs/") && fnmatch(pattern, name, 0) == 0)) {
            choose_with_upstream(survey, name);
            any = true;
        }
    }
    scoped_free char *shown = path_shown(pattern);
    if (!any && !text_equal(pattern, REFS_ALL))
        checkout_warn(survey->checkout, "--refs %s names no branch of this project", shown);
}

static void order_branches(const struct survey *survey, const char *base, struct choice *choice)
{
    const char *name;
    json_t *ref;
    json_object_foreach (survey->chosen, name, ref) {
        const char *id = column(ref, ID), *remote = column(ref, UPSTREAM_REMOTE);
        bool is_own = text_equal(name, survey->own);
        bool tracks = json_object_get(survey->chosen, column(ref, UPSTREAM)) &&
                      (has_remote(choice, remote) || text_equal(remote, "."));
        if (!is_own && !text_equal(id, base))
            paths_add_once(&choice->tips, id);
        if (!text_after(name, HEADS))
            order(choice, text_format("update %s %s", name, id));
        else if (tracks || !is_own)
            order(choice,
                  text_format("branch %s %s %s %s", name, is_own ? "-" : id, tracks ? remote : "",
                              tracks ? column(ref, UPSTREAM_THERE) : ""));
    }
}

static int choose_tags(struct checkout *checkout, const char *base, struct choice *choice)
{
    const char *argv[2 * MOST_BRANCHES + 8] = {"for-each-ref", "--sort=-creatordate",
                                               "--format=%(objecttype) %(objectname) %(refname)"};
    size_t used = 3;
    if (*base) {
        argv[used++] = "--merged";
        argv[used++] = base;
    }
    for_each_path (tip, &choice->tips) {
        argv[used++] = "--merged";
        argv[used++] = tip;
    }
    argv[used] = "refs/tags/";
    scoped_free char *listing = git_text(&checkout->repo, argv);
    size_t count = 0;
    for (char *rest = listing, *line; (line = strsep(&rest, "\n")) && *line;) {
        if (++count > MOST_TAGS) {
            checkout_warn(checkout, "only the newest %d tags went in", MOST_TAGS);
            break;
        }
        const char *type = strsep(&line, " "), *id = strsep(&line, " ");
        if (text_equal(type, "tag"))
            paths_add(&choice->tag_objects, id);
        order(choice, text_format("update %s %s", line, id));
    }
    return listing ? 0 : -1;
}

int choice_make(struct checkout *checkout, const char *base, struct choice *choice)
{
    char *const *words = checkout->space->spec.project.refs;
    bool usual = true, more = false;
    for (char *const *word = words; word && *word; word++) {
        usual &= !text_equal(*word, REFS_CURRENT);
        more |= !text_equal(*word, REFS_CURRENT);
    }
    if (checkout->plain || (!usual && !more))
        return 0;
    scoped(survey_free) struct survey survey = {
        checkout, json_object(), json_object(), json_object(),
        .own = path_from_json(json_object_get(checkout->arrival, "branch"))};
    if (read_refs(&survey) < 0)
        return -1;
    if (usual) {
        read_settings(&survey, choice);
        choose_remotes(&survey, choice);
        choose_with_upstream(&survey, survey.own ?: "");
        choose_default(&survey, choice);
    }
    for (char *const *word = words; word && *word; word++)
        if (!text_equal(*word, REFS_CURRENT))
            choose_matching(&survey, *word);
    if (json_object_size(survey.chosen) > MOST_BRANCHES)
        return fail(ERR_INVALID_OPTION, "--refs names more than %d branches", MOST_BRANCHES);
    order_branches(&survey, base, choice);
    return usual && survey.has_tags && (*base || choice->tips.count > 0)
               ? choose_tags(checkout, base, choice)
               : 0;
}

void choice_free(struct choice *choice)
{
    paths_free(&choice->orders);
    paths_free(&choice->tips);
    paths_free(&choice->tag_objects);
    paths_free(&choice->remotes);
}
