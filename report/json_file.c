#include "report/json_file.h"

#include <string.h>

#include "report/source.h"

static void release_json(void *json) {
    json_decref(json);
}

/* jansson names the token at which it stopped, which for these two says little. */
static const char *explain_fault(Bytes text, const json_error_t *fault) {
    if (strstr(fault->text, "near '/'") || strstr(fault->text, "near '#'"))
        return "JSON has no comments";
    size_t at = fault->position > 0 ? (size_t)fault->position - 1 : 0;
    if (at >= text.length || (text.bytes[at] != '}' && text.bytes[at] != ']'))
        return fault->text;
    while (at && strchr(" \t\r\n", text.bytes[at - 1]))
        at--;
    return at && text.bytes[at - 1] == ',' ? "JSON has no comma after the last item" : fault->text;
}

Status json_file_read(Arena *arena, const char *path, size_t limit, json_t **value, Error *error) {
    Bytes text;
    TRY(file_read(arena, path, limit, &text, error));
    if (source_is_wide(text))
        return FAIL(error, DTYPEC_BAD_INPUT, "%s is in UTF-16 or UTF-32; save it as UTF-8", path);
    size_t mark = source_mark_length(text);
    text = (Bytes){text.bytes + mark, text.length - mark};

    json_error_t fault;
    *value = json_loadb(text.bytes, text.length, JSON_REJECT_DUPLICATES, &fault);
    if (!*value && json_error_code(&fault) == json_error_invalid_utf8)
        return FAIL(error, DTYPEC_BAD_INPUT, "%s:%d: this is not UTF-8; save the file as that",
                    path, fault.line);
    if (!*value)
        return FAIL(error, DTYPEC_BAD_INPUT, "%s:%d: this is not JSON: %s", path, fault.line,
                    explain_fault(text, &fault));
    arena_defer(arena, release_json, *value);
    return DTYPEC_OK;
}
