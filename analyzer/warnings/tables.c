/* A table that was rounded with the model, and that the model widens again.
 *
 *     model.to(bf16)                       rounds the buffer `frequencies` too
 *     positions * frequencies.float()      asks for f32, but has 8 significant bits
 *
 * If a tracer has said that the tensor is a buffer, the cast is evidence enough. For any other
 * stored vector, and where a promotion widens it, the rounding must also be seen to matter: the
 * table is multiplied by positions, which multiplies its error, and the product is an angle. */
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
    bool is_candidate = stored->kind == STORED_BUFFER ||
                        (stored->kind == STORED_UNKNOWN && edge_shape(stored->edge)->rank == 1);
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

static void warn(Builder *builder, const Table *table, const Site *angle) {
    const Stored *stored = table->stored;
    const char *narrow = dtype_name(stored->edge->dtype), *wide = dtype_name(table->wide);
    const char *what = stored_describe(builder->arena, stored);
    Finding *finding = report(
        builder->findings, CODE_ROUNDED_BUFFER, table->widening,
        "%s is widened to %s here, but it was rounded to %s, and has only %d significant bits",
        what, wide, narrow, dtype_traits(stored->edge->dtype)->precision);
    if (stored->narrowing)
        finding_note(finding, NOTE_CAUSE, stored->narrowing->site,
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

static bool meets_positions(const Application *application, const Table *table, int index) {
    const Edge *other = application->operands[1 - index];
    if (range_is_constant(other->range))
        return false;
    return table->stored->kind == STORED_BUFFER || other->range.step != 0;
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
    bool is_product = op == OP_MUL || op == OP_MATMUL;
    if (!table.widening && is_wider_float(result->dtype, table.stored->edge->dtype)) {
        table.widening = application->site;
        table.wide = result->dtype;
        if (op == OP_CAST && !application->site->is_formula &&
            table.stored->kind == STORED_BUFFER) {
            warn(builder, &table, NULL);
            result->stored = NULL;
            return;
        }
    }
    if (is_product && !table.widening)
        return;
    table.is_multiplied |= is_product && meets_positions(application, &table, index);
    result->table = arena_copy(builder->arena, &table, sizeof table);
}

void inspect_tables(Builder *builder, const Application *application, Edge *result) {
    for (int i = 0; i < application->draft.operand_count && !result->table; i++)
        if (application->operands[i])
            follow(builder, application, i, result);
}
