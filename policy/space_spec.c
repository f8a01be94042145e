#include "policy/space_spec.h"

#include "policy/labels.h"
#include "policy/rules.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

void spec_init(struct space_spec *spec)
{
    *spec = (struct space_spec){
        .labels = json_object(),
        .env = json_object(),
        .limits = {.memory_bytes = 4096 * MIB, .pids = 512, .tmp_bytes = 256 * MIB},
        .network = {.rules = json_pack("{ss}", "mode", "allowlist"), .grants = json_array()},
    };
    for (enum rule_list list = 0; list < RULES_LIST_COUNT; list++)
        json_object_set_new(spec->network.rules, rule_list_keys[list], json_array());
}

void spec_free(struct space_spec *spec)
{
    json_decref(spec->labels);
    json_decref(spec->env);
    json_decref(spec->network.rules);
    json_decref(spec->network.grants);
    json_decref(spec->image.env);
    json_decref(spec->image.open_folders);
    for (size_t i = 0; i < spec->held_count; i++)
        free(spec->held[i]);
    free(spec->held);
    *spec = (struct space_spec){0};
}

void *spec_hold(struct space_spec *spec, void *memory)
{
    size_t count = spec->held_count++;
    if ((count & (count + 1)) == 0) /* the room doubles: 1, 3, 7 */
        spec->held = reallocate(spec->held, 2 * count + 1, sizeof *spec->held);
    return spec->held[count] = memory;
}

char *spec_text(struct space_spec *spec, const char *text)
{
    return text ? spec_hold(spec, text_copy(text)) : NULL;
}

unsigned spec_host_group(const struct space_spec *spec)
{
    return (unsigned)(spec->host_group ?: spec->host_id);
}

void spec_reset_workdir(struct space_spec *spec)
{
    spec->workdir = spec_hold(spec, text_format("/spaces/%s", label_get(spec->labels, "id")));
}
