#include "analyzer/silence.h"

#include <string.h>

static const char marker[] = "dtypec: allow(";

static bool lists(const char *at, const char *code) {
    for (;;) {
        at += strspn(at, " \t");
        size_t length = strcspn(at, ",) \t\n");
        if (length == strlen(code) && strncmp(at, code, length) == 0)
            return true;
        at += length + strspn(at + length, " \t");
        if (*at++ != ',')
            return false;
    }
}

/* The comment follows the code, so only the rest of the line is read. */
static bool line_allows(const Source *sources, const Span *span, const char *code) {
    enum { LONGEST_LINE = 4096 };
    const Source *source = source_containing(sources, span);
    if (!source)
        return false;
    const char *rest = source->text + span->begin;
    size_t length = strnlen(rest, LONGEST_LINE);
    const char *end = memchr(rest, '\n', length);
    const char *found = memmem(rest, end ? (size_t)(end - rest) : length, marker, strlen(marker));
    return found && lists(found + strlen(marker), code);
}

bool is_silenced(const Source *sources, const Finding *finding) {
    for (const Site *site = finding->site; site; site = site->caller)
        if (line_allows(sources, site->span, finding->diagnostic.code))
            return true;
    return false;
}
