/* dtypec/executable.h, on both back ends. executable_graphs.c has streams and CUDA graphs. */
#include <limits.h>
#include <pthread.h>

#include "base/memory.h"
#include "tests/backends/cases.h"
#include "tests/backends/executable_fixture.h"
#include "tests/backends/sessions.h"
#include "tests/support/graph_text.h"
#include "tests/support/harness.h"

static const Spacing dense, transposed = {.shuffle = 1}, sliced = {.padding = {5}},
                            stepped = {.padding = {1, 1}}, broadcast = {.broadcast = 1},
                            flipped = {.flipped = 3}, misaligned = {.misalignment = 1};

static const char matrix[] = "i32[2, 3] = 1, 2, 3, 4, 5, 6";
static const char doubling[] = "x: i32[n, m]; output(add(x, x), \"y\")";
static const char doubled[] = "i32[2, 3] = 2, 4, 6, 8, 10, 12";

static const char lookup[] =
    "ids: i64[n]; table = param(f32[3, 2]); rows = embedding(table, ids); output(rows)";

/* With new, dense outputs and a new workspace. */
static const char *first_output(Fixture *fixture) {
    give_outputs(fixture, dense);
    give_workspace(fixture);
    SUCCEEDS_IN(fixture, fixture_run(fixture));
    return output_string(fixture, 0);
}

/* ---- Against the reference interpreter, on random strides --------------------------------- */

static void expect_agreement(const char *fault) {
    cr_expect_null(fault, "%s", fault);
}

/* One for each kind of step and of scratch memory. compare_backend --executables runs them all. */
ON_BOTH(executable, agrees_with_the_reference) {
    static const Case own[] = {
        {"products", "f32", WHOLE_MODEL, TYPICAL, "n=33 | n=1 | n=0",
         "x: $[n, 64]; w = param($[40, 64]); b = param($[40])", "gelu(linear(x, w, b))"},
        {"convolutions", "f32", WHOLE_MODEL, TYPICAL, "n=1 | n=2",
         "x: $[n, 32, 9, 8]; w = param($[32, 32, 3, 3]); d = param($[32, 1, 3, 3]); b = "
         "param($[32])",
         "conv(relu(conv(x, w, b, padding=1)), d, groups=32)"},
        {"a cache", "f32", WHOLE_MODEL, TYPICAL, "n=2 | n=1 | n=1",
         "q: $[1, 2, n, 16]; start: i64; s = state($[16], \"s\");"
         "k = update_slice(state($[1, 2, 600, 16], \"k\"), start, q, axis=2); set_state(k, \"k\");"
         "set_state(softmax(add(s, sum(q, axes=[0, 1, 2])), axis=0), \"s\")",
         "attention(q, k, k); s"},
        {"rows", "i32", EXACT, TYPICAL, "n=70 | n=3", "x: $[3, n]; i: i64[3, n]",
         "cumsum(x, axis=1); scatter_add(x, i, x, axis=1); x"},
        {"a loop on a size", "i32", EXACT, TYPICAL, "n=3 | n=5",
         "x: $[n, 2]; s = carry(x); loop(value=i); while(size(bool, value=i < n));"
         "next(s, add(s, sum(slice(x, axis=0, start=0, stop=i + 1), axes=0))); end_loop",
         "s"}};
    /* Only the CPU has other code for the weights that it holds. */
    Runner first = device == DTYPEC_DEVICE_CPU ? EXECUTABLES : EXECUTABLES_EXAMPLES;
    for (Runner runner = first; runner <= EXECUTABLES_EXAMPLES; runner++) {
        compare_through(runner);
        for (int i = 0; i < COUNT_OF(own); i++)
            expect_agreement(compare_case(test_arena(), &own[i], device));
    }
}

ON_BOTH(executable, agrees_on_random_graphs) {
    compare_through(EXECUTABLES_EXAMPLES);
    uint64_t first = device == DTYPEC_DEVICE_CPU ? 0 : 2;
    for (uint64_t seed = first; seed < first + 2; seed++)
        expect_agreement(compare_random_graph(test_arena(), seed, device));
}

/* ---- Arguments ---------------------------------------------------------------------------- */

