/* dtypec build, emit and run, and what each does when it cannot go on. */
#include "base/text.h"
#include "tests/cli/shell.h"

#define RUN "--weights weights.safetensors --inputs in.safetensors --outputs out/result"

#define X tensor_of(test_arena(), "x", "f32[2, 3] = 1, 2, 3, 4, 5, 6")
#define SCALE tensor_of(test_arena(), "scale", "f32[3] = 2, -1, 0.5")

static void write_tensor(const char *path, Tensor tensor) {
    write_tensors(path, &tensor, 1);
}

static void write_example(void) {
    shell_enter();
    shell_ok("mkdir out");
    write_model("m.c", "DT_GRAPH(scaled_sum, DT_TORCH) {\n"
                       "    dt_tensor x = dt_input(\"x\", DT_F32, dt_shape(dt_dim(\"rows\"), 3));\n"
                       "    dt_tensor scale = dt_param(\"scale\", DT_F32, dt_shape(3));\n"
                       "    dt_output(\"y\", dt_sum(dt_mul(x, scale), dt_axes(1), false));\n"
                       "}\n");
    write_tensor("in.safetensors", X);
    write_tensor("weights.safetensors", SCALE);
}

static void expect_result(void) {
    cr_expect_str_eq(tensor_string(test_arena(), read_tensor("out/result", "y")),
                     "f32[2] = 1.5, 6");
}

/* Not even a temporary file. */
static void expect_no_output(void) {
    cr_expect_str_empty(shell_ok("ls -A out").out);
}

TestSuite(build, .init = write_example);
TestSuite(run, .init = write_example);
TestSuite(failure, .init = write_example);

Test(build, the_same_model_gives_the_same_file) {
    shell_ok("dtypec build m.c -o a.dtg && dtypec build m.c -o b.dtg && cmp a.dtg b.dtg");
}

Test(build, several_graphs_or_configurations_need_a_choice) {
    expect_refusal(shell("dtypec build examples/fusion.c -o m.dtg"), "--graph add_noise.*swiglu");
    expect_refusal(shell("dtypec build examples/gpt2.c -o m.dtg"), "--set dtype=f32.*bf16");
    expect_refusal(shell("dtypec build examples/fusion.c --graph gelu -o m.dtg"), "gelu");
    cr_expect(!exists("m.dtg"));
    shell_ok("dtypec build examples/fusion.c --graph swiglu -o m.dtg");
}

Test(build, emit_takes_source_or_a_built_graph) {
    static const char *const targets[] = {"cuda", "c", "plan"};
    shell_ok("dtypec build m.c -o m.dtg");
    for (int i = 0; i < COUNT_OF(targets); i++)
        shell_ok("dtypec emit m.c --target %s -o text && test -s text && "
                 "dtypec emit m.dtg --target %s | cmp text -",
                 targets[i], targets[i]);
    expect_match(shell_ok("dtypec emit m.dtg").out, "__global__");
}

Test(build, emit_compiles_ptx_without_a_gpu) {
    if (!exists("build/gpusim/libcuda.so.1"))
        cr_skip_test("NVRTC was not found");
    expect_match(shell_ok("dtypec emit m.c --target ptx --arch sm_90").out, "^\\.target sm_90$");
    expect_refusal(shell("dtypec emit m.c --target ptx --arch sm_11"), "sm_11");

    /* As if ldconfig knew nothing of the toolkit. */
    shell_ok("command=$(command -v dtypec) && loader=$(ldd \"$command\" | grep -o '/.*ld-linux[^ "
             "]*') && "
             "\"$loader\" --inhibit-cache \"$command\" emit m.c --target ptx --arch sm_80");
}

Test(run, source_on_the_default_device) {
    Outcome outcome = shell_ok("dtypec run m.c " RUN);
    expect_match(outcome.err, "^dtypec: ran on cpu");
    cr_expect_str_empty(outcome.out);
    expect_result();
}

Test(run, a_built_graph_compiles_once) {
    shell_ok("dtypec build m.c -o m.dtg && rm m.c");
    expect_match(shell_ok("dtypec run m.dtg -v " RUN).err, "compiled: [1-9]");
    expect_match(shell_ok("rm out/result && dtypec run m.dtg -v " RUN).err, "compiled: 0");
    expect_result();
}

