#include "analyzer/ranks/messages.h"

#include <string.h>

#include "analyzer/ranks/record.h"

enum { ANY_RANK = -1 };

/* ---- Recording ---------------------------------------------------------------------------- */

enum { TENSOR, PEER, GROUP, TAG, IS_ASYNC, IS_SIZE_GUESSED };

static const Parameter parameters[] = {
    [TENSOR] = {"x", PARAMETER_TENSOR},
    [PEER] = {"peer", PARAMETER_INT},
    [GROUP] = {"group", PARAMETER_INTS},
    [TAG] = {"tag", PARAMETER_INT},
    [IS_ASYNC] = {"is_async", PARAMETER_BOOL},
    [IS_SIZE_GUESSED] = {"is_size_guessed", PARAMETER_BOOL},
};

/* NULL, after a finding, unless the call names a group and one of its members. */
static GroupFormula *checked_group(OpCall *call, EventKind kind) {
    Builder *builder = call->builder;
    int64_t peer = call->arguments[PEER].integer;
    GroupFormula *formula =
        group_of_ranks(builder->groups, builder->sizes, call->arguments[GROUP].ints, NO_ROOT);
    const Group *group = group_on_rank(formula, 0);
    bool is_member =
        group && peer >= 0 && peer < builder->groups->world_size && group_has(group, peer);
    if (!group)
        op_call_reject(call, CODE_BAD_ARGUMENT, "needs a group of distinct ranks");
    else if (!is_member && (kind == EVENT_SEND || peer != ANY_RANK))
        op_call_reject(call, CODE_BAD_ARGUMENT, "needs a peer in its group, not %d", (int)peer);
    else if (builder->open_brackets)
        op_call_reject(call, CODE_BAD_ARGUMENT, "cannot be in a run-time branch or loop");
    return call->failed ? NULL : formula;
}

static void record_message(OpCall *call, EventKind kind) {
    Builder *builder = call->builder;
    const OpArgument *arguments = call->arguments;
    GroupFormula *group = call->failed ? NULL : checked_group(call, kind);
    if (!group) {
        builder->trace->incomplete = true;
        return;
    }
    const Edge *x = arguments[TENSOR].tensor.edge;
    Event event = {kind,
                   call->site,
                   .dtype = settled_dtype(builder, x),
                   .group = group,
                   .peer = (int)arguments[PEER].integer,
                   .tag = (int)arguments[TAG].integer,
                   .is_async = arguments[IS_ASYNC].integer,
                   .is_size_guessed = arguments[IS_SIZE_GUESSED].integer};
    describe_operand(builder, x, &event);
    (void)record_event(builder, event);
}

static void record_send(OpCall *call) {
    record_message(call, EVENT_SEND);
}

static void record_recv(OpCall *call) {
    record_message(call, EVENT_RECV);
}

bool message_function_find(const char *name, ModelFunction *function) {
    static const ModelFunction functions[] = {
        {"send", COUNT_OF(parameters), parameters, 0, record_send},
        {"recv", COUNT_OF(parameters), parameters, 0, record_recv},
    };
    for (int i = 0; i < COUNT_OF(functions); i++) {
        if (strcmp(functions[i].name, name) == 0) {
            *function = functions[i];
            return true;
        }
    }
    return false;
}

bool trace_has_messages(const Trace *trace) {
    for (int i = 0; i < trace->events.count; i++)
        if (event_is_message(&trace->events.items[i]))
            return true;
    return false;
}

/* ---- Playing the ranks -------------------------------------------------------------------- */

typedef struct {
    const Event *event;
    int rank;
} Message;

typedef ARRAY(Message) Messages;

typedef struct {
    int next;          /* among its events */
    int depth;         /* of run-time branches and loops, whose collectives are passed over */
    int64_t passes_at; /* the count of arrivals that ends its wait in a collective, or 0 */
    Messages sent;     /* to this rank, and not yet received */
    Messages wanted;   /* its own recvs that have no send yet */
    bool is_blocked;   /* in the last of those */
} Player;