static const char *names_of(const dtypec_tensor *tensors, size_t count) {
    Text text = {test_arena()};
    for (size_t i = 0; i < count; i++)
        text_format(&text, "%s%s", i ? " " : "", tensors[i].name);
    return text_string(&text);
}

ON_BOTH(executable, takes_inputs_then_parameters_then_states) {
    static const char graph[] =
        "s = state(i32[2]); a = param(i32[2]); b = param(i32[2]); x: i32[n, 2]; unused: bool;"
        "t = add(s, mul(a, b)); set_state(t, \"s\"); output(add(x, t), \"y\")";
    Fixture *fixture = fixture_of(device, graph);
    const dtypec_executable_info *info = dtypec_executable_describe(fixture->executable);
    cr_expect_str_eq(names_of(info->arguments, info->argument_count), "x unused a b s");
    cr_expect(info->input_count == 2 && info->param_count == 2 && info->state_count == 1);
    cr_expect(info->arguments->shape[0] == -1 && info->arguments->shape[1] == 2);
    cr_expect_str_eq(names_of(info->outputs, info->output_count), "y");
    cr_expect_not(info->has_checks);

    Tensor a = tensor_of(test_arena(), "a", "i32[2] = 2, 3");
    a.data = caller_place(fixture->caller, &a, dense).view.data;
    dtypec_executable_options options = {.params = &a, .param_count = 1};
    SUCCEEDS_IN(fixture, fixture_compile(fixture, graph, options));
    info = dtypec_executable_describe(fixture->executable);
    cr_expect_str_eq(names_of(info->arguments, info->argument_count), "x unused b s");
    give_argument(fixture, 0, "i32[1, 2] = 100", dense);
    give_argument(fixture, 1, "bool = 1", dense);
    give_argument(fixture, 2, "i32[2] = 1", dense);
    give_argument(fixture, 3, "i32[2] = 0", dense);
    cr_expect_str_eq(first_output(fixture), "i32[1, 2] = 102, 103");
    give_argument(fixture, 2, "i32[2] = 10", dense);
    cr_expect_str_eq(first_output(fixture), "i32[1, 2] = 122, 133");
    cr_expect_str_eq(argument_string(fixture, 3), "i32[2] = 22, 33");
}

ON_BOTH(executable, holds_the_weights_of_a_file) {
    Tensor table = tensor_of(test_arena(), "table", "f32[3, 2] = 1, 2, 3, 4, 5, 6");
    const char *path = arena_format(test_arena(), "%s/weights", temporary_folder(test_arena()));
    cr_assert(!tensor_file_write(test_arena(), path, &table, 1, NULL));
    Fixture *fixture = fixture_new(device);
    SUCCEEDS_IN(fixture,
                fixture_compile(fixture, lookup, (dtypec_executable_options){.weights = path}));
    give_argument(fixture, 0, "i64[2] = 2, 0", dense);
    cr_expect_str_eq(first_output(fixture), "f32[2, 2] = 5, 6, 1, 2");
}

ON_BOTH(executable, takes_sizes_that_no_shape_shows) {
    Fixture *fixture =
        fixture_of(device, "output(arange(i32[n]), \"y\");"
                           "if(size(bool, value=2 < n)); output(i32(7), \"z\"); else; end_if");
    fixture->call.output_count = 2;
    FAILS_IN(fixture, fixture_run(fixture), DTYPEC_BAD_INPUT, "shows the size \"n\"");
    dtypec_named_size sizes[] = {{"n", 2}, {"n", 2}};
    fixture->call.sizes = sizes;
    fixture->call.size_count = 1;
    cr_expect_str_eq(first_output(fixture), "i32[2] = 0, 1");
    cr_expect_eq(fixture->outputs[1].dtype, DT_NO_DTYPE);
    sizes->value = 3;
    cr_expect_str_eq(first_output(fixture), "i32[3] = 0, 1, 2");
    cr_expect_str_eq(output_string(fixture, 1), "i32[] = 7");

    sizes->value = -1;
    FAILS_IN(fixture, fixture_run(fixture), DTYPEC_BAD_INPUT, "must be at least 0");
    fixture->call.size_count = 2;
    FAILS_IN(fixture, fixture_run(fixture), DTYPEC_BAD_INPUT, "given twice");
    sizes->name = "m";
    FAILS_IN(fixture, fixture_run(fixture), DTYPEC_BAD_INPUT, "no size \"m\"");
}

