#include "analyzer/site.h"

#include <string.h>

enum { MAX_QUOTE_BYTES = 48 };

const Source *source_containing(const Source *sources, const Span *span) {
    const Source *source = sources;
    while (source && source->path != span->path)
        source = source->next;
    return source && span->begin <= span->end && span->end <= source->length ? source : NULL;
}

static const char *file_of(const Span *span) {
    return span->path ? span->path : span->location.file ? span->location.file : "";
}

bool span_equal(const Span *a, const Span *b) {
    return a->begin == b->begin && a->end == b->end && !a->path == !b->path &&
           strcmp(file_of(a), file_of(b)) == 0;
}

const Site *site_copy(Arena *arena, const Site *site) {
    if (!site)
        return NULL;
    Site copy = *site;
    copy.caller = site_copy(arena, site->caller);
    return arena_copy(arena, &copy, sizeof copy);
}

static int site_depth(const Site *site) {
    int depth = 0;
    for (; site; site = site->caller)
        depth++;
    return depth;
}

static int compare_from_root(const Site *a, const Site *b) {
    if (!a)
        return 0;
    int order = compare_from_root(a->caller, b->caller);
    return order ? order : a->span->begin - b->span->begin;
}

int site_compare(const Site *a, const Site *b) {
    int excess = site_depth(a) - site_depth(b);
    for (int i = 0; i < excess; i++)
        a = a->caller;
    for (int i = 0; i > excess; i--)
        b = b->caller;
    int order = compare_from_root(a, b);
    return order ? order : excess;
}

const char *spelling_quote(Arena *arena, const Spelling *spelling) {
    if (!spelling || !spelling->text || spelling->length > MAX_QUOTE_BYTES ||
        memchr(spelling->text, '\n', (size_t)spelling->length))
        return NULL;
    return arena_string(arena, spelling->text, (size_t)spelling->length);
}
