#include "tests/cli/documents.h"

#include <stdlib.h>
#include <string.h>

static void release_json(void *json) {
    json_decref(json);
}

json_t *document_of(Outcome outcome) {
    json_error_t error;
    json_t *document = json_loads(outcome.out, JSON_REJECT_DUPLICATES, &error);
    cr_assert(document, "%s: %s in:\n%.2000s", outcome.command, error.text, outcome.out);
    arena_defer(test_arena(), release_json, document);
    return document;
}

json_t *diagnostics_of(Outcome outcome) {
    json_t *document = document_of(outcome);
    expect_member(document, "version", "1");
    cr_assert(json_is_array(member(document, "diagnostics")));
    return member(document, "diagnostics");
}

json_t *member(const json_t *value, const char *path) {
    size_t length = strcspn(path, "/");
    json_t *inner = json_is_array(value)
                        ? json_array_get(value, strtoul(path, NULL, 10))
                        : json_object_get(value, arena_string(test_arena(), path, length));
    return inner && path[length] ? member(inner, path + length + 1) : inner;
}

const char *string_member(const json_t *value, const char *path) {
    const char *string = json_string_value(member(value, path));
    cr_assert(string, "there is no string at %s", path);
    return string;
}

void expect_member(const json_t *value, const char *path, const char *expected) {
    json_t *wanted = json_loads(expected, JSON_DECODE_ANY, NULL);
    char *found = json_dumps(member(value, path), JSON_ENCODE_ANY);
    cr_expect(json_equal(member(value, path), wanted), "%s is %s, not %s", path,
              found ? found : "absent", expected);
    free(found);
    json_decref(wanted);
}
