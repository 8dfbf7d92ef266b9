/* The protocol is made of small point-to-point messages, called notes. At a meeting, each member
 * sends a note to every other, and reads the next note from each. Notes between two ranks arrive in
 * order, so a rank that has gone somewhere else is detected by its note. To end a round, each rank
 * sends a last note to every other, and reads until it has all of theirs.
 *
 * Suppose that rank 1 fails while rank 0 goes on to an all_reduce. Rank 0 sends "meeting for
 * all_reduce", and reads rank 1's last note, which has its error. So rank 0 never enters the
 * collective. It sends its own last note, and both return rank 1's error. */
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/memory.h"
#include "runtime/distributed/mpi_library.h"

typedef enum {
    NOTE_MEETING,

    /* The last of a round. */
    NOTE_DONE,
    NOTE_FAILED,
    NOTE_GAVE_UP, /* because another rank had failed */
    NOTE_LOST,
} NoteKind;

typedef struct {
    NoteKind kind;
    Status status;
    uint64_t purpose;        /* a digest of it */
    uint64_t length, digest; /* of what is shared */
    char gift[RANKS_MAX_HANDED_OUT];
    char text[sizeof(Error){0}.message]; /* the purpose or the failure; sent as far as its NUL */
} Note;

/* One other rank, as this one sees it. */
typedef struct {
    Note note;
    MPI_Request sending, receiving;
    bool is_sending, is_receiving;
    bool has_concluded; /* `note` is its last of this round */
} Peer;

/* MPI may write here after a loss, so it is then never freed. */
typedef struct {
    MPI_Comm communicator;
    Note meeting, last, loss; /* this rank's */
    Peer peers[];             /* by rank */
} Mailbox;

typedef struct {
    Ranks ranks;
    Mpi mpi;
    MPI_Datatype byte;
    Mailbox *mailbox;
    const int *everyone;
    int timeout_seconds;

    /* What this round's failure is, if it is not simply this rank's own. */
    enum { CAUSE_OWN, CAUSE_DISAGREEMENT, CAUSE_OTHER_RANK } cause;
} Post;

/* ---- Waiting ------------------------------------------------------------------------------ */

/* Ranks in step arrive within microseconds of each other. A longer wait leaves the core idle. */
static const double busy_seconds = 0.002;
static const struct timespec nap = {.tv_nsec = 50000};

/* False once the time is up. */
static bool keep_waiting(const Post *post, double start) {
    double waited = clock_seconds() - start;
    if (waited < busy_seconds)
        (void)sched_yield();
    else
        (void)nanosleep(&nap, NULL);
    return waited < post->timeout_seconds;
}

static Status lose_if_failed(Post *post, Status status) {
    post->ranks.is_lost |= status != DTYPEC_OK;
    return status;
}

static Status test(Post *post, MPI_Request *request, bool *is_pending, Error *error) {
    int is_done = !*is_pending;
    if (*is_pending)
        TRY(CALL_MPI(&post->mpi, MPI_Test, request, &is_done, MPI_STATUS_IGNORE));
    *is_pending = !is_done;
    return DTYPEC_OK;
}

/* ---- Notes -------------------------------------------------------------------------------- */

static Status send_note(Post *post, int rank, const Note *note, Error *error) {
    Peer *peer = &post->mailbox->peers[rank];
    int length = (int)(offsetof(Note, text) + strlen(note->text) + 1);
    peer->is_sending = true;
    return CALL_MPI(&post->mpi, MPI_Isend, note, length, post->byte, rank, 0,
                    post->mailbox->communicator, &peer->sending);
}

static Status expect_note(Post *post, int rank, Error *error) {
    Peer *peer = &post->mailbox->peers[rank];
    if (peer->has_concluded)
        return DTYPEC_OK;
    peer->is_receiving = true;
    return CALL_MPI(&post->mpi, MPI_Irecv, &peer->note, sizeof peer->note, post->byte, rank, 0,
                    post->mailbox->communicator, &peer->receiving);
}

