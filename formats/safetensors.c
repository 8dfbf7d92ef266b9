/* A safetensors file is the length of its header, the header in JSON, and the tensors' data. */
#include "formats/safetensors.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

enum { LENGTH_BYTES = 8, MAX_HEADER_BYTES = 100000000, HEADER_ALIGNMENT = 8 };

static const char metadata_key[] = "__metadata__";

/* Every dtype of the format. The official writer stores tensors in this order, which aligns each
 * to its element. */
static const struct {
    const char *name;
    int bits;
} stored_dtypes[] = {
    {"U64", 64},    {"I64", 64},        {"F64", 64},        {"C64", 64},    {"F32", 32},
    {"U32", 32},    {"I32", 32},        {"BF16", 16},       {"F16", 16},    {"U16", 16},
    {"I16", 16},    {"F8_E5M2FNUZ", 8}, {"F8_E4M3FNUZ", 8}, {"F8_E8M0", 8}, {"F8_E4M3", 8},
    {"F8_E5M2", 8}, {"I8", 8},          {"U8", 8},          {"F6_E3M2", 6}, {"F6_E2M3", 6},
    {"F4", 4},      {"BOOL", 8},
};

/* Its place in stored_dtypes, or -1. */
static int find_stored_dtype(const char *name) {
    for (int i = 0; i < COUNT_OF(stored_dtypes); i++)
        if (!strcmp(stored_dtypes[i].name, name))
            return i;
    return -1;
}

/* ---- JSON --------------------------------------------------------------------------------- */

static void release_json(void *value) {
    json_decref(value);
}

static json_t *own_json(Arena *arena, json_t *value) {
    if (value)
        arena_defer(arena, release_json, value);
    return value;
}

Status parse_json_object(Arena *arena, Bytes text, json_t **object, Error *error) {
    json_error_t fault;
    size_t flags = JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL;
    *object = own_json(arena, json_loadb(text.bytes, text.length, flags, &fault));
    if (!*object && json_error_code(&fault) == json_error_out_of_memory)
        return FAIL(error, DTYPEC_OUT_OF_MEMORY, "out of memory");
    if (!*object)
        return FAIL(error, DTYPEC_BAD_INPUT, "%s (line %d, column %d)", fault.text, fault.line,
                    fault.column);
    return json_is_object(*object) ? DTYPEC_OK
                                   : FAIL(error, DTYPEC_BAD_INPUT, "it is not a JSON object");
}

const char *plain_json_string(const json_t *value) {
    const char *string = json_string_value(value);
    return string && strlen(string) == json_string_length(value) ? string : NULL;
}

static bool is_list_of_counts(const json_t *list) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        if (!json_is_integer(item) || json_integer_value(item) < 0)
            return false;
    }
    return json_is_array(list);
}

static uint64_t count_at(const json_t *list, size_t index) {
    return (uint64_t)json_integer_value(json_array_get(list, index));
}

/* ---- Reading ------------------------------------------------------------------------------ */

typedef struct {
    StoredTensor stored;
    uint64_t begin, end; /* counted from the start of the data */
} Entry;

static uint64_t header_length(Bytes content) {
    uint64_t length;
    memcpy(&length, content.bytes, sizeof length);
    return length;
}

bool safetensors_recognize(Bytes content) {
    if (content.length < LENGTH_BYTES)
        return content.length && !content.bytes[content.length - 1];
    if (header_length(content) > UINT32_MAX)
        return false;
    if (content.length == LENGTH_BYTES)
        return true;
    char first = content.bytes[LENGTH_BYTES];
    return first && strchr("{ \t\r\n", first);
}

static DType dtype_stored_as(const char *name) {
    for (DType dtype = DT_BOOL; dtype <= DT_C128; dtype++)
        if (dtype_traits(dtype)->safetensors && !strcmp(dtype_traits(dtype)->safetensors, name))
            return dtype;
    return DT_NO_DTYPE;
}

static void describe_type(Arena *arena, const char *dtype, const json_t *shape,
                          StoredTensor *stored) {
    Text text = {arena};
    text_format(&text, "%s[", dtype);
    for (size_t i = 0; i < json_array_size(shape); i++)
        text_format(&text, "%s%" PRIu64, i ? ", " : "", count_at(shape, i));
    text_put(&text, "]");
    stored->stored_type = text_string(&text);
    if (json_array_size(shape) > DTYPEC_MAX_RANK)
        return;
    stored->tensor.dtype = dtype_stored_as(dtype);
    stored->tensor.rank = (int)json_array_size(shape);
    for (int i = 0; i < stored->tensor.rank; i++)
        stored->tensor.shape[i] = (int64_t)count_at(shape, (size_t)i);
}

