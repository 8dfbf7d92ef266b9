/* From a path to its tensors: a folder leads to a file, and a shard index to several. */
#include "formats/tensor_file.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "formats/foreign_file.h"
#include "formats/model_folder.h"
#include "formats/npy.h"
#include "formats/safetensors.h"

/* ---- Tensors ------------------------------------------------------------------------------ */

bool tensor_bytes(const Tensor *tensor, size_t *bytes) {
    int64_t product = dtype_bytes(tensor->dtype);
    if (!product || tensor->rank < 0 || tensor->rank > DTYPEC_MAX_RANK)
        return false;
    /* An empty axis is left out, since the others' strides must fit too. */
    bool empty = false;
    for (int i = 0; i < tensor->rank; i++) {
        if (!tensor->shape[i])
            empty = true;
        else if (tensor->shape[i] < 0 ||
                 __builtin_mul_overflow(product, tensor->shape[i], &product))
            return false;
    }
    *bytes = empty ? 0 : (size_t)product;
    return true;
}

const char *tensor_type_string(Arena *arena, const Tensor *tensor) {
    Text text = {arena};
    text_format(&text, "%s[", dtype_name(tensor->dtype));
    for (int i = 0; i < tensor->rank && i < DTYPEC_MAX_RANK; i++)
        text_format(&text, "%s%" PRId64, i ? ", " : "", tensor->shape[i]);
    text_put(&text, "]");
    return text_string(&text);
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const StoredTensor *)a)->tensor.name, ((const StoredTensor *)b)->tensor.name);
}

void tensor_file_sort(TensorFile *file) {
    if (file->tensors.count)
        qsort(file->tensors.items, (size_t)file->tensors.count, sizeof(StoredTensor),
              compare_names);
}

const StoredTensor *tensor_file_find(const TensorFile *file, const char *name) {
    if (!file->tensors.count)
        return NULL;
    return bsearch(&(StoredTensor){{name}}, file->tensors.items, (size_t)file->tensors.count,
                   sizeof(StoredTensor), compare_names);
}

/* ---- Single files ------------------------------------------------------------------------- */

static Status read_safetensors(Arena *arena, Bytes content, TensorFile *file, Error *error) {
    if (!safetensors_recognize(content)) {
        const char *kind = foreign_file_describe(content);
        return FAIL(error, DTYPEC_BAD_INPUT, "%s is not a safetensors file: it %s%s", file->path,
                    kind ? "is " : "does not start with a header", kind ? kind : "");
    }
    TRY(safetensors_parse(arena, content, file, error));
    tensor_file_sort(file);
    return DTYPEC_OK;
}

static Status read_array(Arena *arena, const char *path, Bytes content, TensorFile *file,
                         Error *error) {
    if (!npy_recognize(content)) {
        const char *kind = foreign_file_describe(content);
        return FAIL(error, DTYPEC_BAD_INPUT, "%s is not an .npy file%s%s", path,
                    kind ? ": it is " : "", kind ? kind : "");
    }
    StoredTensor stored;
    TRY(npy_parse(arena, content, path, &stored, error));
    PUSH(arena, &file->tensors, stored);
    return DTYPEC_OK;
}

/* ---- Shard indexes ------------------------------------------------------------------------ */

static bool ends_in(const char *name, const char *suffix) {
    size_t length = strlen(name);
    return length >= strlen(suffix) && !strcasecmp(name + length - strlen(suffix), suffix);
}

/* Editors on Windows add one. */
static Bytes skip_byte_order_mark(Bytes text) {
    static const char mark[] = "\xef\xbb\xbf";
    size_t length = sizeof mark - 1;
    bool marked = text.length >= length && !memcmp(text.bytes, mark, length);
    return marked ? (Bytes){text.bytes + length, text.length - length} : text;
}

/* A header's length may start with the same byte as JSON does, but it always holds a zero. */
static bool is_json(Bytes content) {
    if (memchr(content.bytes, 0, content.length < 8 ? content.length : 8))
        return false;
    Bytes text = skip_byte_order_mark(content);
    for (size_t i = 0; i < text.length; i++)
        if (!text.bytes[i] || !strchr(" \t\r\n", text.bytes[i]))
            return text.bytes[i] == '{' || text.bytes[i] == '[';
    return false;
}

/* The name counts only if the content shows nothing, so that broken JSON is refused as such. */
static bool is_index(const char *path, Bytes content) {
    return is_json(content) || (ends_in(path, ".json") && !safetensors_recognize(content) &&
                                !foreign_file_describe(content));
}

/* By its spelling alone: in a Hugging Face cache, every shard is a link to a blob elsewhere. */
static bool stays_in_folder(const char *name) {
    if (name[0] == '/')
        return false;
    for (const char *part = name; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        if (length == 2 && !strncmp(part, "..", length))
            return false;
        part += length;
    }
    return true;
}

