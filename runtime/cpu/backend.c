/* The CPU back end. Nothing is queued: each call does its work, on all the threads. */
#include <string.h>
#include <sys/mman.h>

#include "base/integer.h"
#include "base/memory.h"
#include "base/thread.h"
#include "runtime/cpu/calls.h"
#include "runtime/cpu/compiler.h"
#include "runtime/cpu/multi_tensor.h"
#include "runtime/cpu/strided_copy.h"

enum {
    TILE_ELEMENTS = 1 << 14, /* the least that is worth handing to another thread */
    TILES_PER_THREAD = 8,    /* so that one slow thread holds the others up for little */
    HUGE_PAGE = 2 << 20,
    MAX_THREADS = 1024,
};

/* ---- Memory ------------------------------------------------------------------------------- */

static Status allocate(Backend *backend, size_t bytes, char **address, Error *error) {
    (void)backend;
    *address = memory_allocate(bytes);
    if (*address && bytes >= 2 * (size_t)HUGE_PAGE) {
        /* Only whole pages inside it, so that it takes no more memory than it did. */
        size_t skipped = -(uintptr_t)*address % HUGE_PAGE;
        (void)madvise(*address + skipped, (bytes - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    }
    return *address ? DTYPEC_OK
                    : FAIL(error, DTYPEC_OUT_OF_MEMORY, "out of memory for %zu bytes", bytes);
}

static void release(Backend *backend, char *address) {
    (void)backend;
    memory_free(address);
}

static Status clear(Backend *backend, char *address, size_t bytes, Error *error) {
    (void)error;
    if (!is_dry_run(backend))
        memset(address, 0, bytes);
    return DTYPEC_OK;
}

static Status copy(Backend *backend, Direction direction, char *to, const char *from, size_t bytes,
                   Error *error) {
    (void)direction, (void)error;
    if (!is_dry_run(backend))
        memcpy(to, from, bytes);
    return DTYPEC_OK;
}

Status cpu_scratch(Cpu *cpu, size_t bytes_per_thread, char **scratch, Error *error) {
    size_t bytes;
    if (__builtin_mul_overflow(bytes_per_thread, pool_size(cpu->pool), &bytes))
        return FAIL(error, DTYPEC_OUT_OF_MEMORY, "out of memory for %zu bytes on each thread",
                    bytes_per_thread);
    if (cpu->backend.scratch)
        return scratch_take(cpu->backend.scratch, SCRATCH_STEP, bytes, scratch, error);
    if (bytes > cpu->scratch_capacity) {
        memory_free(cpu->scratch);
        cpu->scratch_capacity = 0;
        TRY(allocate(&cpu->backend, bytes, &cpu->scratch, error));
        cpu->scratch_capacity = bytes;
    }
    *scratch = cpu->scratch;
    return DTYPEC_OK;
}

void cpu_run(const Cpu *cpu, Task *task, const void *job, int count) {
    if (!is_dry_run(&cpu->backend))
        pool_run(cpu->pool, task, job, count);
}

/* ---- Kernels ------------------------------------------------------------------------------ */

typedef struct {
    CpuFunction *function;
    const Launch *launch;
    int64_t tile_rows, tile_columns;
    char *scratch;
    size_t scratch_per_thread;
    bool streams;
} Tiling;

static int64_t tiles_across(const Tiling *tiling) {
    return tiling->launch->columns ? divide_up(tiling->launch->columns, tiling->tile_columns) : 1;
}

static void run_tile(const void *job, int task, int thread) {
    const Tiling *tiling = job;
    Tile tile = {.first_row = task / tiles_across(tiling) * tiling->tile_rows,
                 .first_column = task % tiles_across(tiling) * tiling->tile_columns};
    tile.end_row = smaller(tile.first_row + tiling->tile_rows, tiling->launch->rows);
    tile.end_column = smaller(tile.first_column + tiling->tile_columns, tiling->launch->columns);
    tile.streams = tiling->streams;
    if (tiling->scratch)
        tile.scratch = tiling->scratch + (size_t)thread * tiling->scratch_per_thread;
    tiling->function(tiling->launch->arguments, &tile);
}

static Status reserve_scratch(Cpu *cpu, Tiling *tiling, Error *error) {
    size_t columns = (size_t)divide_up(tiling->launch->columns, SCRATCH_COLUMNS) * SCRATCH_COLUMNS;
    if (__builtin_mul_overflow(columns, tiling->launch->variant->scratch_per_column,
                               &tiling->scratch_per_thread))
        return FAIL(error, DTYPEC_OUT_OF_MEMORY, "out of memory for a row of %zu elements",
                    columns);
    return cpu_scratch(cpu, tiling->scratch_per_thread, &tiling->scratch, error);
}

static Status launch_kernel(Backend *backend, const Launch *launch, Error *error) {
    Cpu *cpu = (Cpu *)backend;
    /* An outer reduction comes back to its columns at every step, and so wants them in long runs.
     */
    int64_t per_thread =
        launch->steps > 1 && launch->rows < TILES_PER_THREAD ? 1 : TILES_PER_THREAD;
    int64_t tiles = smaller(launch->rows * launch->columns * launch->steps / TILE_ELEMENTS + 1,
                            pool_size(cpu->pool) * per_thread);
    int64_t grain = larger(launch->variant->row_grain, 1), bands = divide_up(launch->rows, grain);
    Tiling tiling = {cpu->functions[launch->variant->function->index], launch,
                     divide_up(bands, tiles) * grain, launch->columns};
    if (launch->variant->splits_rows && bands < tiles) {
        /* In whole cache lines, so that no two threads write to one. */
        int64_t lines = divide_up(launch->columns, MEMORY_ALIGNMENT);
        tiling.tile_columns = divide_up(lines, tiles / bands) * MEMORY_ALIGNMENT;
    }
    tiling.streams = launch->largest_result >= STREAMED_BYTES;
    TRY(reserve_scratch(cpu, &tiling, error));
    tiles = divide_up(launch->rows, tiling.tile_rows) * tiles_across(&tiling);
    cpu_run(cpu, run_tile, &tiling, (int)tiles);
    return DTYPEC_OK;
}

/* ---- The device --------------------------------------------------------------------------- */

static Status find_toolchain(Backend *backend, const Toolchain **toolchain, Error *error) {
    Cpu *cpu = (Cpu *)backend;
    if (!cpu->toolchain)
        TRY(cpu_toolchain(cpu->arena, cpu->isa, &cpu->toolchain, error));
    *toolchain = cpu->toolchain;
    return DTYPEC_OK;
}

static Status load_functions(Cpu *cpu, const Plan *plan, Cache *cache, Error *error) {
    const Toolchain *toolchain;
    TRY(find_toolchain(&cpu->backend, &toolchain, error));
    KernelStore *store = cpu->backend.store ? cpu->backend.store : store_new(cpu->arena);
    void **addresses = NEW_ARRAY(cpu->arena, void *, plan->functions.count);
    TRY(store_load(store, toolchain, cache, plan, addresses, error));
    cpu->functions =
        arena_copy(cpu->arena, addresses, (size_t)plan->functions.count * sizeof *addresses);
    return DTYPEC_OK;
}

static Status load(Backend *backend, const Plan *plan, Cache *cache, Error *error) {
    Cpu *cpu = (Cpu *)backend;
    if (plan->functions.count)
        TRY(load_functions(cpu, plan, cache, error));
    return cpu_calls_load(cpu, plan, error);
}

static Status always_ready(Backend *backend, Error *error) {
    (void)backend, (void)error;
    return DTYPEC_OK;
}

static Status nothing_queued(const Backend *backend, void *stream, Error *error) {
    (void)backend, (void)stream, (void)error;
    return DTYPEC_OK;
}

static Status enter(Backend *backend, Error *error) {
    (void)error;
    pool_notice_fork(((Cpu *)backend)->pool);
    return DTYPEC_OK;
}

static void leave(Backend *backend) {
    (void)backend;
}

static void free_scratch(void *cpu) {
    memory_free(((Cpu *)cpu)->scratch);
}

Status cpu_open_on_host(Arena *arena, int threads, HostThreads host, Backend **backend,
                        Error *error) {
    if (threads < 0 || threads > MAX_THREADS)
        return FAIL(error, DTYPEC_BAD_INPUT, "the number of threads must be from 1 to %d, not %d",
                    MAX_THREADS, threads);
    threads = threads ? threads : count_cores();
    Cpu *cpu = NEW(arena, Cpu);
    cpu->arena = arena;
    TRY(cpu_choose_isa(&cpu->isa, error));
    const char *name = arena_format(arena, "%s, %s, %d thread%s", processor_name(arena),
                                    isa_name(cpu->isa), threads, threads == 1 ? "" : "s");
    cpu->backend = (Backend){.target = cpu_target(cpu->isa),
                             .name = name,
                             .wait = nothing_queued,
                             .enter = enter,
                             .leave = leave,
                             .find_toolchain = find_toolchain,
                             .load = load,
                             .allocate = allocate,
                             .release = release,
                             .clear = clear,
                             .copy = copy,
                             .copy_strided = cpu_copy_strided,
                             .launch = launch_kernel,
                             .launch_multi_tensor = cpu_launch_multi_tensor,
                             .call = cpu_call,
                             .finish = always_ready};
    arena_defer(arena, free_scratch, cpu);
    *backend = &cpu->backend;
    if (!host.parallel)
        return pool_start(arena, threads, &cpu->pool, error);
    cpu->pool = pool_borrow(arena, threads, host);
    return DTYPEC_OK;
}

Status cpu_open(Arena *arena, int threads, Backend **backend, Error *error) {
    return cpu_open_on_host(arena, threads, (HostThreads){0}, backend, error);
}
