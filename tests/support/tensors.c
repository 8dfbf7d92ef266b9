#include "tests/support/tensors.h"

#include <inttypes.h>
#include <string.h>

#include "tests/support/harness.h"
#include "tests/support/scanner.h"

Tensor tensor_allocate(Arena *arena, Tensor type) {
    size_t bytes;
    if (!tensor_bytes(&type, &bytes))
        give_up("there is no tensor of type %s", tensor_type_string(arena, &type));
    type.data = arena_allocate(arena, bytes, 1);
    return type;
}

int64_t tensor_count(const Tensor *tensor) {
    int64_t count = 1;
    for (int i = 0; i < tensor->rank; i++)
        count *= tensor->shape[i];
    return count;
}

void *tensor_element(const Tensor *tensor, int64_t index) {
    return (char *)tensor->data + index * dtype_bytes(tensor->dtype);
}

double tensor_real(const Tensor *tensor, int64_t index) {
    return dtype_load_real(tensor->dtype, tensor_element(tensor, index));
}

int64_t tensor_integer(const Tensor *tensor, int64_t index) {
    return dtype_load_integer(tensor->dtype, tensor_element(tensor, index));
}

Tensor *tensors_find(const Tensors *tensors, const char *name) {
    for (int i = 0; i < tensors->count; i++)
        if (!strcmp(tensors->items[i].name, name))
            return &tensors->items[i];
    return NULL;
}

/* ---- Text --------------------------------------------------------------------------------- */

typedef struct {
    Scanner scanner;
    Tensor tensor;
} Reading;

static Status read_tensor(void *context, Error *error) {
    Scanner *scanner = &((Reading *)context)->scanner;
    Tensor *tensor = &((Reading *)context)->tensor;
    tensor->dtype = dtype_named(scan_word(scanner));
    Shape shape = scan_peek(scanner) == '[' ? scan_shape(scanner) : (Shape){0};
    for (; tensor->rank < shape.rank; tensor->rank++) {
        if (!size_is_constant(shape.sizes[tensor->rank]))
            return FAIL(error, DTYPEC_BAD_INPUT, "a tensor's sizes are numbers");
        tensor->shape[tensor->rank] = shape.sizes[tensor->rank]->constant;
    }
    *tensor = tensor_allocate(scanner->arena, *tensor);
    if (scan_accept(scanner, '=')) {
        Number number = scan_number(scanner);
        bool fills = !scan_peek(scanner);
        for (int64_t i = 0; i < tensor_count(tensor); i++) {
            if (i && !fills) {
                scan_expect(scanner, ',');
                number = scan_number(scanner);
            }
            number_store(number, tensor->dtype, tensor_element(tensor, i));
        }
    }
    if (scan_peek(scanner))
        scan_fail(scanner, "nothing more");
    return DTYPEC_OK;
}

Tensor tensor_of(Arena *arena, const char *name, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *text = arena_vformat(arena, format, arguments);
    va_end(arguments);
    Reading reading = {{arena, size_pool_new(arena), text, text}, {name}};
    Error error;
    if (guard(read_tensor, &reading, &error))
        give_up("%s\nin the tensor: %s", error.message, text);
    return reading.tensor;
}

const char *tensor_element_string(Arena *arena, const Tensor *tensor, int64_t index) {
    if (tensor->dtype == DT_U64)
        return arena_format(arena, "%" PRIu64, (uint64_t)tensor_integer(tensor, index));
    if (tensor->dtype == DT_BOOL || dtype_is_integer(tensor->dtype))
        return arena_format(arena, "%" PRId64, tensor_integer(tensor, index));
    int digits = dtype_real_part(tensor->dtype) == DT_F64 ? 17 : 9;
    return arena_format(arena, "%.*g", digits, tensor_real(tensor, index));
}

const char *tensor_string(Arena *arena, const Tensor *tensor) {
    Text text = {arena};
    text_put(&text, tensor_type_string(arena, tensor));
    for (int64_t i = 0; i < tensor_count(tensor); i++)
        text_format(&text, "%s%s", i ? ", " : " = ", tensor_element_string(arena, tensor, i));
    return text_string(&text);
}