ON_BOTH(executable, draws_by_the_seed) {
    Fixture *fixture = fixture_of(device, "output(randn(f32[4]), \"y\")");
    fixture->call.seed = 1;
    const char *first = first_output(fixture);
    cr_expect_str_eq(first_output(fixture), first);
    fixture->call.seed = 2;
    cr_expect_str_neq(first_output(fixture), first);
}

/* ---- Strides ------------------------------------------------------------------------------ */

ON_BOTH(executable, copies_any_other_strides_through_the_workspace) {
    Fixture *fixture = fixture_of(device, doubling);
    const Spacing all[] = {dense, transposed, sliced, stepped, flipped, misaligned};
    for (int i = 0; i < COUNT_OF(all); i++) {
        for (int j = 0; j < COUNT_OF(all); j++) {
            give_argument(fixture, 0, matrix, all[i]);
            give_outputs(fixture, all[j]);
            cr_expect_eq(give_workspace(fixture) == 0, !i && !j);
            SUCCEEDS_IN(fixture, fixture_run(fixture));
            cr_expect_str_eq(output_string(fixture, 0), doubled, "%d to %d", i, j);
        }
    }
    give_argument(fixture, 0, matrix, broadcast);
    cr_expect_str_eq(first_output(fixture), "i32[2, 3] = 8, 10, 12, 8, 10, 12");
}

/* Large enough for several tiles and tasks, in each width of unit. */
ON_BOTH(executable, copies_large_tensors_of_every_width) {
    static const char *const dtypes[] = {"u8", "i16", "f64"};
    const Spacing all[] = {{.shuffle = 5, .padding = {3}}, {.padding = {16, 16}, .flipped = 1}};
    Random random = {1};
    for (int i = 0; i < COUNT_OF(dtypes); i++) {
        Fixture *fixture = fixture_of(
            device, arena_format(test_arena(), "x: %s[3, 67, 48]; output(x)", dtypes[i]));
        Tensor x = tensor_of(test_arena(), "x", "%s[3, 67, 48]", dtypes[i]);
        fill_typical(&x, &random);
        for (int j = 0; j < COUNT_OF(all); j++) {
            fixture->arguments[0] = caller_place(fixture->caller, &x, all[j]).view;
            fixture->call.argument_count = 1;
            give_outputs(fixture, all[!j]);
            give_workspace(fixture);
            SUCCEEDS_IN(fixture, fixture_run(fixture));
            Tensor y = caller_read(fixture->caller, &fixture->placed_outputs[0]);
            cr_assert(y.dtype);
            cr_expect_arr_eq(y.data, x.data, (size_t)tensor_count(&x) * dtypec_dtype_size(x.dtype));
        }
    }
}

static Fixture *compiled_for(dtypec_device device, Spacing input, Spacing output) {
    Fixture *fixture = fixture_new(device);
    give_argument(fixture, 0, "i32[4, 8]", input);
    give_argument(fixture, 1, "i32[4, 8]", output);
    dtypec_executable_options options = {.example_arguments = &fixture->arguments[0],
                                         .example_argument_count = 1,
                                         .example_outputs = &fixture->arguments[1],
                                         .example_output_count = 1};
    SUCCEEDS_IN(fixture, fixture_compile(fixture, doubling, options));
    fixture->call.argument_count = 1;
    return fixture;
}

/* The examples have other sizes and other padding than the runs. */
ON_BOTH(executable, uses_the_layouts_of_its_examples_in_place) {
    const Spacing examples[] = {transposed, {.padding = {1}}, {.padding = {9, 2}}};
    const Spacing runs[] = {transposed, sliced, stepped};
    for (int i = 0; i < COUNT_OF(runs); i++) {
        Fixture *fixture = compiled_for(device, examples[i], transposed);
        give_argument(fixture, 0, matrix, runs[i]);
        give_outputs(fixture, transposed);
        cr_expect_eq(give_workspace(fixture), 0, "%d", i);
        SUCCEEDS_IN(fixture, fixture_run(fixture));
        cr_expect_str_eq(output_string(fixture, 0), doubled);

        SUCCEEDS_IN(fixture, dtypec_executable_infer_outputs(fixture->executable, &fixture->call,
                                                             &fixture->error));
        cr_expect(fixture->outputs->strides[0] == 1 && fixture->outputs->strides[1] == 2);
        give_argument(fixture, 0, matrix, flipped);
        cr_expect_str_eq(first_output(fixture), doubled);
    }
}

