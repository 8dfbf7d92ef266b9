/* Turns a caller's files, lines and columns into the sites that the checker reports on.
 *
 * Where the builder has a file's text, a span gets byte offsets into it, as one from a model file
 * has. Where it has not, the offsets are made up from the line and column, so that they still tell
 * places apart and put them in order. */
#include <string.h>

#include "analyzer/builder/state.h"
#include "analyzer/causes/hints.h"
#include "analyzer/wording.h"
#include "base/integer.h"
#include "base/lines.h"

enum { MAX_CALL_DEPTH = 1000, MAX_SOURCE_BYTES = 1 << 30 };

static const char unknown_file[] = "<unknown>";

typedef struct {
    const char *name;     /* one pointer for all the sites in it */
    const Source *source; /* or NULL */
    LineStarts lines;     /* empty if there is no source */
} SourceFile;

static const char *keep(dtypec_builder *builder, const char *text) {
    return text ? arena_string(&builder->arena, text, strlen(text)) : NULL;
}

static SourceFile *file_named(dtypec_builder *builder, const char *name) {
    SourceFile *file = map_get_string(&builder->files, name);
    if (!file) {
        file = NEW(&builder->arena, SourceFile);
        file->name = keep(builder, name);
        map_put_string(&builder->files, name, file);
    }
    return file;
}

/* ---- Sources ------------------------------------------------------------------------------ */

typedef struct {
    const char *file, *text;
    size_t length;
} SourceRequest;

static Status add_source(dtypec_builder *builder, void *context, Error *error) {
    const SourceRequest *request = context;
    if (!request->file || (!request->text && request->length))
        return FAIL(error, DTYPEC_BAD_INPUT, "the file's name or text is NULL");
    if (request->length > MAX_SOURCE_BYTES)
        return FAIL(error, DTYPEC_BAD_INPUT, "the text of %s is longer than 1 GiB", request->file);
    if (map_get_string(&builder->files, request->file))
        return FAIL(error, DTYPEC_BAD_INPUT,
                    "the text of %s must be given once, before the first site in it",
                    request->file);
    Arena *arena = &builder->arena;
    SourceFile *file = file_named(builder, request->file);
    const char *text = arena_string(arena, request->length ? request->text : "", request->length);
    file->lines = line_starts_index(arena, (Bytes){text, request->length});
    Source source = {file->name, text, (int)request->length, builder->sources};
    builder->sources = file->source = arena_copy(arena, &source, sizeof source);
    builder->findings.hints->sources = builder->sources;
    return DTYPEC_OK;
}

dtypec_status dtypec_builder_source(dtypec_builder *builder, const char *file, const char *text,
                                    size_t length, dtypec_error *error) {
    return builder_enter(builder, STAGE_BUILDING, add_source, &(SourceRequest){file, text, length},
                         error);
}

/* ---- Spans -------------------------------------------------------------------------------- */

static bool has_line(const SourceFile *file, int line) {
    return line > 0 && line <= file->lines.count;
}

/* An unknown column stands for the start of the line's code, and one past the line for its end. */
static int offset_in(const SourceFile *file, int line, int column) {
    Bytes text = {file->source->text, (size_t)file->source->length};
    size_t offset = source_offset(text, &file->lines, line, column ? column : 1);
    return (int)(column ? offset : offset + strspn(text.bytes + offset, " \t"));
}

static int made_up_offset(int line, int column) {
    enum { COLUMNS = 1 << 10, LINES = INT_MAX / COLUMNS };
    return (int)(smaller(line, LINES) * COLUMNS + smaller(column, COLUMNS - 1));
}

static Span span_in(const SourceFile *file, const dtypec_location *location) {
    Span span = {{file->name, location->line, location->column},
                 .end_line = location->end_line,
                 .end_column = location->end_column};
    bool has_end = location->column && location->end_column;
    int end_line = location->end_line ? location->end_line : location->line;
    if (has_line(file, location->line)) {
        span.path = file->name;
        span.begin = offset_in(file, location->line, location->column);
        if (has_end && has_line(file, end_line))
            span.end = offset_in(file, end_line, location->end_column);
    } else {
        span.begin = made_up_offset(location->line, location->column);
        span.end = has_end ? made_up_offset(end_line, location->end_column) : 0;
    }
    span.end = (int)larger(span.begin, span.end);
    return span;
}

