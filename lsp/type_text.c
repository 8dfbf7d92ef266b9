/* A hover lists each distinct type with the shortest condition under which it occurs. If x is bf16
 * in (dtype=bf16, causal=true) and (dtype=bf16, causal=false), and f32 in the other configurations,
 * the condition starts as the first of those. `causal` is then dropped, because no configuration
 * with another type needs it to be ruled out. That leaves "dtype=bf16", which covers both. */
#include "lsp/type_text.h"

#include <string.h>

#include "base/escape.h"
#include "report/render.h"

enum { MAX_ROWS = 16, MAX_REASONS = 4, MAX_ALTERNATIVES = 3, WIDEST_TYPE = 48 };

/* ---- Sets of words, in the order in which they came --------------------------------------- */

typedef struct {
    Map index;
    Strings list;
} Words;

/* Returns the set's own copy, so that equal words have one address. */
static const char *words_add(Words *words, const char *word) {
    const char *known = map_get_string(&words->index, word);
    if (known)
        return known;
    map_put_string(&words->index, word, (void *)word);
    PUSH(words->index.arena, &words->list, word);
    return word;
}

static void words_join(Text *text, const Words *words, const char *separator) {
    for (int i = 0; i < words->list.count && i < MAX_REASONS; i++)
        text_format(text, "%s%s", i ? separator : "", words->list.items[i]);
    if (words->list.count > MAX_REASONS)
        text_format(text, "%s...", separator);
}

/* ---- The hint ----------------------------------------------------------------------------- */

static const char *size_word(Arena *arena, const Size *size) {
    Text formula = {arena}, word = {arena};
    size_print(&formula, size);
    escape_string(&word, text_string(&formula));
    return text_string(&word);
}

static void write_alternatives(Text *text, const Words *words) {
    if (words->list.count > MAX_ALTERNATIVES)
        text_put(text, "*");
    else
        words_join(text, words, "|");
}

static const char *summarize(Arena *arena, const TypeSample *samples, int count) {
    Words dtypes = {{arena}};
    int rank = samples->located->shape.rank;
    bool is_weak = true, ranks_agree = true;
    for (int i = 0; i < count; i++) {
        (void)words_add(&dtypes, dtype_name(samples[i].located->dtype));
        is_weak &= samples[i].located->weak;
        ranks_agree &= samples[i].located->shape.rank == rank;
    }
    Text text = {arena};
    text_put(&text, is_weak ? "weak " : "");
    write_alternatives(&text, &dtypes);
    text_put(&text, ranks_agree ? "[" : "[...");
    for (int axis = 0; ranks_agree && axis < rank; axis++) {
        Words sizes = {{arena}};
        for (int i = 0; i < count && sizes.list.count <= MAX_ALTERNATIVES; i++)
            (void)words_add(&sizes, size_word(arena, samples[i].located->shape.sizes[axis]));
        text_put(&text, axis ? ", " : "");
        write_alternatives(&text, &sizes);
    }
    text_put(&text, "]");
    return text_string(&text);
}

/* ---- When a type holds -------------------------------------------------------------------- */

typedef struct {
    Arena *arena;
    const TypeSamples *samples;
    const char **types, **calls; /* of each sample */
    int call_count;              /* of different ones */
} Table;

typedef ARRAY(const Configuration *) Contexts;

static const char *value_in(const Configuration *context, const char *name) {
    for (int i = 0; i < context->count; i++)
        if (strcmp(context->items[i].name, name) == 0)
            return context->items[i].value;
    return NULL;
}

/* A context that never read a setting stands for all of its values. So it may meet a condition on
 * that setting, but does not surely do so. */
static bool meets(const Configuration *context, const Configuration *condition, bool surely) {
    for (int i = 0; i < condition->count; i++) {
        const char *value = value_in(context, condition->items[i].name);
        if (value ? strcmp(value, condition->items[i].value) != 0 : surely)
            return false;
    }
    return true;
}

/* Drops each setting that is not needed to rule out the other contexts. */
static Configuration generalize(Arena *arena, const Configuration *context,
                                const Contexts *others) {
    Configuration condition = {0};
    for (int i = 0; i < context->count; i++) {
        Configuration without = {0};
        for (int j = 0; j < condition.count; j++)
            PUSH(arena, &without, condition.items[j]);
        for (int j = i + 1; j < context->count; j++)
            PUSH(arena, &without, context->items[j]);
        bool is_needed = false;
        for (int j = 0; j < others->count && !is_needed; j++)
            is_needed = meets(others->items[j], &without, false);
        if (is_needed)
            PUSH(arena, &condition, context->items[i]);
    }
    return condition;
}

