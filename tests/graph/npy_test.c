/* .npy files. NumPy wrote those in data/arrays and data/refused; see record_files.py. */
#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

#include "formats/npy.h"
#include "tests/support/harness.h"
#include "tests/support/tensors.h"

#define DATA SOURCE_DIR "/tests/graph/data"

static const Tensor *array(const char *name) {
    TensorFile *folder;
    Error error;
    cr_assert(!tensor_file_open(test_arena(), DATA "/arrays", &folder, &error), "%s",
              error.message);
    const StoredTensor *stored = tensor_file_find(folder, name);
    cr_assert(stored, "there is no %s", name);
    return &stored->tensor;
}

static void expect_refusal(const char *path, const char *reason) {
    TensorFile *file;
    Error error;
    cr_assert_eq(tensor_file_open(test_arena(), path, &file, &error), DTYPEC_BAD_INPUT, "%s",
                 reason);
    cr_expect(strstr(error.message, reason), "\"%s\" lacks \"%s\"", error.message, reason);
}

Test(npy, every_version_order_and_endianness_gives_the_same_tensor) {
    for (int form = 0; form < 12; form++) {
        const char *name = arena_format(test_arena(), "v%d-%c-%s", form / 4 + 1, "CF"[form / 2 % 2],
                                        form % 2 ? "big" : "little");
        cr_expect_str_eq(tensor_string(test_arena(), array(name)),
                         "i32[2, 3, 2] = 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11", "%s", name);
    }
}

Test(npy, every_dtype_has_the_bytes_that_pytorch_gives_it) {
    TensorFile *recorded;
    cr_assert(!tensor_file_open(test_arena(), DATA "/every_dtype.safetensors", &recorded, NULL));
    static const char *const names[] = {
        "bool",     "uint8",       "uint16",    "uint32",  "uint64",  "int8",
        "int16",    "int32",       "int64",     "float16", "float32", "float64",
        "bfloat16", "float8_e5m2", "complex64", "scalar",  "empty"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        const Tensor *found = array(names[i]),
                     *wanted = &tensor_file_find(recorded, names[i])->tensor;
        size_t bytes;
        cr_assert_str_eq(tensor_type_string(test_arena(), found),
                         tensor_type_string(test_arena(), wanted));
        cr_assert(tensor_bytes(wanted, &bytes));
        cr_expect(!bytes || memcmp(found->data, wanted->data, bytes) == 0, "%s differs", names[i]);
    }
    double parts[2];
    memcpy(parts, array("complex128")->data, sizeof parts);
    cr_expect(parts[0] == 1.5 && parts[1] == -2);
    cr_expect_eq(array("words")->dtype, DT_NO_DTYPE);
    cr_expect_eq(array("deep")->dtype, DT_NO_DTYPE);
}

Test(npy, is_written_as_numpy_writes_it) {
    static const char *const names[] = {"v1-C-little", "scalar", "empty"};
    const char *path = arena_format(test_arena(), "%s/x.npy", temporary_folder(test_arena()));
    for (int i = 0; i < COUNT_OF(names); i++) {
        cr_assert(!npy_write(test_arena(), path, array(names[i]), 1, NULL));
        Bytes ours = get_file(test_arena(), path);
        Bytes theirs =
            get_file(test_arena(), arena_format(test_arena(), DATA "/arrays/%s.npy", names[i]));
        cr_expect(ours.length == theirs.length && !memcmp(ours.bytes, theirs.bytes, ours.length),
                  "%s differs", names[i]);
    }
}

Test(npy, what_is_no_plain_array_is_refused_with_the_reason) {
    expect_refusal(DATA "/refused/objects.npy", "pickle");
    expect_refusal(DATA "/refused/records.npy", "records");
    expect_refusal(DATA "/refused/two.npy", "more than one array");
    const char *folder = temporary_folder(test_arena());
    expect_refusal(put_text(test_arena(), folder, "x.npy", "version https://git-lfs"), "Git LFS");
    expect_refusal(put_text(test_arena(), folder, "x.npy", "\x93NUMPY\x04....."), "version 4");
}

static Status parse_header(const char *header, size_t data_bytes, StoredTensor *stored) {
    size_t length = strlen(header);
    char *bytes = arena_allocate(test_arena(), 11 + length + data_bytes, 1);
    memcpy(bytes, (char[]){'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, (char)length, 0}, 10);
    memcpy(bytes + 10, header, length + 1);
    return npy_parse(test_arena(), (Bytes){bytes, 10 + length + data_bytes}, "x", stored, NULL);
}

Test(npy, headers_of_other_writers) {
    StoredTensor stored;
    cr_assert(
        !parse_header("{\"shape\":(2L,1L),\"fortran_order\":False,\"descr\":\"=i2\"}", 4, &stored));
    cr_expect_str_eq(stored.stored_type, "i16[2, 1]");
    cr_expect(parse_header("{'descr': '<i2', 'shape': (2,)}", 4, &stored));
    cr_expect(parse_header("{'descr': '<i2', 'fortran_order': True, 'shape': (-2,)}", 4, &stored));
    cr_expect(parse_header(
        "{'descr': '<i2', 'fortran_order': True, 'shape': (4294967296, 4294967296)}", 0, &stored));
}

Test(npy, no_cut_or_changed_byte_is_read_past) {
    Bytes whole = get_file(test_arena(), DATA "/arrays/v2-F-big.npy");
    for (size_t at = 0; at < whole.length; at++) {
        /* Of just this size, so that a sanitizer sees a read past the end. */
        char *copy = malloc(at + 1), *changed = malloc(whole.length);
        cr_assert(copy && changed);
        StoredTensor stored;
        memcpy(copy + 1, whole.bytes, at);
        cr_expect(npy_parse(test_arena(), (Bytes){copy + 1, at}, "x", &stored, NULL), "cut at %zu",
                  at);
        for (const char *byte = "\xff'(,9}"; *byte; byte++) {
            memcpy(changed, whole.bytes, whole.length);
            changed[at] = *byte;
            size_t bytes = 0;
            if (!npy_parse(test_arena(), (Bytes){changed, whole.length}, "x", &stored, NULL) &&
                stored.tensor.dtype)
                cr_expect(tensor_bytes(&stored.tensor, &bytes) && bytes == 48);
        }
        free(copy);
        free(changed);
    }
}
