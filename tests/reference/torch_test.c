/* Holds the reference, and through it graph/element.c, to what PyTorch computed. record_torch.py
 * wrote the file, and says how its keys read. */
#include <criterion/criterion.h>

#include "tests/reference/reference.h"
#include "tests/support/compare.h"
#include "tests/support/graph_text.h"
#include "tests/support/harness.h"

typedef struct {
    const char *dtype, *kind, *text;
    Tensor tensor;
} Record;

typedef ARRAY(Record) Records;

static Records read_records(void) {
    TensorFile *file;
    Error error;
    Status status = tensor_file_open(
        test_arena(), SOURCE_DIR "/tests/reference/torch_results.safetensors", &file, &error);
    cr_assert_eq(status, DTYPEC_OK, "%s", error.message);
    Records records = {0};
    for (int i = 0; i < file->tensors.count; i++) {
        Record record = {.tensor = file->tensors.items[i].tensor};
        char *rest = arena_format(test_arena(), "%s", record.tensor.name);
        record.dtype = strsep(&rest, "|");
        record.kind = strsep(&rest, "|");
        record.text = rest;
        PUSH(test_arena(), &records, record);
    }
    return records;
}

static bool is_input(const Record *record) {
    return !strcmp(record->kind, "input");
}

/* Declares each input of the case's dtype whose name occurs in its expression. */
static Graph *build_case(Arena *arena, Records records, const Record *result, Tensors *inputs) {
    Text text = {arena};
    for (int i = 0; i < records.count; i++) {
        Record input = records.items[i];
        if (!is_input(&input) || strcmp(input.dtype, result->dtype) != 0 ||
            !strstr(result->text, input.text))
            continue;
        input.tensor.name = input.text;
        PUSH(arena, inputs, input.tensor);
        text_format(&text, "%s: %s; ", input.text, tensor_type_string(arena, &input.tensor));
    }
    return graph_of(arena, "%s output(%s)", text_string(&text), result->text);
}

/* A narrow float can fall on the other side of one rounding. In f32 and f64, PyTorch's own
 * functions and sums are off by a few. */
static const char *compare_as_recorded(Arena *arena, const Tensor *actual, const Record *result) {
    const Tensor *expected = &result->tensor;
    int roundings = dtype_bytes(expected->dtype) < 4 ? 1 : 4;
    if (!strcmp(result->kind, "steps"))
        return compare_steps(arena, actual, expected, roundings);
    if (!strcmp(result->kind, "scale"))
        return compare_relative(arena, actual, expected,
                                roundings * dtype_epsilon(expected->dtype));
    return compare_bits(arena, actual, expected);
}

static void check_case(Arena *arena, Records records, const Record *result, bool *tried) {
    Tensors inputs = {0};
    Graph *graph = build_case(arena, records, result, &inputs);
    for (int i = 0; i < graph->nodes.count; i++)
        tried[graph->nodes.items[i]->op] = true;
    Tensors outputs;
    Error error;
    Status status =
        reference_run(reference_new(arena, graph, 0), inputs.items, inputs.count, &outputs, &error);
    const char *fault = status ? error.message : compare_as_recorded(arena, outputs.items, result);
    cr_expect_null(fault, "%s %s: %s", result->dtype, result->text, fault);
}

/* The others cannot run, or are tried in reference_test.c. */
static bool has_torch_result(Op op) {
    Family family = op_traits(op)->family;
    return family != FAMILY_COLLECTIVE && family != FAMILY_CONTROL && op != OP_OPAQUE &&
           op != OP_PARAM && op != OP_STATE && op != OP_SET_STATE && op != OP_RANDN &&
           op != OP_RAND && op != OP_DROPOUT && op != OP_ASSERT && !op_traits(op)->for_builder;
}

Test(reference, agrees_with_pytorch_on_every_op) {
    Records records = read_records();
    bool tried[OP_COUNT] = {0};
    for (int i = 0; i < records.count; i++) {
        Arena arena = {0};
        if (!is_input(&records.items[i]))
            check_case(&arena, records, &records.items[i], tried);
        arena_free(&arena);
    }
    for (int op = 0; op < OP_COUNT; op++)
        cr_expect(tried[op] || !has_torch_result((Op)op), "record_torch.py has no case for %s",
                  op_name((Op)op));
}
