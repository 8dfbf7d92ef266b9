/* Sessions over many runs, on four ranks: as two pairs that each have a communicator of their own,
 * and all together. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/ranks/member.h"

static void require_output(dtypec_session *session, const char *name, const char *expected) {
    Tensor output = output_of(session, name);
    const char *actual = tensor_string(test_arena(), &output);
    require(!strcmp(actual, expected), "%s is %s, not %s", name, actual, expected);
}

static void require_failure(dtypec_session *session, const Tensor *inputs, int count,
                            const char *words) {
    Error error = {0};
    Status status = dtypec_session_run(session, inputs, (size_t)count, &error);
    require(status == DTYPEC_BAD_INPUT && strstr(error.message, words),
            "a run gave %d and \"%s\", not \"%s\"", status, error.message, words);
}

/* ---- Many runs ---------------------------------------------------------------------------- */

/* It has enough launches, and no branch, to be replayed on CUDA if it had no collectives. */
static const char *chain(int rank) {
    (void)rank;
    return "x: f32[n]; m: f32[m]; a = all_reduce(neg(x)); b = all_reduce(neg(a));"
           "all_gather(b); c = all_reduce(neg(b)); y = neg(c); output(y); output(m)";
}

static void check_runs(Team pair) {
    dtypec_session *session = open_session(pair, chain, (dtypec_options){0});
    /* No collective depends on the second's size, which may therefore differ. */
    Tensor inputs[2] = {[1] = tensor_of(test_arena(), "m", "f32[%d]", 1 + pair.rank)};
    for (int run = 1; run <= 4; run++) {
        inputs[0] = tensor_of(test_arena(), "x", "f32[2] = %d, %d", run, pair.rank);
        require_run(session, inputs, 2);
        require_output(session, "y", FORMAT("f32[2] = %d, 4", 8 * run));
    }

    /* No failure spoils the runs after it, and a rank need not ask what went wrong. */
    inputs[0] = tensor_of(test_arena(), "x", "f32[%d]", 2 + pair.rank);
    require_failure(session, inputs, 2, "disagree on the size \"n\" (2 and 3)");
    require_failure(session, inputs, 2 - pair.rank, "on rank 1: the input \"m\" was not given");
    require(dtypec_session_run(session, inputs, 2, NULL) == DTYPEC_BAD_INPUT, "a run passed");
    require(dtypec_session_output(session, "y", &(Tensor){0}, NULL), "a failed run has an output");
    inputs[0] = tensor_of(test_arena(), "x", "f32[0]");
    require_run(session, inputs, 2);
    inputs[0] = tensor_of(test_arena(), "x", "f32[1] = 1");
    require_run(session, inputs, 2);
    require_output(session, "y", "f32[1] = 8");
}

/* ---- States ------------------------------------------------------------------------------- */

static const char *total(int rank) {
    (void)rank;
    return "i: i64[1]; s = state(f32[1]); x = index_select(arange(f32[4]), i);"
           "y = all_reduce(add(s, x)); set_state(y, \"s\"); output(y)";
}

static const char *cache(int rank) {
    (void)rank;
    return "i: i64[1]; s = state(f32[4]); y = index_put(s, i, all_reduce(f32(i)));"
           "set_state(y, \"s\"); output(y)";
}

static void check_states(Team pair) {
    Tensor good = tensor_of(test_arena(), "i", "i64[1] = 1");
    Tensor bad = tensor_of(test_arena(), "i", "i64[1] = %d", pair.rank ? 4 : 3);
    dtypec_session *session = open_session(pair, total, (dtypec_options){0});
    require_run(session, &good, 1);
    require_failure(session, &bad, 1, "index_select was given the index 4");
    require_run(session, &good, 1);
    require_output(session, "y", "f32[1] = 6");

    /* Rank 0 has written its cache by the time that it hears of the failure. */
    session = open_session(pair, cache, (dtypec_options){0});
    require_failure(session, &bad, 1, "index_put was given the index 4");
    require_run(session, &good, 1);
    require_output(session, "y", "f32[4] = 0, 2, 0, 0");
    require_failure(session, &bad, 1, "index_put was given the index 4");
    require_failure(session, &good, 1, "start a new session");
}