typedef struct {
    Findings *findings;
    Arena *arena;
    SizePool *sizes;
    Groups *groups;
    const Trace *const *traces;
    Player *players;
    Map arrivals; /* by Group: how many times any member has reached a collective of it */
} Play;

static const char *type_of(const Play *play, const Event *event) {
    return type_string(play->arena, event->dtype, &event->shape);
}

static bool counts_may_agree(SizePool *sizes, const Event *a, const Event *b) {
    Shape first = {1, {shape_count(sizes, &a->shape)}};
    Shape second = {1, {shape_count(sizes, &b->shape)}};
    return size_pool_take_fault(sizes) || a->is_size_guessed || b->is_size_guessed ||
           shapes_may_agree(sizes, &first, &second);
}

static void compare(const Play *play, Message send, Message recv) {
    const Event *sent = send.event, *buffer = recv.event;
    bool has_other_dtype = sent->dtype != buffer->dtype;
    if (!has_other_dtype && counts_may_agree(play->sizes, sent, buffer))
        return;
    Finding *finding =
        report(play->findings, CODE_COLLECTIVE_MISMATCH, buffer->site,
               "ranks disagree on the %s: rank %d sends %s, but rank %d receives it into %s",
               has_other_dtype ? "dtype" : "size", send.rank, type_of(play, sent), recv.rank,
               type_of(play, buffer));
    if (has_other_dtype)
        explain_origins(finding, buffer, sent);
    finding_note(finding, NOTE_RELATED, sent->site, "rank %d sends it here", send.rank);
    finding_fix(finding, "receive into a tensor of %s: bytes arrive as they are, without a cast",
                type_of(play, sent));
}

static bool is_addressed(Message send, Message recv) {
    const Event *a = send.event, *b = recv.event;
    return (b->peer == send.rank || b->peer == ANY_RANK) && a->tag == b->tag &&
           group_on_rank(a->group, send.rank) == group_on_rank(b->group, recv.rank);
}

static Message take(Messages *messages, int index) {
    Message taken = messages->items[index];
    memmove(&messages->items[index], &messages->items[index + 1],
            (size_t)(--messages->count - index) * sizeof taken);
    return taken;
}

static void post_send(const Play *play, Message send) {
    Player *receiver = &play->players[send.event->peer];
    for (int i = 0; i < receiver->wanted.count; i++) {
        if (is_addressed(send, receiver->wanted.items[i])) {
            Message recv = take(&receiver->wanted, i);
            receiver->is_blocked &= recv.event->is_async;
            compare(play, send, recv);
            return;
        }
    }
    PUSH(play->arena, &receiver->sent, send);
}

static void post_recv(const Play *play, Message recv) {
    Player *receiver = &play->players[recv.rank];
    for (int i = 0; i < receiver->sent.count; i++) {
        if (is_addressed(receiver->sent.items[i], recv)) {
            compare(play, take(&receiver->sent, i), recv);
            return;
        }
    }
    PUSH(play->arena, &receiver->wanted, recv);
    receiver->is_blocked = !recv.event->is_async;
}

/* A group of n has finished its kth collective after k * n arrivals. */
static bool passes_collective(Play *play, int rank, const Event *event, bool *has_moved) {
    const Group *group = event->group ? group_on_rank(event->group, rank) : &play->groups->everyone;
    if (!group_has(group, rank))
        return true;
    int64_t *arrivals = map_get(&play->arrivals, &group, sizeof group);
    if (!arrivals)
        map_put(&play->arrivals, &group, sizeof group, arrivals = NEW(play->arena, int64_t));
    Player *player = &play->players[rank];
    if (!player->passes_at) {
        int members = group->ranks.count ? group->ranks.count : play->groups->world_size;
        player->passes_at = ((*arrivals)++ / members + 1) * members;
        *has_moved = true;
    }
    if (*arrivals < player->passes_at)
        return false;
    player->passes_at = 0;
    return true;
}

