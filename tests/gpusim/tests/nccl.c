/* The NCCL stand-in. Two threads are two ranks, each on a device of its own. */
#include "harness.h"

#include <nccl.h>
#include <pthread.h>
#include <stdlib.h>

struct rank {
    int number, device;
    ncclComm_t communicator;
    ncclResult_t status;
    ncclResult_t (*work)(const struct rank *rank);
};

static ncclUniqueId id;
static struct rank ranks[2];

static void start_two_devices(void) {
    cr_assert_eq(setenv("GPUSIM_DEVICES", "2", 1), 0);
    start_device_quietly();
}

TestSuite(nccl, .init = start_two_devices);

static void *live(void *context) {
    struct rank *rank = context;
    CUcontext own;
    SUCCEEDS(cuDevicePrimaryCtxRetain(&own, rank->device));
    SUCCEEDS(cuCtxSetCurrent(own));
    rank->status = ncclCommInitRank(&rank->communicator, 2, id, rank->number);
    if (rank->status)
        return NULL;
    rank->status = rank->work(rank);
    SUCCEEDS(ncclCommDestroy(rank->communicator));
    return NULL;
}

static void run_ranks(ncclResult_t (*work)(const struct rank *rank), int second_device) {
    pthread_t threads[2];
    SUCCEEDS(ncclGetUniqueId(&id));
    for (int i = 0; i < 2; i++) {
        ranks[i] = (struct rank){i, i ? second_device : 0, .work = work};
        cr_assert_eq(pthread_create(&threads[i], NULL, live, &ranks[i]), 0);
    }
    for (int i = 0; i < 2; i++)
        cr_assert_eq(pthread_join(threads[i], NULL), 0);
}

static void expect_fault(ncclResult_t first, ncclResult_t second, const char *words) {
    cr_expect_eq(ranks[0].status, first, "rank 0 gave %d", ranks[0].status);
    cr_expect_eq(ranks[1].status, second, "rank 1 gave %d", ranks[1].status);
    cr_expect(strstr(gpusim_last_fault(), words), "the fault is \"%s\"", gpusim_last_fault());
}

static void *zeros(void) {
    return as_pointer(allocate_zeros(64));
}

/* ---- Results ------------------------------------------------------------------------------ */

