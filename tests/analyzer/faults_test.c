/* Memory that runs out in the middle of a check. */
#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "tests/analyzer/checking.h"

/* It has a choice, a run-time branch, a collective, and an error whose fix is tried. */
static const char model[] =
    "#include <dtypec/model.h>\n"
    "DT_GRAPH(g, DT_TORCH) {\n"
    "    dt_tensor x = dt_input(\"x\", dt_choice(\"dtype\", DT_F32, DT_BF16), dt_shape(2, 2));\n"
    "    if (dt_dim(\"n\") > 1) x = dt_all_reduce(x);\n"
    "    dt_output(\"y\", dt_matmul(x, dt_param(\"w\", DT_F32, dt_shape(2, 2))));\n"
    "}\n";

typedef struct {
    Arena arena;
    CheckOptions options;
    Analysis analysis;
} Trial;

static Status check(void *context, Error *error) {
    Trial *trial = context;
    return analyze(&trial->arena, &trial->options, &trial->analysis, error);
}

static int count_open_files(void) {
    DIR *folder = opendir("/proc/self/fd");
    cr_assert(folder);
    int count = 0;
    while (readdir(folder))
        count++;
    (void)closedir(folder);
    return count;
}

/* Under AddressSanitizer, which is what sees a leak, every item in an arena is an allocation. There
 * are then too many to try each, unless DTYPEC_TEST_EVERY_ALLOCATION asks for it. */
static long after(long number) {
    enum { EACH_UP_TO = 64 };
    if (number >= EACH_UP_TO && !getenv("DTYPEC_TEST_EVERY_ALLOCATION"))
        return number + number / 8;
    return number + 1;
}

Test(faults, every_allocation_may_fail) {
    Arena *arena = test_arena();
    const char *path = put_text(arena, temporary_folder(arena), "model.c", model);
    analyzer_warm_up();
    int open_files = count_open_files();
    long number = 1;
    for (;; number = after(number)) {
        Trial trial = {.options = {path, .keep_graphs = true, .keep_located_types = true}};
        Error error;
        (void)memory_fail_after(number);
        Status status = guard(check, &trial, &error);
        bool was_reached = !memory_fail_after(0);
        if (was_reached)
            cr_assert(status == DTYPEC_OUT_OF_MEMORY && strstr(error.message, "out of memory"),
                      "allocation %ld: status %d", number, (int)status);
        else
            cr_assert(!status && only_diagnostic(&trial.analysis, "operand-mismatch")->fixes.count);
        arena_free(&trial.arena);
        if (!was_reached)
            break;
    }
    cr_expect_gt(number, 20);
    cr_expect_eq(count_open_files(), open_files);
}