/* A dtype that is newer than this reader has no known width, so its extent is taken on trust. */
static Status check_extent(const Entry *entry, const char *dtype, const json_t *shape,
                           Error *error) {
    int known = find_stored_dtype(dtype);
    if (known < 0)
        return DTYPEC_OK;
    const char *type = entry->stored.stored_type;
    uint64_t bits = (uint64_t)stored_dtypes[known].bits;
    bool empty = false;
    for (size_t i = 0; i < json_array_size(shape); i++) {
        if (!count_at(shape, i))
            empty = true;
        else if (__builtin_mul_overflow(bits, count_at(shape, i), &bits))
            return FAIL(error, DTYPEC_BAD_INPUT, "is %s, which is too large for any file", type);
    }
    if (empty)
        bits = 0;
    if (bits % 8)
        return FAIL(error, DTYPEC_BAD_INPUT, "is %s, which does not fill whole bytes", type);
    if (bits / 8 != entry->end - entry->begin)
        return FAIL(error, DTYPEC_BAD_INPUT,
                    "is %s, which takes %" PRIu64 " bytes, but its offsets span %" PRIu64, type,
                    bits / 8, entry->end - entry->begin);
    return DTYPEC_OK;
}

static Status read_entry(Arena *arena, const json_t *fields, Entry *entry, Error *error) {
    const char *dtype = plain_json_string(json_object_get(fields, "dtype"));
    const json_t *shape = json_object_get(fields, "shape");
    const json_t *offsets = json_object_get(fields, "data_offsets");
    if (!dtype)
        return FAIL(error, DTYPEC_BAD_INPUT, "needs a \"dtype\" that is a string");
    if (!is_list_of_counts(shape))
        return FAIL(error, DTYPEC_BAD_INPUT, "needs a \"shape\" of integers that are not negative");
    if (!is_list_of_counts(offsets) || json_array_size(offsets) != 2 ||
        count_at(offsets, 0) > count_at(offsets, 1))
        return FAIL(error, DTYPEC_BAD_INPUT, "needs \"data_offsets\" of the form [begin, end]");
    entry->begin = count_at(offsets, 0);
    entry->end = count_at(offsets, 1);
    describe_type(arena, dtype, shape, &entry->stored);
    return check_extent(entry, dtype, shape, error);
}

static int compare_offsets(const void *left, const void *right) {
    const Entry *a = left;
    const Entry *b = right;
    if (a->begin != b->begin)
        return a->begin < b->begin ? -1 : 1;
    if (a->end != b->end)
        return a->end < b->end ? -1 : 1;
    return strcmp(a->stored.tensor.name, b->stored.tensor.name);
}

static Status refuse_truncated(const char *path, size_t length, uint64_t needed, Error *error) {
    return FAIL(error, DTYPEC_BAD_INPUT,
                "%s is truncated: it has %zu bytes, but its header calls for %" PRIu64
                "; download or copy it again",
                path, length, needed);
}

/* The entries must tile the data, which starts at `start`. */
static Status place_entries(Arena *arena, Bytes content, size_t start, Entry *entries, size_t count,
                            TensorFile *file, Error *error) {
    qsort(entries, count, sizeof *entries, compare_offsets);
    uint64_t end = 0;
    for (size_t i = 0; i < count; end = entries[i++].end)
        if (entries[i].begin != end)
            return FAIL(error, DTYPEC_BAD_INPUT, "%s is damaged: the data of the tensor \"%s\" %s",
                        file->path, entries[i].stored.tensor.name,
                        entries[i].begin < end ? "overlaps another's" : "comes after a gap");
    if (start + end > content.length)
        return refuse_truncated(file->path, content.length, start + end, error);
    if (start + end < content.length)
        return FAIL(error, DTYPEC_BAD_INPUT,
                    "%s is damaged: it has %zu bytes, but its tensors end at %" PRIu64, file->path,
                    content.length, start + end);
    for (size_t i = 0; i < count; i++) {
        entries[i].stored.tensor.data = content.bytes + start + entries[i].begin;
        entries[i].stored.is_in_file = true;
        PUSH(arena, &file->tensors, entries[i].stored);
    }
    return DTYPEC_OK;
}

static Status read_header(Arena *arena, Arena *scratch, Bytes content, size_t length,
                          TensorFile *file, Error *error) {
    json_t *header;
    Status status =
        parse_json_object(scratch, (Bytes){content.bytes + LENGTH_BYTES, length}, &header, error);
    if (status) {
        error_prefix(error, "cannot read the header of %s: ", file->path);
        return status;
    }
    Entry *entries = NEW_ARRAY(scratch, Entry, json_object_size(header));
    size_t count = 0;
    const char *name;
    json_t *fields;
    json_object_foreach(header, name, fields) {
        if (!strcmp(name, metadata_key))
            continue;
        Entry *entry = &entries[count++];
        entry->stored.tensor.name = arena_string(arena, name, strlen(name));
        entry->stored.path = file->path;
        if ((status = read_entry(arena, fields, entry, error))) {
            error_prefix(error, "%s is damaged: the tensor \"%s\" ", file->path, name);
            return status;
        }
    }
    return place_entries(arena, content, LENGTH_BYTES + length, entries, count, file, error);
}

