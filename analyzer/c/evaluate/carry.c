#include "analyzer/c/evaluate/carry.h"

#include "analyzer/c/evaluate/conflict.h"
#include "analyzer/c/evaluate/control.h"
#include "analyzer/c/evaluate/numbers.h"

typedef enum {
    CARRY_UNKNOWN,
    CARRY_COUNTER, /* first + stride * trip */
    CARRY_NUMBER,
    CARRY_TENSOR,
    CARRY_CONFLICT, /* a trip changes its type, so nothing may read it before writing it */
} CarryKind;

struct Carry {
    Object *object;
    int offset;
    CarryKind kind;
    Cell first, head, next;
    Cell clash; /* of a conflict: the value that did not suit */

    const Size *stride;
    Invariant invariant; /* it has a dtype only if the carry has a node */
    const Edge *node;
};

/* ---- Entering and leaving ----------------------------------------------------------------- */

static Cell new_conflict(const Carries *carries, const Carry *carry) {
    Cell cell = conflict_new(carries->machine, carries->site, carries->tree->kind, carry->object,
                             carry->offset, (Cell[]){carry->first, carry->clash});
    cell.conflict->is_carried = true;
    return cell;
}

static Cell carried_value(const Carry *carry, bool is_tensor) {
    return is_tensor ? tensor_cell(carry->node) : scalar_cell(carry->node);
}

static Cell head_value(Carries *carries, const Carry *carry) {
    Machine *machine = carries->machine;
    if (carry->node && carry->kind != CARRY_CONFLICT)
        return carried_value(carry, carry->kind == CARRY_TENSOR);
    if (carry->kind == CARRY_UNKNOWN)
        return carry->first;
    if (carry->kind == CARRY_CONFLICT) {
        Cell head = new_conflict(carries, carry);
        if (carry->first.kind == CELL_TENSOR)
            head.conflict->fallback = carry->first;
        return head;
    }
    const Size *progress = size_multiply(machine->sizes, carry->stride, carries->trip);
    Cell head = size_cell(size_add(machine->sizes, size_of_cell(machine, carry->first), progress));
    head.rank = carry->first.rank;
    return head;
}

static const Edge *node_for(const Carries *carries, const Carry *carry, Cell cell,
                            const Shape *shape) {
    Machine *machine = carries->machine;
    return incoming_node(&machine->builder, carries->site, incoming_of(machine, cell),
                         carry->invariant.known.dtype, shape);
}

void carries_enter(Carries *carries) {
    Machine *machine = carries->machine;
    for (int i = 0; i < carries->all.count; i++) {
        Carry *carry = carries->all.items[i];
        Cell first = carry->kind == CARRY_CONFLICT ? (Cell){CELL_UNSET} : carry->first;
        carry->node = carry->invariant.known.dtype
                          ? node_for(carries, carry, first, &carry->invariant.shape)
                          : NULL;
    }
    for (int i = 0; i < carries->all.count; i++) {
        Carry *carry = carries->all.items[i];
        if (carry->node)
            carry->node =
                carry_add(&machine->builder, carries->site, &carry->invariant, carry->node);
        carry->head = head_value(carries, carry);
        set_cell(machine, carry->object, carry->offset, carry->head);
    }
}

static bool has_next(const Carry *carry) {
    return carry->node && (is_number(carry->next) || carry->next.kind == CELL_TENSOR);
}

void carries_close(Carries *carries, const OpenLoop *loop) {
    Machine *machine = carries->machine;
    int count = carries->all.count;
    const Edge **nodes = NEW_ARRAY(machine->arena, const Edge *, count);
    const Edge **next = NEW_ARRAY(machine->arena, const Edge *, count);
    for (int i = 0; i < count; i++) {
        const Carry *carry = carries->all.items[i];
        nodes[i] = carry->node;
        next[i] = has_next(carry) ? node_for(carries, carry, carry->next, NULL) : NULL;
    }
    loop_close(&machine->builder, loop, nodes, next, count);
}

static Cell final_value(Carries *carries, const Carry *carry) {
    bool is_tensor = carry->next.kind == CELL_TENSOR;
    if (carry->next.kind == CELL_POISON)
        return POISON;
    if (carry->kind == CARRY_CONFLICT && !has_next(carry))
        return new_conflict(carries, carry);
    if (!is_tensor || !carry->node)
        return carry->kind == CARRY_CONFLICT ? carried_value(carry, false) : carry->head;
    return tensor_cell(carry_result(&carries->machine->builder, carry->node, carry->next.edge));
}

void carries_leave(Carries *carries, bool is_poisoned) {
    for (int i = 0; i < carries->all.count; i++) {
        const Carry *carry = carries->all.items[i];
        /* What the condition wrote is newer than what the last trip left. */
        if (is_poisoned || same_value(cell_at(carry->object, carry->offset), carry->head))
            set_cell(carries->machine, carry->object, carry->offset,
                     is_poisoned ? POISON : final_value(carries, carry));
    }
}

/* ---- Revising. Each of these returns whether it changed the guess. ------------------------ */

static bool counts_evenly(Carries *carries, Carry *carry) {
    Machine *machine = carries->machine;
    const Size *head = size_of_cell(machine, carry->head),
               *next = size_of_cell(machine, carry->next);
    const Type *type;
    (void)path_of(machine->arena, carry->object, carry->offset, &type);
    if (!head || !next || !type || type->kind != TYPE_INTEGER)
        return false;
    (void)size_pool_take_fault(machine->sizes);
    const Size *stride = size_subtract(machine->sizes, next, head);
    if (size_pool_take_fault(machine->sizes) || size_find_kind(stride, SYMBOL_TRIP) ||
        (carry->kind == CARRY_COUNTER && stride != carry->stride))
        return false;
    carry->stride = stride;
    return true;
}

