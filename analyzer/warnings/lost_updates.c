/* Judges the updates that updates.c has found, and words the warning. */
#include <math.h>

#include "analyzer/typing/lineage.h"
#include "analyzer/warnings/updates.h"

/* An average is useless if it ignores a value this far from it, as a fraction of its size. That
 * takes in a decay of 0.995 in bf16 and 0.999 in f16, and leaves out 0.99 in bf16. */
static const double max_stall = 0.4;

/* The updates of one place in the source. */
typedef struct {
    const Update *worst;
    double severity;
    bool is_warming_up;
} Place;

static double count_values(DType dtype) {
    return ldexp(1, dtype_traits(dtype)->precision);
}

static double weight_size(const Update *update) {
    return dtype_round(update->dtype, stored_magnitude(update->old->stored));
}

/* 0 unless it is lost. A gradient is taken to be at most 1, as Adam's normalised one is. */
static double severity_of(const Update *update) {
    if (update->is_excused || !(update->amount > 0))
        return 0;
    if (update->kind == UPDATE_AVERAGE) {
        double stall = 1 / (count_values(update->dtype) * update->amount);
        return stall >= max_stall ? stall : 0;
    }
    if (update->kind == UPDATE_DECAY)
        return update->amount < 0.5 / count_values(update->dtype);
    if (update->kind != UPDATE_STEP)
        return update->amount;
    double size = weight_size(update);
    bool stays = dtype_round(update->dtype, size - update->amount) == size &&
                 dtype_round(update->dtype, size + update->amount) == size;
    return stays ? size / update->amount : 0;
}

static const char *word_step(Arena *arena, const Update *update, const char *holder) {
    const DTypeTraits *traits = dtype_traits(update->dtype);
    double size = weight_size(update);
    return arena_format(
        arena,
        "a step of %s%.3g does not move %s: its values are near %.2g, where those of "
        "%s are %.2g apart",
        update->result ? "" : "lr=", update->result ? update->amount : update->lr, holder, size,
        traits->name, ldexp(1, ilogb(size) - traits->precision + 1));
}

static const char *word_update(Arena *arena, const Update *update) {
    const Stored *stored = update->old->stored;
    const char *dtype = dtype_name(update->dtype);
    const char *holder = stored ? stored_describe(arena, stored) : "it";
    double values = count_values(update->dtype);
    switch (update->kind) {
    case UPDATE_STEP: return word_step(arena, update, holder);
    case UPDATE_DECAY:
        return arena_format(arena,
                            "a decay of %.3g does not move %s: %s has only %d significant bits",
                            update->amount, holder, dtype, dtype_traits(update->dtype)->precision);
    case UPDATE_AVERAGE:
        return arena_format(arena,
                            "a moving average with a decay of %.6g stalls in %s: a new value does "
                            "not move %s unless they differ by %.0f%%",
                            1 - update->amount, dtype, holder, 100 / (values * update->amount));
    case UPDATE_SUM:
        return arena_format(arena,
                            "a running sum in %s stops growing after about %.0f terms of one size, "
                            "and this has %.0f",
                            dtype, values, update->amount);
    default:
        return arena_format(arena,
                            "%s stops growing near %.6g, where adding %.3g no longer moves %s",
                            holder, values * update->amount, update->amount, dtype);
    }
}

static void warn(Builder *builder, const Update *update) {
    static const char *const fixes[] = {
        [UPDATE_STEP] = "keep the weights in f32, and compute with a narrow copy or under autocast",
        [UPDATE_DECAY] = "keep the weights in f32",
        [UPDATE_AVERAGE] = "keep the average in f32",
        [UPDATE_SUM] = "keep the sum in f32",
        [UPDATE_COUNT] = "keep the count in an integer dtype, or in f32",
    };
    Finding *finding = report(builder->findings, CODE_LOST_UPDATE, update->site, "%s",
                              word_update(builder->arena, update));
    /* Any optimizer of 16-bit weights loses its weight decay and some of its second moments, which
     * its users accept. Without a cause, the warning about a library's is the library's own. */
    bool is_accepted =
        update->kind == UPDATE_DECAY || (update->kind == UPDATE_AVERAGE && update->is_of_squares);
    bool follows_weights = update->kind == UPDATE_AVERAGE && update->is_of_weights;
    finding->is_of_model_dtype = !is_accepted && (update->old->stored || follows_weights);
    if (!is_accepted)
        explain_origin(finding, update->old->stored ? update->old->stored->edge : update->old);
    if (update->constructor)
        finding_note(finding, NOTE_ORIGIN, update->constructor, "lr is set here");
    finding_fix(finding, "%s", fixes[update->kind]);
}

static const char *place_key(Arena *arena, const Update *update) {
    const Span *span = update->site->span;
    return arena_format(arena, "%d %d %d %s", update->kind, span->begin, span->end,
                        span->location.file ? span->location.file : "");
}

/* Whether the same tensor took a smaller step here before. */
static bool has_risen(Map *last_steps, const char *place, const Update *update) {
    const char *key = arena_format(last_steps->arena, "%s\n%s", place, update->old->stored->name);
    const Update *last = map_get_string(last_steps, key);
    map_put_string(last_steps, key, (void *)update);
    return last && update->amount > last->amount;
}

void updates_judge(Builder *builder) {
    Arena *arena = builder->arena;
    Map by_key = {arena}, last_steps = {arena};
    ARRAY(Place *) places = {0};
    for (int i = 0; i < builder->updates.count; i++) {
        const Update *update = builder->updates.items[i];
        const char *key = place_key(arena, update);
        Place *place = map_get_string(&by_key, key);
        if (!place) {
            map_put_string(&by_key, key, place = NEW(arena, Place));
            PUSH(arena, &places, place);
        }
        place->is_warming_up |= update->kind <= UPDATE_DECAY && has_risen(&last_steps, key, update);
        double severity = severity_of(update);
        if (severity > place->severity)
            *place = (Place){update, severity, place->is_warming_up};
    }
    for (int i = 0; i < places.count; i++)
        if (places.items[i]->worst && !places.items[i]->is_warming_up)
            warn(builder, places.items[i]->worst);
}
