#include "lsp/value.h"

#include <string.h>
#include <strings.h>

#include "lsp/position.h"

static void require(bool succeeded) {
    if (!succeeded)
        bail(DTYPEC_OUT_OF_MEMORY, "out of memory");
}

json_t *value_pack(const char *format, ...) {
    json_error_t problem;
    va_list arguments;
    va_start(arguments, format);
    json_t *value = json_vpack_ex(&problem, 0, format, arguments);
    va_end(arguments);
    if (!value)
        bail(DTYPEC_OUT_OF_MEMORY, "cannot make a message: %s", problem.text);
    return value;
}

void value_append(json_t *array, json_t *value) {
    require(json_array_append_new(array, value) == 0);
}

void value_set(json_t *object, const char *key, json_t *value) {
    require(json_object_set_new(object, key, value) == 0);
}

json_t *value_list(json_t *object, const char *key) {
    if (!json_object_get(object, key))
        value_set(object, key, json_array());
    return json_object_get(object, key);
}

void value_replace(json_t **slot, json_t *value) {
    json_decref(*slot);
    *slot = value;
}

static void release(void *value) {
    json_decref(value);
}

json_t *value_keep(Arena *arena, json_t *value) {
    arena_defer(arena, release, value);
    return value;
}

json_t *value_at(const json_t *object, const char *path) {
    for (;;) {
        size_t length = strcspn(path, ".");
        json_t *member = json_object_getn(object, path, length);
        if (!path[length])
            return member;
        object = member;
        path += length + 1;
    }
}

bool value_lists(const json_t *array, const char *string) {
    for (size_t i = 0; i < json_array_size(array); i++) {
        const char *item = json_string_value(json_array_get(array, i));
        if (item && strcmp(item, string) == 0)
            return true;
    }
    return false;
}

/* ---- Parsing ------------------------------------------------------------------------------ */

enum { ESCAPE_LENGTH = sizeof "\\uD800" - 1 };

#define HIGH_HALF "89abAB"
#define LOW_HALF "cdefCDEF"

static bool starts_surrogate(const char *bytes, size_t length, const char *second_digits) {
    return length >= ESCAPE_LENGTH && strncasecmp(bytes, "\\ud", 3) == 0 && bytes[3] &&
           strchr(second_digits, bytes[3]);
}

/* Replaces the character or escape that the bytes start with, if it is invalid. Returns its
 * length. */
static size_t replace_invalid(char *bytes, size_t length) {
    if (starts_surrogate(bytes, length, HIGH_HALF) &&
        starts_surrogate(bytes + ESCAPE_LENGTH, length - ESCAPE_LENGTH, LOW_HALF))
        return (size_t)2 * ESCAPE_LENGTH;
    if (starts_surrogate(bytes, length, HIGH_HALF LOW_HALF))
        memcpy(bytes, "\\uFFFD", ESCAPE_LENGTH); // NOLINT(bugprone-not-null-terminated-result)
    if (*bytes == '\\')
        return 2;
    size_t size = utf8_length(bytes, length);
    if (!size)
        *bytes = '?';
    return size ? size : 1;
}

json_t *value_parse(char *bytes, size_t length, json_error_t *problem) {
    for (size_t at = 0; at < length;)
        at += replace_invalid(bytes + at, length - at);
    return json_loadb(bytes, length, JSON_DECODE_ANY | JSON_ALLOW_NUL, problem);
}