ON_BOTH(executable, keeps_to_a_broadcast_example) {
    Fixture *fixture = compiled_for(device, broadcast, dense);
    give_argument(fixture, 0, matrix, broadcast);
    cr_expect_str_eq(first_output(fixture), "i32[2, 3] = 8, 10, 12, 8, 10, 12");
    cr_expect_eq(fixture->call.workspace_bytes, 0);
    give_argument(fixture, 0, matrix, (Spacing){.broadcast = 1, .misalignment = 2});
    cr_expect_str_eq(first_output(fixture), "i32[2, 3] = 8, 10, 12, 8, 10, 12");
    give_argument(fixture, 0, matrix, dense);
    FAILS_IN(fixture, fixture_run(fixture), DTYPEC_BAD_INPUT, "has the stride 3 on axis 0");
}

/* As unfold gives them: rows 0 1 2 and 1 2 3 of one vector. */
ON_BOTH(executable, reads_overlapping_windows_in_place) {
    Fixture *fixture = fixture_new(device);
    give_argument(fixture, 0, "i32[4] = 1, 2, 3, 4", dense);
    fixture->arguments[0] = (dtypec_view){DT_I32, 2, {2, 3}, {1, 1}, fixture->arguments->data};
    dtypec_executable_options options = {.example_arguments = fixture->arguments,
                                         .example_argument_count = 1};
    SUCCEEDS_IN(fixture, fixture_compile(fixture, doubling, options));
    cr_expect_str_eq(first_output(fixture), "i32[2, 3] = 2, 4, 6, 4, 6, 8");
    cr_expect_eq(fixture->call.workspace_bytes, 0);
}

Test(executable, gives_blas_a_sliced_matrix_in_place) {
    Fixture *fixture = fixture_new(use_device(DTYPEC_DEVICE_CUDA));
    give_argument(fixture, 0, "f32[16, 32] = 1", (Spacing){.padding = {8}});
    give_argument(fixture, 1, "f32[32, 32] = 2", transposed);
    dtypec_executable_options options = {.example_arguments = fixture->arguments,
                                         .example_argument_count = 2};
    SUCCEEDS_IN(
        fixture,
        fixture_compile(fixture, "x: f32[16, 32]; w: f32[32, 32]; output(matmul(x, w))", options));
    first_output(fixture);
    SIMULATOR(gpusim_reset_counters)();
    cr_expect_not_null(strstr(first_output(fixture), "= 64, 64"));
    gpusim_counters counters;
    SIMULATOR(gpusim_read_counters)(&counters);
    cr_expect(counters.cublas_calls == 1 && counters.launches == 0);
}

ON_BOTH(executable, needs_no_data_for_empty_tensors) {
    Fixture *fixture = fixture_of(device, "x: i32[n, 2]; output(sum(x, axes=0), \"y\"); output(x)");
    fixture->arguments[0] = (dtypec_view){DT_I32, 2, {0, 2}, {7, -3}};
    fixture->call.argument_count = 1;
    give_outputs(fixture, dense);
    fixture->outputs[1].data = NULL;
    give_workspace(fixture);
    SUCCEEDS_IN(fixture, fixture_run(fixture));
    cr_expect_str_eq(output_string(fixture, 0), "i32[2] = 0, 0");
}

/* The kernel loads and exponentiates each row's one stored element before its loop over none. */
ON_BOTH(executable, needs_no_data_for_a_tensor_that_is_empty_along_a_broadcast_axis) {
    Fixture *fixture = fixture_new(device);
    fixture->arguments[0] = (dtypec_view){DT_F32, 2, {2, 5}, {1, 0}};
    fixture->call.argument_count = 1;
    dtypec_executable_options options = {.example_arguments = fixture->arguments,
                                         .example_argument_count = 1};
    SUCCEEDS_IN(fixture,
                fixture_compile(fixture, "x: f32[2, n]; output(sum(exp(x), axes=1))", options));
    fixture->arguments->shape[1] = 0;
    cr_expect_str_eq(first_output(fixture), "f32[2] = 0, 0");
}

