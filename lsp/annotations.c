#include "lsp/annotations.h"

#include <ctype.h>
#include <string.h>

#include "base/escape.h"
#include "lsp/type_text.h"

enum { LONGEST_TITLE = 48 };

typedef struct {
    const File *file;
    Extent extent;
    bool takes_hint;
    TypeSamples samples;
} Annotation;

typedef struct {
    CheckJob *job;
    Map by_span; /* by the span's address */
    ARRAY(Annotation *) annotations;
} Annotator;

/* Stands for a span that gets no annotation. */
static Annotation not_annotated;

static bool is_name_byte(char byte) {
    return isalnum((unsigned char)byte) || byte == '_' || byte == '$' || (byte & 0x80);
}

/* Widens a declaration's span to the name. False if a macro made it, and the name is not there. */
static bool find_target(const char *text, LocatedTypeKind kind, Extent *extent) {
    while (kind == LOCATED_DECLARED && is_name_byte(text[extent->end]))
        extent->end++;
    char next = text[extent->end + strspn(text + extent->end, " \t\r\n")];
    return next == '=' || (kind == LOCATED_DECLARED && (next == ',' || next == ')'));
}

static Annotation *new_annotation(Annotator *annotator, const LocatedType *located) {
    Annotation annotation = {.takes_hint = located->kind != LOCATED_VALUE};
    annotation.file = check_job_locate(annotator->job, located->span, &annotation.extent);
    if (!annotation.file || !annotation.file->document)
        return &not_annotated;
    if (annotation.takes_hint &&
        !find_target(annotation.file->lines.text.bytes, located->kind, &annotation.extent))
        return &not_annotated;
    if (annotation.extent.begin == annotation.extent.end)
        return &not_annotated;
    Annotation *kept = arena_copy(annotator->job->arena, &annotation, sizeof annotation);
    PUSH(annotator->job->arena, &annotator->annotations, kept);
    return kept;
}

static void add_located_type(Annotator *annotator, const LocatedType *located,
                             const Configuration *context) {
    Annotation *annotation = map_get(&annotator->by_span, &located->span, sizeof located->span);
    if (!annotation) {
        annotation = new_annotation(annotator, located);
        map_put(&annotator->by_span, &located->span, sizeof located->span, annotation);
    }
    if (annotation != &not_annotated)
        PUSH(annotator->job->arena, &annotation->samples, (TypeSample){located, context});
}

/* The ranks of one configuration stand together, and rank 0 is first. */
static bool ranks_differ(const Analysis *analysis, int variant) {
    const Variant *variants = analysis->variants.items;
    return variants[variant].rank ||
           (variant + 1 < analysis->variants.count && variants[variant + 1].rank);
}

/* A variant's context: its graph, its configuration and, if ranks differ, its rank. */
static const Configuration *context_of(Arena *arena, const Analysis *analysis, int index) {
    const Variant *variant = &analysis->variants.items[index];
    Configuration *context = NEW(arena, Configuration);
    PUSH(arena, context, (Setting){"graph", variant->name});
    for (int i = 0; i < variant->configuration.count; i++)
        PUSH(arena, context, variant->configuration.items[i]);
    if (ranks_differ(analysis, index))
        PUSH(arena, context, (Setting){"rank", arena_format(arena, "%d", variant->rank)});
    return context;
}

/* The expression, or if it is long, as much as names the function. */
static const char *title_of(Arena *arena, const Annotation *annotation) {
    const char *source = annotation->file->lines.text.bytes + annotation->extent.begin;
    size_t length = annotation->extent.end - annotation->extent.begin;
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

static json_t *annotation_value(Arena *arena, const Annotation *annotation) {
    TypeText text = type_text_compose(arena, title_of(arena, annotation), annotation->file->path,
                                      &annotation->samples);
    return value_pack("{sI sI ss ss*}", "begin", (json_int_t)annotation->extent.begin, "end",
                      (json_int_t)annotation->extent.end, "hover", text.hover, "hint",
                      annotation->takes_hint ? text.hint : NULL);
}

json_t *annotations_of(CheckJob *job, const Analysis *analysis) {
    Annotator annotator = {job, {job->arena}};
    for (int i = 0; i < analysis->variants.count; i++) {
        const Configuration *context = context_of(job->arena, analysis, i);
        const LocatedTypes *located_types = &analysis->variants.items[i].located_types;
        for (int j = 0; j < located_types->count; j++)
            add_located_type(&annotator, &located_types->items[j], context);
    }
    json_t *by_uri = value_pack("{}");
    Arena *scratch = arena_child(job->arena);
    for (int i = 0; i < annotator.annotations.count; i++) {
        const Annotation *annotation = annotator.annotations.items[i];
        value_append(value_list(by_uri, annotation->file->uri),
                     annotation_value(scratch, annotation));
        arena_free(scratch);
    }
    return by_uri;
}

Extent annotation_extent(const json_t *annotation) {
    return (Extent){(size_t)json_integer_value(json_object_get(annotation, "begin")),
                    (size_t)json_integer_value(json_object_get(annotation, "end"))};
}

void annotations_shift(json_t *annotations, Splice splice) {
    json_int_t growth =
        (json_int_t)splice.bytes.length - (json_int_t)(splice.extent.end - splice.extent.begin);
    for (size_t i = json_array_size(annotations); i--;) {
        json_t *annotation = json_array_get(annotations, i);
        Extent extent = annotation_extent(annotation);
        if (extent.begin >= splice.extent.end) {
            value_set(annotation, "begin", json_integer((json_int_t)extent.begin + growth));
            value_set(annotation, "end", json_integer((json_int_t)extent.end + growth));
        } else if (extent.end > splice.extent.begin) {
            (void)json_array_remove(annotations, i);
        }
    }
}
