/* Safetensors files, shard indexes and .npy files. */
#include <string.h>

#include "base/hash.h"
#include "base/text.h"
#include "formats/foreign_file.h"
#include "formats/npy.h"
#include "formats/safetensors.h"
#include "tests/fuzz/fuzz.h"

#define DATA SOURCE_DIR "/tests/graph/data/"

/* All of its data must be there to be read. */
static void read_tensor(const StoredTensor *stored) {
    PROMISE(stored->tensor.name && stored->stored_type && stored->path);
    if (stored->tensor.dtype == DT_NO_DTYPE)
        return;
    size_t bytes;
    PROMISE(tensor_bytes(&stored->tensor, &bytes));
    if (bytes)
        (void)hash_bytes(stored->tensor.data, bytes);
}

/* ---- Safetensors -------------------------------------------------------------------------- */

static Samples safetensors_samples(Arena *arena) {
    static const char *const paths[] = {DATA "every_dtype.safetensors",
                                        DATA "unusual.safetensors",
                                        DATA "zipped.pt",
                                        DATA "legacy.pt",
                                        DATA "sharded/model-00001-of-00002.safetensors",
                                        DATA "sharded/model.safetensors.index.json"};
    Samples samples = {0};
    for (int i = 0; i < COUNT_OF(paths); i++)
        PUSH(arena, &samples, get_file(arena, paths[i]));
    return samples;
}

static Status open_beside_shards(Arena *arena, Bytes input, TensorFile **file, Error *error) {
    static const char *const shards[] = {"model-00001-of-00002.safetensors",
                                         "model-00002-of-00002.safetensors"};
    static int copied;
    for (; copied < COUNT_OF(shards); copied++)
        (void)fuzz_file(arena, shards[copied],
                        get_file(arena, arena_format(arena, DATA "sharded/%s", shards[copied])));
    return tensor_file_open(arena, fuzz_file(arena, "input", input), file, error);
}

/* What can be is parsed in memory, since no sanitizer watches the end of a mapping. */
static bool feed_safetensors(Arena *arena, Bytes input) {
    (void)foreign_file_describe(input);
    TensorFile *file = &(TensorFile){"input"};
    Error error;
    Status status = safetensors_recognize(input) ? safetensors_parse(arena, input, file, &error)
                                                 : open_beside_shards(arena, input, &file, &error);
    if (!was_taken(status, &error))
        return false;
    for (int i = 0; i < file->tensors.count; i++)
        read_tensor(&file->tensors.items[i]);
    return true;
}

/* Changes the header's text, and keeps its length true. */
static Bytes mutate_header(Arena *arena, Random *random, Bytes input, size_t at, size_t width) {
    uint64_t length = 0;
    size_t start = at + width;
    if (input.length >= start)
        memcpy(&length, input.bytes + at, width);
    if (input.length < start || length > input.length - start)
        return mutate_text(arena, random, input);
    Bytes header = mutate_text(arena, random, (Bytes){input.bytes + start, length});
    Text text = {arena};
    text_append(&text, input.bytes, at);
    text_append(&text, (const char *)&(uint64_t){header.length}, width);
    text_append(&text, header.bytes, header.length);
    text_append(&text, input.bytes + start + length, input.length - start - length);
    return (Bytes){text.bytes, text.length};
}

static Bytes mutate_safetensors(Arena *arena, Random *random, Bytes input) {
    return random_bits(random) % 4 ? mutate_header(arena, random, input, 0, 8)
                                   : mutate_bytes(arena, random, input);
}

const FuzzTarget fuzz_safetensors = {"safetensors", safetensors_samples, feed_safetensors,
                                     mutate_safetensors};

/* ---- .npy --------------------------------------------------------------------------------- */

static Samples npy_samples(Arena *arena) {
    static const struct {
        int version;
        const char *type, *order, *shape;
        size_t bytes;
    } arrays[] = {{1, "<f4", "False", "2, 3", 24},  {1, ">i8", "True", "2, 1, 3", 48},
                  {1, "|b1", "False", "", 1},       {1, "<c8", "False", "2,", 16},
                  {2, ">f2", "True", "3, 0, 2", 0}, {3, "=u2", "True", "4, 2", 16}};
    Samples samples = {0};
    for (int i = 0; i < COUNT_OF(arrays); i++) {
        const char *header =
            arena_format(arena, "{'descr': '%s', 'fortran_order': %s, 'shape': (%s), }\n",
                         arrays[i].type, arrays[i].order, arrays[i].shape);
        Text text = {arena};
        text_append(&text, (char[]){'\x93', 'N', 'U', 'M', 'P', 'Y', (char)arrays[i].version, 0},
                    8);
        text_append(&text, (const char *)&(size_t){strlen(header)}, arrays[i].version == 1 ? 2 : 4);
        text_put(&text, header);
        text_append(&text, arena_allocate(arena, arrays[i].bytes, 1), arrays[i].bytes);
        PUSH(arena, &samples, (Bytes){text.bytes, text.length});
    }
    return samples;
}

static bool feed_npy(Arena *arena, Bytes input) {
    StoredTensor stored;
    Error error;
    if (!npy_recognize(input) ||
        !was_taken(npy_parse(arena, input, "input.npy", &stored, &error), &error))
        return false;
    read_tensor(&stored);
    return true;
}

static Bytes mutate_npy(Arena *arena, Random *random, Bytes input) {
    size_t width = input.length > 6 && input.bytes[6] == 1 ? 2 : 4;
    return random_bits(random) % 4 ? mutate_header(arena, random, input, 8, width)
                                   : mutate_bytes(arena, random, input);
}

const FuzzTarget fuzz_npy = {"npy", npy_samples, feed_npy, mutate_npy};
