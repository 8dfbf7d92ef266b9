#include "driver/variant.h"

#include <string.h>

#include "base/escape.h"

/* The value of a setting, or with NULL the name of the graph. NULL if it has no such setting. */
static const char *value_of(const Variant *variant, const char *setting) {
    if (!setting)
        return variant->name;
    for (int i = 0; i < variant->configuration.count; i++)
        if (strcmp(variant->configuration.items[i].name, setting) == 0)
            return variant->configuration.items[i].value;
    return NULL;
}

typedef struct {
    Text options;      /* " --graph a --set dtype=f32" */
    Text alternatives; /* "; dtype may also be bf16, f16" */
} Advice;

/* Adds the option that fixes a setting (or the graph) as in the first variant, if any differs. */
static void advise(Advice *advice, const Analysis *analysis, const char *setting) {
    Arena *arena = advice->options.arena;
    const Variant *first = &analysis->variants.items[0];
    Map seen = {arena};
    map_put_string(&seen, value_of(first, setting), advice);
    for (int i = 1; i < analysis->variants.count; i++) {
        const Variant *variant = &analysis->variants.items[i];
        const char *value = value_of(variant, setting);
        if (!value || map_get_string(&seen, value) ||
            (setting && strcmp(variant->name, first->name) != 0))
            continue;
        if (seen.count == 1)
            text_format(&advice->alternatives, "; %s may also be %s",
                        setting ? setting : "the graph", value);
        else
            text_format(&advice->alternatives, ", %s", value);
        map_put_string(&seen, value, advice);
    }
    if (seen.count == 1)
        return;
    text_put(&advice->options, setting ? " --set " : " --graph ");
    escape_shell(&advice->options,
                 setting ? arena_format(arena, "%s=%s", setting, value_of(first, setting))
                         : first->name);
}

Status variant_require_any(const char *path, const Analysis *analysis, Error *error) {
    if (!analysis->variants.count)
        return FAIL(error, DTYPEC_BAD_INPUT, "%s has no DT_GRAPH", path);
    return DTYPEC_OK;
}

Status variant_require_one(Arena *arena, const char *path, const Analysis *analysis, Error *error) {
    TRY(variant_require_any(path, analysis, error));
    if (analysis->variants.count == 1)
        return DTYPEC_OK;

    const Variant *first = &analysis->variants.items[0];
    Advice advice = {{arena}, {arena}};
    advise(&advice, analysis, NULL);
    const char *several = advice.options.length ? "graphs" : "configurations";
    for (int i = 0; i < first->configuration.count; i++)
        advise(&advice, analysis, first->configuration.items[i].name);
    if (!advice.options.length)
        return DTYPEC_OK; /* there is one for each rank */
    return FAIL(error, DTYPEC_BAD_INPUT, "%s has several %s: add%s (%s)", path, several,
                text_string(&advice.options), text_string(&advice.alternatives) + strlen("; "));
}
