/* Reads and writes through an index. Writes go in the index's own order, so the last one wins. */
#include <inttypes.h>

#include "tests/reference/step.h"

/* Element `at` of the index, as the first of `span` places along the op's axis. */
static int64_t resolve_span(const Step *step, int64_t at, int64_t span) {
    const Tensor *index = step->operands[1];
    int64_t length = step->operands[0]->shape[step->attributes->axis];
    int64_t place = tensor_integer(index, at);
    if (place < 0 && index->dtype != DT_U64)
        place += length;
    if (place < 0 || place > length - span)
        step_fail(step, "was given index %s, out of range for a length of %" PRId64,
                  tensor_element_string(step->scratch, index, at), length);
    return place;
}

/* Every element of the index, checked even if what it selects is empty. */
static const int64_t *resolve_index(const Step *step) {
    int64_t count = tensor_count(step->operands[1]);
    int64_t *places = NEW_ARRAY(step->scratch, int64_t, count);
    for (int64_t i = 0; i < count; i++)
        places[i] = resolve_span(step, i, 1);
    return places;
}

/* Where in the input the element `index` of `count` whole slices at `places` lies. */
static int64_t index_in_slices(const Step *step, const int64_t *places, int64_t count,
                               int64_t index) {
    Lines lines = lines_along(step->operands[0], step->attributes->axis);
    int64_t slice = index / lines.inner;
    return (slice / count * lines.length + places[slice % count]) * lines.inner +
           index % lines.inner;
}

/* Where in the input the element `at` of an index with the input's own axes points. */
static int64_t index_pointed_to(const Step *step, const int64_t *places, int64_t at) {
    Position position = position_of(step->operands[1], at);
    position.at[step->attributes->axis] = places[at];
    return index_of(step->operands[0], &position);
}

void run_index_select(const Step *step) {
    const int64_t *places = resolve_index(step);
    int64_t count = tensor_count(step->operands[1]);
    for (int64_t i = 0; i < tensor_count(step->result); i++)
        copy_element(step->result, i, step->operands[0], index_in_slices(step, places, count, i));
}

void run_gather(const Step *step) {
    const int64_t *places = resolve_index(step);
    for (int64_t i = 0; i < tensor_count(step->result); i++)
        copy_element(step->result, i, step->operands[0], index_pointed_to(step, places, i));
}

/* Adds to the running total of the result's element, which is thus rounded once. */
static void add_element(const Step *step, Wide *totals, int64_t index, int64_t source_index) {
    totals[index] = wide_add(totals[index], wide_load(step->operands[2], source_index));
    wide_store(step->result, index, step->result->dtype, totals[index]);
}

void run_scatter(const Step *step) {
    const Tensor *source = step->operands[2];
    const int64_t *places = resolve_index(step);
    Wide *totals = wide_load_all(step->scratch, step->operands[0]);
    copy_elements(step->result, step->operands[0]);
    for (int64_t i = 0; i < tensor_count(step->operands[1]); i++) {
        Position position = position_of(step->operands[1], i);
        int64_t index = index_pointed_to(step, places, i);
        if (step->node->op == OP_SCATTER_ADD)
            add_element(step, totals, index, index_of(source, &position));
        else
            copy_element(step->result, index, source, index_of(source, &position));
    }
}

void run_index_add(const Step *step) {
    const int64_t *places = resolve_index(step);
    int64_t count = tensor_count(step->operands[1]);
    Wide *totals = wide_load_all(step->scratch, step->operands[0]);
    copy_elements(step->result, step->operands[0]);
    for (int64_t i = 0; i < tensor_count(step->operands[2]); i++)
        add_element(step, totals, index_in_slices(step, places, count, i), i);
}

/* Writes the values to `rows`, where a row is whatever follows the input's first `row_axes`.
 * `selection` has the shape in which the rows are listed. */
static void put_rows(const Step *step, const int64_t *rows, Tensor selection, int row_axes) {
    const Tensor *x = step->operands[0];
    const Tensor *values = step->operands[2];
    int64_t width = 1;
    for (int i = row_axes; i < x->rank; i++) {
        selection.shape[selection.rank++] = x->shape[i];
        width *= x->shape[i];
    }
    for (int64_t i = 0; i < tensor_count(&selection); i++) {
        Position position = position_of(&selection, i);
        copy_element(step->result, rows[i / width] * width + i % width, values,
                     index_of(values, &position));
    }
}

static void put_by_mask(const Step *step) {
    const Tensor *mask = step->operands[1];
    const Tensor *values = step->operands[2];
    int64_t *rows = NEW_ARRAY(step->scratch, int64_t, tensor_count(mask));
    int64_t count = 0;
    for (int64_t i = 0; i < tensor_count(mask); i++)
        if (tensor_integer(mask, i))
            rows[count++] = i;
    bool has_rows = values->rank > step->operands[0]->rank - mask->rank;
    if (has_rows && values->shape[0] != 1 && values->shape[0] != count)
        step_fail(step, "has values for %" PRId64 " rows, but its mask selects %" PRId64,
                  values->shape[0], count);
    if (count)
        put_rows(step, rows, (Tensor){.rank = mask->rank || has_rows, .shape = {count}},
                 mask->rank);
}

void run_index_put(const Step *step) {
    copy_elements(step->result, step->operands[0]);
    if (step->operands[1]->dtype == DT_BOOL)
        put_by_mask(step);
    else
        put_rows(step, resolve_index(step), *step->operands[1], 1);
}

void run_update_slice(const Step *step) {
    const Tensor *update = step->operands[2];
    int axis = step->attributes->axis;
    int64_t start = resolve_span(step, 0, update->shape[axis]);
    copy_elements(step->result, step->operands[0]);
    for (int64_t i = 0; i < tensor_count(update); i++) {
        Position position = position_of(update, i);
        position.at[axis] += start;
        copy_element(step->result, index_of(step->result, &position), update, i);
    }
}
