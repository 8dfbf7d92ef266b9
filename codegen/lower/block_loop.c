/* Loops that lowering adds, to do a large op a block at a time and so bound its memory. They run on
 * the host, as steps of the plan. open_loop over n queries in blocks of 128 gives:
 *
 *     loop, with the trip count t
 *         while 128 * t < n
 *         let count = min(128, n - 128 * t)
 *         ... the op, on `count` queries from 128 * t
 *     end loop
 *
 * `count` is a symbol with a known upper bound. So the buffers inside the loop can be given their
 * memory before the run starts. */
#include "codegen/lower/lowering.h"

/* Equal loops get the same symbols, so that the kernels of repeated layers have equal keys. */
static const Symbol *own_symbol(IrProgram *program, const char *stem, const Size *const meaning[2],
                                SizeRange range) {
    const void *key[] = {stem, meaning[0], meaning[1]};
    const Symbol *symbol = map_get(&program->symbols, key, sizeof key);
    for (int i = size_symbol_count(program->sizes); !symbol; i++) {
        const char *name = arena_format(program->arena, "%s#%d", stem, i);
        if (!size_find_symbol(program->sizes, name))
            symbol = size_declare(program->sizes, name, SYMBOL_TRIP, range);
    }
    map_put(&program->symbols, key, sizeof key, (void *)symbol);
    return symbol;
}

/* This starts no new region. Each trip reads a different part of its inputs, so fusing them into
 * the loop repeats no work. */
const Size *open_loop(IrProgram *program, const char *name, const Size *step, const Size *end,
                      const Size **count) {
    SizePool *sizes = program->sizes;
    int64_t most = size_range(end).high;
    SizeRange trips = {0, most == INT64_MAX ? most : most / size_range(step).low + 1};
    const Symbol *trip = own_symbol(program, name, (const Size *[]){step, end}, trips);
    const Size *first = size_multiply(sizes, size_of_symbol(sizes, trip), step);
    value_create(program, (Value){VALUE_STATEMENT, .op = OP_LOOP, .symbol = trip}, NULL, 0);
    Value test = {VALUE_STATEMENT, .op = OP_WHILE, .size = size_less(sizes, first, end)};
    value_create(program, test, NULL, 0);
    *count = bind_loop_size(program, size_minimum(sizes, step, size_subtract(sizes, end, first)), 1,
                            size_minimum(sizes, step, end));
    return first;
}

void close_loop(IrProgram *program) {
    value_create(program, (Value){VALUE_STATEMENT, .op = OP_END_LOOP}, NULL, 0);
}

const Size *bind_loop_size(IrProgram *program, const Size *size, int64_t least, const Size *most) {
    int known = size_symbol_count(program->sizes);
    SizeRange range = {least, size_range(most).high};
    const Symbol *symbol =
        own_symbol(program, least ? "count" : "length", (const Size *[]){size, most}, range);
    if (symbol->index >= known)
        PUSH(program->arena, &program->bounds, (Bound){symbol, most});
    value_create(program, (Value){VALUE_LET, .size = size, .symbol = symbol}, NULL, 0);
    return size_of_symbol(program->sizes, symbol);
}
