/* One run on several ranks. Neither MPI nor NCCL checks that ranks agree, so no engine is called
 * before every member has said that it has come to the same collective. */
#include <inttypes.h>
#include <string.h>

#include "runtime/distributed/world.h"

/* ---- Sizes -------------------------------------------------------------------------------- */

/* Those that the collectives depend on: a name, its NUL and a value for each. */
static Bytes pack_sizes(Executable *executable) {
    const Symbols *symbols = &executable->symbols;
    Text text = {executable->temporary};
    for (int i = 0; i < size_symbol_count(symbols->pool); i++) {
        const Symbol *symbol = size_symbol_at(symbols->pool, i);
        if (symbol->kind == SYMBOL_TRIP ||
            !collective_schedule_mentions(&executable->world->schedule, symbol))
            continue;
        text_append(&text, symbol->name, strlen(symbol->name) + 1);
        text_append(&text, &symbols->values[i], sizeof symbols->values[i]);
    }
    return (Bytes){text_string(&text), text.length};
}

/* Puts another rank's sizes over this one's. Returns the first that differs, or NULL. */
static const Symbol *unpack_sizes(Bytes packed, Symbols *symbols) {
    const Symbol *first = NULL;
    for (size_t at = 0; at < packed.length; at += sizeof(int64_t)) {
        const Symbol *symbol = size_find_symbol(symbols->pool, packed.bytes + at);
        at += strlen(packed.bytes + at) + 1;
        int64_t value;
        memcpy(&value, packed.bytes + at, sizeof value);
        if (!symbol || symbols->values[symbol->index] == value)
            continue;
        symbols->values[symbol->index] = value;
        first = first ? first : symbol;
    }
    return first;
}

static Symbols copy_sizes(Executable *executable) {
    Symbols copy = symbols_new(executable->temporary, executable->symbols.pool);
    symbols_copy(&copy, &executable->symbols);
    return copy;
}

/* The next collective that `rank` is in too. */
static Purpose next_shared_collective(const Executable *executable, Arena *arena,
                                      ScheduleCursor *cursor, int rank) {
    const Node *node = schedule_cursor_next(cursor);
    while (node && !collective_includes(node, rank))
        node = schedule_cursor_next(cursor);
    if (!node)
        return (Purpose){"no more collectives"};
    return (Purpose){collective_string(arena, executable->plan->graph, node, cursor->symbols),
                     collective_place(arena, node)};
}

static const char *purpose_string(Arena *arena, Purpose purpose) {
    return purpose.where ? arena_format(arena, "%s at %s", purpose.what, purpose.where)
                         : purpose.what;
}

/* With equal sizes, the two ranks' collectives would match. So this rank's graph, under the other's
 * sizes, shows what the other is about to do. */
static Status compare_sizes(Executable *executable, int other, Bytes packed, Error *error) {
    World *world = executable->world;
    int rank = world->ranks->rank;
    Symbols sizes[2] = {copy_sizes(executable), copy_sizes(executable)};
    const Symbol *symbol = unpack_sizes(packed, &sizes[1]);
    if (!symbol)
        return DTYPEC_OK;
    ScheduleCursor own = {&world->schedule, sizes[0].values},
                   theirs = {&world->schedule, sizes[1].values};
    for (Arena *scratch = arena_child(executable->temporary);; arena_free(scratch)) {
        Purpose next = next_shared_collective(executable, scratch, &own, other);
        Purpose their_next = next_shared_collective(executable, scratch, &theirs, other);
        if (own.gave_up || theirs.gave_up)
            return DTYPEC_OK;
        if (strcmp(next.what, their_next.what) != 0) {
            const char *subject =
                arena_format(scratch, "the size \"%s\" (%" PRId64 " and %" PRId64 ")", symbol->name,
                             sizes[rank > other].values[symbol->index],
                             sizes[rank < other].values[symbol->index]);
            return ranks_disagree(world->ranks, subject, rank, purpose_string(scratch, next), other,
                                  purpose_string(scratch, their_next), error);
        }
        if (own.next == world->schedule.count && theirs.next == world->schedule.count)
            return DTYPEC_OK;
    }
}

