#include "analyzer/silence.h"

#include <ctype.h>
#include <string.h>

/* Generated code may have thousands of findings on one line, so only so much of it is read. */
enum { MAX_LINE_BYTES = 4096 };

static const char marker[] = "dtypec:";

/* A run of text that is being read. */
typedef struct {
    const char *at, *end;
} Cursor;

static bool take(Cursor *cursor, const char *word) {
    size_t length = strlen(word);
    if ((size_t)(cursor->end - cursor->at) < length || memcmp(cursor->at, word, length) != 0)
        return false;
    cursor->at += length;
    return true;
}

static void skip_any(Cursor *cursor, const char *bytes) {
    while (cursor->at < cursor->end && *cursor->at && strchr(bytes, *cursor->at))
        cursor->at++;
}

static Cursor take_until(Cursor *cursor, const char *bytes) {
    const char *begin = cursor->at;
    while (cursor->at < cursor->end && !strchr(bytes, *cursor->at))
        cursor->at++;
    return (Cursor){begin, cursor->at};
}

static bool spells(Cursor text, const char *word) {
    return take(&text, word) && text.at == text.end;
}

/* ---- Finding the comments ----------------------------------------------------------------- */

/* From the start of the expression to the end of its last line. In C a comment may also come
 * before it, so that is read from the start of the line. */
static Cursor lines_of(const Source *sources, const Span *span, Dialect dialect) {
    const Source *source = source_containing(sources, span);
    if (!source)
        return (Cursor){"", ""};
    int room = source->length - span->end;
    const char *end = source->text + span->end;
    Cursor rest = {end, end + (room < MAX_LINE_BYTES ? room : MAX_LINE_BYTES)};
    const char *begin = source->text + span->begin;
    for (int back = 0; dialect == DIALECT_C && back < MAX_LINE_BYTES && begin > source->text &&
                       begin[-1] != '\n' && begin[-1] != '\r';
         back++)
        begin--;
    return (Cursor){begin, take_until(&rest, "\r\n").end};
}

/* A quote that its line does not close belongs to a longer string, and only it is skipped. */
static void skip_string(Cursor *line) {
    const char *open = line->at++;
    for (const char *at = line->at; at < line->end; at += *at == '\\' && at + 1 < line->end ? 2 : 1)
        if (*at == *open) {
            line->at = at + 1;
            return;
        }
}

/* Moves to the line's first comment, or to its end. */
static void skip_code(Cursor *line, Dialect dialect) {
    while (line->at < line->end) {
        Cursor ahead = *line;
        if (dialect == DIALECT_C ? take(&ahead, "//") || take(&ahead, "/*") : take(&ahead, "#"))
            return;
        if (*line->at == '"' || *line->at == '\'')
            skip_string(line);
        else
            line->at++;
    }
}

/* ---- Reading them ------------------------------------------------------------------------- */

/* What the comments that were read so far say of one code. */
typedef struct {
    const char *code;
    bool silences, names_it;
    Cursor unknown; /* the first name that is no code, if `at` is not NULL */
} Reading;

/* The Python tracer adds "refused" and "internal-error", which are not in codes.def. */
static bool is_code(Cursor name) {
    for (int code = 0; code < CODE_COUNT; code++)
        if (spells(name, code_traits((Code)code)->name))
            return true;
    return spells(name, "refused") || spells(name, "internal-error");
}

static void read_list(Reading *reading, Cursor list) {
    for (skip_any(&list, ", \t"); list.at < list.end && *list.at; skip_any(&list, ", \t")) {
        Cursor name = take_until(&list, ", \t");
        if (spells(name, reading->code))
            reading->silences = reading->names_it = true;
        else if (!reading->unknown.at && !is_code(name))
            reading->unknown = name;
    }
}

/* Without a list, the marker must start the comment, so that prose cannot silence every code. */
static bool opens_comment(const char *comment, const char *at) {
    while (at > comment && isblank((unsigned char)at[-1]))
        at--;
    return at > comment && strchr("#/*", at[-1]);
}

static void read_comment(Reading *reading, Cursor comment) {
    const char *begin = comment.at, *found;
    while (
        (found = memmem(comment.at, (size_t)(comment.end - comment.at), marker, strlen(marker)))) {
        comment.at = found + strlen(marker);
        skip_any(&comment, " \t");
        Cursor verb = take_until(&comment, " \t([*:;,.#");
        if (!spells(verb, "allow") && !spells(verb, "ignore"))
            continue;
        skip_any(&comment, " \t");
        if (take(&comment, "(") || take(&comment, "["))
            read_list(reading, take_until(&comment, ")]"));
        else
            reading->silences |= opens_comment(begin, found);
    }
}

static void read_span(Reading *reading, const Source *sources, const Span *span, Dialect dialect) {
    Cursor lines = lines_of(sources, span, dialect);
    if (!memmem(lines.at, (size_t)(lines.end - lines.at), marker, strlen(marker)))
        return;
    for (; lines.at < lines.end; lines.at += lines.at < lines.end) {
        Cursor line = take_until(&lines, "\r\n");
        skip_code(&line, dialect);
        read_comment(reading, line);
    }
}

static Reading read_site(const Source *sources, const Site *site, const char *code) {
    Reading reading = {code};
    for (; site; site = site->caller)
        read_span(&reading, sources, site->span, site->dialect);
    return reading;
}

static Reading read_finding(const Source *sources, const Finding *finding) {
    const Diagnostic *diagnostic = &finding->diagnostic;
    Reading reading = read_site(sources, finding->site, diagnostic->code);
    for (int i = 0; i < diagnostic->notes.count; i++)
        if (diagnostic->notes.items[i].kind == NOTE_CAUSE)
            read_span(&reading, sources, &diagnostic->notes.items[i].span, finding->site->dialect);
    return reading;
}

bool site_is_silenced(const Source *sources, const Site *site, const char *code) {
    return read_site(sources, site, code).silences;
}

bool is_silenced(const Source *sources, const Finding *finding) {
    return read_finding(sources, finding).silences;
}

void explain_ineffective_comment(const Source *sources, Finding *finding) {
    Reading reading = read_finding(sources, finding);
    if (reading.names_it) {
        finding_remark(finding, "A comment cannot silence an error in a model file");
    } else if (reading.unknown.at) {
        const char *name = arena_string(finding->arena, reading.unknown.at,
                                        (size_t)(reading.unknown.end - reading.unknown.at));
        finding_remark(finding, "A dtypec comment here names %s, which is no code%s", name,
                       code_suggest(finding->arena, name));
    }
}
