/* Workflow commands, which GitHub Actions turns into annotations. */
#include <stdlib.h>
#include <string.h>

#include "base/escape.h"
#include "base/path.h"
#include "report/render.h"
#include "report/source.h"

/* `reserved` are the bytes that would end this part of the command. */
static void write_encoded(Text *text, const char *string, const char *reserved) {
    for (; *string; string++) {
        if (strchr(reserved, *string))
            text_format(text, "%%%02X", (unsigned char)*string);
        else
            text_append(text, string, 1);
    }
}

/* GitHub finds a file by its path from the top of the checkout. */
static const char *path_in_workspace(Arena *arena, const char *path) {
    const char *workspace = getenv("GITHUB_WORKSPACE");
    const char *inside = workspace && *workspace ? path_beneath(path_absolute(arena, workspace),
                                                                path_absolute(arena, path))
                                                 : NULL;
    Text harmless = {arena};
    escape_string(&harmless, inside ? inside : path_from_here(arena, path));
    return text_string(&harmless);
}

static void write_place(Text *text, Map *sources, const Span *span) {
    if (!span->location.file)
        return;
    text_put(text, "file=");
    write_encoded(text, path_in_workspace(text->arena, span->location.file), "%:,");
    text_put(text, ",");
    if (span->location.line > 0)
        text_format(text, "line=%d,", span->location.line);
    Bytes source;
    if (source_of_span(sources, span, &source) && source_matches_location(sources, span) &&
        span->location.column)
        text_format(text, "col=%d,", source_column(sources, span->path, (size_t)span->begin));
}

/* The message is the whole text, since that is also all that the job's log shows. */
void report_github(Text *text, const Diagnostics *diagnostics, Map *sources) {
    for (int i = 0; i < diagnostics->count; i++) {
        const Diagnostic *diagnostic = &diagnostics->items[i];
        if (diagnostic->in_library)
            continue;
        text_put(text, diagnostic->severity == SEVERITY_ERROR ? "::error " : "::warning ");
        write_place(text, sources, &diagnostic->span);
        text_format(text, "title=dtypec (%s)::", diagnostic->code);

        Text message = {text->arena};
        report_text_diagnostic(&message, diagnostic, &palette_plain, sources);
        write_encoded(text, arena_string(text->arena, message.bytes, message.length - 1), "%\n");
        text_put(text, "\n");
    }
}

void report_github_failure(Text *text, const char *file, const char *reason) {
    text_put(text, "::error ");
    write_place(text, &(Map){text->arena}, &(Span){{file}});
    text_put(text, "title=dtypec (not-checked)::");
    Text harmless = {text->arena};
    escape_string(&harmless, reason);
    write_encoded(text, text_string(&harmless), "%");
    text_put(text, "\n");
}
