#include "analyzer/c/evaluate/carry.h"

#include "analyzer/c/evaluate/conflict.h"
#include "analyzer/c/evaluate/control.h"
#include "analyzer/c/evaluate/numbers.h"
#include "analyzer/typing/lineage.h"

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
    Edge known; /* the dtype of its node, if it has one, and what holds on every trip */
    Shape shape;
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
            head.conflict->stand_in = carry->first;
        return head;
    }
    const Size *progress = size_multiply(machine->sizes, carry->stride, carries->trip);
    Cell head = size_cell(size_add(machine->sizes, size_of_cell(machine, carry->first), progress));
    head.rank = carry->first.rank;
    return head;
}

void carries_enter(Carries *carries) {
    Machine *machine = carries->machine;
    for (int i = 0; i < carries->all.count; i++) {
        Carry *carry = carries->all.items[i];
        Cell first = carry->kind == CARRY_CONFLICT ? (Cell){CELL_UNSET} : carry->first;
        carry->node = carry->known.dtype ? node_for(machine, carries->tree, first,
                                                    carry->known.dtype, &carry->shape)
                                         : NULL;
    }
    for (int i = 0; i < carries->all.count; i++) {
        Carry *carry = carries->all.items[i];
        if (carry->node) {
            Edge *edge = ADD_NODE(&machine->builder, carries->site, OP_CARRY, carry->known.dtype,
                                  carry->node);
            Wire *wire = edge->wire;
            *edge = carry->known;
            edge->wire = wire;
            edge->accumulator = edge->lineage.widening ? ACCUMULATOR_NONE : ACCUMULATOR_DECLARED;
            carry->node = edge;
        }
        carry->head = head_value(carries, carry);
        set_cell(machine, carry->object, carry->offset, carry->head);
    }
}

static bool has_next(const Carry *carry) {
    return carry->node && (is_number(carry->next) || carry->next.kind == CELL_TENSOR);
}

void carries_close(Carries *carries) {
    Machine *machine = carries->machine;
    const Edge **values = NEW_ARRAY(machine->arena, const Edge *, carries->all.count);
    for (int i = 0; i < carries->all.count; i++) {
        const Carry *carry = carries->all.items[i];
        if (has_next(carry))
            values[i] = node_for(machine, carries->tree, carry->next, carry->known.dtype, NULL);
    }
    for (int i = 0; i < carries->all.count; i++)
        if (values[i])
            (void)ADD_NODE(&machine->builder, carries->site, OP_NEXT, DT_NO_DTYPE,
                           carries->all.items[i]->node, values[i]);
}

static Cell final_value(Carries *carries, const Carry *carry) {
    bool is_tensor = carry->next.kind == CELL_TENSOR;
    if (carry->next.kind == CELL_POISON)
        return POISON;
    if (carry->kind == CARRY_CONFLICT && !has_next(carry))
        return new_conflict(carries, carry);
    if (!is_tensor || !carry->node)
        return carry->kind == CARRY_CONFLICT ? carried_value(carry, false) : carry->head;
    Edge *edge = builder_alias(&carries->machine->builder, carry->node);
    edge->lineage = lineage_join(edge->lineage, carry->next.edge->lineage);
    /* A trip widens nothing that was as wide on entry. f64 is suspect even so. */
    if (edge->dtype != DT_F64)
        edge->lineage.widening = carry->node->lineage.widening;
    return tensor_cell(edge);
}

void carries_leave(Carries *carries, bool is_blind) {
    for (int i = 0; i < carries->all.count; i++) {
        const Carry *carry = carries->all.items[i];
        /* What the condition wrote is newer than what the last trip left. */
        if (is_blind || same_value(cell_at(carry->object, carry->offset), carry->head))
            set_cell(carries->machine, carry->object, carry->offset,
                     is_blind ? POISON : final_value(carries, carry));
    }
}

/* ---- Revising. Each of these returns whether it changed the guess. ------------------------ */

static bool learn_variation(Carry *carry, const Site *varies) {
    bool is_new = varies && !carry->known.varies;
    carry->known.varies = is_new ? varies : carry->known.varies;
    return is_new;
}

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
        revised |= dtype > carry->known.dtype;
        carry->known.dtype = dtype > carry->known.dtype ? dtype : carry->known.dtype;
        revised |= learn_variation(carry, number_of(carries->machine, values[i]).varies);
    }
    return revised;
}