Status world_begin_run(Executable *executable, Error *error) {
    World *world = executable->world;
    if (!world)
        return DTYPEC_OK;
    if (world->has_corrupt_state)
        return FAIL(error, DTYPEC_BAD_INPUT,
                    "a run that failed has written over some states: start a new session");
    Ranks *ranks = world->ranks;
    Bytes own = pack_sizes(executable);
    const Bytes *all;
    TRY(ranks_share(ranks, executable->temporary, "a run to start", own, &all, error));
    if (all[ranks->rank].bytes != own.bytes) {
        for (int other = 0; other < ranks->count; other++)
            TRY(compare_sizes(executable, other, all[other], error));
        TRY(ranks_meet(ranks, ranks_everyone(ranks), (Purpose){"sizes that agree"}, error));
    }
    world->is_under_way = true;
    return DTYPEC_OK;
}

Status world_end_run(Executable *executable, Status status, bool waits, Error *error) {
    World *world = executable->world;
    if (!world)
        return status;
    if (!status && waits)
        status = executable->backend->finish(executable->backend, error);
    status = world_conclude(executable, status, error);
    /* Before the first run that succeeds, states are zeroed again. */
    world->has_corrupt_state |=
        status && world->is_under_way && world->overwrites_state && executable->runs;
    world->is_under_way = false;
    return status;
}

/* ---- Collectives -------------------------------------------------------------------------- */

static Status meet_at(Executable *executable, const Node *node, Members members, Error *error) {
    /* Not in `temporary`, which a long loop would fill. */
    Arena *scratch = executable->world->scratch;
    arena_free(scratch);
    Purpose purpose = {
        collective_string(scratch, executable->plan->graph, node, executable->symbols.values),
        collective_place(scratch, node)};
    return ranks_meet(executable->world->ranks, members, purpose, error);
}

static Status prepare_transfer(Executable *executable, const Value *value, Members members,
                               Transfer *transfer, Error *error) {
    const Node *node = value->node;
    size_t bytes;
    TRY(buffer_reserve(executable, value->buffer, &bytes, error));
    bool has_a_part_from_each = node->op == OP_ALL_GATHER || node->op == OP_ALL_TO_ALL;
    *transfer = (Transfer){
        node->op,
        value->dtype,
        node->attributes.reduction == DT_MEAN ? DT_SUM : node->attributes.reduction,
        .is_root = node->attributes.root == executable->world->ranks->rank,
        .count =
            (int64_t)bytes / dtype_bytes(value->dtype) / (has_a_part_from_each ? members.count : 1),
        .from = buffer_address(executable, value->operands[0]->buffer),
        .to = buffer_address(executable, value->buffer),
    };
    for (int i = 0; i < members.count; i++)
        transfer->root += members.ranks[i] < node->attributes.root;
    int64_t most = executable->world->engine->max_elements;
    if (transfer->count > most)
        return FAIL(error, DTYPEC_UNSUPPORTED,
                    "%s moves %" PRId64 " elements from one rank to another, and the limit is "
                    "%" PRId64,
                    node_label(executable->temporary, node), transfer->count, most);
    return DTYPEC_OK;
}

Status world_run_collective(Executable *executable, const Value *value, Error *error) {
    World *world = executable->world;
    if (value->kind == VALUE_BARRIER) {
        TRY(executable->backend->finish(executable->backend, error));
        return meet_at(executable, value->node, ranks_everyone(world->ranks), error);
    }
    const RankGroup *group = world->group_of[value->node->id];
    Transfer transfer;
    TRY(prepare_transfer(executable, value, group->members, &transfer, error));
    TRY(meet_at(executable, value->node, group->members, error));
    if (!transfer.count)
        return DTYPEC_OK;
    /* The others may be inside the engine, where no note reaches them. */
    Status status = world->engine->transfer(world->engine, group->handle, &transfer, error);
    if (status)
        error_prefix(error, "%s on rank %d: ", node_label(executable->temporary, value->node),
                     world->ranks->rank);
    world->ranks->is_lost |= status != DTYPEC_OK;
    return status;
}