static Spelling spelling_at(dtypec_builder *builder, const SourceFile *file, const Span *span,
                            const char *text) {
    Spelling spelling = {span->path && span->begin < span->end ? span : NULL};
    if (text) {
        spelling.text = keep(builder, text);
        spelling.length = (int)strnlen(text, MAX_SOURCE_BYTES);
    } else if (spelling.span) {
        spelling.text = file->source->text + span->begin;
        spelling.length = span->end - span->begin;
    }
    /* Without parsing the language, anything that may be a call counts as one. */
    spelling.is_pure = spelling.text && !memchr(spelling.text, '(', (size_t)spelling.length);
    return spelling;
}

/* ---- Sites -------------------------------------------------------------------------------- */

Status site_look_up(const dtypec_builder *builder, dtypec_site handle, const SiteEntry **entry,
                    Error *error) {
    static const SiteEntry unknown = {{&unknown.span}, {{unknown_file}}};
    int index;
    if (handle)
        TRY(handle_index(builder, HANDLE_SITE, handle, builder->sites.count, &index, error));
    *entry = handle ? builder->sites.items[index] : &unknown;
    return DTYPEC_OK;
}

Status site_for_op(dtypec_builder *builder, dtypec_site handle, const Site **site, Error *error) {
    const SiteEntry *entry;
    TRY(site_look_up(builder, handle, &entry, error));
    Site *copy = arena_copy(&builder->arena, &entry->site, sizeof entry->site);
    copy->dialect = dialect_of(builder->options.language, builder->options.rules);
    copy->order = builder->op_count++;
    copy->scope = builder->core.scope ? builder->core.scope->path : NULL;
    *site = copy;
    return DTYPEC_OK;
}

typedef struct {
    const dtypec_location *location;
    dtypec_site *site;
} SiteRequest;

static Status add_site(dtypec_builder *builder, void *context, Error *error) {
    const SiteRequest *request = context;
    if (!request->location || !request->site)
        return FAIL(error, DTYPEC_BAD_INPUT, "the location or the place for the site is NULL");
    dtypec_location location = {0};
    TRY(read_sized_struct(request->location, &location, sizeof location, "DTYPEC_LOCATION", error));
    if (location.line < 0 || location.column < 0 || location.end_line < 0 ||
        location.end_column < 0)
        return FAIL(error, DTYPEC_BAD_INPUT, "a line or column of the location is negative");
    const SiteEntry *caller;
    TRY(site_look_up(builder, location.caller, &caller, error));
    if (caller->depth == MAX_CALL_DEPTH)
        return FAIL(error, DTYPEC_BAD_INPUT, "calls nest more than %d deep", MAX_CALL_DEPTH);

    const SourceFile *file = file_named(builder, location.file ? location.file : unknown_file);
    SiteEntry *entry = NEW(&builder->arena, SiteEntry);
    entry->span = span_in(file, &location);
    entry->spelling = spelling_at(builder, file, &entry->span, location.text);
    entry->depth = caller->depth + 1;
    entry->site = (Site){.span = &entry->span,
                         .function = keep(builder, location.function),
                         .caller = location.caller ? &caller->site : NULL,
                         .dialect = dialect_of(builder->options.language, builder->options.rules),
                         .is_formula = location.is_formula,
                         .op = keep(builder, location.op)};
    PUSH(&builder->arena, &builder->sites, entry);
    *request->site = handle_new(builder, HANDLE_SITE, builder->sites.count - 1);
    return DTYPEC_OK;
}

dtypec_status dtypec_builder_site(dtypec_builder *builder, const dtypec_location *location,
                                  dtypec_site *site, dtypec_error *error) {
    if (site)
        *site = 0;
    return builder_enter(builder, STAGE_BUILDING, add_site, &(SiteRequest){location, site}, error);
}
