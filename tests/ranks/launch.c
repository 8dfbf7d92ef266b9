#include "tests/ranks/launch.h"

#include <stdlib.h>

static void set(const char *variable, const char *value) {
    cr_assert_eq(setenv(variable, value, 1), 0);
}

void launch_enter(void) {
    if (!*LAUNCHER)
        cr_skip_test("Open MPI is missing");
    shell_enter();
    /* A job that hangs must fail its test, not the whole run. */
    put_text(test_arena(), "bin", "mpirun",
             "#!/bin/sh\nexec timeout --foreground 120 '" LAUNCHER "' \"$@\"\n");
    shell_ok("chmod +x bin/mpirun");
    set("PATH", FORMAT("bin:%s", getenv("PATH")));

    static const char *const settings[][2] = {
        {"OMPI_ALLOW_RUN_AS_ROOT", "1"},
        {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
        {"OMPI_MCA_rmaps_base_oversubscribe", "1"},
        {"PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"},
        {"OMPI_MCA_hwloc_base_binding_policy", "none"},
        {"OMPI_MCA_mpi_yield_when_idle", "1"},
        {"OMPI_MCA_plm", "isolated"},
        {"OMPI_MCA_pml", "ob1"},
        {"OMPI_MCA_btl", "self,vader"},
        {"OMPI_MCA_btl_vader_single_copy_mechanism", "none"},
        {"OMPI_MCA_oob_tcp_if_include", "lo"},
        {"PMIX_MCA_ptl_tcp_if_include", "lo"},
        {"PMIX_MCA_pcompress_base_silence_warning", "1"}, /* unpacked, it finds no plugin */
        {"HWLOC_HIDE_ERRORS", "2"},                       /* a chroot may have no /sys */
    };
    for (int i = 0; i < COUNT_OF(settings); i++)
        set(settings[i][0], settings[i][1]);
    /* Jobs that start at once would race for one session folder. */
    set("OMPI_MCA_orte_tmpdir_base", temporary_folder(test_arena()));
    /* PMIx leaks, and so does MPI_Finalize. member.c looks for the library's own leaks before it.
     */
    set("LSAN_OPTIONS", FORMAT("print_suppressions=0:suppressions=%s",
                               put_text(test_arena(), temporary_folder(test_arena()), "leaks",
                                        "leak:libpmix.so\n")));
    set("ASAN_OPTIONS", FORMAT("%s:leak_check_at_exit=0", getenv("ASAN_OPTIONS")));
}

void launch_use_simulator(int gpus) {
    if (!exists("build/gpusim/libnccl.so.2"))
        cr_skip_test("the simulator's NCCL is not built");
    shell_use_simulator();
    set("GPUSIM_DEVICES", FORMAT("%d", gpus));
}

/* Between SIGTERM and SIGKILL mpirun always waits a second, unless told not to. */
Outcome run_pair(const char *common, const char *first, const char *second) {
    return shell("mpirun --mca odls_base_sigkill_timeout 0 -n 1 dtypec run %s %s : "
                 "-n 1 dtypec run %s %s",
                 common, first, common, second);
}

void expect_no_outputs(void) {
    cr_expect_str_empty(shell_ok("find . -type f -name 'out*' -o -name '*.part'").out);
}

void expect_failed_job(Outcome outcome, const char *pattern) {
    expect_status(outcome, 2);
    expect_match(outcome.err, FORMAT("^dtypec: error: %s", pattern));
    expect_no_match(outcome.err, "dtypec: error: (.|\n)*dtypec: error: ");
    expect_no_outputs();
}

void put_tensor(const char *path, const char *name, const char *text) {
    Tensor tensor = tensor_of(test_arena(), name, "%s", text);
    write_tensors(path, &tensor, 1);
}

void expect_tensor(const char *path, const char *name, const char *text) {
    cr_expect_str_eq(tensor_string(test_arena(), read_tensor(path, name)), text);
}