static void take_type(const Machine *machine, Carry *carry, const Edge *edge) {
    carry->known = (Edge){.weak = edge->wire ? edge->weak : edge->dtype != DT_BOOL,
                          .dtype = dtype_at_join(machine, edge),
                          .lineage = edge->lineage,
                          .range = edge->range,
                          .varies = edge->varies};
    dt_rules rules = machine->builder.rules;
    carry->known.weak &= rules == DT_JAX || rules == DT_JAX_X64;
    carry->shape = *edge_shape(edge);
}

static bool suits(const Machine *machine, const Carry *carry, const Edge *edge) {
    return dtype_at_join(machine, edge) == carry->known.dtype &&
           shapes_may_agree(machine->sizes, &carry->shape, edge_shape(edge));
}

/* As in JAX, a literal or weak tensor that enters a loop takes the dtype that a trip gives it. */
static bool yields(const Carry *carry, const Edge *next) {
    const Edge *first = carry->first.kind == CELL_TENSOR ? carry->first.edge : NULL;
    return first && (!first->wire || first->weak) && next->wire &&
           (dtype_is_float(next->dtype) || dtype_is_complex(next->dtype) ||
            (dtype_is_integer(next->dtype) && !dtype_is_float(first->dtype)));
}

static bool revise_tensor(Carries *carries, Carry *carry) {
    const Edge *next = carry->next.edge;
    Edge *known = &carry->known;
    bool revised = carry->kind == CARRY_UNKNOWN;
    if (revised) {
        carry->kind = CARRY_TENSOR;
        take_type(carries->machine, carry,
                  carry->first.kind == CELL_TENSOR ? carry->first.edge : next);
        if (yields(carry, next) && next->dtype != known->dtype) {
            known->dtype = next->dtype;
            known->lineage = next->lineage;
        }
    }
    if (known->weak && next->wire && !next->weak && next->dtype == known->dtype) {
        known->weak = false;
        revised = true;
    }
    if (!range_within(next->range, known->range)) {
        known->range = range_unknown();
        revised = true;
    }
    return learn_variation(carry, next->varies) || revised;
}

static bool depends_on_trip(const Shape *shape) {
    for (int i = 0; i < shape->rank; i++)
        if (size_find_kind(shape->sizes[i], SYMBOL_TRIP))
            return true;
    return false;
}

/* A loop that is sure to run can carry out what only its trips have set. */
static bool revise_exit(Carries *carries, Carry *carry) {
    Cell next = carry->next;
    if (!carries->runs_at_least_once || (next.kind != CELL_TENSOR && !is_number(next)))
        return false;
    DType old = carry->known.dtype;
    if (is_number(next)) {
        carry->known.dtype = scalar_dtype(next) == DT_F64 ? DT_F64 : DT_I64;
        carry->shape.rank = 0;
        return learn_variation(carry, number_of(carries->machine, next).varies) ||
               carry->known.dtype != old;
    }
    if (depends_on_trip(edge_shape(next.edge))) {
        carry->known.dtype = DT_NO_DTYPE;
        return old;
    }
    if (old && suits(carries->machine, carry, next.edge))
        return learn_variation(carry, next.edge->varies);
    take_type(carries->machine, carry, next.edge);
    carry->known.range = range_unknown();
    return true;
}

static bool can_carry(const Carry *carry) {
    Cell first = carry->first, next = carry->next;
    if (first.kind == CELL_UNSET && carry->object->may_wait)
        return is_number(next) || next.kind == CELL_TENSOR;
    return (is_number(first) && is_number(next)) ||
           (first.kind == CELL_TENSOR && next.kind == CELL_TENSOR);
}

static bool has_news(const Carry *carry) {
    return carry->next.kind != CELL_POISON && carry->first.kind != CELL_POISON &&
           !interchangeable(carry->head, carry->next);
}

static bool revise(Carries *carries, Carry *carry) {
    /* A counter that a trip leaves as it is has only seemed to count. */
    if (!has_news(carry) && (carry->kind != CARRY_COUNTER || !is_number(carry->next)))
        return false;
    if (carry->kind == CARRY_CONFLICT)
        return revise_exit(carries, carry);
    if (!can_carry(carry))
        return false;
    return is_number(carry->next) ? revise_number(carries, carry) : revise_tensor(carries, carry);
}

static bool find_conflict(Carries *carries, Carry *carry) {
    if (carry->kind == CARRY_CONFLICT || !has_news(carry) ||
        (can_carry(carry) &&
         (is_number(carry->next) || suits(carries->machine, carry, carry->next.edge))))
        return false;
    carry->kind = CARRY_CONFLICT;
    carry->clash = carry->next;
    carry->known = (Edge){.range = range_unknown()};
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
                             .known.range = range_unknown()};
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
