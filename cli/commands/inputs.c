#include "cli/commands/inputs.h"

#include <string.h>
#include <unistd.h>

/* Of the tensors of one name, the first file's counts. */
static TensorFile *join(Arena *arena, const TensorFile *const *files, int count) {
    TensorFile *all = NEW(arena, TensorFile);
    all->path = files[0]->path;
    Map names = {arena_child(arena)};
    for (int i = 0; i < count; i++) {
        for (int j = 0; j < files[i]->tensors.count; j++) {
            const StoredTensor *stored = &files[i]->tensors.items[j];
            if (map_get_string(&names, stored->tensor.name))
                continue;
            map_put_string(&names, stored->tensor.name, all);
            PUSH(arena, &all->tensors, *stored);
        }
    }
    arena_free(names.arena);
    tensor_file_sort(all);
    return all;
}

TensorFile *inputs_join(Arena *arena, const TensorFile *first, const TensorFile *second) {
    return join(arena, (const TensorFile *[]){first, second}, 2);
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
    int count = arguments->inputs.count;
    const TensorFile **last_first = NEW_ARRAY(arena, const TensorFile *, count);
    DriverOptions driver = arguments_for_driver(arguments);
    TensorFile *file = NULL;
    for (int i = 0; i < count; i++) {
        TRY(open_one(arena, arguments->inputs.items[i], &file, error));
        TRY(driver_protect_tensors(&driver, file, error));
        last_first[count - 1 - i] = file;
    }
    if (count > 1) {
        file = join(arena, last_first, count);
        file->path = "--inputs";
    }
    *inputs = file;
    return DTYPEC_OK;
}