/* ---- Groups with sizes of their own ------------------------------------------------------- */

static const char *replicas(int rank) {
    return FORMAT("dim(n, 1, 8); x: i32[n]; y = all_gather(x, group=[%d, %d]); output(y);"
                  "z = all_gather(slice(y, stop=1)); output(z)",
                  rank % 2, rank % 2 + 2);
}

static void check_groups(Team all) {
    dtypec_session *session = open_session(all, replicas, (dtypec_options){0});
    Tensor x = tensor_of(test_arena(), "x", "i32[%d] = %d", 1 + all.rank % 2, all.rank);
    require_run(session, &x, 1);
    require_output(session, "y", all.rank % 2 ? "i32[4] = 1, 1, 3, 3" : "i32[2] = 0, 2");
    require_output(session, "z", "i32[4] = 0, 1, 0, 1");
    x = tensor_of(test_arena(), "x", "i32[%d]", all.rank == 3 ? 2 : 1);
    require_failure(session, &x, 1, "rank 3 has all_gather of i32[2] among ranks 1, 3");
}

/* ---- Pieces of parameters ----------------------------------------------------------------- */

static int page_length; /* in i32 elements */

/* Of w[2, 2 * page_length], each rank takes a row; and of v, the same shape, half of each row. */
static const char *pieces(int rank) {
    return FORMAT("w = param(i32[2, %d]); v = param(i32[2, %d]);"
                  "row = sum(slice(i64(w), start=%d, stop=%d)); output(row);"
                  "half = slice(transpose(i64(v), axes=[0, 1]), start=%d, stop=%d);"
                  "halves = sum(half, axes=0); output(halves);"
                  "odd = slice(slice(reshape(v, [2, 2, -1]), axis=1, start=%d, stop=%d),"
                  "            axis=2, start=1, stop=4, step=2); output(odd)",
                  2 * page_length, 2 * page_length, rank, rank + 1, rank * page_length,
                  (rank + 1) * page_length, rank, rank + 1);
}

/* Four pages that count up from 0, of which only two can be read. */
static Tensor guarded(const char *name, int first, int second) {
    size_t page = (size_t)page_length * sizeof(int32_t);
    int32_t *data =
        mmap(NULL, 4 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(data != MAP_FAILED, "out of memory");
    for (int i = 0; i < 4 * page_length; i++)
        data[i] = i;
    for (int i = 0; i < 4; i++)
        if (i != first && i != second)
            require(!mprotect((char *)data + (size_t)i * page, page, PROT_NONE), "no guard");
    return (Tensor){name, DT_I32, 2, {2, 2 * (int64_t)page_length}, data};
}

static long long sum_of_page(int page) {
    long long first = (long long)page * page_length;
    return (2 * first + page_length - 1) * page_length / 2;
}

static void check_pieces(Team pair) {
    int rank = pair.rank;
    page_length = (int)(sysconf(_SC_PAGESIZE) / (long)sizeof(int32_t));
    Tensor params[] = {guarded("w", 2 * rank, 2 * rank + 1), guarded("v", rank, rank + 2)};
    dtypec_session *session =
        open_session(pair, pieces, (dtypec_options){.params = params, .param_count = 2});
    require_run(session, NULL, 0);
    require_output(session, "row",
                   FORMAT("i64[] = %lld", sum_of_page(2 * rank) + sum_of_page(2 * rank + 1)));
    require_output(session, "halves",
                   FORMAT("i64[2] = %lld, %lld", sum_of_page(rank), sum_of_page(rank + 2)));
    int top = rank * page_length, bottom = top + 2 * page_length;
    require_output(
        session, "odd",
        FORMAT("i32[2, 1, 2] = %d, %d, %d, %d", top + 1, top + 3, bottom + 1, bottom + 3));
}

void check_sessions(Team team) {
    require(team.count == 4, "this needs 4 ranks");
    /* In reverse, so that a rank of the pair is not its rank in the world. */
    MPI_Comm half;
    MPI_Comm_split(team.communicator, team.rank / 2, -team.rank, &half);
    Team pair = team_of(half);
    if (team.rank < 2) {
        check_runs(pair);
        check_pieces(pair);
    } else {
        check_states(pair);
    }
    MPI_Comm_free(&half);
    check_groups(team);
}
