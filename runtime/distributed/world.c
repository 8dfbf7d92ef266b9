#include "runtime/distributed/world.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/model.h"

static bool are_equal(Bytes a, Bytes b) {
    return a.length == b.length && (!a.length || !memcmp(a.bytes, b.bytes, a.length));
}

static Bytes bytes_of(const Text *text) {
    return (Bytes){text_string(text), text->length};
}

static Status share_string(Executable *executable, const char *what, const char *own,
                           const Bytes **all, Error *error) {
    return ranks_share(executable->world->ranks, executable->temporary, what,
                       (Bytes){own, strlen(own) + 1}, all, error);
}

/* ---- The schedule ------------------------------------------------------------------------- */

/* The collectives of every rank's graph, as this rank's model has them. The analyzer has shown
 * that they meet, so ranks need only have the same list. */
typedef struct {
    Text lines;      /* one for each collective; an empty one ends a graph */
    Strings details; /* by line: the same, with its place in the source */
} Listing;

static void list_graph(Listing *listing, Arena *scratch, const Graph *graph) {
    Arena *arena = listing->lines.arena;
    CollectiveSchedule schedule = collective_schedule_of(scratch, graph);
    const char *owner = graph->rank ? arena_format(arena, " for rank %d", graph->rank) : "";
    for (int i = 0; i < schedule.count; i++) {
        if (!is_collective(schedule.items[i].node))
            continue;
        const char *line = collective_schedule_item_string(scratch, graph, &schedule, i);
        const char *place = collective_place(scratch, schedule.items[i].node);
        text_format(&listing->lines, "%s\n", line);
        PUSH(arena, &listing->details,
             arena_format(arena, "%s%s%s%s", line, place ? " at " : "", place ? place : "", owner));
    }
    text_put(&listing->lines, "\n");
    PUSH(arena, &listing->details, arena_format(arena, "no more collectives%s", owner));
}

static Status list_model(Arena *arena, const dtypec_model *model, int rank_count, Listing *listing,
                         Error *error) {
    Arena *scratch = arena_child(arena);
    *listing = (Listing){{arena}};
    Graph *graph = NULL;
    for (int rank = 0; rank < rank_count; rank++) {
        if (!graph || model->ranks.count > 1) {
            arena_free(scratch);
            TRY(dtg_decode(scratch, model->ranks.items[rank].encoded, &graph, error));
        }
        list_graph(listing, scratch, graph);
    }
    return DTYPEC_OK;
}

static int first_line_to_differ(Bytes a, Bytes b) {
    int line = 0;
    for (size_t i = 0; i < a.length && i < b.length && a.bytes[i] == b.bytes[i]; i++)
        line += a.bytes[i] == '\n';
    return line;
}

static Status compare_schedules(Executable *executable, const dtypec_model *model, Error *error) {
    Ranks *ranks = executable->world->ranks;
    Listing listing;
    const Bytes *all;
    TRY(list_model(executable->temporary, model, ranks->count, &listing, error));
    TRY(ranks_share(ranks, executable->temporary, "a schedule to compare", bytes_of(&listing.lines),
                    &all, error));
    int other = 1;
    while (other < ranks->count && are_equal(all[0], all[other]))
        other++;
    if (other == ranks->count)
        return DTYPEC_OK;

    int line = first_line_to_differ(all[0], all[other]);
    const char *own = line < listing.details.count ? listing.details.items[line] : "nothing";
    TRY(share_string(executable, "a collective to compare", own, &all, error));
    return ranks_disagree(ranks, "the model's collectives", 0, all[0].bytes, other,
                          all[other].bytes, error);
}

/* A graph that never asks about ranks can run on any number of them, each with its own inputs. */
static Status check_world_size(Executable *executable, const dtypec_model *model, Error *error) {
    int count = executable->world->ranks->count;
    if (model->world_size == count || (model->world_size == 1 && !model->has_collectives))
        return DTYPEC_OK;
    return FAIL(error, DTYPEC_BAD_INPUT, "the model is for %d rank%s, but there %s %d",
                model->world_size, model->world_size == 1 ? "" : "s", count == 1 ? "is" : "are",
                count);
}