/* Takes a rank as far as it can go, and says whether that changed anything. */
static bool advance(Play *play, int rank) {
    Player *player = &play->players[rank];
    const Trace *trace = play->traces[rank];
    bool has_moved = false;
    for (; !player->is_blocked && player->next < trace->events.count; player->next++) {
        const Event *event = &trace->events.items[player->next];
        player->depth +=
            (event->kind == EVENT_IF || event->kind == EVENT_LOOP) - (event->kind == EVENT_END);
        if (event->kind == EVENT_SEND)
            post_send(play, (Message){event, rank});
        else if (event->kind == EVENT_RECV)
            post_recv(play, (Message){event, rank});
        else if (event->kind == EVENT_COLLECTIVE && !player->depth &&
                 !passes_collective(play, rank, event, &has_moved))
            break;
        has_moved = true;
    }
    return has_moved;
}

/* ---- What is left over -------------------------------------------------------------------- */

/* The event that a rank cannot get past, or NULL if it has finished. */
static const Event *stuck_at(const Play *play, int rank) {
    const Player *player = &play->players[rank];
    const Trace *trace = play->traces[rank];
    int index = player->next - player->is_blocked;
    return index < trace->events.count ? &trace->events.items[index] : NULL;
}

static void report_missing_send(const Play *play, Message recv) {
    int peer = recv.event->peer;
    const Event *obstacle = peer == ANY_RANK ? NULL : stuck_at(play, peer);
    const char *sender = peer == ANY_RANK ? "no rank" : arena_format(play->arena, "rank %d", peer);
    const char *reason = obstacle           ? "is waiting too"
                         : peer == ANY_RANK ? "sends it"
                                            : "never sends it";
    Finding *finding = report(play->findings, CODE_COLLECTIVE_MISMATCH, recv.event->site,
                              "rank %d waits for ever in this recv of %s, because %s %s", recv.rank,
                              type_of(play, recv.event), sender, reason);
    if (obstacle)
        finding_note(finding, NOTE_RELATED, obstacle->site, "rank %d is here", peer);
    finding_fix(finding, obstacle ? "have one of the two ranks send before it waits"
                                  : "give every recv a send, in the same group");
}

static void report_missing_recv(const Play *play, Message send) {
    Finding *finding = report(play->findings, CODE_COLLECTIVE_MISMATCH, send.event->site,
                              "rank %d sends %s to rank %d, which never receives it", send.rank,
                              type_of(play, send.event), send.event->peer);
    finding_fix(finding, "give every send a recv, in the same group");
}

/* One hang explains the rest. A rank that waits for one that has finished is the nearest to it. */
static void report_leftover(const Play *play) {
    const Message *recv = NULL, *send = NULL;
    for (int rank = play->groups->world_size - 1; rank >= 0; rank--) {
        const Player *player = &play->players[rank];
        send = player->sent.count ? player->sent.items : send;
        if (!player->wanted.count)
            continue;
        const Message *own =
            &player->wanted.items[player->is_blocked ? player->wanted.count - 1 : 0];
        bool is_outdone =
            recv && recv->event->peer != ANY_RANK && !stuck_at(play, recv->event->peer);
        recv = is_outdone ? recv : own;
    }
    if (recv)
        report_missing_send(play, *recv);
    else if (send)
        report_missing_recv(play, *send);
}

void match_messages(Findings *findings, Arena *scratch, SizePool *sizes, const Trace *const *traces,
                    Groups *groups) {
    bool has_messages = false;
    for (int rank = 0; rank < groups->world_size; rank++) {
        if (traces[rank]->incomplete)
            return;
        has_messages |= trace_has_messages(traces[rank]);
    }
    if (!has_messages)
        return;
    Play play = {findings, scratch, sizes,
                 groups,   traces,  NEW_ARRAY(scratch, Player, groups->world_size),
                 {scratch}};
    for (bool has_moved = true; has_moved;) {
        has_moved = false;
        for (int rank = 0; rank < groups->world_size; rank++)
            has_moved |= advance(&play, rank);
    }
    report_leftover(&play);
}
