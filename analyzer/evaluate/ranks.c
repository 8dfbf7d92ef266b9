#include "analyzer/evaluate/ranks.h"

#include "analyzer/evaluate/numbers.h"

Cell rank_value(Machine *machine, const Site *site) {
    Run *run = machine->run;
    /* A graph that is kept must have its own rank's numbers in it. */
    if (run->options->keep_graphs)
        run->peers.count = 1;
    Cell value = integer_cell(run->peers.items[0]);
    if (run->peers.count > 1) {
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

static const Size *on_rank(Machine *machine, const Size *size, int rank) {
    return size_substitute(machine->sizes, size, machine->rank,
                           size_constant(machine->sizes, rank));
}

const Size *pin_size(Machine *machine, const Size *size) {
    if (!mentions_rank(machine, size))
        return size;
    const Size *pinned = map_get(&machine->pinned, &size, sizeof size);
    if (pinned)
        return pinned;
    Ranks *peers = &machine->run->peers;
    pinned = on_rank(machine, size, peers->items[0]);
    int kept = 1;
    for (int i = 1; i < peers->count; i++)
        if (on_rank(machine, size, peers->items[i]) == pinned)
            peers->items[kept++] = peers->items[i];
    peers->count = kept;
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

const Site *per_rank_site(const Machine *machine, const Size *size) {
    const Symbol *symbol = size_find_kind(size, SYMBOL_PER_RANK);
    return symbol ? map_get_string(&machine->per_rank_sites, symbol->name) : NULL;
}

/* A formula in which the rank was put is compared with the other ranks' later, and may agree. */
const Site *disagreement_on(const Machine *machine, Cell condition) {
    if (condition.kind == CELL_SIZE)
        return per_rank_site(machine, condition.size);
    return condition.kind == CELL_SCALAR ? condition.edge->varies : NULL;
}

int record_event(Machine *machine, Event event) {
    Arena *arena = machine->run->findings->arena;
    Trace *trace = machine->run->trace;
    const Site **sites[] = {&event.site, &event.cause, &event.uneven, &event.origin};
    for (int i = 0; i < COUNT_OF(sites); i++)
        *sites[i] = site_copy(arena, *sites[i]);
    PUSH(arena, &trace->events, event);
    return trace->events.count - 1;
}
