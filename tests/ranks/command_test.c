/* Jobs that succeed, from the command line. */
#include <string.h>
#include <unistd.h>

#include "tests/cli/markdown.h"
#include "tests/ranks/launch.h"
#include "tests/support/compare.h"

TestSuite(jobs, .init = launch_enter);

/* ---- GPT-2 -------------------------------------------------------------------------------- */

#define GPT2 "--weights checkpoint --set dtype=f32 --inputs in --device"

static void run_gpt2_alone(void) {
    const char *checkpoint = SOURCE_DIR "/.deps/models/gpt2";
    if (!exists(FORMAT("%s/model.safetensors", checkpoint)))
        cr_skip_test("the checkpoint of GPT-2 is missing: run scripts/checkpoints.sh");
    cr_assert_eq(symlink(checkpoint, "checkpoint"), 0);
    /* Tokens at both ends of the vocabulary, and where one rank's share meets the next. */
    put_tensor("in", "input_ids", "i64[2, 3] = 0, 25128, 25129, 12565, 37694, 50256");
    shell_ok("dtypec run examples/gpt2.c " GPT2 " cpu --outputs alone");
}

/* Only the order of the sums differs. */
static void expect_gpt2_to_match(int ranks, const char *device) {
    shell_ok("mpirun -n %d dtypec run examples/gpt2_parallel.c " GPT2 " %s --outputs 'out{rank}'",
             ranks, device);
    const Tensor *first = read_tensor("out0", "logits");
    const char *difference =
        compare_relative(test_arena(), first, read_tensor("alone", "logits"), 1e-5);
    cr_expect_null(difference, "on %d ranks: %s", ranks, difference);
    for (int rank = 1; rank < ranks; rank++)
        cr_expect_null(
            compare_bits(test_arena(), read_tensor(FORMAT("out%d", rank), "logits"), first));
}

Test(jobs, gpt2_on_2_and_4_cpu_ranks_matches_one_rank) {
    run_gpt2_alone();
    expect_gpt2_to_match(2, "cpu");
    expect_gpt2_to_match(4, "cpu");
}

Test(jobs, the_example_in_the_manual_runs) {
    run_gpt2_alone();
    Page page = page_read("docs/ranks.md");
    shell_ok("mv checkpoint gpt2 && mv in tokens.safetensors && %s",
             page_block(&page, "gpt2_parallel.c"));
    cr_expect_null(compare_relative(test_arena(), read_tensor("logits.safetensors", "logits"),
                                    read_tensor("alone", "logits"), 1e-5));
}

Test(jobs, gpt2_on_2_simulated_gpus_matches_one_rank) {
    launch_use_simulator(2);
    run_gpt2_alone();
    expect_gpt2_to_match(2, "cuda");
}

/* ---- The seed ----------------------------------------------------------------------------- */

Test(jobs, the_fixed_seed_runs_with_inputs_for_each_rank) {
    for (int rank = 0; rank < 2; rank++) {
        Tensor inputs[] = {tensor_of(test_arena(), "queries", "f32[32, 768] = %d", rank + 1),
                           tensor_of(test_arena(), "pickled_log", "u8[256] = %d", 7 + rank)};
        write_tensors(FORMAT("in%d", rank), inputs, COUNT_OF(inputs));
    }
    Outcome outcome = shell_ok("mpirun -n 2 dtypec run examples/seeds/ranks_out_of_step.c -DFIXED "
                               "--set batches=3 --inputs 'in{rank}' --outputs out");
    expect_match(outcome.err, "^dtypec: ran on cpu");
    expect_no_match(outcome.err, "\n.");
    /* Each batch sums 32 * 768 ones and as many twos, over 64 rows. */
    expect_tensor("out", "loss", "f32[] = 3456");
    const Tensor *logs = read_tensor("out", "logs");
    cr_assert_eq(tensor_count(logs), 512);
    for (int i = 0; i < 512; i++)
        cr_expect_eq(tensor_integer(logs, i), i < 256 ? 7 : 8);
}

Test(jobs, errors_in_the_model_are_reported_once) {
    Outcome outcome = run_pair("examples/seeds/ranks_out_of_step.c --outputs out", "", "");
    expect_status(outcome, 1);
    expect_match(outcome.err, "ranks_out_of_step.c:8:[0-9]+: error: .*collective-mismatch");
    expect_no_match(outcome.err, "error: (.|\n)*error: ");
    expect_no_outputs();
}

