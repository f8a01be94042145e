/* What `apply` tells the user. */
#include "runtime/client/code/apply.h"
#include "runtime/base/json.h"
#include "runtime/cli/output.h"
#include "runtime/cli/show/changes.h"

static void print_path(FILE *to, char letter, const struct write *write)
{
    scoped_free char *path = text_escape(write->path, strlen(write->path), "");
    fprintf(to, write->conflict ? "  %c %s  (%s)\n" : "  %c %s\n", letter, path, write->conflict);
}

/* An error's details are short, so they have the paths that fit, and the count of all. */
static void set_details(const struct paths *conflicts)
{
    struct error *error = last_error();
    json_auto_t *details = json_pack("{so}", "conflicts", paths_json(conflicts));
    json_t *names = json_object_get(json_object_get(details, "conflicts"), "paths");
    while (json_dumpb(details, NULL, 0, JSON_COMPACT) >= sizeof error->details)
        json_array_remove(names, json_array_size(names) - 1);
    error->details[json_dumpb(details, error->details, sizeof error->details, JSON_COMPACT)] = '\0';
}

int apply_fail_conflicts(struct apply *apply, enum error_code code, const char *what)
{
    if (!apply->args->json && !apply->merges)
        for_each_write (write, &apply->writes)
            if (write->conflict)
                print_path(stderr, 'C', write);
    scoped_free char *phrase = paths_phrase(&apply->conflicts);
    error_set(code, "%s %s", what, phrase);
    set_details(&apply->conflicts);
    return -1;
}

static json_t *undo_json(const struct apply *apply)
{
    json_t *files = json_array();
    for_each_write (write, &apply->writes) {
        char letter = change_letter(write->old.mode, write->new.mode);
        json_array_append_new(
            files, json_pack("{so ss#}", "path", json_text(write->path), "status", &letter, 1));
    }
    return json_pack("{ss so sO}", "id", apply->checkout.space->id, "files", files, "warnings",
                     apply->checkout.warnings);
}

static int print_as_json(const struct apply *apply)
{
    json_t *summary =
        apply->undoes ? undo_json(apply)
                      : summary_json(&apply->checkout, &apply->work, apply->base, &apply->changes);
    for_each_write (write, &apply->writes)
        json_object_update_new(json_array_get(json_object_get(summary, "files"), write->number),
                               json_pack("{sb ss?}", "written", write->action == ACTION_WRITE,
                                         "conflict", write->conflict));
    json_object_update_new(summary,
                           json_pack("{so sb so}", "branch", json_text(apply->branch), "dryRun",
                                     apply->dry_run, "conflicts", paths_json(&apply->conflicts)));
    return print_json(summary);
}

static void print_as_text(struct apply *apply)
{
    size_t count = apply->branch ? apply->changes.count : 0;
    for_each_write (write, &apply->writes)
        count += write->action == ACTION_WRITE;
    const char *paths = count == 1 ? "path" : "paths";
    scoped_free char *place = path_shown(apply->branch ?: apply->checkout.top);
    if (apply->branch)
        printf("%s a branch with %zu changed %s: %s\n", apply->dry_run ? "Would make" : "Made",
               count, paths, place);
    else if (apply->undoes)
        printf("%s the last apply: %zu %s in %s\n",
               apply->dry_run ? "Would take back" : "Took back", count, paths, place);
    else
        printf("%s %zu changed %s, uncommitted, to %s\n",
               apply->dry_run ? "Would apply" : "Applied", count, paths, place);
    for_each_write (write, &apply->writes) {
        if (write->conflict)
            print_path(stdout, write->action == ACTION_LEAVE ? '-' : 'C', write);
        else if (write->action == ACTION_WRITE)
            print_path(stdout, change_letter(write->old.mode, write->new.mode), write);
    }
    summary_print_risks(stdout, &apply->changes, use_colour(STDOUT_FILENO));
    fflush(stdout);
    checkout_print_warnings(&apply->checkout);
}

int apply_report(struct apply *apply)
{
    if (!apply->args->json)
        print_as_text(apply);
    else if (print_as_json(apply) < 0)
        return -1;
    if (apply->conflicts.count == 0)
        return 0;
    apply_fail_conflicts(apply, ERR_CHANGES_HAVE_CONFLICTS,
                         apply->dry_run ? "there would be conflicts to resolve in"
                                        : "there are conflicts to resolve in");
    return apply->dry_run
               ? -1
               : fail_hint("Edit the files with markers. A file that could not be merged is as you "
                           "had it.%s",
                           apply->undoes ? "" : " `apply --undo` takes it all back.");
}
