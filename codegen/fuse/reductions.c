#include "codegen/fuse/reductions.h"

enum { MAX_COMPARISONS = 512 }; /* bounds a search that branches at every elementwise op */

const int *count_readers(const IrProgram *program) {
    int *readers = NEW_ARRAY(program->arena, int, program->values.count);
    for (int id = program->values.count - 1; id >= 0; id--) {
        const Value *value = program->values.items[id];
        bool is_live = readers[id] || value_class(value) == CLASS_EFFECT;
        for (int i = 0; is_live && i < value->operand_count; i++)
            readers[value->operands[i]->id]++;
    }
    return readers;
}

/* Whether each element of the value is made from the operand's element at the same position. */
static bool follows_operand(SizePool *sizes, const Value *value, const Value *operand) {
    return (value->kind == VALUE_RESHAPE || value_class(value) == CLASS_ELEMENTWISE) &&
           shape_count(sizes, &value->shape) == shape_count(sizes, &operand->shape);
}

static const Value *find_reduction(SizePool *sizes, const int *readers, const Value *value,
                                   int depth) {
    const Value *found = value->kind == VALUE_REDUCE ? value : NULL;
    for (int i = 0; depth && !found && i < value->operand_count; i++) {
        const Value *operand = value->operands[i];
        if (readers[operand->id] == 1 && operand->region == value->region &&
            follows_operand(sizes, value, operand))
            found = find_reduction(sizes, readers, operand, depth - 1);
    }
    return found;
}

const Value *reduction_beneath(SizePool *sizes, const int *readers, const Value *value) {
    return find_reduction(sizes, readers, value, REDUCTION_DEPTH);
}

/* ---- Reductions of one tensor ------------------------------------------------------------- */

typedef struct {
    SizePool *sizes;
    int comparisons;
} Search;

static bool have_same_view(const Value *a, const Value *b) {
    for (int axis = 0; axis < MAX_RANK; axis++)
        if (a->view->axis[axis] != b->view->axis[axis] ||
            a->view->stride[axis] != b->view->stride[axis] ||
            a->view->factors[axis] != b->view->factors[axis] ||
            a->view->offsets[axis] != b->view->offsets[axis])
            return false;
    return true;
}

/* Whether they take their elements from the same positions of their operands. */
static bool move_alike(const Value *a, const Value *b) {
    bool moves = a->kind == VALUE_VIEW || a->kind == VALUE_CONCAT || a->kind == VALUE_REDUCE;
    if (!moves || a->kind != b->kind || a->axis != b->axis ||
        a->operand_count != b->operand_count || !shape_identical(&a->shape, &b->shape))
        return false;
    for (int i = 0; i < a->operand_count; i++)
        if (!shape_identical(&a->operands[i]->shape, &b->operands[i]->shape))
            return false;
    return a->kind != VALUE_VIEW || have_same_view(a, b);
}

/* Walks back from whichever is later, so that the two meet if they can. */
static bool meet(Search *search, const Value *a, const Value *b) {
    if (a == b)
        return !size_is(shape_count(search->sizes, &a->shape), 1);
    if (search->comparisons++ > MAX_COMPARISONS)
        return false;
    if (move_alike(a, b)) {
        for (int i = 0; i < a->operand_count; i++)
            if (meet(search, a->operands[i], b->operands[i]))
                return true;
        return false;
    }
    const Value *later = a->id > b->id ? a : b, *earlier = a->id > b->id ? b : a;
    bool is_stuck = later->kind != VALUE_RESHAPE && value_class(later) != CLASS_ELEMENTWISE;
    const Value *moved = is_stuck ? earlier : later, *other = is_stuck ? later : earlier;
    for (int i = 0; i < moved->operand_count; i++)
        if (follows_operand(search->sizes, moved, moved->operands[i]) &&
            meet(search, moved->operands[i], other))
            return true;
    return false;
}

bool are_alike_reductions(SizePool *sizes, const Value *a, const Value *b) {
    return meet(&(Search){sizes}, a, b);
}
