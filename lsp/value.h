/* Jansson's values, made and read without a check at every step. Like an arena, these bail when
 * memory runs out. Whatever takes a `value` takes over the reference to it. */
#ifndef LSP_VALUE_H
#define LSP_VALUE_H

#include <jansson.h>
#include <stdbool.h>

#include "base/arena.h"

/* As json_pack. Its strings must be UTF-8, which base/escape.h can see to. */
json_t *value_pack(const char *format, ...);

void value_append(json_t *array, json_t *value);
void value_set(json_t *object, const char *key, json_t *value);

/* The array under `key`, which is added if it is missing. */
json_t *value_list(json_t *object, const char *key);

/* Puts `value`, which may be NULL, in place of what `slot` held. */
void value_replace(json_t **slot, json_t *value);

/* Returns `value`, which now lasts as long as the arena. */
json_t *value_keep(Arena *arena, json_t *value);

/* The member at a path such as "textDocument.uri", or NULL. `object` may be anything, or NULL. */
json_t *value_at(const json_t *object, const char *path);

/* Whether the array has that string among its items. */
bool value_lists(const json_t *array, const char *string);

/* NULL if it is not JSON, and then `problem` says why. An editor's buffer need not be valid
 * Unicode, so invalid UTF-8 and lone surrogates are first overwritten with replacements of the same
 * length. */
json_t *value_parse(char *bytes, size_t length, json_error_t *problem);

#endif