/* Written in place, the transpose would overwrite elements that it has yet to read. */
ON_BOTH(executable, writes_an_output_over_an_argument_after_reading_it) {
    Fixture *fixture = fixture_of(device, "x: i32[2, 2]; output(transpose(x, axes=[0, 1]))");
    give_argument(fixture, 0, "i32[2, 2] = 1, 2, 3, 4", dense);
    give_outputs(fixture, dense);
    cr_expect_eq(give_workspace(fixture), 0);
    fixture->outputs[0] = fixture->arguments[0];
    FAILS_IN(fixture, fixture_run(fixture), DTYPEC_BAD_INPUT, "needs a workspace");
    give_workspace(fixture);
    SUCCEEDS_IN(fixture, fixture_run(fixture));
    cr_expect_str_eq(argument_string(fixture, 0), "i32[2, 2] = 1, 3, 2, 4");
}

ON_BOTH(executable, writes_a_state_that_is_also_an_input_after_reading_it) {
    Fixture *fixture =
        fixture_of(device, "x: i32[2]; s = add(state(i32[2], \"s\"), 1); set_state(s, \"s\");"
                           "output(add(x, sum(s)), \"y\")");
    give_argument(fixture, 0, "i32[2] = 10, 20", dense);
    fixture->arguments[fixture->call.argument_count++] = fixture->arguments[0];
    cr_expect_str_eq(first_output(fixture), "i32[2] = 42, 52");
    cr_expect_str_eq(argument_string(fixture, 0), "i32[2] = 11, 21");
}

/* ---- Checks ------------------------------------------------------------------------------- */

ON_BOTH(executable, reports_a_bad_index_later_and_once) {
    Fixture *fixture = fixture_of(device, lookup);
    cr_expect(dtypec_executable_describe(fixture->executable)->has_checks);
    give_argument(fixture, 1, "f32[3, 2] = 1, 2, 3, 4, 5, 6", dense);
    give_argument(fixture, 0, "i64[1] = 9", dense);
    first_output(fixture);
    give_argument(fixture, 0, "i64[1] = 8", dense);
    first_output(fixture);
    give_argument(fixture, 0, "i64[1] = 1", dense);
    cr_expect_str_eq(first_output(fixture), "f32[1, 2] = 3, 4");
    FAILS_IN(fixture, dtypec_executable_check(fixture->executable, NULL, &fixture->error),
             DTYPEC_BAD_INPUT, "embedding was given the index 9, which is out of range for 3");
    SUCCEEDS_IN(fixture, fixture_check(fixture));
}

/* The first state is updated in place, and the second is copied into place. */
ON_BOTH(executable, writes_no_state_until_a_failure_has_been_reported) {
    Fixture *fixture =
        fixture_of(device, "x: i32; assert(gt(x, 0), \"x must be positive\"); a = state(i32[2]);"
                           "b = state(i32[2]); set_state(add(a, x), \"a\"); "
                           "set_state(cumsum(add(b, x), axis=0), \"b\")");
    give_argument(fixture, 1, "i32[2] = 0", dense);
    give_argument(fixture, 2, "i32[2] = 0", stepped);
    static const char *const values[] = {"i32 = 1", "i32 = -5", "i32 = 7"};
    for (int i = 0; i < COUNT_OF(values); i++) {
        give_argument(fixture, 0, values[i], dense);
        give_workspace(fixture);
        SUCCEEDS_IN(fixture, fixture_run(fixture));
        cr_expect_str_eq(argument_string(fixture, 1), "i32[2] = 1, 1");
        cr_expect_str_eq(argument_string(fixture, 2), "i32[2] = 1, 2");
    }
    FAILS_IN(fixture, fixture_check(fixture), DTYPEC_BAD_INPUT, "failed: x must be positive");
    SUCCEEDS_IN(fixture, fixture_run(fixture));
    cr_expect_str_eq(argument_string(fixture, 1), "i32[2] = 8, 8");
    cr_expect_str_eq(argument_string(fixture, 2), "i32[2] = 8, 17");
}

