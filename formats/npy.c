#include "formats/npy.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"

static const char magic[] = "\x93NUMPY";

enum { MAGIC_BYTES = sizeof magic - 1, LONGEST_DESCRIPTION = 32 };

bool npy_recognize(Bytes content) {
    return content.length >= MAGIC_BYTES && memcmp(content.bytes, magic, MAGIC_BYTES) == 0;
}

/* ---- The header, which is a Python dict --------------------------------------------------- */

typedef struct {
    const char *at, *end;
} Cursor;

typedef struct {
    Bytes description; /* "<f4" */
    bool is_structured, fortran_order, has_order, has_shape;
    int rank; /* may be more than `shape` holds */
    int64_t shape[DTYPEC_MAX_RANK];
} Header;

static void skip_space(Cursor *cursor) {
    while (cursor->at < cursor->end && *cursor->at && strchr(" \t\r\n", *cursor->at))
        cursor->at++;
}

static bool take(Cursor *cursor, const char *token) {
    skip_space(cursor);
    size_t length = strlen(token);
    if ((size_t)(cursor->end - cursor->at) < length || memcmp(cursor->at, token, length) != 0)
        return false;
    cursor->at += length;
    return true;
}

static bool take_string(Cursor *cursor, Bytes *string) {
    if (!take(cursor, "'") && !take(cursor, "\""))
        return false;
    const char *close = memchr(cursor->at, cursor->at[-1], (size_t)(cursor->end - cursor->at));
    if (!close)
        return false;
    *string = (Bytes){cursor->at, (size_t)(close - cursor->at)};
    cursor->at = close + 1;
    return true;
}

static bool take_size(Cursor *cursor, int64_t *size) {
    skip_space(cursor);
    const char *first = cursor->at;
    for (*size = 0; cursor->at < cursor->end && *cursor->at >= '0' && *cursor->at <= '9';)
        if (__builtin_mul_overflow(*size, 10, size) ||
            __builtin_add_overflow(*size, *cursor->at++ - '0', size))
            return false;
    if (cursor->at == first)
        return false;
    (void)take(cursor, "L"); /* as Python 2 wrote a long */
    return true;
}

static bool take_shape(Cursor *cursor, Header *header) {
    enum { NUMPY_MAX_RANK = 64 };
    header->has_shape = true;
    if (!take(cursor, "("))
        return false;
    for (header->rank = 0; !take(cursor, ")");) {
        int64_t size;
        if (header->rank == NUMPY_MAX_RANK || !take_size(cursor, &size))
            return false;
        if (header->rank++ < DTYPEC_MAX_RANK)
            header->shape[header->rank - 1] = size;
        if (!take(cursor, ","))
            return take(cursor, ")");
    }
    return true;
}

static bool spells(Bytes string, const char *word) {
    return string.length == strlen(word) && memcmp(string.bytes, word, string.length) == 0;
}

static bool take_member(Cursor *cursor, Header *header) {
    Bytes key;
    if (!take_string(cursor, &key) || !take(cursor, ":"))
        return false;
    if (spells(key, "descr")) {
        header->is_structured = take(cursor, "[");
        return !header->is_structured && take_string(cursor, &header->description);
    }
    if (spells(key, "fortran_order")) {
        header->has_order = true;
        header->fortran_order = take(cursor, "True");
        return header->fortran_order || take(cursor, "False");
    }
    return spells(key, "shape") && take_shape(cursor, header);
}

static bool take_header(Cursor *cursor, Header *header) {
    if (!take(cursor, "{"))
        return false;
    while (!take(cursor, "}")) {
        if (!take_member(cursor, header))
            return false;
        if (take(cursor, "}"))
            break;
        if (!take(cursor, ","))
            return false;
    }
    skip_space(cursor);
    return cursor->at == cursor->end && header->has_order && header->has_shape &&
           header->description.length && header->description.length <= LONGEST_DESCRIPTION;
}

/* ---- The elements ------------------------------------------------------------------------- */

