/* Ranks that disagree, fail, stall or die. Each job must end by itself, and leave no output. */
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "tests/ranks/launch.h"

TestSuite(mismatches, .init = launch_enter);
TestSuite(failures, .init = launch_enter);

#define AT(line) " at m.c:" #line ":[0-9]+"
#define ON_THE_MODEL "ranks 0 and 1 disagree on the model's collectives: "

/* write_model puts one line in front. */
static void write_graph(const char *body) {
    write_model("m.c", FORMAT("DT_GRAPH(g, DT_TORCH) {\n%s\n}\n", body));
}

/* ---- At start-up -------------------------------------------------------------------------- */

Test(mismatches, another_build) {
    write_graph("dt_tensor x = dt_input(\"x\", DT_F32, dt_shape(dt_dim(\"n\")));\n"
                "dt_output(\"y\", dt_all_reduce(x, .reduction = HOW));");
    shell_ok("dtypec build m.c -DHOW=DT_SUM -o a.dtg && dtypec build m.c -DHOW=DT_MAX -o b.dtg");
    put_tensor("in", "x", "f32[2]");
    expect_failed_job(run_pair("--inputs in --outputs out", "a.dtg", "b.dtg"),
                      ON_THE_MODEL "rank 0 has all_reduce \\(sum\\) of f32\\[n\\]" AT(
                          4) ", but rank 1 has all_reduce \\(max\\) of f32\\[n\\]" AT(4) "$");
}

/* The case in which MPI itself returns success, and garbage. */
Test(mismatches, another_setting) {
    write_graph("dt_dtype dtype = dt_choice(\"dtype\", DT_F32, DT_I32);\n"
                "dt_barrier();\n"
                "dt_output(\"y\", dt_all_reduce(dt_full(dtype, dt_shape(4), 1)));");
    expect_failed_job(run_pair("m.c --outputs out", "--set dtype=f32", "--set dtype=i32"),
                      ON_THE_MODEL "rank 0 has all_reduce \\(sum\\) of f32\\[4\\]" AT(
                          5) ", but rank 1 has all_reduce \\(sum\\) of i32\\[4\\]" AT(5) "$");
}

Test(mismatches, another_checkpoint) {
    write_graph("dt_output(\"y\", dt_all_gather(dt_weight(\"w\")));");
    put_tensor("w0", "w", "bf16[2, 3]");
    put_tensor("w1", "w", "f16[2, 3]");
    expect_failed_job(run_pair("m.c --weights 'w{rank}' --outputs out", "", ""),
                      ON_THE_MODEL "rank 0 has all_gather of bf16\\[2, 3\\]" AT(
                          3) ", but rank 1 has all_gather of f16\\[2, 3\\]" AT(3) "$");
}

Test(mismatches, another_device) {
    launch_use_simulator(2);
    write_graph("dt_barrier();");
    expect_failed_job(run_pair("m.c --outputs out", "--device cuda", "--device cpu"),
                      "ranks 0 and 1 disagree on the device: rank 0 has a GPU, but rank 1 has the "
                      "CPU$");
}

/* ---- Before a run ------------------------------------------------------------------------- */

#define SEED "examples/seeds/ranks_out_of_step.c"
#define OUT_OF_STEP                                                                        \
    "rank 0 has all_gather of i64\\[1\\] at " SEED ":8:[0-9]+, but rank 1 has all_gather " \
    "of u8\\[256\\] at " SEED ":26:[0-9]+$"

/* The bug that the seed was written from. In C source the count is unrolled, and in a built model
 * it is a size. */
Test(mismatches, another_loop_count) {
    Tensor inputs[] = {tensor_of(test_arena(), "queries", "f32[32, 768]"),
                       tensor_of(test_arena(), "pickled_log", "u8[256]")};
    write_tensors("in", inputs, COUNT_OF(inputs));
    const char *more = "--set batches=3", *fewer = "--set batches=2";
    expect_failed_job(run_pair(SEED " -DFIXED --inputs in --outputs out", more, fewer),
                      ON_THE_MODEL OUT_OF_STEP);
    shell_ok("dtypec build " SEED " -DFIXED -o m.dtg");
    expect_failed_job(run_pair("m.dtg --inputs in --outputs out", more, fewer),
                      "ranks 0 and 1 disagree on the size \"batches\" \\(3 and 2\\): " OUT_OF_STEP);
}

Test(mismatches, another_size) {
    write_graph("dt_tensor x = dt_input(\"x\", DT_F32, dt_shape(dt_dim(\"batch\"), 2));\n"
                "dt_output(\"y\", dt_all_gather(x));");
    put_tensor("in0", "x", "f32[1, 2]");
    put_tensor("in1", "x", "f32[3, 2]");
    expect_failed_job(run_pair("m.c --inputs 'in{rank}' --outputs out", "", ""),
                      "ranks 0 and 1 disagree on the size \"batch\" \\(1 and 3\\): rank 0 has "
                      "all_gather of f32\\[1, 2\\]" AT(
                          4) ", but rank 1 has all_gather of f32\\[3, 2\\]" AT(4) "$");
}

/* ---- During a run ------------------------------------------------------------------------- */

/* The analyzer does not take inputs to differ. On NCCL this would hang. */
Test(mismatches, a_branch_on_data_on_either_device) {
    write_graph("dt_tensor c = dt_input(\"c\", DT_BOOL, DT_SCALAR);\n"
                "if (dt_when(c))\n"
                "    dt_output(\"y\", dt_all_gather(c));");
    put_tensor("in0", "c", "bool[] = 0");
    put_tensor("in1", "c", "bool[] = 1");
    const char *common = "m.c --inputs 'in{rank}' --outputs out";
    const char *message = "ranks 0 and 1 disagree on what comes next: rank 0 has no more "
                          "collectives, but rank 1 has all_gather of bool\\[\\]" AT(5) "$";
    expect_failed_job(run_pair(common, "--device cpu", "--device cpu"), message);
    launch_use_simulator(2);
    expect_failed_job(run_pair(common, "--device cuda", "--device cuda"), message);
}