static void *new_fault_record(Fixture *fixture, int byte) {
    Tensor record = tensor_of(test_arena(), "", "u8[%d] = %d", DTYPEC_FAULT_BYTES, byte);
    return caller_place(fixture->caller, &record, dense).view.data;
}

ON_BOTH(executable, keeps_failures_apart_in_the_callers_records) {
    Fixture *fixture = fixture_of(device, "x: i32[1]; output(floor_div(i32(1), x))");
    give_argument(fixture, 0, "i32[1] = 0", dense);
    fixture->call.fault = new_fault_record(fixture, 0);
    first_output(fixture);
    cr_expect_eq(dtypec_executable_check(fixture->executable, NULL, NULL), DTYPEC_OK);
    FAILS_IN(fixture, fixture_check(fixture), DTYPEC_BAD_INPUT, "divides an integer by zero");
    SUCCEEDS_IN(fixture, fixture_check(fixture));

    fixture->call.fault = new_fault_record(fixture, 200);
    FAILS_IN(fixture, fixture_check(fixture), DTYPEC_BAD_INPUT, "was not zero at first");
    fixture->call.fault = (char *)fixture->call.fault + 4;
    FAILS_IN(fixture, fixture_run(fixture), DTYPEC_BAD_INPUT, "aligned to 8");
}

/* ---- Refusals ----------------------------------------------------------------------------- */

ON_BOTH(executable, refuses_a_bad_call_and_writes_nothing) {
    Fixture *fixture = fixture_of(device, doubling);
    give_argument(fixture, 0, matrix, transposed);
    give_outputs(fixture, dense);
    give_workspace(fixture);
    const Fixture good = *fixture;
#define REFUSED(change, words)                                            \
    do {                                                                  \
        (fixture->change);                                                \
        FAILS_IN(fixture, fixture_run(fixture), DTYPEC_BAD_INPUT, words); \
        *fixture = good;                                                  \
    } while (0)
    REFUSED(call.workspace_bytes--, "needs a workspace of 512 bytes, but has 511");
    REFUSED(call.workspace = NULL, "but has 0");
    REFUSED(call.workspace = fixture->outputs->data, "\"y\" overlaps the workspace");
    REFUSED(call.struct_size = 0, "must start with DTYPEC_CALL");
    REFUSED(call.argument_count = 2, "has 1 argument, but the call has 2");
    REFUSED(call.output_count = 0, "has 1 output, but the call has 0");
    REFUSED(call.arguments = NULL, "the arguments are NULL");
    REFUSED(call.size_count = 1, "the sizes are NULL");
    REFUSED(arguments->dtype = DT_F32, "\"x\" is f32[2, 3], but must be i32[n, m]");
    REFUSED(arguments->rank = 1, "\"x\" is i32[2], but must be");
    REFUSED(arguments->rank = 9, "no valid dtype, shape or strides");
    REFUSED(arguments->dtype = (dt_dtype)99, "no valid dtype, shape or strides");
    REFUSED(arguments->shape[0] = -1, "no valid dtype, shape or strides");
    REFUSED(arguments->strides[0] = INT64_MIN, "no valid dtype, shape or strides");
    REFUSED(arguments->data = NULL, "the input \"x\" has no data");
    REFUSED(outputs->data = NULL, "the output \"y\" has no data");
    REFUSED(outputs->shape[1] = 2, "\"y\" is i32[2, 2], but these arguments make it i32[2, 3]");
    REFUSED(outputs->dtype = DT_NO_DTYPE, "dtypec_executable_infer_outputs");
    REFUSED(outputs->strides[0] = 0, "an address of its own");
    REFUSED(outputs->strides[0] = 2, "an address of its own");
    if (device == DTYPEC_DEVICE_CPU)
        REFUSED(call.stream = fixture, "a stream needs DTYPEC_DEVICE_CUDA");
    cr_expect_str_eq(output_string(fixture, 0), "i32[2, 3] = -1, -1, -1, -1, -1, -1");
    SUCCEEDS_IN(fixture, fixture_run(fixture));
    cr_expect_str_eq(output_string(fixture, 0), doubled);
}