/* NumPy has no bf16 or fp8. ml_dtypes saves bf16 as two opaque bytes, and e5m2 as a float of one.
 * Those are read but not written, since numpy.load makes no numbers of them. */
static const struct {
    const char *code;
    DType dtype;
    bool is_only_read;
} codes[] = {
    {"b1", DT_BOOL}, {"u1", DT_U8},    {"u2", DT_U16},        {"u4", DT_U32},
    {"u8", DT_U64},  {"i1", DT_I8},    {"i2", DT_I16},        {"i4", DT_I32},
    {"i8", DT_I64},  {"f2", DT_F16},   {"f4", DT_F32},        {"f8", DT_F64},
    {"c8", DT_C64},  {"c16", DT_C128}, {"V2", DT_BF16, true}, {"f1", DT_F8E5M2, true},
};

static DType find_dtype(const char *code) {
    for (int i = 0; i < COUNT_OF(codes); i++)
        if (strcmp(codes[i].code, code) == 0)
            return codes[i].dtype;
    return DT_NO_DTYPE;
}

static char *reorder(Arena *arena, const Tensor *tensor, size_t bytes) {
    size_t width = (size_t)dtype_bytes(tensor->dtype), strides[DTYPEC_MAX_RANK] = {width};
    for (int axis = 1; axis < tensor->rank; axis++)
        strides[axis] = strides[axis - 1] * (size_t)tensor->shape[axis - 1];
    char *copy = arena_allocate(arena, bytes, 1);
    int64_t index[DTYPEC_MAX_RANK] = {0};
    for (size_t to = 0, from = 0; to < bytes; to += width) {
        memcpy(copy + to, (const char *)tensor->data + from, width);
        for (int axis = tensor->rank - 1; axis >= 0; axis--) {
            from += strides[axis];
            if (++index[axis] < tensor->shape[axis])
                break;
            from -= strides[axis] * (size_t)index[axis];
            index[axis] = 0;
        }
    }
    return copy;
}

/* The parts of a complex number are swapped each on its own. */
static char *swap_bytes(Arena *arena, const Tensor *tensor, size_t bytes) {
    size_t width = (size_t)dtype_bytes(dtype_real_part(tensor->dtype));
    char *copy = arena_allocate(arena, bytes, 1);
    for (size_t at = 0; at < bytes; at++)
        copy[at] = ((const char *)tensor->data)[at ^ (width - 1)];
    return copy;
}

/* ---- The file ----------------------------------------------------------------------------- */

#define REFUSE(error, ...) FAIL(error, DTYPEC_BAD_INPUT, __VA_ARGS__)