Test(run, auto_takes_a_gpu_if_there_is_one) {
    shell_use_simulator();
    expect_match(shell_ok("dtypec run m.c " RUN).err, "^dtypec: ran on cuda");
    expect_result();
    expect_match(shell_ok("GPUSIM_DEVICES=0 dtypec run m.c " RUN).err, "^dtypec: ran on cpu");
}

Test(run, parameters_may_come_with_the_inputs) {
    write_tensors("all", (Tensor[]){X, SCALE}, 2);
    cr_expect_str_empty(
        shell_ok("dtypec run m.c --device cpu --inputs all --outputs out/result").err);
    expect_result();
}

Test(run, inputs_may_be_npy_files) {
    write_model("m.c",
                "DT_GRAPH(g, DT_TORCH) {\n"
                "    dt_tensor x = dt_input(\"float32\", DT_F32, dt_shape(dt_dim(\"rows\"), 3));\n"
                "    x = dt_mul(x, dt_input(\"scalar\", DT_F32, DT_SCALAR));\n"
                "    dt_output(\"y\", dt_slice(x, .axis = 1, .start = 1, .stop = 2));\n"
                "}\n");
    static const char *const ways[] = {"arrays", "arrays/float32.npy --inputs arrays/scalar.npy",
                                       "float32=a.npy --inputs scalar=b=c"};
    shell_ok("ln -s tests/graph/data/arrays . && cp arrays/float32.npy a.npy && "
             "cp arrays/scalar.npy b=c && dtypec build m.c -o m.dtg");
    for (int i = 0; i < COUNT_OF(ways); i++) {
        shell_ok("rm -f y && dtypec run m.dtg --outputs y --inputs %s", ways[i]);
        cr_expect_str_eq(tensor_string(test_arena(), read_tensor("y", "y")), "f32[2, 1] = 2.5, 10");
    }
    expect_refusal(shell("dtypec run m.dtg --outputs y --inputs a.npy"), "--inputs NAME=FILE");
    expect_refusal(
        shell("dtypec run m.dtg --outputs y --inputs arrays --inputs scalar=arrays/words.npy"),
        "\"scalar\" must be f32.*<U1");
    expect_refusal(shell("dtypec run m.dtg --outputs a.npy --inputs x=a.npy"), "overwrite a.npy");
}

Test(run, one_output_may_be_an_npy_file) {
    shell_ok(
        "dtypec run m.c --weights weights.safetensors --inputs in.safetensors --outputs y.NPY");
    cr_expect_str_eq(shell_ok("head -c 6 y.NPY").out, "\x93NUMPY");
    cr_expect_str_eq(tensor_string(test_arena(), read_tensor("y.NPY", "y")), "f32[2] = 1.5, 6");
}