Test(executable, refuses_null_and_bad_options) {
    Fixture *fixture = fixture_of(DTYPEC_DEVICE_CPU, doubling);
    Error *error = &fixture->error;
    dtypec_executable *made = fixture->executable;
    dtypec_model *model = model_of(test_arena(), graph_of(test_arena(), doubling));
    dtypec_executable_options options = {DTYPEC_EXECUTABLE_OPTIONS};
    FAILS_IN(fixture, dtypec_executable_create(model, &options, &made, error), DTYPEC_BAD_INPUT,
             "the device must be");
    cr_expect_null(made);
    cr_expect_eq(dtypec_executable_create(model, NULL, &made, NULL), DTYPEC_BAD_INPUT);
    cr_expect_eq(dtypec_executable_create(NULL, &options, &made, NULL), DTYPEC_BAD_INPUT);
    cr_expect_eq(dtypec_executable_run(NULL, &fixture->call, NULL), DTYPEC_BAD_INPUT);
    cr_expect_eq(dtypec_executable_infer_outputs(fixture->executable, NULL, NULL),
                 DTYPEC_BAD_INPUT);
    cr_expect_eq(dtypec_executable_prepare(fixture->executable, &fixture->call, NULL, NULL),
                 DTYPEC_BAD_INPUT);
    cr_expect_eq(dtypec_executable_check(NULL, NULL, NULL), DTYPEC_BAD_INPUT);
    cr_expect_null(dtypec_executable_describe(NULL));
    dtypec_executable_free(NULL);

    dtypec_view examples[2] = {{DT_I32, 1, {4}, {1}}};
    options =
        (dtypec_executable_options){.example_arguments = examples, .example_argument_count = 1};
    FAILS_IN(fixture, fixture_compile(fixture, doubling, options), DTYPEC_BAD_INPUT,
             "the example of the input \"x\" is not a valid tensor with 2 axes");
    options.example_argument_count = 2;
    FAILS_IN(fixture, fixture_compile(fixture, doubling, options), DTYPEC_BAD_INPUT,
             "there are 2 example arguments, but the executable has 1");
}

Test(executable, refuses_models_that_need_the_host) {
    Fixture *fixture = fixture_new(DTYPEC_DEVICE_CPU);
    FAILS_IN(fixture,
             fixture_compile(fixture, "c: bool; if(c); output(c); else; end_if",
                             (dtypec_executable_options){0}),
             DTYPEC_UNSUPPORTED, "if branches on a tensor's value");
    FAILS_IN(fixture,
             fixture_compile(fixture, "world(2, 0); x: f32; output(all_reduce(x))",
                             (dtypec_executable_options){0}),
             DTYPEC_UNSUPPORTED, "it is for 2 ranks");
}

Test(executable, refuses_sizes_that_break_a_requirement_or_cannot_fit) {
    Fixture *fixture =
        fixture_of(DTYPEC_DEVICE_CPU, "x: f32[n]; y: f32[m]; output(cumsum(add(x, y), axis=0))");
    fixture->arguments[0] = (dtypec_view){DT_F32, 1, {2}, {1}};
    fixture->arguments[1] = (dtypec_view){DT_F32, 1, {3}, {1}};
    fixture->call.argument_count = 2;
    fixture->call.output_count = 1;
    FAILS_IN(fixture, fixture_run(fixture), DTYPEC_BAD_INPUT, "where n is 2 and m is 3");
    fixture->arguments[0] = fixture->arguments[1] = (dtypec_view){DT_F32, 1, {INT64_C(1) << 60}};
    FAILS_IN(fixture, fixture_run(fixture), DTYPEC_OUT_OF_MEMORY, "more memory than there can be");
}

/* ---- Many calls --------------------------------------------------------------------------- */

Test(executable, forgets_old_shapes_and_still_runs_them) {
    Fixture *fixture = fixture_of(DTYPEC_DEVICE_CPU, doubling);
    give_argument(fixture, 0, matrix, dense);
    give_outputs(fixture, dense);
    dtypec_view output, argument = {DT_I32, 2, {0, 1}, {1, 1}};
    dtypec_call call = {DTYPEC_CALL, &argument, 1, &output, 1};
    for (; argument.shape[0] < 5000; argument.shape[0]++)
        cr_assert(!dtypec_executable_infer_outputs(fixture->executable, &call, NULL) &&
                  output.shape[0] == argument.shape[0]);
    SUCCEEDS_IN(fixture, fixture_run(fixture));
    cr_expect_str_eq(output_string(fixture, 0), doubled);
}