static const char look_up[] =
    "dt_tensor ids = dt_input(\"ids\", DT_I64, dt_shape(1));\n"
    "dt_output(\"y\", dt_all_reduce(dt_index_select(dt_arange(DT_F32, 4), 0, ids)));";

Test(failures, a_bad_index_on_one_rank) {
    write_graph(look_up);
    put_tensor("in0", "ids", "i64[1] = 3");
    put_tensor("in1", "ids", "i64[1] = 4");
    expect_failed_job(run_pair("m.c --inputs 'in{rank}' --outputs 'out{rank}'", "", ""),
                      "on rank 1: m.c:4:[0-9]+: index_select was given the index 4");
}

Test(failures, an_assertion_on_one_rank) {
    write_graph("dt_tensor x = dt_input(\"x\", DT_F32, dt_shape(1));\n"
                "dt_assert(x, \"x is not 0\"); dt_output(\"y\", dt_all_reduce(x));");
    put_tensor("in0", "x", "f32[1] = 3");
    put_tensor("in1", "x", "f32[1] = 0");
    expect_failed_job(run_pair("m.c --inputs 'in{rank}' --outputs 'out{rank}'", "", ""),
                      "on rank 1: m.c:4:1: assert failed: x is not 0");
}

Test(failures, a_missing_file_on_one_rank) {
    write_graph(look_up);
    put_tensor("in0", "ids", "i64[1] = 3");
    expect_failed_job(run_pair("m.c --inputs 'in{rank}' --outputs 'out{rank}'", "", ""),
                      "on rank 1: .*in1.*No such file");
}

static void build_gather(void) {
    write_graph("dt_output(\"y\", dt_all_gather(dt_input(\"x\", DT_F32, dt_shape(2))));");
    shell_ok("dtypec build m.c -o m.dtg");
    put_tensor("in", "x", "f32[2]");
}

Test(failures, an_output_that_one_rank_cannot_write) {
    build_gather();
    put_text(test_arena(), ".", "kept", "as it was");
    expect_failed_job(run_pair("m.dtg --inputs in", "--outputs kept", "--outputs nowhere/out"),
                      "on rank 1: cannot write nowhere/out");
    cr_expect_str_eq(get_file(test_arena(), "kept").bytes, "as it was");
}

Test(failures, too_few_gpus) {
    build_gather();
    launch_use_simulator(1);
    expect_failed_job(run_pair("m.dtg --inputs in --outputs out --device cuda", "", ""),
                      "on rank 1: no usable CUDA GPU: GPU 1 was asked for");
}

/* ---- Ranks that are lost ------------------------------------------------------------------ */

/* A pipe that nobody reads holds rank 1 for ever, at the last moment. */
Test(failures, a_rank_that_stalls_is_given_up_after_the_timeout) {
    build_gather();
    cr_assert_eq(mkfifo("pipe", 0600), 0);
    double start = clock_seconds();
    Outcome outcome = run_pair("m.dtg --inputs in", "--outputs out --timeout 2", "--outputs pipe");
    double seconds = clock_seconds() - start;
    expect_failed_job(outcome, "rank 1 has not answered in 2 s");
    cr_expect(seconds >= 2 && seconds < 30, "it took %.1f s", seconds);
}

/* Kills rank 1 once `condition` holds. The job must then end in the five seconds of the manual. */
static void kill_second_rank(const char *first, const char *second, const char *condition) {
    Outcome outcome =
        shell("mpirun -n 1 dtypec run %s : -n 1 sh -c 'echo $$ >pid; exec dtypec run %s' & job=$!; "
              "until %s || ! kill -0 $job; do sleep 0.05; done; "
              "start=$(date +%%s%%N); kill -KILL $(cat pid); wait $job; status=$?; "
              "echo $((($(date +%%s%%N) - start) / 1000000)); exit $status",
              first, second, condition);
    /* Either mpirun or the other rank may notice first. */
    if (outcome.status != 2 || !strstr(outcome.err, "rank 1 has gone"))
        expect_status(outcome, 128 + SIGKILL);
    cr_expect_lt(strtol(outcome.out, NULL, 10), 5000, "it took %s ms", outcome.out);
    expect_no_outputs();
}

/* The simulator's report shows when rank 1 is well into its loop. */
Test(failures, a_rank_that_is_killed_among_collectives) {
    launch_use_simulator(2);
    write_graph("dt_tensor x = dt_input(\"x\", DT_F32, dt_shape(2));\n"
                "for (int64_t i = 0; i < dt_dim(\"steps\"); i++)\n"
                "    x = dt_all_reduce(dt_neg(x));\n"
                "dt_output(\"y\", x);");
    shell_ok("dtypec build m.c -o m.dtg");
    put_tensor("in", "x", "f32[2]");
    cr_assert_eq(setenv("GPUSIM_REPORT", "launches", 1), 0);
    const char *run = "m.dtg --set steps=1000000000 --device cuda --inputs in --outputs out";
    kill_second_rank(run, run, "test $(cat launches 2>/dev/null | wc -l) -gt 20");
}

Test(failures, a_rank_that_is_killed_when_the_other_has_its_output_ready) {
    build_gather();
    cr_assert_eq(mkfifo("pipe", 0600), 0);
    kill_second_rank("m.dtg --inputs in --outputs out", "m.dtg --inputs in --outputs pipe",
                     "test -e out.*.part");
}