/* ---- Devices ------------------------------------------------------------------------------ */

/* Counts the ranks on this host that see the same `resource`, and finds this one's index among
 * them. */
static Status count_sharers(Executable *executable, const char *what, Bytes resource, int *place,
                            int *count, Error *error) {
    Ranks *ranks = executable->world->ranks;
    char host[256] = "";
    (void)gethostname(host, sizeof host - 1);
    Text own = {executable->temporary};
    text_append(&own, host, strlen(host) + 1);
    text_append(&own, resource.bytes, resource.length);
    const Bytes *all;
    TRY(ranks_share(ranks, executable->temporary, what, bytes_of(&own), &all, error));
    *place = *count = 0;
    for (int rank = 0; rank < ranks->count; rank++) {
        bool is_sharer = are_equal(all[rank], bytes_of(&own));
        *place += is_sharer && rank < ranks->rank;
        *count += is_sharer;
    }
    return DTYPEC_OK;
}

static Status divide_host(Executable *executable, dtypec_options *options, Error *error) {
    int place, count;
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    Bytes gpus = {visible ? visible : "", visible ? strlen(visible) : 0};
    TRY(count_sharers(executable, "GPUs to divide", gpus, &place, &count, error));
    if (options->gpu == DTYPEC_GPU_BY_RANK)
        options->gpu = place;

    cpu_set_t cores = {0};
    (void)sched_getaffinity(0, sizeof cores, &cores);
    Bytes mask = {(const char *)&cores, sizeof cores};
    TRY(count_sharers(executable, "cores to divide", mask, &place, &count, error));
    if (!options->threads && count > 1)
        options->threads = CPU_COUNT(&cores) > count ? CPU_COUNT(&cores) / count : 1;
    return DTYPEC_OK;
}

static Status share_devices(Executable *executable, int *odd_one, const Bytes **all, Error *error) {
    const char *own = executable->backend->target.cuda ? "a GPU" : "the CPU";
    TRY(share_string(executable, "a device to compare", own, all, error));
    *odd_one = executable->world->ranks->count - 1;
    while (*odd_one && are_equal((*all)[0], (*all)[*odd_one]))
        --*odd_one;
    return DTYPEC_OK;
}

Status world_agree_on_device(Executable *executable, const dtypec_options *options, Error *error) {
    if (!executable->world)
        return DTYPEC_OK;
    int other;
    const Bytes *all;
    TRY(share_devices(executable, &other, &all, error));
    if (!other)
        return DTYPEC_OK;
    if (options->device == DTYPEC_DEVICE_AUTO && executable->backend->target.cuda)
        TRY(cpu_open(&executable->arena, options->threads, &executable->backend, error));
    TRY(share_devices(executable, &other, &all, error));
    return other ? ranks_disagree(executable->world->ranks, "the device", 0, all[0].bytes, other,
                                  all[other].bytes, error)
                 : DTYPEC_OK;
}

/* ---- Joining ------------------------------------------------------------------------------ */

Status world_join(Executable *executable, const dtypec_model *model, dtypec_options *options,
                  Error *error) {
    if (!options->communicator && model->world_size > 1)
        return FAIL(error, DTYPEC_BAD_INPUT,
                    "the model is for %d ranks: run it under mpirun -n %d or on a communicator, "
                    "or build it with --world-size 1",
                    model->world_size, model->world_size);
    if (!options->communicator) {
        options->gpu = options->gpu == DTYPEC_GPU_BY_RANK ? 0 : options->gpu;
        return DTYPEC_OK;
    }
    World *world = NEW(&executable->arena, World);
    world->scratch = arena_child(&executable->arena);
    TRY(ranks_open(&executable->arena, options->communicator, options->timeout_seconds,
                   &world->ranks, error));
    executable->world = world;
    Purpose start = {"a session of dtypec " DTYPEC_VERSION " to start"};
    TRY(ranks_meet(world->ranks, ranks_everyone(world->ranks), start, error));
    TRY(check_world_size(executable, model, error));
    TRY(compare_schedules(executable, model, error));
    return divide_host(executable, options, error);
}

