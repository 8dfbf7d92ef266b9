#include "cli/inputs.h"

#include <string.h>
#include <unistd.h>

TensorFile *inputs_join(Arena *arena, const TensorFile *first, const TensorFile *second) {
    TensorFile *both = NEW(arena, TensorFile);
    both->path = first->path;
    for (int i = 0; i < first->tensors.count; i++)
        PUSH(arena, &both->tensors, first->tensors.items[i]);
    for (int i = 0; i < second->tensors.count; i++)
        if (!tensor_file_find(first, second->tensors.items[i].tensor.name))
            PUSH(arena, &both->tensors, second->tensors.items[i]);
    tensor_file_sort(both);
    return both;
}

/* A file whose own name holds an equals sign is still that file. */
static Status open_one(Arena *arena, const char *word, TensorFile **file, Error *error) {
    const char *equals = strchr(word, '=');
    if (!equals || equals == word || access(word, F_OK) == 0)
        return tensor_file_open(arena, word, file, error);
    TRY(tensor_file_open(arena, equals + 1, file, error));
    if ((*file)->tensors.count != 1)
        return FAIL(error, DTYPEC_BAD_INPUT, "--inputs %s names one tensor, but the file has %d",
                    word, (*file)->tensors.count);
    (*file)->tensors.items[0].tensor.name = arena_string(arena, word, (size_t)(equals - word));
    return DTYPEC_OK;
}

Status inputs_open(Arena *arena, const Arguments *arguments, const TensorFile **inputs,
                   Error *error) {
    *inputs = NULL;
    for (int i = 0; i < arguments->inputs.count; i++) {
        TensorFile *file;
        TRY(open_one(arena, arguments->inputs.items[i], &file, error));
        TRY(arguments_protect_tensors(arguments, file, error));
        if (*inputs) {
            file = inputs_join(arena, file, *inputs);
            file->path = "--inputs";
        }
        *inputs = file;
    }
    return DTYPEC_OK;
}
