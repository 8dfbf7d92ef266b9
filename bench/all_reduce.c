/* A whole run of an f32 all-reduce through the library, against MPI_Allreduce on the same memory.
 *
 *     dtypec build bench/all_reduce_model.c --world-size 2 -o all_reduce.dtg
 *     mpirun -n 2 build/bench/all_reduce all_reduce.dtg [ROUNDS]
 *
 * The two take turns. A time is that of the slowest rank, and the median of the rounds is shown.
 * The exit status is 1 if the target is missed, and 2 if anything fails. */
#include <dtypec/runtime.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST_COUNT = 16 << 20, DEFAULT_ROUNDS = 41, MAX_ROUNDS = 1000 };

static const double target = 1.1; /* at the largest size */

typedef struct {
    dtypec_session *session;
    float *x, *sum;
    int count, rank, ranks;
} Bench;

static _Noreturn void fail(const char *message) {
    fprintf(stderr, "all_reduce: %s\n", message);
    MPI_Abort(MPI_COMM_WORLD, 2);
    exit(2);
}

static void run_bare(const Bench *bench) {
    MPI_Allreduce(bench->x, bench->sum, bench->count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

static void run_library(const Bench *bench) {
    dtypec_error error;
    dtypec_tensor x = {"x", DT_F32, 1, {bench->count}, bench->x};
    if (dtypec_session_run(bench->session, &x, 1, &error))
        fail(error.message);
}

static void check_result(const Bench *bench) {
    memset(bench->sum, 0, (size_t)bench->count * sizeof(float));
    run_library(bench);
    int sum_of_ranks = bench->ranks * (bench->ranks - 1) / 2;
    for (int i = 0; i < bench->count; i++)
        if (bench->sum[i] != (float)(i % 1000 * bench->ranks + sum_of_ranks))
            fail("the sum is wrong");
}

static double seconds_for(void (*run)(const Bench *), const Bench *bench) {
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    run(bench);
    double seconds = MPI_Wtime() - start;
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *times, int count) {
    qsort(times, (size_t)count, sizeof *times, compare);
    return times[count / 2];
}

/* Prints a row. False if it has a target, and misses it. */
static bool measure(const Bench *bench, const char *label, int rounds) {
    double bare[MAX_ROUNDS], library[MAX_ROUNDS];
    run_bare(bench);
    check_result(bench);
    for (int i = 0; i < rounds; i++) {
        bare[i] = seconds_for(run_bare, bench);
        library[i] = seconds_for(run_library, bench);
    }
    double theirs = median(bare, rounds), ours = median(library, rounds);
    bool has_target = bench->count == LARGEST_COUNT, is_met = ours <= target * theirs;
    if (bench->rank == 0) {
        printf("| %s | %.1f | %.1f | %.2f |", label, theirs * 1e6, ours * 1e6, ours / theirs);
        if (has_target)
            printf(" ≤ %.1f: %s", target, is_met ? "met" : "**missed**");
        printf(" |\n");
    }
    return is_met || !has_target;
}

int main(int argc, char **argv) {
    int threading;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &threading);
    long rounds = argc > 2 ? strtol(argv[2], NULL, 10) : DEFAULT_ROUNDS;
    if (argc < 2 || argc > 3 || rounds < 1 || rounds > MAX_ROUNDS)
        fail("usage: mpirun -n N all_reduce MODEL.dtg [ROUNDS]");

    size_t bytes = LARGEST_COUNT * sizeof(float);
    Bench bench = {.x = malloc(bytes), .sum = malloc(bytes)};
    if (!bench.x || !bench.sum)
        fail("out of memory");
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Comm_rank(world, &bench.rank);
    MPI_Comm_size(world, &bench.ranks);
    for (int i = 0; i < LARGEST_COUNT; i++)
        bench.x[i] = (float)(i % 1000 + bench.rank);

    dtypec_error error;
    dtypec_model *model;
    dtypec_options options = {DTYPEC_OPTIONS, .device = DTYPEC_DEVICE_CPU, .communicator = &world};
    if (dtypec_model_load(argv[1], &model, &error) ||
        dtypec_session_create(model, &options, &bench.session, &error) ||
        dtypec_session_bind_output(bench.session, "sum", bench.sum, bytes, &error))
        fail(error.message);

    static const struct {
        const char *label;
        int count;
    } sizes[] = {{"4 KB", 1 << 10}, {"1 MB", 1 << 18}, {"64 MB", LARGEST_COUNT}};
    if (bench.rank == 0)
        printf("| Size | MPI_Allreduce, µs | dtypec, µs | Ratio | Target |\n"
               "| --- | --- | --- | --- | --- |\n");
    bool is_met = true;
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        bench.count = sizes[i].count;
        is_met &= measure(&bench, sizes[i].label, (int)rounds);
    }
    (void)fflush(stdout);

    dtypec_session_free(bench.session);
    dtypec_model_free(model);
    free(bench.x);
    free(bench.sum);
    MPI_Finalize();
    return !is_met;
}
