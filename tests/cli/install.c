/* What `cmake --install` gives, used from another place than the one it was installed to. */
#include <stdlib.h>

#include "tests/cli/shell.h"

static void install_and_move(void) {
    shell_enter();
    shell_ok("cmake --install build --prefix \"$PWD/first\" && mv first moved");
    cr_assert_eq(setenv("CFLAGS", *SANITIZERS ? "-fsanitize=" SANITIZERS : "", 1), 0);
}

TestSuite(install, .init = install_and_move);

static void configure(const char *generator) {
    shell_ok("cp -R examples/repository 'my repo' && "
             "cmake -G '%s' -S 'my repo' -B out -DCMAKE_PREFIX_PATH=\"$PWD/moved\"",
             generator);
}

/* The steps of dtypec's that a build takes after the command, sorted. */
static const char *rebuilt_after(const char *command) {
    return shell_ok("%s && cmake --build out >log && grep -Eo '(Checking the dtypes|Building the "
                    "graph) of .*' log | sort",
                    command)
        .out;
}

static void build_the_sample(const char *generator) {
    configure(generator);
    Outcome broken = shell("cmake --build out 2>&1");
    cr_expect_neq(broken.status, 0);
    expect_match(broken.out, "models/scorer.c:13:[0-9]+: error: .*\\[operand-mismatch\\]");
    cr_expect_neq(shell("cmake --build out").status, 0, "a second build passed");

    shell_ok("moved/bin/dtypec check --fix 'my repo' && cmake --build out");
    /* {2, 3, 4, 5} by {1, 0, 2, 0} and by {0, -1, 0, 0.5} */
    cr_expect_str_eq(shell_ok("out/score").out, "scores: 10 -0.5\n");
    expect_match(shell_ok("ldd out/score").out, "/moved/lib.*/libdtypec.so.0");

    cr_expect_str_empty(rebuilt_after("touch 'my repo/score.c'"));
    cr_expect_str_eq(rebuilt_after("touch 'my repo/models/training.c'"),
                     "Checking the dtypes of models/training.c\n");
    cr_expect_str_eq(
        rebuilt_after("touch 'my repo/include/sizes.h'"),
        "Building the graph of models/scorer.c\nChecking the dtypes of models/scorer.c\n");
    cr_expect_str_empty(rebuilt_after("true"));
}

Test(install, the_sample_fails_on_its_bug_and_runs_once_fixed_under_ninja) {
    build_the_sample("Ninja");
}

Test(install, the_sample_fails_on_its_bug_and_runs_once_fixed_under_make) {
    build_the_sample("Unix Makefiles");
}

Test(install, a_changed_checkpoint_fails_the_target_that_it_guards) {
    write_model("p/m.c",
                "DT_GRAPH(g, DT_TORCH) { dt_output(\"y\", dt_param(\"w\", T, DT_SCALAR)); }");
    put_text(
        test_arena(), ".", "p/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\nfind_package(dtypec REQUIRED)\n"
        "add_custom_target(guarded)\n"
        "dtypec_check(guarded FILES m.c WEIGHTS w DEFINITIONS T=DT_F32 GRAPH g)\n");
    Tensor full = tensor_of(test_arena(), "w", "f32[]"),
           half = tensor_of(test_arena(), "w", "f16[]");
    write_tensors("p/w", &full, 1);
    shell_ok(
        "cmake -G Ninja -S p -B out -Ddtypec_DIR=\"$(echo \"$PWD\"/moved/lib*/cmake/dtypec)\" && "
        "ninja -C out guarded");
    expect_match(shell_ok("ninja -C out guarded").out, "no work to do");
    write_tensors("p/w", &half, 1);
    expect_match(shell("ninja -C out guarded").out, "weight-mismatch");
}

Test(install, pkg_config_finds_the_library_and_nothing_names_the_old_place) {
    shell_ok(
        "export PKG_CONFIG_PATH=\"$(echo \"$PWD\"/moved/lib*/pkgconfig)\" && "
        "cc $CFLAGS examples/embed/main.c $(pkg-config --cflags --libs dtypec) -o embed && "
        "moved/bin/dtypec build examples/embed/classifier.c -o m.dtg && "
        "LD_LIBRARY_PATH=$(pkg-config --variable=libdir dtypec):$LD_LIBRARY_PATH ./embed m.dtg");
    cr_expect_str_empty(
        shell("grep -rlIF -e \"$PWD/first\" -e '" SOURCE_DIR "' -e '" BINARY_DIR "' moved").out);
    expect_no_match(shell_ok("readelf -d moved/bin/dtypec moved/lib*/libdtypec.so").out, "PATH");
}

Test(install, the_builder_needs_only_the_library_and_its_headers) {
    Outcome outcome = shell_ok(
        "export PKG_CONFIG_PATH=\"$(echo \"$PWD\"/moved/lib*/pkgconfig)\" && rm -r moved/bin && "
        "cc $CFLAGS examples/build_graph.c $(pkg-config --cflags --libs dtypec) -o graph && "
        "LD_LIBRARY_PATH=$(pkg-config --variable=libdir dtypec):$LD_LIBRARY_PATH ./graph");
    expect_match(outcome.out, "^0.0159 0.1173 0.8668$");
}

Test(install, the_man_page_has_every_option_and_no_fault) {
    if (shell("echo | groff -man -Tutf8").status)
        cr_skip_test("groff is missing");
    Outcome page =
        shell_ok("groff -man -ww -Tascii -P-cbou moved/share/man/man1/dtypec.1 | tee page");
    cr_expect_str_empty(page.err);
    expect_match(page.out, "^ +dtypec check FILE");
    cr_expect_str_empty(shell_ok("for c in check types build emit run; do dtypec $c --help; done | "
                                 "grep -Eo -- '^  -[-a-zA-Z]+' | while read -r option; do "
                                 "grep -qF -- \" $option\" page || echo \"$option\"; done")
                            .out);
}

/* What bash offers after the words, of which the last is the one being typed. */
static const char *bash_offers(const char *words) {
    return shell_ok("bash -c 'source moved/share/bash-completion/completions/dtypec; "
                    "COMP_WORDS=(dtypec \"$@\"); COMP_CWORD=$#; "
                    "_dtypec dtypec \"${COMP_WORDS[-1]}\" \"${COMP_WORDS[-2]}\"; "
                    "echo \"${COMPREPLY[*]}\"' - %s",
                    words)
        .out;
}

Test(install, bash_completes_commands_options_and_values) {
    cr_expect_str_eq(bash_offers("e"), "emit explain\n");
    cr_expect_str_eq(bash_offers("d"), "doctor\n");
    cr_expect_str_eq(bash_offers("check m.c --f"), "--format --fix\n");
    cr_expect_str_eq(bash_offers("types --format ''"), "text json dot\n");
    cr_expect_str_eq(bash_offers("check --format = s"), "sarif\n");
    cr_expect_str_eq(bash_offers("check -Wno-sq"), "-Wno-square-overflow\n");
    cr_expect_str_eq(bash_offers("explain loop"), "loop-mismatch\n");
    cr_expect_str_eq(bash_offers("check --weights ''"), "\n");
}