#define EXPECT_RESULT(call, ...)                                         \
    do {                                                                 \
        const int32_t expected[] = {__VA_ARGS__};                        \
        int32_t found[8];                                                \
        SUCCEEDS(call);                                                  \
        download(found, (uintptr_t)to, sizeof expected);                 \
        cr_expect_arr_eq(found, expected, sizeof expected, "%s", #call); \
    } while (0)

static ncclResult_t call_each(const struct rank *rank) {
    static const int32_t given[2][4] = {{1, -2, 3, 4}, {10, 20, -30, 40}};
    void *from = as_pointer(upload(given[rank->number], sizeof *given)), *to = zeros();
    ncclComm_t all = rank->communicator;
    bool is_first = !rank->number;
    EXPECT_RESULT(ncclAllReduce(from, to, 4, ncclInt32, ncclSum, all, NULL), 11, 18, -27, 44);
    EXPECT_RESULT(ncclAllReduce(from, to, 4, ncclInt32, ncclMin, all, NULL), 1, -2, -30, 4);
    EXPECT_RESULT(ncclAllReduce(from, to, 4, ncclUint32, ncclMax, all, NULL), 10, -2, -30, 40);
    EXPECT_RESULT(ncclAllGather(from, to, 2, ncclInt32, all, NULL), 1, -2, 10, 20);
    EXPECT_RESULT(ncclBroadcast(from, to, 2, ncclInt32, 1, all, NULL), 10, 20);
    EXPECT_RESULT(ncclReduceScatter(from, to, 1, ncclInt32, ncclSum, all, NULL),
                  is_first ? 11 : 18);
    EXPECT_RESULT(ncclAlltoAll(from, to, 1, ncclInt32, all, NULL), is_first ? 1 : -2,
                  is_first ? 10 : 20);
    to = from;
    EXPECT_RESULT(ncclAllReduce(from, to, 2, ncclInt32, ncclMax, all, NULL), 10, 20);
    return ncclSuccess;
}

Test(nccl, computes_each_collective) {
    run_ranks(call_each, 1);
    cr_expect(!ranks[0].status && !ranks[1].status, "%s", gpusim_last_fault());
}

/* ---- Where the real one would hang -------------------------------------------------------- */

static enum { TYPE, COUNT, OPERATOR, ROOT, CALL } difference;

static ncclResult_t differ(const struct rank *rank) {
    int odd = rank->number ? (int)difference : -1;
    if (difference == ROOT || odd == CALL)
        return ncclBroadcast(zeros(), zeros(), 4, ncclFloat32, odd == ROOT, rank->communicator,
                             NULL);
    return ncclAllReduce(zeros(), zeros(), odd == COUNT ? 5 : 4,
                         odd == TYPE ? ncclInt32 : ncclFloat32, odd == OPERATOR ? ncclMax : ncclSum,
                         rank->communicator, NULL);
}

Test(nccl, calls_that_differ_are_a_fault_on_both_ranks) {
    static const char *const words[] = {
        [TYPE] =
            "ncclAllReduce of 4 ncclFloat32 by ncclSum, and rank 1 ncclAllReduce of 4 ncclInt32",
        [COUNT] = "rank 1 ncclAllReduce of 5",
        [OPERATOR] = "by ncclMax",
        [ROOT] = "from 0, and rank 1 ncclBroadcast of 4 ncclFloat32 from 1",
        [CALL] = "by ncclSum, and rank 1 ncclBroadcast"};
    for (difference = TYPE; difference <= CALL; difference++) {
        run_ranks(differ, 1);
        expect_fault(ncclInvalidUsage, ncclInvalidUsage, words[difference]);
    }
}

static ncclResult_t reduce(const struct rank *rank, void *from, void *to) {
    return ncclAllReduce(from, to, 4, ncclFloat32, ncclSum, rank->communicator, NULL);
}

static ncclResult_t only_the_first_calls(const struct rank *rank) {
    return rank->number ? ncclSuccess : reduce(rank, zeros(), zeros());
}

Test(nccl, a_rank_that_has_gone_is_a_fault) {
    run_ranks(only_the_first_calls, 1);
    expect_fault(ncclRemoteError, ncclSuccess, "would hang: rank 1 has gone");
}

static pthread_barrier_t turn;

static ncclResult_t the_second_stays_away(const struct rank *rank) {
    (void)pthread_barrier_wait(&turn);
    if (!rank->number)
        cr_assert_eq(setenv("GPUSIM_NCCL_WAIT_MS", "50", 1), 0);
    ncclResult_t status = only_the_first_calls(rank);
    (void)pthread_barrier_wait(&turn);
    return status;
}

Test(nccl, a_rank_that_never_comes_is_a_fault) {
    cr_assert_eq(pthread_barrier_init(&turn, NULL, 2), 0);
    run_ranks(the_second_stays_away, 1);
    expect_fault(ncclRemoteError, ncclSuccess, "would hang: rank 1 has not come in 50 ms");

    ncclComm_t communicator;
    SUCCEEDS(ncclGetUniqueId(&id));
    FAILS(ncclCommInitRank(&communicator, 2, id, 0), ncclRemoteError, "only 1 of 2 ranks");
    FAILS(ncclCommInitRank(&communicator, 2, id, 1), ncclRemoteError, "rank 0 has not come");
}

Test(nccl, two_ranks_on_one_device_are_a_fault) {
    run_ranks(call_each, 0);
    expect_fault(ncclInvalidUsage, ncclInvalidUsage, "two ranks are on one GPU");
}

/* ---- Arguments ---------------------------------------------------------------------------- */

Test(nccl, checks_its_buffers_and_its_stream) {
    struct rank alone = {0};
    SUCCEEDS(ncclGetUniqueId(&id));
    SUCCEEDS(ncclCommInitRank(&alone.communicator, 1, id, 0));
    char *both = zeros();
    SUCCEEDS(reduce(&alone, both, both + 16));
    FAILS(reduce(&alone, both, both + 4), ncclInvalidUsage, "overlap");
    FAILS(reduce(&alone, both, both + 18), ncclInvalidArgument, "misaligned");
    FAILS(reduce(&alone, both, both + 52), ncclUnhandledCudaError, "out of bounds");
    FAILS(reduce(&alone, as_pointer(allocate(16)), both), ncclUnhandledCudaError, "unwritten");

    CUstream stream;
    CUgraph graph;
    SUCCEEDS(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    SUCCEEDS(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    FAILS(ncclAllGather(both, both, 1, ncclUint8, alone.communicator, stream), ncclInvalidUsage,
          "captured");
    SUCCEEDS(cuStreamEndCapture(stream, &graph));
    SUCCEEDS(cuGraphDestroy(graph));

    SUCCEEDS(ncclCommDestroy(alone.communicator));
    FAILS(reduce(&alone, both, both), ncclInvalidArgument, "not a live communicator");
}
