#include "lsp/marks.h"

#include <ctype.h>
#include <string.h>

#include "base/escape.h"
#include "lsp/type_text.h"

enum { LONGEST_TITLE = 48 };

typedef struct {
    const File *file;
    Extent extent;
    bool takes_hint;
    Witnesses witnesses;
} Mark;

typedef struct {
    Review *review;
    Map by_span; /* by the span's address */
    ARRAY(Mark *) marks;
} Marker;

/* Stands for a span that gets no mark. */
static Mark unmarked;

static bool is_name_byte(char byte) {
    return isalnum((unsigned char)byte) || byte == '_' || byte == '$' || (byte & 0x80);
}

/* Widens a declaration's span to the name. False if a macro made it, and the name is not there. */
static bool find_target(const char *text, SightingKind kind, Extent *extent) {
    while (kind == SIGHTING_DECLARED && is_name_byte(text[extent->end]))
        extent->end++;
    char next = text[extent->end + strspn(text + extent->end, " \t\r\n")];
    return next == '=' || (kind == SIGHTING_DECLARED && (next == ',' || next == ')'));
}

static Mark *new_mark(Marker *marker, const Sighting *sighting) {
    Mark mark = {.takes_hint = sighting->kind != SIGHTING_VALUE};
    mark.file = review_locate(marker->review, sighting->span, &mark.extent);
    if (!mark.file || !mark.file->document)
        return &unmarked;
    if (mark.takes_hint && !find_target(mark.file->lines.text.bytes, sighting->kind, &mark.extent))
        return &unmarked;
    if (mark.extent.begin == mark.extent.end)
        return &unmarked;
    Mark *kept = arena_copy(marker->review->arena, &mark, sizeof mark);
    PUSH(marker->review->arena, &marker->marks, kept);
    return kept;
}

static void add_sighting(Marker *marker, const Sighting *sighting, const Configuration *scene) {
    Mark *mark = map_get(&marker->by_span, &sighting->span, sizeof sighting->span);
    if (!mark) {
        mark = new_mark(marker, sighting);
        map_put(&marker->by_span, &sighting->span, sizeof sighting->span, mark);
    }
    if (mark != &unmarked)
        PUSH(marker->review->arena, &mark->witnesses, (Witness){sighting, scene});
}

/* The ranks of one configuration stand together, and rank 0 is first. */
static bool ranks_differ(const Analysis *analysis, int variant) {
    const Variant *variants = analysis->variants.items;
    return variants[variant].rank ||
           (variant + 1 < analysis->variants.count && variants[variant + 1].rank);
}

/* All that tells a variant from the others. */
static const Configuration *scene_of(Arena *arena, const Analysis *analysis, int index) {
    const Variant *variant = &analysis->variants.items[index];
    Configuration *scene = NEW(arena, Configuration);
    PUSH(arena, scene, (Setting){"graph", variant->name});
    for (int i = 0; i < variant->configuration.count; i++)
        PUSH(arena, scene, variant->configuration.items[i]);
    if (ranks_differ(analysis, index))
        PUSH(arena, scene, (Setting){"rank", arena_format(arena, "%d", variant->rank)});
    return scene;
}

/* The expression, or if it is long, as much as names the function. */
static const char *title_of(Arena *arena, const Mark *mark) {
    const char *source = mark->file->lines.text.bytes + mark->extent.begin;
    size_t length = mark->extent.end - mark->extent.begin;
    Text title = {arena};
    if (length <= LONGEST_TITLE && strcspn(source, "\r\n") >= length) {
        escape_bytes(&title, source, length);
        return text_string(&title);
    }
    size_t kept = 0;
    while (kept < length && is_name_byte(source[kept]))
        kept++;
    escape_bytes(&title, source, kept);
    text_put(&title, source[kept] == '(' ? "(...)" : "...");
    return text_string(&title);
}

static json_t *mark_value(Arena *arena, const Mark *mark) {
    TypeText text =
        type_text_compose(arena, title_of(arena, mark), mark->file->path, &mark->witnesses);
    return value_pack("{sI sI ss ss*}", "begin", (json_int_t)mark->extent.begin, "end",
                      (json_int_t)mark->extent.end, "hover", text.hover, "hint",
                      mark->takes_hint ? text.hint : NULL);
}

json_t *marks_of(Review *review, const Analysis *analysis) {
    Marker marker = {review, {review->arena}};
    for (int i = 0; i < analysis->variants.count; i++) {
        const Configuration *scene = scene_of(review->arena, analysis, i);
        const Sightings *sightings = &analysis->variants.items[i].sightings;
        for (int j = 0; j < sightings->count; j++)
            add_sighting(&marker, &sightings->items[j], scene);
    }
    json_t *by_uri = value_pack("{}");
    Arena *scratch = arena_child(review->arena);
    for (int i = 0; i < marker.marks.count; i++) {
        const Mark *mark = marker.marks.items[i];
        value_append(value_list(by_uri, mark->file->uri), mark_value(scratch, mark));
        arena_free(scratch);
    }
    return by_uri;
}

Extent mark_extent(const json_t *mark) {
    return (Extent){(size_t)json_integer_value(json_object_get(mark, "begin")),
                    (size_t)json_integer_value(json_object_get(mark, "end"))};
}

void marks_follow(json_t *marks, Splice splice) {
    json_int_t growth =
        (json_int_t)splice.bytes.length - (json_int_t)(splice.extent.end - splice.extent.begin);
    for (size_t i = json_array_size(marks); i--;) {
        json_t *mark = json_array_get(marks, i);
        Extent extent = mark_extent(mark);
        if (extent.begin >= splice.extent.end) {
            value_set(mark, "begin", json_integer((json_int_t)extent.begin + growth));
            value_set(mark, "end", json_integer((json_int_t)extent.end + growth));
        } else if (extent.end > splice.extent.begin) {
            (void)json_array_remove(marks, i);
        }
    }
}