/* A rank that has sent its last note skips notes for meetings. */
static Status poll_peer(Post *post, int rank, const Note *sent, Error *error) {
    Peer *peer = &post->mailbox->peers[rank];
    bool was_receiving = peer->is_receiving;
    TRY(test(post, &peer->sending, &peer->is_sending, error));
    TRY(test(post, &peer->receiving, &peer->is_receiving, error));
    if (!was_receiving || peer->is_receiving)
        return DTYPEC_OK;
    peer->note.text[sizeof peer->note.text - 1] = '\0';
    peer->has_concluded = peer->note.kind != NOTE_MEETING;
    if (peer->note.kind == NOTE_LOST)
        return FAIL(error, DTYPEC_BACKEND_ERROR, "%s", peer->note.text);
    return sent->kind == NOTE_MEETING ? DTYPEC_OK : expect_note(post, rank, error);
}

static Status report_silence(const Post *post, int rank, const Note *sent, Error *error) {
    const char *occasion = sent->kind == NOTE_MEETING ? "at "
                           : sent->kind == NOTE_DONE  ? "with its own work done"
                                                      : "after this failure: ";
    return FAIL(error, DTYPEC_BACKEND_ERROR,
                "rank %d has not answered in %d s: rank %d waited %s%s", rank,
                post->timeout_seconds, post->ranks.rank, occasion, sent->text);
}

static Status swap_notes(Post *post, Members members, const Note *note, Error *error) {
    for (int i = 0; i < members.count; i++) {
        if (members.ranks[i] == post->ranks.rank)
            continue;
        TRY(expect_note(post, members.ranks[i], error));
        TRY(send_note(post, members.ranks[i], note, error));
    }
    for (double start = clock_seconds();;) {
        int late = -1;
        for (int i = members.count - 1; i >= 0; i--) {
            const Peer *peer = &post->mailbox->peers[members.ranks[i]];
            TRY(poll_peer(post, members.ranks[i], note, error));
            if (peer->is_sending || peer->is_receiving)
                late = members.ranks[i];
        }
        if (late < 0)
            return DTYPEC_OK;
        if (!keep_waiting(post, start))
            return report_silence(post, late, note, error);
    }
}

/* ---- Meetings ----------------------------------------------------------------------------- */

static Status refuse_if_lost(const Ranks *ranks, Error *error) {
    return ranks->is_lost ? FAIL(error, DTYPEC_BACKEND_ERROR, "the ranks have lost each other")
                          : DTYPEC_OK;
}

Status ranks_disagree(Ranks *ranks, const char *subject, int one, const char *one_has, int other,
                      const char *other_has, Error *error) {
    if (one > other)
        return ranks_disagree(ranks, subject, other, other_has, one, one_has, error);
    ((Post *)ranks)->cause = CAUSE_DISAGREEMENT;
    return FAIL(error, DTYPEC_BAD_INPUT,
                "ranks %d and %d disagree on %s: rank %d has %s, but rank %d has %s", one, other,
                subject, one, one_has, other, other_has);
}

static Status compare_notes(Post *post, int rank, Error *error) {
    const Note *own = &post->mailbox->meeting, *note = &post->mailbox->peers[rank].note;
    if (rank == post->ranks.rank || (note->kind == NOTE_MEETING && note->purpose == own->purpose))
        return DTYPEC_OK;
    if (note->kind == NOTE_FAILED || note->kind == NOTE_GAVE_UP) {
        post->cause = CAUSE_OTHER_RANK;
        return FAIL(error, note->status, "%s", note->text);
    }
    return ranks_disagree(&post->ranks, "what comes next", post->ranks.rank, own->text, rank,
                          note->kind == NOTE_DONE ? "no more collectives" : note->text, error);
}

Status ranks_meet(Ranks *ranks, Members members, Purpose purpose, Error *error) {
    Post *post = (Post *)ranks;
    TRY(refuse_if_lost(ranks, error));
    Note *note = &post->mailbox->meeting;
    note->purpose = hash_bytes(purpose.what, strlen(purpose.what));
    (void)snprintf(note->text, sizeof note->text, "%s%s%s", purpose.what,
                   purpose.where ? " at " : "", purpose.where ? purpose.where : "");
    TRY(lose_if_failed(post, swap_notes(post, members, note, error)));
    for (int i = 0; i < members.count; i++)
        TRY(compare_notes(post, members.ranks[i], error));
    return DTYPEC_OK;
}