typedef struct {
    Arena *arena;
    TensorFile *whole;
    json_t *weight_map;
    Map shards; /* TensorFiles, by the names that the index gives them */
} Index;

/* Takes the tensors that the index assigns to this shard, and those that it leaves out. */
static Status add_shard(Index *index, const char *name, TensorFile **added, Error *error) {
    const char *path = index->whole->path;
    if (!stays_in_folder(name))
        return FAIL(error, DTYPEC_BAD_INPUT, "%s names the shard \"%s\", outside its own folder",
                    path, name);
    TensorFile *shard = NEW(index->arena, TensorFile);
    shard->path = file_beside(index->arena, path, name);
    Bytes content;
    Status status = file_map(index->arena, shard->path, &content, error);
    if (status) {
        error_prefix(error, "%s needs all its shards: ", path);
        return status;
    }
    TRY(read_safetensors(index->arena, content, shard, error));
    for (int i = 0; i < shard->tensors.count; i++) {
        StoredTensor stored = shard->tensors.items[i];
        const char *home =
            plain_json_string(json_object_get(index->weight_map, stored.tensor.name));
        if (!home || !strcmp(home, name))
            PUSH(index->arena, &index->whole->tensors, stored);
    }
    map_put_string(&index->shards, name, shard);
    *added = shard;
    return DTYPEC_OK;
}

static Status add_shards(Index *index, Error *error) {
    const char *path = index->whole->path;
    const char *name;
    json_t *value;
    json_object_foreach(index->weight_map, name, value) {
        const char *home = plain_json_string(value);
        if (!home || !home[0])
            return FAIL(error, DTYPEC_BAD_INPUT, "%s gives no file name for the tensor \"%s\"",
                        path, name);
        TensorFile *shard = map_get_string(&index->shards, home);
        if (!shard)
            TRY(add_shard(index, home, &shard, error));
        if (!tensor_file_find(shard, name))
            return FAIL(error, DTYPEC_BAD_INPUT,
                        "%s puts the tensor \"%s\" in %s, which does not have it", path, name,
                        home);
    }
    return DTYPEC_OK;
}

static Status read_index(Arena *arena, Arena *scratch, Bytes content, TensorFile *file,
                         Error *error) {
    json_t *root;
    Status status = parse_json_object(scratch, skip_byte_order_mark(content), &root, error);
    if (status) {
        error_prefix(error, "cannot read %s as a shard index: ", file->path);
        return status;
    }
    Index index = {arena, file, json_object_get(root, "weight_map"), {scratch}};
    if (!json_is_object(index.weight_map))
        return FAIL(error, DTYPEC_BAD_INPUT,
                    "%s is JSON, but not a shard index: it has no \"weight_map\" object",
                    file->path);
    TRY(add_shards(&index, error));
    tensor_file_sort(file);
    for (int i = 1; i < file->tensors.count; i++) {
        const StoredTensor *stored = &file->tensors.items[i];
        if (!compare_names(stored - 1, stored))
            return FAIL(error, DTYPEC_BAD_INPUT,
                        "the tensor \"%s\" is in both %s and %s, and %s does not say which counts",
                        stored->tensor.name, stored[-1].path, stored->path, file->path);
    }
    return DTYPEC_OK;
}

/* ---- Paths -------------------------------------------------------------------------------- */

static Status read_arrays(Arena *arena, const ModelFolder *folder, TensorFile *file, Error *error) {
    file->path = arena_format(arena, "%s", folder->path);
    for (int i = 0; i < folder->arrays.count; i++) {
        const char *path = arena_format(arena, "%s", folder->arrays.items[i]);
        Bytes content;
        TRY(file_map(arena, path, &content, error));
        TRY(read_array(arena, path, content, file, error));
    }
    tensor_file_sort(file);
    return DTYPEC_OK;
}

static Status open_path(Arena *arena, Arena *scratch, const char *path, TensorFile *file,
                        Error *error) {
    if (file_is_folder(path)) {
        ModelFolder folder;
        TRY(model_folder_read(scratch, path, &folder, error));
        if (!folder.checkpoint)
            return read_arrays(arena, &folder, file, error);
        path = folder.checkpoint;
    }
    file->path = arena_string(arena, path, strlen(path));
    Bytes content;
    TRY(file_map(arena, path, &content, error));
    if (npy_recognize(content) || (ends_in(path, ".npy") && !safetensors_recognize(content)))
        return read_array(arena, file->path, content, file, error);
    return is_index(path, content) ? read_index(arena, scratch, content, file, error)
                                   : read_safetensors(arena, content, file, error);
}

Status tensor_file_open(Arena *arena, const char *path, TensorFile **file, Error *error) {
    TensorFile *opened = NEW(arena, TensorFile);
    Arena *scratch = arena_child(arena);
    Status status = open_path(arena, scratch, path, opened, error);
    arena_free(scratch);
    *file = status ? NULL : opened;
    return status;
}