/* ---- Built models ------------------------------------------------------------------------- */

/* The last rank alone has an input, and the first alone an output of its own. */
static const char stages[] =
    "DT_GRAPH(stages, DT_TORCH) {\n"
    "    bool is_last = dt_rank() == dt_world_size() - 1;\n"
    "    dt_tensor w = dt_param(\"w\", DT_F32, dt_shape(2));\n"
    "    dt_tensor x = is_last ? dt_input(\"x\", DT_F32, dt_shape(2)) : w;\n"
    "    x = dt_broadcast(x, .root = dt_world_size() - 1);\n"
    "    dt_output(dt_rank() ? \"rest\" : \"first\", x);\n"
    "    dt_output(\"weights\", dt_all_gather(w));\n"
    "}\n";

static void build_stages(void) {
    write_model("m.c", stages);
    shell_ok("dtypec build m.c --world-size 3 -o m.dtg");
    for (int rank = 0; rank < 3; rank++)
        put_tensor(FORMAT("w%d", rank), "w", FORMAT("f32[2] = %d, %d", rank, -rank - 1));
    put_tensor("in", "x", "f32[2] = 5, 6");
}

#define RUN_STAGES "dtypec run m.dtg --weights 'w{rank}' --inputs in --outputs 'out{rank}'"

Test(jobs, a_built_model_has_a_graph_for_each_rank) {
    build_stages();
    shell_ok("mpirun -n 3 " RUN_STAGES);
    expect_tensor("out0", "first", "f32[2] = 5, 6");
    expect_tensor("out1", "rest", "f32[2] = 5, 6");
    expect_tensor("out2", "weights", "f32[6] = 0, -1, 1, -2, 2, -3");
    cr_expect_null(tensor_file_find(read_tensors("out1"), "first"));

    expect_no_match(shell_ok("dtypec emit m.dtg --target plan").out, "from input");
    expect_match(shell_ok("dtypec emit m.dtg --target plan --rank 2").out,
                 "broadcast\n.*from input \"x\"");
    expect_refusal(shell("dtypec emit m.dtg --rank 3"), "no rank 3");
}

Test(jobs, a_built_model_needs_its_number_of_ranks) {
    build_stages();
    expect_refusal(shell(RUN_STAGES), "for 3 ranks: run it under mpirun -n 3");
    expect_failed_job(run_pair("m.dtg --weights w0 --outputs out", "", ""),
                      "on rank 0: the model is for 3 ranks, but there are 2");

    shell_ok("dtypec run m.c --world-size 1 --weights w1 --inputs in --outputs alone");
    expect_tensor("alone", "first", "f32[2] = 5, 6");
    expect_tensor("alone", "weights", "f32[2] = 1, -2");
}

Test(jobs, a_file_cut_between_two_graphs_is_refused) {
    build_stages();
    Bytes whole = get_file(test_arena(), "m.dtg");
    int cuts = 0;
    for (size_t length = 1; length + 8 <= whole.length; length++) {
        if (memcmp(whole.bytes + length, whole.bytes, 8) != 0)
            continue;
        put_file(test_arena(), ".", "cut.dtg", (Bytes){whole.bytes, length});
        expect_refusal(shell("dtypec emit cut.dtg"), "lacks a graph for each of its ranks");
        cuts++;
    }
    cr_expect_eq(cuts, 2);
}

Test(jobs, ranks_take_gpus_only_if_there_is_one_for_each) {
    build_stages();
    launch_use_simulator(3);
    expect_match(shell_ok("mpirun -n 3 " RUN_STAGES).err, "ran on cuda");
    expect_tensor("out0", "first", "f32[2] = 5, 6");
    expect_match(shell_ok("GPUSIM_DEVICES=2 mpirun -n 3 " RUN_STAGES).err, "ran on cpu");
    expect_tensor("out1", "rest", "f32[2] = 5, 6");
}

Test(jobs, the_benchmark_runs) {
    shell_ok("dtypec build %s/bench/all_reduce_model.c -o m.dtg", SOURCE_DIR);
    Outcome outcome = shell("mpirun --mca odls_base_sigkill_timeout 0 -n 2 "
                            "build/bench/all_reduce m.dtg 1");
    cr_expect_leq(outcome.status, 1, "%s", outcome.err);
    expect_match(outcome.out, "^\\| 64 MB \\|.*(met|missed)");
}