Members ranks_everyone(const Ranks *ranks) {
    return (Members){((const Post *)ranks)->everyone, ranks->count};
}

static const Note *note_of(const Post *post, int rank) {
    return rank == post->ranks.rank ? &post->mailbox->meeting : &post->mailbox->peers[rank].note;
}

Status ranks_hand_out(Ranks *ranks, Members members, const char *what, void *data, size_t bytes,
                      Error *error) {
    Post *post = (Post *)ranks;
    TRY(refuse_if_lost(ranks, error));
    memcpy(post->mailbox->meeting.gift, data, bytes);
    TRY(ranks_meet(ranks, members, (Purpose){what}, error));
    memcpy(data, note_of(post, members.ranks[0])->gift, bytes);
    return DTYPEC_OK;
}

/* The notes of the meeting before have told each rank's length. */
static Status gather(Post *post, Arena *arena, const char *what, Bytes *all, Error *error) {
    Ranks *ranks = &post->ranks;
    Bytes own = all[ranks->rank];
    int *lengths = NEW_ARRAY(arena, int, ranks->count);
    int *offsets = NEW_ARRAY(arena, int, ranks->count), total = 0;
    for (int rank = 0; rank < ranks->count; rank++) {
        if (note_of(post, rank)->length > (uint64_t)(INT_MAX - total))
            return FAIL(error, DTYPEC_UNSUPPORTED, "%s is too large to compare", what);
        offsets[rank] = total;
        total += lengths[rank] = (int)note_of(post, rank)->length;
    }
    char *bytes = arena_allocate(arena, (size_t)total, 1);
    for (int rank = 0; rank < ranks->count; rank++)
        all[rank] = (Bytes){bytes + offsets[rank], (size_t)lengths[rank]};
    TRY(ranks_meet(ranks, ranks_everyone(ranks), (Purpose){what}, error));
    return lose_if_failed(post, CALL_MPI(&post->mpi, MPI_Allgatherv, own.bytes, (int)own.length,
                                         post->byte, bytes, lengths, offsets, post->byte,
                                         post->mailbox->communicator));
}

Status ranks_share(Ranks *ranks, Arena *arena, const char *what, Bytes own, const Bytes **all,
                   Error *error) {
    Post *post = (Post *)ranks;
    TRY(refuse_if_lost(ranks, error));
    Bytes *shared = NEW_ARRAY(arena, Bytes, ranks->count);
    *all = shared;
    Note *note = &post->mailbox->meeting;
    note->length = own.length;
    note->digest = hash_bytes(own.bytes, own.length);
    TRY(ranks_meet(ranks, ranks_everyone(ranks), (Purpose){what}, error));
    bool are_alike = true;
    for (int rank = 0; rank < ranks->count; rank++) {
        shared[rank] = own;
        are_alike &= note_of(post, rank)->digest == note->digest;
    }
    return are_alike ? DTYPEC_OK : gather(post, arena, what, shared, error);
}

/* ---- The end of a round ------------------------------------------------------------------- */

static void write_last_note(Note *note, NoteKind kind, Status status, const Error *error) {
    *note = (Note){kind, status};
    if (status)
        memcpy(note->text, error->message, sizeof note->text);
}

/* Tells the others, so that none waits for a timeout of its own. Nothing waits for these notes to
 * arrive. */
static Status announce_loss(Post *post, Error *error) {
    Note *note = &post->mailbox->loss;
    if (note->kind != NOTE_LOST) {
        write_last_note(note, NOTE_LOST, DTYPEC_BACKEND_ERROR, error);
        for (int rank = 0; rank < post->ranks.count; rank++)
            if (rank != post->ranks.rank)
                (void)send_note(post, rank, note, NULL);
    }
    return error->status = DTYPEC_BACKEND_ERROR;
}