static bool revise_number(Carries *carries, Carry *carry) {
    CarryKind old = carry->kind;
    if (old <= CARRY_COUNTER && counts_evenly(carries, carry)) {
        carry->kind = CARRY_COUNTER;
        return old != CARRY_COUNTER;
    }
    bool revised = old != CARRY_NUMBER;
    carry->kind = CARRY_NUMBER;
    const Cell values[] = {carry->first, carry->next};
    for (int i = 0; i < COUNT_OF(values); i++) {
        DType dtype = is_number(values[i]) ? scalar_dtype(values[i]) : DT_BOOL;
        revised |= dtype > carry->invariant.known.dtype;
        carry->invariant.known.dtype =
            dtype > carry->invariant.known.dtype ? dtype : carry->invariant.known.dtype;
        revised |=
            invariant_let_vary(&carry->invariant, number_of(carries->machine, values[i]).varies);
    }
    return revised;
}

static bool suits(const Machine *machine, const Carry *carry, const Edge *edge) {
    return invariant_admits(&machine->builder, &carry->invariant, edge);
}

static bool revise_tensor(Carries *carries, Carry *carry) {
    const Builder *builder = &carries->machine->builder;
    const Edge *next = carry->next.edge;
    bool is_new = carry->kind == CARRY_UNKNOWN;
    if (is_new) {
        carry->kind = CARRY_TENSOR;
        carry->invariant = carry->first.kind == CELL_TENSOR
                               ? invariant_on_entry(builder, carry->first.edge, next)
                               : invariant_of(builder, next);
    }
    return invariant_weaken(&carry->invariant, next) || is_new;
}

static bool depends_on_trip(const Shape *shape) {
    for (int i = 0; i < shape->rank; i++)
        if (size_find_kind(shape->sizes[i], SYMBOL_TRIP))
            return true;
    return false;
}

/* If a loop runs at least once, a cell that its body sets has a value afterwards, though it had no
 * suitable one before. */
static bool revise_exit(Carries *carries, Carry *carry) {
    Cell next = carry->next;
    if (!carries->runs_at_least_once || (next.kind != CELL_TENSOR && !is_number(next)))
        return false;
    DType old = carry->invariant.known.dtype;
    if (is_number(next)) {
        carry->invariant.known.dtype = scalar_dtype(next) == DT_F64 ? DT_F64 : DT_I64;
        carry->invariant.shape.rank = 0;
        return invariant_let_vary(&carry->invariant, number_of(carries->machine, next).varies) ||
               carry->invariant.known.dtype != old;
    }
    if (depends_on_trip(edge_shape(next.edge))) {
        carry->invariant.known.dtype = DT_NO_DTYPE;
        return old;
    }
    if (old && suits(carries->machine, carry, next.edge))
        return invariant_let_vary(&carry->invariant, next.edge->varies);
    carry->invariant = invariant_of(&carries->machine->builder, next.edge);
    carry->invariant.known.range = range_unknown();
    return true;
}

static bool can_carry(const Carry *carry) {
    Cell first = carry->first, next = carry->next;
    if (first.kind == CELL_UNSET && carry->object->may_be_set_later)
        return is_number(next) || next.kind == CELL_TENSOR;
    return (is_number(first) && is_number(next)) ||
           (first.kind == CELL_TENSOR && next.kind == CELL_TENSOR);
}

static bool was_changed(const Carry *carry) {
    return carry->next.kind != CELL_POISON && carry->first.kind != CELL_POISON &&
           !interchangeable(carry->head, carry->next);
}

static bool revise(Carries *carries, Carry *carry) {
    /* A supposed counter that this trip left unchanged is not one, so it is revised too. */
    if (!was_changed(carry) && (carry->kind != CARRY_COUNTER || !is_number(carry->next)))
        return false;
    if (carry->kind == CARRY_CONFLICT)
        return revise_exit(carries, carry);
    if (!can_carry(carry))
        return false;
    return is_number(carry->next) ? revise_number(carries, carry) : revise_tensor(carries, carry);
}

static bool find_conflict(Carries *carries, Carry *carry) {
    if (carry->kind == CARRY_CONFLICT || !was_changed(carry) ||
        (can_carry(carry) &&
         (is_number(carry->next) || suits(carries->machine, carry, carry->next.edge))))
        return false;
    carry->kind = CARRY_CONFLICT;
    carry->clash = carry->next;
    carry->invariant.known = (Edge){.range = range_unknown()};
    return true;
}

static void note_changes(Carries *carries, Changes trip) {
    Arena *arena = carries->machine->arena;
    for (int i = 0; i < carries->all.count; i++)
        carries->all.items[i]->next = carries->all.items[i]->head;
    for (int i = 0; i < trip.count; i++) {
        Change change = trip.items[i];
        const Cell *cell = &change.object->cells[change.offset];
        Carry *carry = map_get(&carries->by_cell, &cell, sizeof cell);
        if (!carry) {
            carry = NEW(arena, Carry);
            *carry = (Carry){change.object, change.offset, .first = *cell, .head = *cell,
                             .invariant.known.range = range_unknown()};
            map_put(&carries->by_cell, &cell, sizeof cell, carry);
            PUSH(arena, &carries->all, carry);
        }
        carry->next = change.value;
    }
}

bool carries_revise(Carries *carries, Changes trip) {
    note_changes(carries, trip);
    bool revised = false;
    for (int i = 0; i < carries->all.count; i++)
        revised |= revise(carries, carries->all.items[i]);
    /* A type that does not suit may only follow from a guess that has just been revised. */
    if (revised)
        return true;
    for (int i = 0; i < carries->all.count; i++)
        revised |= find_conflict(carries, carries->all.items[i]);
    return revised;
}
