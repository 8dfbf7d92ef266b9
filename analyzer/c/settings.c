#include "analyzer/c/settings.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char *value_text(const Decision *decision, int index) {
    int value = decision->values[index];
    if (decision->kind == DECISION_FLAG)
        return value ? "true" : "false";
    return value ? dtype_name((DType)value) : "none";
}

static bool means(const Decision *decision, int index, const char *text) {
    int value = decision->values[index];
    if (strcasecmp(text, value_text(decision, index)) == 0)
        return true;
    if (decision->kind == DECISION_FLAG)
        return strcmp(text, value ? "1" : "0") == 0;
    return value ? dtype_parse(text) == (DType)value : strcasecmp(text, "DT_NO_DTYPE") == 0;
}

static int find_fixed_value(Arena *arena, const Decision *decision) {
    Text values = {arena};
    for (int i = 0; i < decision->count; i++) {
        if (means(decision, i, decision->text))
            return i;
        text_put(&values, !i ? "" : i + 1 < decision->count ? ", " : " or ");
        text_put(&values, value_text(decision, i));
    }
    bail(DTYPEC_BAD_INPUT, "--set %s=%s: %s may be %s", decision->name, decision->text,
         decision->name, text_string(&values));
}

static void add_decision(Settings *settings, const Decision *decision) {
    map_put_string(&settings->by_name, decision->name, (void *)decision);
    PUSH(settings->arena, &settings->decisions, decision);
}

Turn settings_again(const Settings *settings) {
    int last = settings->decisions.count - 1;
    return last < 0 ? (Turn){0} : (Turn){settings, last, settings->decisions.items[last]->taken};
}

Settings settings_begin(Arena *arena, const Configuration *fixed, Turn turn) {
    Settings settings = {arena, fixed, .by_name = {arena}};
    if (!turn.from)
        return settings;
    for (int i = 0; i < turn.decision; i++)
        add_decision(&settings, turn.from->decisions.items[i]);
    Decision *turned = arena_copy(arena, turn.from->decisions.items[turn.decision], sizeof *turned);
    turned->taken = turn.taken;
    add_decision(&settings, turned);
    settings.inherited = settings.decisions.count;
    return settings;
}

const Decision *settings_decide(Settings *settings, const Decision *question) {
    Decision *decision = map_get_string(&settings->by_name, question->name);
    if (decision)
        return decision;
    decision = arena_copy(settings->arena, question, sizeof *question);
    decision->name = arena_format(settings->arena, "%s", question->name);
    for (int i = 0; i < settings->fixed->count; i++) {
        if (strcmp(settings->fixed->items[i].name, decision->name) != 0)
            continue;
        decision->is_fixed = true;
        decision->text = settings->fixed->items[i].value;
    }
    if (decision->is_fixed && decision->count)
        decision->taken = find_fixed_value(settings->arena, decision);
    add_decision(settings, decision);
    return decision;
}

static unsigned set_of_values(const Decision *decision) {
    unsigned set = 0;
    for (int i = 0; i < decision->count; i++)
        set |= 1U << decision->values[i];
    return set;
}

bool decisions_are_alike(const Decision *a, const Decision *b) {
    return a->kind == b->kind && set_of_values(a) == set_of_values(b);
}

int64_t settings_fixed_size(const Decision *decision, SizeRange range) {
    char *end;
    errno = 0;
    int64_t value = strtoll(decision->text, &end, 10);
    if (!errno && end != decision->text && !*end && value >= range.low && value <= range.high)
        return value;
    if (range.high == INT64_MAX)
        bail(DTYPEC_BAD_INPUT, "--set %s=%s: %s must be a whole number, %" PRId64 " or more",
             decision->name, decision->text, decision->name, range.low);
    bail(DTYPEC_BAD_INPUT, "--set %s=%s: %s must be a whole number from %" PRId64 " to %" PRId64,
         decision->name, decision->text, decision->name, range.low, range.high);
}

void settings_describe(const Settings *settings, Configuration *configuration) {
    for (int i = 0; i < settings->decisions.count; i++) {
        const Decision *decision = settings->decisions.items[i];
        if (decision->count)
            PUSH(settings->arena, configuration,
                 (Setting){decision->name, value_text(decision, decision->taken)});
    }
}

int settings_count_open(const Settings *settings) {
    int count = 0;
    for (int i = 0; i < settings->decisions.count; i++)
        count += !settings->decisions.items[i]->is_fixed && settings->decisions.items[i]->count > 1;
    return count;
}

void settings_mark_used(const Settings *settings, bool *was_used) {
    for (int i = 0; i < settings->fixed->count; i++)
        was_used[i] |= map_get_string(&settings->by_name, settings->fixed->items[i].name) != NULL;
}
