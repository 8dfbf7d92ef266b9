#include "analyzer/c/evaluate/ranks.h"

#include "analyzer/c/evaluate/numbers.h"

static Ranks peers_of(const Run *run) {
    return run->partition->classes[run->leader];
}

Cell rank_value(Machine *machine, const Site *site) {
    Run *run = machine->run;
    /* A graph that is kept must have its own rank's numbers in it. */
    if (run->options->keep_graphs)
        partition_isolate(run->partition, run->leader);
    Cell value = integer_cell(run->leader);
    if (peers_of(run).count > 1) {
        machine->rank = size_declare(machine->sizes, "dt_rank()", SYMBOL_DIM,
                                     (SizeRange){0, run->world_size - 1});
        value = size_cell(size_of_symbol(machine->sizes, machine->rank));
    }
    value.rank = site;
    return value;
}

bool mentions_rank(const Machine *machine, const Size *size) {
    return machine->rank && size_mentions(size, machine->rank);
}

static const void *on_rank(void *context, const void *size, int rank) {
    Machine *machine = context;
    return size_substitute(machine->sizes, size, machine->rank,
                           size_constant(machine->sizes, rank));
}

const Size *pin_size(Machine *machine, const Size *size) {
    if (!mentions_rank(machine, size))
        return size;
    const Size *pinned = map_get(&machine->pinned, &size, sizeof size);
    if (pinned)
        return pinned;
    const Run *run = machine->run;
    pinned = on_rank(machine, size, run->leader);
    partition_refine(run->partition, run->leader, size, on_rank, machine);
    (void)size_pool_take_fault(machine->sizes);
    map_put(&machine->pinned, &size, sizeof size, (void *)pinned);
    return pinned;
}

Cell pin(Machine *machine, Cell cell) {
    if (cell.rank)
        machine->rank_cause = cell.rank;
    if (cell.kind != CELL_SIZE)
        return cell;
    Cell pinned = size_cell(pin_size(machine, cell.size));
    pinned.rank = cell.rank;
    return pinned;
}

GroupFormula *group_of_peers(Machine *machine, const Tree *tree, const Size *const *members,
                             int count, const Size *root) {
    const Run *run = machine->run;
    GroupFormula *formula =
        group_formula(run->groups, machine->sizes, machine->rank, members, count, root);
    if (!formula || map_get(&machine->valid_groups, &formula, sizeof formula))
        return formula;

    /* Separate runs take no longer, and the limit on a graph's steps bounds them. */
    Ranks peers = peers_of(run);
    if ((int64_t)peers.count * group_formula_cost(formula) > MAX_STEPS)
        return NULL;
    for (int i = 0; i < (group_formula_cost(formula) ? peers.count : 1); i++) {
        if (!group_on_rank(formula, peers.items[i]))
            return NULL;
        spend(machine, tree, 0); /* the groups count toward the limit on memory */
    }
    map_put(&machine->valid_groups, &formula, sizeof formula, formula);
    return formula;
}

/* A pinned formula does not count. It is compared with the other ranks' later, and may agree. */
const Site *disagreement_on(const Machine *machine, Cell condition) {
    if (condition.kind == CELL_SIZE)
        return per_rank_site(&machine->builder, condition.size);
    return condition.kind == CELL_SCALAR ? condition.edge->varies : NULL;
}

Condition condition_of(Machine *machine, const Tree *tree, Cell cell) {
    return (Condition){scalar_edge(machine, tree, cell, DT_BOOL),
                       cell.kind == CELL_SIZE ? cell.size : NULL, disagreement_on(machine, cell)};
}