static void *run_often(void *context) {
    for (int i = 0; i < 20; i++)
        if (fixture_run(context) || fixture_check(context))
            return context;
    return NULL;
}

/* Each thread has other sizes and strides, and counts its runs in a state of its own. */
ON_BOTH(executable, serves_several_threads_at_once) {
    static const char graph[] =
        "ids: i64[n]; table: f32[2, 40]; s = add(state(f32[1], \"s\"), 1); set_state(s, \"s\");"
        "x = embedding(table, ids); output(add(sum(linear(x, x)), s), \"y\")";
    Fixture *fixtures[3] = {fixture_of(device, graph), fixture_new(device), fixture_new(device)};
    pthread_t threads[COUNT_OF(fixtures)];
    for (int i = 0; i < COUNT_OF(fixtures); i++) {
        fixtures[i]->executable = fixtures[0]->executable;
        give_argument(fixtures[i], 0, arena_format(test_arena(), "i64[%d] = 1", i + 1), dense);
        give_argument(fixtures[i], 1, "f32[2, 40] = 1", i ? transposed : dense);
        give_argument(fixtures[i], 2, "f32[1] = 0", dense);
        give_outputs(fixtures[i], dense);
        give_workspace(fixtures[i]);
    }
    for (int i = 0; i < COUNT_OF(fixtures); i++)
        cr_assert(!pthread_create(&threads[i], NULL, run_often, fixtures[i]));
    for (int i = 0; i < COUNT_OF(fixtures); i++) {
        void *failed;
        cr_assert(!pthread_join(threads[i], &failed) && !failed, "%s", fixtures[i]->error.message);
    }
    cr_expect_str_eq(output_string(fixtures[0], 0), "f32[1] = 60");
    cr_expect_str_eq(output_string(fixtures[1], 0), "f32[1] = 180");
    cr_expect_str_eq(output_string(fixtures[2], 0), "f32[1] = 380");
}

/* ---- Failures ----------------------------------------------------------------------------- */

static Status live(Fixture *fixture, const dtypec_model *model) {
    dtypec_executable_options options = {DTYPEC_EXECUTABLE_OPTIONS, fixture->caller->device,
                                         .threads = 1};
    TRY(dtypec_executable_create(model, &options, &fixture->executable, &fixture->error));
    TRY(fixture_run(fixture));
    return fixture_check(fixture);
}

/* Under AddressSanitizer, a leak on the host fails this too. */
static void fail_each(dtypec_device device, long (*fail_after)(long)) {
    Fixture *fixture = fixture_of(device, lookup);
    give_argument(fixture, 0, "i64[2] = 2, 0", flipped);
    give_argument(fixture, 1, "f32[3, 2] = 1, 2, 3, 4, 5, 6", dense);
    const char *expected = first_output(fixture);
    dtypec_model *model = model_of(test_arena(), graph_of(test_arena(), lookup));
    bool is_cuda = device == DTYPEC_DEVICE_CUDA, has_failed = true;
    uint64_t resources = is_cuda ? SIMULATOR(gpusim_live_resources)() : 0;
    long count = 1;
    for (; has_failed; count++) {
        fail_after(count);
        Status status = live(fixture, model);
        has_failed = fail_after(0) == 0;
        dtypec_executable_free(fixture->executable);
        cr_assert(!status || (has_failed && fixture->error.status == status), "%ld", count);
        cr_assert_str_eq(output_string(fixture, 0), expected);
        cr_assert(!is_cuda || SIMULATOR(gpusim_live_resources)() == resources, "%ld leaks", count);
    }
    cr_expect_gt(count, 10);
}

Test(executable, survives_the_failure_of_any_allocation) {
    fail_each(DTYPEC_DEVICE_CPU, memory_fail_after);
}

Test(executable, survives_the_failure_of_any_driver_call) {
    dtypec_device device = use_device(DTYPEC_DEVICE_CUDA);
    fail_each(device, SIMULATOR(gpusim_fail_after));
}
