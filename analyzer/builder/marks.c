/* Marks, and rewinding to them. No index is ever used again, so a handle that was taken back cannot
 * come to mean another value or mark. */
#include "analyzer/builder/state.h"

MarkEntry mark_here(const dtypec_builder *builder) {
    return (MarkEntry){builder_mark(&builder->core), hints_mark(builder->findings.hints),
                       builder->live_values.count, builder->bracket};
}

void rewind_to(dtypec_builder *builder, const MarkEntry *mark) {
    builder_rewind(&builder->core, &mark->core);
    hints_rewind(builder->findings.hints, &mark->hints);
    builder->bracket = mark->bracket;
    while (builder->live_values.count > mark->live_values)
        builder->values.items[builder->live_values.items[--builder->live_values.count]].edge = NULL;
}

static Status add_mark(dtypec_builder *builder, void *context, Error *error) {
    dtypec_mark *mark = context;
    if (!mark)
        return FAIL(error, DTYPEC_BAD_INPUT, "the place for the mark is NULL");
    int index = builder->marks.count;
    PUSH(&builder->arena, &builder->marks, mark_here(builder));
    PUSH(&builder->arena, &builder->live_marks, index);
    *mark = handle_new(builder, HANDLE_MARK, index);
    return DTYPEC_OK;
}

dtypec_status dtypec_builder_mark(dtypec_builder *builder, dtypec_mark *mark, dtypec_error *error) {
    return builder_enter(builder, STAGE_BUILDING, add_mark, mark, error);
}

static Status rewind_to_mark(dtypec_builder *builder, void *context, Error *error) {
    int index;
    TRY(handle_index(builder, HANDLE_MARK, *(dtypec_mark *)context, builder->marks.count, &index,
                     error));
    const MarkEntry *mark = &builder->marks.items[index];
    if (mark->is_gone)
        return FAIL(error, DTYPEC_BAD_INPUT, "the mark was taken back by dtypec_builder_rewind");
    rewind_to(builder, mark);
    while (builder->live_marks.items[builder->live_marks.count - 1] != index)
        builder->marks.items[builder->live_marks.items[--builder->live_marks.count]].is_gone = true;
    return DTYPEC_OK;
}

dtypec_status dtypec_builder_rewind(dtypec_builder *builder, dtypec_mark mark,
                                    dtypec_error *error) {
    return builder_enter(builder, STAGE_BUILDING, rewind_to_mark, &mark, error);
}
