/* A table that was rounded with the model, and that the model widens again.
 *
 *     model.to(bf16)                       rounds the buffer `frequencies` too
 *     positions * frequencies.float()      asks for f32, but has 8 significant bits
 *
 * For a buffer, or a model file's constant, that cast is evidence enough. If a promotion widens it,
 * the rounding must be seen to matter: the table is multiplied by positions, which multiplies its
 * error, or by anything to give an angle. Any other stored vector needs both of those. */
#include <string.h>

#include "analyzer/typing/lineage.h"
#include "analyzer/warnings/stored.h"

typedef struct Table {
    const Stored *stored;
    const Site *widening; /* or NULL, while it is narrow */
    DType wide;
    bool is_multiplied;
} Table;

/* Statistics, frozen weights and the scales of quantized ones are buffers too. They are measured or
 * learned, so their last bits are noise. */
static bool may_be_table(const Stored *stored) {
    static const char *const others[] = {"running_", ".weight", "_scale",
                                         "scales",   "absmax",  "zero"};
    /* A model file's parameter is as its checkpoint has it, and widening it is all that one can do.
     */
    bool may_have_been_cast = stored->kind == STORED_UNKNOWN &&
                              edge_shape(stored->edge)->rank == 1 &&
                              stored->edge->lineage.nearest->site->dialect != DIALECT_C;
    bool is_candidate = stored->kind == STORED_BUFFER || may_have_been_cast;
    return is_candidate && dtype_is_float(stored->edge->dtype) &&
           dtype_bytes(stored->edge->dtype) == 2 && !stored->is_exact &&
           !stored_name_has(stored, others, COUNT_OF(others));
}

static Table table_of(const Edge *edge) {
    if (edge->table)
        return *edge->table;
    bool is_table = edge->stored && edge->stored->edge->wire == edge->wire;
    return (Table){is_table && may_be_table(edge->stored) ? edge->stored : NULL};
}

/* A model's class may override the method that casts it, as those of transformers do. */
static const Site *call_of_cast(const Site *site) {
    static const char *const methods[] = {"to", "half", "bfloat16"};
    for (int i = 0; i < COUNT_OF(methods); i++)
        if (site->caller && site->function && strcmp(site->function, methods[i]) == 0)
            return call_of_cast(site->caller);
    return site;
}

static void warn(Builder *builder, const Table *table, const Site *angle) {
    const Stored *stored = table->stored;
    const char *narrow = dtype_name(stored->edge->dtype), *wide = dtype_name(table->wide);
    const char *what = stored_describe(builder->arena, stored);
    Finding *finding = report(
        builder->findings, CODE_ROUNDED_BUFFER, table->widening,
        "%s is widened to %s here, but it was rounded to %s, and has only %d significant bits",
        what, wide, narrow, dtype_traits(stored->edge->dtype)->precision);
    if (stored->narrowing)
        finding_note(finding, NOTE_CAUSE, call_of_cast(stored->narrowing->site),
                     "this cast of the model rounds its buffers to %s too", narrow);
    else
        explain_origin(finding, stored->edge);
    if (angle)
        finding_note(finding, NOTE_RELATED, angle,
                     "its error, times the position, is in this angle");
    finding_fix(finding,
                finding->site->dialect == DIALECT_TORCH
                    ? "keep it in %s: cast only the parameters, or compute it again after the cast"
                    : "store it in %s, or compute it where it is used",
                wide);
}

static bool holds_positions(const Edge *edge) {
    return edge->range.step != 0 && !range_is_constant(edge->range) &&
           interval_magnitude(edge->range.bounds) > 1;
}

static bool passes_table(const Application *application, int index) {
    Op op = application->draft.op;
    Family family = op_traits(op)->family;
    if (family == FAMILY_GATHER)
        return index == 0;
    return only_moves_values(op) || op == OP_CONCAT || op == OP_MUL || op == OP_MATMUL;
}

static void follow(Builder *builder, const Application *application, int index, Edge *result) {
    Table table = table_of(application->operands[index]);
    Op op = application->draft.op;
    if (table.widening && table.is_multiplied && (op == OP_SIN || op == OP_COS))
        warn(builder, &table, application->site);
    if (!table.stored || !passes_table(application, index) || !dtype_is_float(result->dtype))
        return;
    const Edge *factor = op == OP_MUL || op == OP_MATMUL ? application->operands[1 - index] : NULL;
    bool is_buffer = table.stored->kind == STORED_BUFFER;
    bool widens = !table.widening && is_wider_float(result->dtype, table.stored->edge->dtype);
    if (widens) {
        table.widening = application->site;
        table.wide = result->dtype;
    }
    if (factor && !table.widening)
        return;
    bool is_cast = op == OP_CAST && widens && !application->site->is_formula;
    if (is_buffer && (is_cast || (factor && holds_positions(factor)))) {
        warn(builder, &table, NULL);
        return;
    }
    table.is_multiplied |=
        factor && (is_buffer ? !range_is_constant(factor->range) : holds_positions(factor));
    result->table = arena_copy(builder->arena, &table, sizeof table);
}

void inspect_tables(Builder *builder, const Application *application, Edge *result) {
    for (int i = 0; i < application->draft.operand_count && !result->table; i++)
        if (application->operands[i])
            follow(builder, application, i, result);
}