static void split_contexts(const Table *table, const char *type, Contexts *with, Contexts *others) {
    const TypeSample *samples = table->samples->items;
    bool has_type = false;
    for (int i = 0; i < table->samples->count; i++) {
        has_type |= table->types[i] == type;
        if (i + 1 < table->samples->count && samples[i + 1].context == samples[i].context)
            continue;
        Contexts *side = has_type ? with : others;
        PUSH(table->arena, side, samples[i].context);
        has_type = false;
    }
}

static void write_configurations(Text *text, const Table *table, const char *type) {
    Arena *arena = table->arena;
    Contexts with = {0}, others = {0};
    split_contexts(table, type, &with, &others);
    Configurations conditions = {0};
    Words words = {{arena}};
    for (int i = 0; others.count && i < with.count && conditions.count <= MAX_REASONS; i++) {
        bool is_covered = false;
        for (int j = 0; j < conditions.count && !is_covered; j++)
            is_covered = meets(with.items[i], &conditions.items[j], true);
        if (is_covered)
            continue;
        Configuration condition = generalize(arena, with.items[i], &others);
        PUSH(arena, &conditions, condition);
        Text word = {arena};
        report_text_configuration(&word, &condition);
        (void)words_add(&words, text_string(&word));
    }
    words_join(text, &words, " or ");
}

static void write_calls(Text *text, const Table *table, const char *type) {
    Words calls = {{table->arena}};
    for (int i = 0; i < table->samples->count; i++)
        if (table->types[i] == type)
            (void)words_add(&calls, table->calls[i]);
    if (calls.list.count == table->call_count)
        return;
    text_put(text, text->length ? "; from " : "from ");
    words_join(text, &calls, ", ");
}

/* ---- The hover ---------------------------------------------------------------------------- */

/* "attention:12", or "attention (layers.h:12)". */
static const char *call_word(Arena *arena, const LocatedType *located, const char *path) {
    if (!located->call || !located->call->location.file)
        return "the graph";
    Location location = located->call->location;
    const char *name = basename(location.file);
    Text word = {arena};
    escape_string(&word,
                  strcmp(name, basename(path)) == 0
                      ? arena_format(arena, "%s:%d", located->caller, location.line)
                      : arena_format(arena, "%s (%s:%d)", located->caller, name, location.line));
    return text_string(&word);
}

static void write_rows(Text *text, const Table *table, const Words *types) {
    int width = 0, count = types->list.count < MAX_ROWS ? types->list.count : MAX_ROWS;
    for (int i = 0; i < count; i++) {
        size_t length = strlen(types->list.items[i]);
        width = length <= WIDEST_TYPE && (int)length > width ? (int)length : width;
    }
    for (int i = 0; i < count; i++) {
        const char *type = types->list.items[i];
        Text reason = {table->arena};
        write_configurations(&reason, table, type);
        write_calls(&reason, table, type);
        if (reason.length)
            text_format(text, "\n  %-*s  %s", width, type, reason.bytes);
        else
            text_format(text, "\n  %s", type);
    }
    if (count < types->list.count)
        text_format(text, "\n  and %d more", types->list.count - count);
}

TypeText type_text_compose(Arena *arena, const char *title, const char *path,
                           const TypeSamples *samples) {
    Table table = {arena, samples, NEW_ARRAY(arena, const char *, samples->count),
                   NEW_ARRAY(arena, const char *, samples->count)};
    Words types = {{arena}}, calls = {{arena}};
    for (int i = 0; i < samples->count; i++) {
        table.types[i] = words_add(&types, summarize(arena, &samples->items[i], 1));
        table.calls[i] = words_add(&calls, call_word(arena, samples->items[i].located, path));
    }
    table.call_count = calls.list.count;

    const char *hint = summarize(arena, samples->items, samples->count);
    Text hover = {arena};
    text_format(&hover, "%s: %s", title, hint);
    if (types.list.count > 1)
        write_rows(&hover, &table, &types);
    return (TypeText){hint, text_string(&hover)};
}