Test(run, an_output_is_never_in_another_format_than_its_name_says) {
    write_model("two.c", "DT_GRAPH(g, DT_TORCH) {\n"
                         "    dt_output(\"a\", dt_full(DT_BF16, DT_SCALAR, 1));\n"
                         "    if (dt_flag(\"both\")) dt_output(\"b\", dt_int(2));\n"
                         "}\n");
    static const char *const cases[][2] = {
        {"run two.c --set both=true --outputs out/y.npy", "one tensor.* 2 outputs.*safetensors"},
        {"run two.c --set both=false --outputs out/y.npy", "\"a\" is bf16, which NumPy lacks"},
        {"run m.c --outputs out/y.npz", "y.npz would be a NumPy archive, but run writes"},
        {"run m.c --outputs out/y.pt", "y.pt would be a PyTorch file"},
        {"run m.c --outputs out/y.json", "y.json would be JSON"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        expect_refusal(shell("dtypec %s", cases[i][0]), cases[i][1]);
    expect_no_output();
}

Test(run, rolls_along_a_run_time_axis) {
    write_model(
        "m.c",
        "DT_GRAPH(g, DT_TORCH) {\n"
        "    dt_tensor x = dt_input(\"x\", DT_F32, dt_shape(dt_dim(\"n\")));\n"
        "    for (int i = 0; i < 12; i++)\n"
        "        x = dt_concat(dt_list(dt_slice(x, 0, 3, DT_END), dt_slice(x, 0, 0, 3)), 0);\n"
        "    dt_output(\"y\", x);\n"
        "}\n");
    /* 36 places are one more than 5 turns of 7. A slice past the end leaves 2 as they are. */
    static const char *const cases[][2] = {
        {"f32[7] = 0, 1, 2, 3, 4, 5, 6", "f32[7] = 1, 2, 3, 4, 5, 6, 0"},
        {"f32[2] = 0, 1", "f32[2] = 0, 1"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_tensor("x", tensor_of(test_arena(), "x", "%s", cases[i][0]));
        shell_ok("dtypec run m.c --inputs x --outputs y");
        cr_expect_str_eq(tensor_string(test_arena(), read_tensor("y", "y")), cases[i][1]);
    }
}

Test(run, set_gives_a_size_that_no_input_shows_and_seed_decides_the_noise) {
    write_model("noise.c", "DT_GRAPH(g, DT_TORCH) {\n"
                           "    dt_output(\"y\", dt_randn(DT_F32, dt_shape(dt_dim(\"count\"))));\n"
                           "}\n");
    shell_ok("dtypec build noise.c -o noise.dtg");
    expect_refusal(shell("dtypec run noise.dtg --outputs a"), "count");
    shell_ok("dtypec run noise.dtg --set count=5 --seed 1 --outputs a");
    shell_ok("dtypec run noise.dtg --set count=5 --seed 2 --outputs b");
    shell_ok("dtypec run noise.c --set count=5 --seed 1 --outputs c");
    cr_expect_eq(read_tensor("a", "y")->shape[0], 5);
    shell_ok("cmp a c && ! cmp a b");
}

/* ---- Failures ----------------------------------------------------------------------------- */

static const char *const commands[] = {"check", "types", "build -o out/m.dtg", "emit -o out/m.cu",
                                       ("run " RUN)};

Test(failure, an_error_in_c) {
    write_model("m.c", "DT_GRAPH(g, DT_TORCH) {\n"
                       "    dt_output(\"y\", nope);\n"
                       "}\n");
    for (int i = 0; i < COUNT_OF(commands); i++) {
        Outcome outcome = shell("dtypec %s m.c", commands[i]);
        expect_status(outcome, 1);
        expect_match(outcome.err, "^m.c:3:20: error: .*nope");
        expect_no_match(outcome.err, "^dtypec:");
        cr_expect_str_empty(outcome.out);
    }
    expect_no_output();
}

Test(failure, an_error_in_the_model) {
    for (int i = 0; i < COUNT_OF(commands); i++)
        expect_status(shell("dtypec %s examples/seeds/paddle_integer_maximum.c", commands[i]), 1);
    expect_no_output();
}

Test(failure, a_missing_file) {
    for (int i = 0; i < COUNT_OF(commands); i++)
        expect_refusal(shell("dtypec %s nowhere.c", commands[i]), "nowhere.c: No such file");
    expect_refusal(shell("dtypec run nowhere.dtg " RUN), "nowhere.dtg: No such file");
    expect_refusal(shell("dtypec run m.c " RUN " --inputs nowhere"), "nowhere: No such file");
    expect_refusal(shell("dtypec check m.c --weights nowhere"), "nowhere: No such file");
    expect_refusal(shell("dtypec build m.c -o out/nowhere/m.dtg"), "out/nowhere/m.dtg");
    expect_refusal(shell("dtypec types examples"), "examples");
    expect_no_output();
}

Test(failure, a_file_of_another_kind) {
    shell_ok("dtypec build m.c -o m.dtg && head -c 40 m.dtg >cut.dtg && cp m.c source.dtg");
    expect_refusal(shell("dtypec run cut.dtg " RUN), "cut.dtg");
    expect_refusal(shell("dtypec emit source.dtg -o out/m.cu"), "source.dtg");
    expect_refusal(shell("dtypec run m.dtg " RUN " --inputs m.c"), "m.c");
    write_model("empty.c", "");
    expect_refusal(shell("dtypec build empty.c -o out/m.dtg"), "no DT_GRAPH");
    expect_no_output();
}

Test(failure, a_wrong_input) {
    static const struct {
        const char *name, *type, *message;
    } cases[] = {
        {"x", "i32[2, 3]", "\"x\".*(f32.*i32|i32.*f32)"},
        {"x", "f32[3, 2]", "\"x\".*\\[3, 2\\]"},
        {"x", "f32[6]", "\"x\".*\\[6\\]"},
        {"X", "f32[2, 3]", "no tensor \"x\""},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_tensor("in.safetensors", tensor_of(test_arena(), cases[i].name, "%s", cases[i].type));
        expect_refusal(shell("dtypec run m.c " RUN), cases[i].message);
    }
    expect_refusal(shell("dtypec run m.c --outputs out/result"), "add --inputs");
    expect_no_output();
}

Test(failure, wrong_weights) {
    expect_refusal(shell("dtypec run m.c --inputs in.safetensors --outputs out/result"),
                   "\"scale\": add --weights");
    shell_ok("dtypec build m.c -o m.dtg");
    write_tensor("weights.safetensors", tensor_of(test_arena(), "scale", "f16[3]"));
    expect_status(shell("dtypec run m.c " RUN), 1);
    expect_refusal(shell("dtypec run m.dtg " RUN), "\"scale\".*f16");
    expect_no_output();
}

Test(failure, an_index_out_of_range) {
    write_model("m.c", "DT_GRAPH(g, DT_TORCH) {\n"
                       "    dt_tensor scale = dt_param(\"scale\", DT_F32, dt_shape(3));\n"
                       "    dt_tensor index = dt_input(\"index\", DT_I64, dt_shape(2));\n"
                       "    dt_output(\"y\", dt_index_select(scale, 0, index));\n"
                       "}\n");
    write_tensor("in.safetensors", tensor_of(test_arena(), "index", "i64[2] = 0, 3"));
    expect_refusal(shell("dtypec run m.c " RUN), "range");
    expect_no_output();
}

/* More than one error message can hold. Each line is reached twice, and listed once. */
Test(failure, every_op_that_cannot_run_is_listed) {
    enum { COUNT = 40, FIRST_LINE = 5 };
    Text text = {test_arena()};
    text_put(&text, "DT_GRAPH(g, DT_TORCH) {\n"
                    "dt_tensor x = dt_input(\"x\", DT_F32, dt_shape(2, 3));\n"
                    "for (int layer = 0; layer < 2; layer++) {\n");
    for (int i = 0; i < COUNT; i++)
        text_format(&text, "x = dt_opaque(\"op%d\", dt_list(x), DT_F32, dt_shape(2, 3));\n", i);
    text_put(&text, "}\ndt_output(\"y\", x);\n}\n");
    write_model("m.c", text_string(&text));

    Outcome outcomes[] = {shell_ok("dtypec build m.c -o m.dtg"), shell("dtypec run m.c " RUN),
                          shell("dtypec run m.dtg " RUN)};
    for (int way = 0; way < COUNT_OF(outcomes); way++) {
        for (int i = 0; i < COUNT; i++)
            expect_match(outcomes[way].err, FORMAT("m.c:%d: \"op%d\"", FIRST_LINE + i, i));
        if (way) {
            expect_status(outcomes[way], 2);
            expect_match(outcomes[way].err, "^dtypec: error: 40 ops cannot run$");
        }
    }
    expect_match(shell("dtypec emit m.dtg").err, "\"op0\".*and [0-9]+ more");
    expect_no_output();
}

Test(failure, no_gpu) {
    expect_refusal(shell("dtypec run m.c --device cuda " RUN), "(GPU|CUDA|NVIDIA)");
    shell_use_simulator();
    expect_refusal(shell("GPUSIM_DEVICES=0 dtypec run m.c --device cuda " RUN), "(GPU|CUDA)");
    expect_no_output();
}

Test(failure, a_write_that_stops_half_way) {
    expect_refusal(shell("ulimit -f 1; dtypec build examples/gpt2.c --set dtype=f32 -o out/m.dtg"),
                   "out/m.dtg");
    expect_no_output();
}

Test(failure, an_earlier_output_is_kept) {
    put_text(test_arena(), ".", "result", "earlier");
    expect_status(shell("dtypec run m.c --device cuda " RUN " --outputs result"), 2);
    cr_expect_str_eq(shell_ok("cat result").out, "earlier");
}

Test(failure, an_output_that_is_also_an_input) {
    expect_refusal(shell("dtypec build m.c -o ./m.c"), "overwrite m.c");
    expect_refusal(shell("dtypec run m.c " RUN " --outputs weights.safetensors"), "overwrite");
    shell_ok("mv weights.safetensors out/model.safetensors && ln -s out/model.safetensors m.dtg");
    expect_refusal(shell("dtypec build m.c --weights out -o m.dtg"), "overwrite");
}