Status safetensors_parse(Arena *arena, Bytes content, TensorFile *file, Error *error) {
    if (content.length < LENGTH_BYTES)
        return refuse_truncated(file->path, content.length, LENGTH_BYTES, error);
    uint64_t length = header_length(content);
    if (length > MAX_HEADER_BYTES)
        return FAIL(error, DTYPEC_BAD_INPUT,
                    "%s is damaged: its header claims %" PRIu64 " bytes, and the limit is %d",
                    file->path, length, MAX_HEADER_BYTES);
    if (LENGTH_BYTES + length > content.length)
        return refuse_truncated(file->path, content.length, LENGTH_BYTES + length, error);
    Arena *scratch = arena_child(arena);
    Status status = read_header(arena, scratch, content, length, file, error);
    arena_free(scratch);
    return status;
}

/* ---- Writing ------------------------------------------------------------------------------ */

static int compare_for_storage(const void *left, const void *right) {
    const Tensor *a = left;
    const Tensor *b = right;
    int order = find_stored_dtype(dtype_traits(a->dtype)->safetensors) -
                find_stored_dtype(dtype_traits(b->dtype)->safetensors);
    return order ? order : strcmp(a->name, b->name);
}

static Status check_writable(Map *names, const Tensor *tensor, Error *error) {
    size_t bytes;
    if (!tensor->name)
        return FAIL(error, DTYPEC_BAD_INPUT, "a tensor has no name");
    if (!strcmp(tensor->name, metadata_key))
        return FAIL(error, DTYPEC_BAD_INPUT, "safetensors reserves the name \"%s\"", metadata_key);
    if (map_get_string(names, tensor->name))
        return FAIL(error, DTYPEC_BAD_INPUT, "two tensors are named \"%s\"", tensor->name);
    if (!tensor_bytes(tensor, &bytes) || (bytes && !tensor->data))
        return FAIL(error, DTYPEC_BAD_INPUT, "the tensor \"%s\" has no valid dtype, shape or data",
                    tensor->name);
    if (!dtype_traits(tensor->dtype)->safetensors)
        return FAIL(error, DTYPEC_BAD_INPUT, "the tensor \"%s\" is %s, which safetensors lacks",
                    tensor->name, dtype_name(tensor->dtype));
    map_put_string(names, tensor->name, names);
    return DTYPEC_OK;
}

static int append_json(const char *bytes, size_t length, void *text) {
    text_append(text, bytes, length);
    return 0;
}

static Status write_entry(Text *header, const Tensor *tensor, size_t begin, size_t end,
                          Error *error) {
    json_t *name = own_json(header->arena, json_string(tensor->name));
    if (!name || json_dump_callback(name, append_json, header, JSON_ENCODE_ANY))
        return FAIL(error, DTYPEC_BAD_INPUT, "the name \"%s\" is not UTF-8", tensor->name);
    text_format(header, ":{\"dtype\":\"%s\",\"shape\":[", dtype_traits(tensor->dtype)->safetensors);
    for (int i = 0; i < tensor->rank; i++)
        text_format(header, "%s%" PRId64, i ? "," : "", tensor->shape[i]);
    text_format(header, "],\"data_offsets\":[%zu,%zu]}", begin, end);
    return DTYPEC_OK;
}

enum { LENGTH_PART, HEADER_PART, FIRST_DATA_PART };

static Status lay_out(Arena *scratch, const Tensor *given, int count, Bytes *parts, Error *error) {
    Map names = {scratch};
    for (int i = 0; i < count; i++)
        TRY(check_writable(&names, &given[i], error));
    Tensor *tensors = arena_copy(scratch, given, (size_t)count * sizeof *given);
    qsort(tensors, (size_t)count, sizeof *tensors, compare_for_storage);

    Text header = {scratch};
    size_t offset = 0;
    text_put(&header, "{");
    for (int i = 0; i < count; i++) {
        Bytes *data = &parts[FIRST_DATA_PART + i];
        data->bytes = tensors[i].data;
        (void)tensor_bytes(&tensors[i], &data->length);
        text_put(&header, i ? "," : "");
        TRY(write_entry(&header, &tensors[i], offset, offset + data->length, error));
        offset += data->length;
    }
    text_put(&header, "}");
    while (header.length % HEADER_ALIGNMENT)
        text_put(&header, " ");
    if (header.length > MAX_HEADER_BYTES)
        return FAIL(error, DTYPEC_BAD_INPUT, "its header would pass the limit of %d bytes",
                    MAX_HEADER_BYTES);

    uint64_t length = header.length;
    parts[LENGTH_PART] = (Bytes){arena_copy(scratch, &length, sizeof length), sizeof length};
    parts[HEADER_PART] = (Bytes){header.bytes, header.length};
    return DTYPEC_OK;
}

Status tensor_file_write(Arena *arena, const char *path, const Tensor *tensors, int count,
                         Error *error) {
    Arena *scratch = arena_child(arena);
    Bytes *parts = NEW_ARRAY(scratch, Bytes, FIRST_DATA_PART + count);
    Status status = lay_out(scratch, tensors, count, parts, error);
    if (status)
        error_prefix(error, "cannot write %s: ", path);
    else
        status = file_write(scratch, path, parts, FIRST_DATA_PART + count, error);
    arena_free(scratch);
    return status;
}
