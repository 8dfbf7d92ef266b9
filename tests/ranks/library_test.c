/* The library on a caller's communicator. member.c has the checks. */
#include "tests/ranks/launch.h"

TestSuite(library, .init = launch_enter);

static void run_members(int ranks, const char *scenario, const char *device) {
    Outcome outcome =
        shell_ok("mpirun -n %d build/tests/ranks/member %s %s", ranks, scenario, device);
    cr_expect_str_eq(outcome.out, FORMAT("%s passed\n", scenario));
    cr_expect_str_empty(outcome.err, "%s", outcome.err);
}

Test(library, every_collective_in_every_dtype_on_mpi) {
    run_members(3, "collectives", "cpu");
}

Test(library, every_collective_in_every_dtype_on_the_simulated_nccl) {
    launch_use_simulator(3);
    run_members(3, "collectives", "cuda");
}

Test(library, sessions_on_mpi) {
    run_members(4, "sessions", "cpu");
}

Test(library, sessions_on_the_simulated_nccl) {
    launch_use_simulator(4);
    run_members(4, "sessions", "cuda");
}

/* The loader's own trace tells what a process has opened. */
Test(library, mpi_and_nccl_are_opened_only_when_needed) {
    launch_use_simulator(2);
    write_model("m.c",
                "DT_GRAPH(g, DT_TORCH) {\n"
                "    dt_output(\"y\", dt_all_gather(dt_input(\"x\", DT_F32, dt_shape(2))));\n"
                "}\n");
    put_tensor("in", "x", "f32[2]");
    const char *run = "env LD_DEBUG=files dtypec run m.c --inputs in --outputs out --device";
    const char *trace = shell_ok("%s cuda --world-size 1", run).err;
    expect_match(trace, "file=libcuda");
    expect_no_match(trace, "libmpi|libnccl");
    trace = shell_ok("mpirun -n 2 %s cpu", run).err;
    expect_match(trace, "file=libmpi");
    expect_no_match(trace, "libnccl");
}