static Status split(Bytes content, const char *path, Cursor *header, Bytes *data, Error *error) {
    const unsigned char *bytes = (const unsigned char *)content.bytes;
    size_t start = MAGIC_BYTES + 2, length = 0;
    int version = content.length < start ? 1 : bytes[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return REFUSE(error, "%s is an .npy file of version %d; only 1 to 3 are known", path,
                      version);
    for (int i = 0; i < (version == 1 ? 2 : 4); i++, start++)
        length |= start < content.length ? (size_t)bytes[start] << 8 * i : 0;
    if (start + length > content.length)
        return REFUSE(error, "%s is truncated: it ends inside its header", path);
    *header = (Cursor){content.bytes + start, content.bytes + start + length};
    *data = (Bytes){header->end, content.length - start - length};
    return DTYPEC_OK;
}

static const char *name_of(Arena *arena, const char *path) {
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    const char *dot = strrchr(name, '.');
    return arena_string(arena, name,
                        dot && strcasecmp(dot, ".npy") == 0 ? (size_t)(dot - name) : strlen(name));
}

Status npy_parse(Arena *arena, Bytes content, const char *path, StoredTensor *stored,
                 Error *error) {
    Cursor cursor;
    Bytes data;
    Header header = {0};
    TRY(split(content, path, &cursor, &data, error));
    if (!take_header(&cursor, &header))
        return REFUSE(error, "%s %s", path,
                      header.is_structured ? "holds records; save each field as an array of its own"
                                           : "has an .npy header that cannot be read");
    const char *type = arena_string(arena, header.description.bytes, header.description.length);
    const char *code = type + (*type && strchr("<>|=", *type));
    if (*code == 'O')
        return REFUSE(
            error,
            "%s holds Python objects in a pickle, which is never loaded because it can run "
            "code; save an array of numbers",
            path);
    Tensor tensor = {name_of(arena, path), find_dtype(code), header.rank, .data = data.bytes};
    if (!tensor.dtype || tensor.rank > DTYPEC_MAX_RANK) {
        *stored = (StoredTensor){
            {tensor.name}, arena_format(arena, "NumPy's %s, of %d axes", type, header.rank), path};
        return DTYPEC_OK;
    }

    memcpy(tensor.shape, header.shape, sizeof header.shape);
    const char *stored_type = tensor_type_string(arena, &tensor);
    size_t bytes;
    if (!tensor_bytes(&tensor, &bytes))
        return REFUSE(error, "%s holds %s, which is too large", path, stored_type);
    if (data.length != bytes)
        return REFUSE(error, "%s %s: %s takes %zu bytes, and it has %zu", path,
                      data.length < bytes ? "is truncated" : "has more than one array", stored_type,
                      bytes, data.length);
    if (bytes && header.fortran_order && tensor.rank > 1)
        tensor.data = reorder(arena, &tensor, bytes);
    if (bytes && *type == '>')
        tensor.data = swap_bytes(arena, &tensor, bytes);
    *stored = (StoredTensor){tensor, stored_type, path};
    return DTYPEC_OK;
}

/* ---- Writing ------------------------------------------------------------------------------ */

static const char *find_code(DType dtype) {
    for (int i = 0; i < COUNT_OF(codes); i++)
        if (codes[i].dtype == dtype && !codes[i].is_only_read)
            return codes[i].code;
    return NULL;
}

Status npy_check_writable(const char *path, const Tensor *tensor, Error *error) {
    if (find_code(tensor->dtype))
        return DTYPEC_OK;
    return REFUSE(error,
                  "cannot write %s: \"%s\" is %s, which NumPy lacks; write a .safetensors file, or "
                  "cast it to f32",
                  path, tensor->name, dtype_name(tensor->dtype));
}

/* Version 1, padded so that the data is aligned. */
static Bytes write_header(Arena *arena, const Tensor *tensor) {
    enum { PREFIX_BYTES = MAGIC_BYTES + 4, ALIGNMENT = 64 };
    Text text = {arena};
    text_put(&text, magic);
    text_append(&text, (char[]){1, 0, 0, 0}, 4);
    text_format(&text, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                dtype_bytes(tensor->dtype) == 1 ? '|' : '<', find_code(tensor->dtype));
    for (int i = 0; i < tensor->rank; i++)
        text_format(&text, "%s%" PRId64, i ? ", " : "", tensor->shape[i]);
    text_put(&text, tensor->rank == 1 ? ",), }" : "), }");
    text_format(&text, "%*s\n", (int)(-(text.length + 1) % ALIGNMENT), "");
    uint16_t length = (uint16_t)(text.length - PREFIX_BYTES);
    memcpy(text.bytes + PREFIX_BYTES - sizeof length, &length, sizeof length);
    return (Bytes){text.bytes, text.length};
}

Status npy_write(Arena *arena, const char *path, const Tensor *tensors, int count, Error *error) {
    if (count != 1)
        return REFUSE(error, "cannot write %s: an .npy file holds one tensor, and there are %d",
                      path, count);
    TRY(npy_check_writable(path, tensors, error));
    Bytes parts[] = {write_header(arena, tensors), {tensors->data}};
    if (!tensor_bytes(tensors, &parts[1].length))
        return REFUSE(error, "cannot write %s: \"%s\" has no valid shape", path, tensors->name);
    return file_write(arena, path, parts, COUNT_OF(parts), error);
}
