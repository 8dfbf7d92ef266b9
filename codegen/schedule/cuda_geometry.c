/* Evaluates a schedule at the sizes of one run: whether its guards hold, and its grid and block. */
#include <math.h>

#include "base/integer.h"
#include "codegen/schedule/cuda_internal.h"

enum {
    SMALL_TEAMS_BLOCK = 128,
    SPLIT_BLOCKS = 4096, /* for all the rows: enough that the last of them end together */
    MIN_SHARE = 8192,    /* elements of a row, for one of those blocks */
};

/* A size that overflows is too large for anything. */
static int64_t evaluate(const Size *size, const int64_t *symbols) {
    int64_t value;
    return size_evaluate(size, symbols, &value) ? value : INT64_MAX;
}

static int64_t multiply(int64_t a, int64_t b) {
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

bool schedule_suits(const Schedule *schedule, const int64_t *symbols) {
    for (int i = 0; i < schedule->guards.count; i++) {
        SizeGuard guard = schedule->guards.items[i];
        int64_t size = evaluate(guard.size, symbols);
        if (size < guard.min || size > guard.max || size % guard.factor)
            return false;
    }
    return true;
}

int schedule_team(const Schedule *schedule, int64_t columns) {
    if (schedule->launches)
        return LARGEST_TEAM;
    int64_t vectors = columns / schedule->width;
    int team = schedule->is_peeled ? WARP : 1;
    while (team < WARP && team < vectors)
        team *= 2;
    while (team < LARGEST_TEAM && (int64_t)team * schedule->slots < vectors)
        team *= 2;
    return team;
}

static bool needs_wide_indices(const Schedule *schedule, const int64_t *symbols) {
    double sum = 0;
    for (int i = 0; i < schedule->index_spans.count; i++) {
        IndexSpan term = schedule->index_spans.items[i];
        sum +=
            fabs((double)evaluate(term.stride, symbols) * (double)evaluate(term.extent, symbols));
        if (sum > MAX_NARROW_INDEX)
            return true;
        sum = term.is_last ? 0 : sum;
    }
    return false;
}

static Geometry rows_geometry(const Schedule *schedule, int64_t rows, int64_t columns) {
    int team = schedule_team(schedule, columns);
    if (schedule->launches) {
        /* Each thread of a team loads the partial result of at most one block. */
        int64_t blocks = smaller(divide_up(columns, MIN_SHARE), divide_up(SPLIT_BLOCKS, rows));
        return (Geometry){smaller(blocks, team), team, 1, (int)rows};
    }
    /* A team of several warps has its block to itself, and so can use barriers. */
    int teams = team > WARP ? 1 : SMALL_TEAMS_BLOCK / team;
    return (Geometry){divide_up(rows, teams), team, teams};
}

static int64_t count_tiles(const TileAxis *axis, const int64_t *symbols) {
    return divide_up(larger(evaluate(axis->extent, symbols), 0), axis->length);
}

Geometry schedule_geometry(const Schedule *schedule, const int64_t *symbols) {
    int64_t rows = evaluate(schedule->rows, symbols);
    Geometry geometry = {0, BLOCK_THREADS, 1};
    if (schedule->layout == LAYOUT_ROWS) {
        geometry = rows_geometry(schedule, rows, evaluate(schedule->columns, symbols));
    } else if (schedule->layout == LAYOUT_TILES) {
        geometry.blocks = multiply(rows, count_tiles(&schedule->tiling.across, symbols));
        geometry.blocks = multiply(geometry.blocks, count_tiles(&schedule->tiling.along, symbols));
    } else if (schedule->layout == LAYOUT_SLABS) {
        geometry.blocks = divide_up(rows, schedule->slab_rows);
    } else {
        int64_t threads = multiply(rows, evaluate(schedule->row_threads, symbols));
        geometry.blocks = divide_up(threads, BLOCK_THREADS);
    }
    geometry.is_wide = needs_wide_indices(schedule, symbols);
    return geometry;
}