Status ranks_conclude(Ranks *ranks, Status status, Error *error) {
    Post *post = (Post *)ranks;
    if (ranks->is_lost) {
        if (!status)
            (void)refuse_if_lost(ranks, error);
        return announce_loss(post, error);
    }
    if (status && post->cause == CAUSE_OWN && ranks->count > 1)
        error_prefix(error, "on rank %d: ", ranks->rank);
    NoteKind failure = post->cause == CAUSE_OTHER_RANK ? NOTE_GAVE_UP : NOTE_FAILED;
    write_last_note(&post->mailbox->last, status ? failure : NOTE_DONE, status, error);
    post->cause = CAUSE_OWN;
    if (lose_if_failed(post, swap_notes(post, ranks_everyone(ranks), &post->mailbox->last, error)))
        return announce_loss(post, error);

    for (int rank = ranks->count - 1; rank >= 0; rank--) {
        Peer *peer = &post->mailbox->peers[rank];
        const Note *note = rank == ranks->rank ? &post->mailbox->last : &peer->note;
        if (note->kind == NOTE_FAILED)
            status = FAIL(error, note->status, "%s", note->text);
        peer->has_concluded = false;
    }
    return status;
}

/* ---- Opening ------------------------------------------------------------------------------ */

static void close_post(void *resource) {
    Post *post = resource;
    if (post->ranks.is_lost)
        return;
    if (mpi_is_running(&post->mpi))
        (void)post->mpi.MPI_Comm_free(&post->mailbox->communicator);
    memory_free(post->mailbox);
}

static Status copy_communicator(Post *post, MPI_Comm given, Error *error) {
    MPI_Comm *copy = &post->mailbox->communicator;
    MPI_Request request;
    TRY(CALL_MPI(&post->mpi, MPI_Comm_idup, given, copy, &request));
    bool is_pending = true;
    for (double start = clock_seconds(); is_pending;) {
        TRY(test(post, &request, &is_pending, error));
        if (is_pending && !keep_waiting(post, start))
            return FAIL(error, DTYPEC_BACKEND_ERROR,
                        "not every rank has come in %d s: rank %d waited for them to start",
                        post->timeout_seconds, post->ranks.rank);
    }
    return CALL_MPI(&post->mpi, MPI_Comm_set_errhandler, *copy, MPI_ERRORS_RETURN);
}

Status ranks_open(Arena *arena, const void *communicator, int timeout_seconds, Ranks **ranks,
                  Error *error) {
    Post *post = NEW(arena, Post);
    MPI_Comm given = *(const MPI_Comm *)communicator;
    TRY(mpi_load(&post->mpi, error));
    if (!mpi_is_running(&post->mpi))
        return FAIL(error, DTYPEC_BAD_INPUT,
                    "a communicator was given, but Open MPI is not running: call MPI_Init first");
    if (given == MPI_COMM_NULL)
        return FAIL(error, DTYPEC_BAD_INPUT, "the communicator is MPI_COMM_NULL");
    TRY(CALL_MPI(&post->mpi, MPI_Comm_rank, given, &post->ranks.rank));
    TRY(CALL_MPI(&post->mpi, MPI_Comm_size, given, &post->ranks.count));
    post->timeout_seconds = timeout_seconds > 0 ? timeout_seconds : RANKS_DEFAULT_TIMEOUT;
    post->byte = MPI_BYTE;
    int *everyone = NEW_ARRAY(arena, int, post->ranks.count);
    for (int rank = 0; rank < post->ranks.count; rank++)
        everyone[rank] = rank;
    post->everyone = everyone;

    size_t bytes = sizeof(Mailbox) + (size_t)post->ranks.count * sizeof(Peer);
    if (!(post->mailbox = memory_allocate(bytes)))
        return FAIL(error, DTYPEC_OUT_OF_MEMORY, "out of memory");
    memset(post->mailbox, 0, bytes);
    TRY(copy_communicator(post, given, error));
    arena_defer(arena, close_post, post);
    *ranks = &post->ranks;
    return DTYPEC_OK;
}

const Mpi *ranks_library(const Ranks *ranks) {
    return &((const Post *)ranks)->mpi;
}

MPI_Comm ranks_communicator(const Ranks *ranks) {
    return ((const Post *)ranks)->mailbox->communicator;
}