int world_rank(const Executable *executable) {
    return executable->world ? executable->world->ranks->rank : 0;
}

/* ---- Groups ------------------------------------------------------------------------------- */

static Status find_group(Executable *executable, Map *known, const Node *node, Error *error) {
    World *world = executable->world;
    if (!collective_includes(node, world->ranks->rank))
        return FAIL(error, DTYPEC_BAD_MODEL, "%s is for a group that this rank is not in",
                    node_label(executable->temporary, node));
    int *ranks = NEW_ARRAY(executable->temporary, int, world->ranks->count), count = 0;
    for (int rank = 0; rank < world->ranks->count; rank++)
        if (collective_includes(node, rank))
            ranks[count++] = rank;
    size_t bytes = (size_t)count * sizeof *ranks;
    RankGroup *group = map_get(known, ranks, bytes);
    if (!group) {
        group = NEW(&executable->arena, RankGroup);
        group->members = (Members){arena_copy(&executable->arena, ranks, bytes), count};
        map_put(known, ranks, bytes, group);
        PUSH(&executable->arena, &world->groups, group);
    }
    world->group_of[node->id] = group;
    return DTYPEC_OK;
}

static int compare_groups(const void *left, const void *right) {
    Members a = (*(RankGroup *const *)left)->members, b = (*(RankGroup *const *)right)->members;
    return a.count != b.count ? a.count - b.count
                              : memcmp(a.ranks, b.ranks, (size_t)a.count * sizeof *a.ranks);
}

static Status join_groups(Executable *executable, Error *error) {
    World *world = executable->world;
    if (executable->backend->target.cuda)
        TRY(nccl_engine_open(&executable->arena, world->ranks, executable->backend->stream,
                             &world->engine, error));
    else
        TRY(mpi_engine_open(&executable->arena, world->ranks, &world->engine, error));
    qsort(world->groups.items, (size_t)world->groups.count, sizeof(RankGroup *), compare_groups);
    for (int i = 0; i < world->groups.count; i++) {
        RankGroup *group = world->groups.items[i];
        TRY(world->engine->join(world->engine, group->members, &group->handle, error));
    }
    return DTYPEC_OK;
}

Status world_connect(Executable *executable, Error *error) {
    World *world = executable->world;
    if (!world)
        return DTYPEC_OK;
    const Plan *plan = executable->plan;
    world->schedule = collective_schedule_of(&executable->arena, plan->graph);
    world->group_of = NEW_ARRAY(&executable->arena, RankGroup *, plan->graph->nodes.count);
    Map known = {executable->temporary};
    for (int id = 0; id < plan->program->values.count; id++) {
        const Value *value = plan->program->values.items[id];
        world->overwrites_state |= value->stored && value->overwrites;
        if (value->kind == VALUE_COLLECTIVE)
            TRY(find_group(executable, &known, value->node, error));
    }
    return world->groups.count ? join_groups(executable, error) : DTYPEC_OK;
}

/* ---- Leaving ------------------------------------------------------------------------------ */

Status world_conclude(Executable *executable, Status status, Error *error) {
    World *world = executable->world;
    if (!world)
        return status;
    status = ranks_conclude(world->ranks, status, error);
    world->is_broken |= status == DTYPEC_BACKEND_ERROR;
    return status;
}

void world_disconnect(Executable *executable) {
    World *world = executable->world;
    for (int i = 0; world && i < world->groups.count; i++)
        if (world->groups.items[i]->handle)
            world->engine->leave(world->engine, world->groups.items[i]->handle, world->is_broken);
}
