/* Run-time sizes. Sizes are interned, so a handle made from Size.id is the same for equal ones. */
#include <inttypes.h>

#include "analyzer/builder/state.h"

Status size_look_up(dtypec_builder *builder, dtypec_size handle, const Size **size, Error *error) {
    if (handle >= DTYPEC_LEAST_CONSTANT) {
        *size = size_constant(builder->core.sizes, handle);
        return DTYPEC_OK;
    }
    int id;
    if (handle_index(builder, HANDLE_SIZE, (uint64_t)(handle - INT64_MIN), builder->sizes.count,
                     &id, NULL) ||
        !builder->sizes.items[id])
        return FAIL(error, DTYPEC_BAD_INPUT, "%" PRId64 " is not a size of this builder", handle);
    *size = builder->sizes.items[id];
    return DTYPEC_OK;
}

dtypec_size size_handle(dtypec_builder *builder, const Size *size) {
    if (size_is_constant(size) && size->constant >= DTYPEC_LEAST_CONSTANT)
        return size->constant;
    while (builder->sizes.count <= size->id)
        PUSH(&builder->arena, &builder->sizes, NULL);
    builder->sizes.items[size->id] = size;
    return INT64_MIN + (int64_t)handle_new(builder, HANDLE_SIZE, size->id);
}

typedef struct {
    const char *name;
    SizeRange range;
    dtypec_size *size;
} DimRequest;

static Status declare_dim(dtypec_builder *builder, void *context, Error *error) {
    const DimRequest *request = context;
    SizeRange range = request->range;
    if (!request->size)
        return FAIL(error, DTYPEC_BAD_INPUT, "the place for the size is NULL");
    if (!request->name || !*request->name)
        return FAIL(error, DTYPEC_BAD_INPUT, "a size needs a name that is not empty");
    if (range.low < 0 || range.low > range.high)
        return FAIL(error, DTYPEC_BAD_INPUT,
                    "the size \"%s\" needs 0 <= low <= high, but has %" PRId64 " and %" PRId64,
                    request->name, range.low, range.high);
    SizePool *sizes = builder->core.sizes;
    const Symbol *symbol = size_declare(sizes, request->name, SYMBOL_DIM, range);
    if (!symbol)
        return FAIL(error, DTYPEC_BAD_INPUT, "the earlier bounds of \"%s\" exclude these",
                    request->name);
    *request->size = size_handle(builder, size_of_symbol(sizes, symbol));
    return DTYPEC_OK;
}

dtypec_status dtypec_builder_dim(dtypec_builder *builder, const char *name, int64_t low,
                                 int64_t high, dtypec_size *size, dtypec_error *error) {
    return builder_enter(builder, STAGE_BUILDING, declare_dim,
                         &(DimRequest){name, {low, high}, size}, error);
}

typedef struct {
    dtypec_size_op op;
    dtypec_size a, b;
    dtypec_size *result;
} Calculation;

static Status calculate(dtypec_builder *builder, void *context, Error *error) {
    static const Size *(*const operations[])(SizePool *, const Size *, const Size *) = {
        [DTYPEC_SIZE_ADD] = size_add,
        [DTYPEC_SIZE_SUBTRACT] = size_subtract,
        [DTYPEC_SIZE_MULTIPLY] = size_multiply,
        [DTYPEC_SIZE_DIVIDE] = size_divide,
        [DTYPEC_SIZE_REMAINDER] = size_remainder,
        [DTYPEC_SIZE_MINIMUM] = size_minimum,
        [DTYPEC_SIZE_MAXIMUM] = size_maximum,
        [DTYPEC_SIZE_LESS] = size_less,
        [DTYPEC_SIZE_EQUAL] = size_equal,
    };
    const Calculation *request = context;
    if (!request->result)
        return FAIL(error, DTYPEC_BAD_INPUT, "the place for the result is NULL");
    if ((unsigned)request->op >= (unsigned)COUNT_OF(operations))
        return FAIL(error, DTYPEC_BAD_INPUT, "there is no size op number %d", (int)request->op);
    const Size *a, *b;
    TRY(size_look_up(builder, request->a, &a, error));
    TRY(size_look_up(builder, request->b, &b, error));
    SizePool *sizes = builder->core.sizes;
    (void)size_pool_take_fault(sizes);
    const Size *result = operations[request->op](sizes, a, b);
    if (size_pool_take_fault(sizes))
        return FAIL(error, DTYPEC_BAD_INPUT,
                    "the calculation overflows, divides by zero or has too many terms");
    *request->result = size_handle(builder, result);
    return DTYPEC_OK;
}

dtypec_status dtypec_builder_calculate(dtypec_builder *builder, dtypec_size_op op, dtypec_size a,
                                       dtypec_size b, dtypec_size *result, dtypec_error *error) {
    return builder_enter(builder, STAGE_ANY, calculate, &(Calculation){op, a, b, result}, error);
}

typedef struct {
    dtypec_size size;
    const char **text;
} TextRequest;

static Status print_size(dtypec_builder *builder, void *context, Error *error) {
    const TextRequest *request = context;
    if (!request->text)
        return FAIL(error, DTYPEC_BAD_INPUT, "the place for the text is NULL");
    const Size *size;
    TRY(size_look_up(builder, request->size, &size, error));
    *request->text = size_string(&builder->arena, size);
    return DTYPEC_OK;
}

dtypec_status dtypec_builder_size_text(dtypec_builder *builder, dtypec_size size, const char **text,
                                       dtypec_error *error) {
    return builder_enter(builder, STAGE_ANY, print_size, &(TextRequest){size, text}, error);
}
