/* The example models, on their real checkpoints, against what `transformers` and `timm` computed.
 * record.py says what the files in expected/ hold. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/cli/shell.h"

static const double f32_tolerance = 1e-4;
static const double narrow_factor = 1.5; /* times PyTorch's own error in bf16 or f16 */

typedef struct {
    const char *name, *folder;
    const char *outputs[3];
    const char *options[2]; /* for the batch, and for the short text */
} Model;

static const Model minilm = {
    "minilm", "all-MiniLM-L6-v2", {"last_hidden_state", "sentence_embedding"}};
static const Model gpt2 = {"gpt2", "gpt2", {"logits"}};
static const Model resnet18 = {"resnet18", "resnet18.a1_in1k", {"logits"}};
static const Model llama = {"llama",
                            "SmolLM2-135M",
                            {"logits"},
                            .options = {"-DBATCH=3 --set all_logits=true --set window=77",
                                        "--set all_logits=true --set window=16"}};

TestSuite(examples, .init = shell_enter);
TestSuite(llama, .init = shell_enter);
TestSuite(resnet18, .init = shell_enter);
TestSuite(minilm, .init = shell_enter);
TestSuite(gpt2, .init = shell_enter);

/* Makes `checkpoint` lead to the model's folder. */
static void find_checkpoint(const Model *model, const char *file) {
    const char *folder = FORMAT("%s/.deps/models/%s", SOURCE_DIR, model->folder);
    if (!exists(FORMAT("%s/%s", folder, file)))
        cr_skip_test("%s of %s is missing: run scripts/checkpoints.sh", file, model->folder);
    cr_assert_eq(symlink(folder, "checkpoint"), 0);
}

static const char *recording(const Model *model, const char *text) {
    return FORMAT("tests/models/expected/%s-%s.safetensors", model->name, text);
}

static const Tensor *recorded(const char *path, const char *output, const char *suffix) {
    return read_tensor(path, FORMAT("%s%s", output, suffix));
}

/* ---- Errors ------------------------------------------------------------------------------- */

static int64_t row_length(const Tensor *tensor) {
    return tensor->shape[tensor->rank - 1];
}

static int64_t row_count(const Tensor *tensor) {
    return tensor_count(tensor) / row_length(tensor);
}

/* The norm of the difference over the norm of what was expected. A NaN shows in `euclidean`. */
typedef struct {
    double euclidean, maximum;
} RelativeError;

/* `expected` has every `stride`th element of each row of `actual`. */
static RelativeError sampled_error(const Tensor *actual, int64_t stride, const Tensor *expected) {
    cr_assert_eq(actual->rank, expected->rank);
    cr_assert_arr_eq(actual->shape, expected->shape, (size_t)(actual->rank - 1) * sizeof(int64_t));
    cr_assert_eq((row_length(actual) + stride - 1) / stride, row_length(expected));

    double squared_error = 0, squared_value = 0, largest_error = 0, largest_value = 0;
    for (int64_t row = 0; row < row_count(expected); row++) {
        for (int64_t i = 0; i < row_length(expected); i++) {
            double value = tensor_real(expected, row * row_length(expected) + i);
            double error = tensor_real(actual, row * row_length(actual) + i * stride) - value;
            squared_error += error * error;
            squared_value += value * value;
            largest_error = fmax(largest_error, fabs(error));
            largest_value = fmax(largest_value, fabs(value));
        }
    }
    return (RelativeError){sqrt(squared_error / squared_value), largest_error / largest_value};
}

/* This sees the whole of each row, where the recording has only a sample. */
static void expect_argmax(const Tensor *actual, const Tensor *argmax) {
    for (int64_t row = 0; row < row_count(actual); row++) {
        int64_t start = row * row_length(actual), best = 0;
        for (int64_t i = 0; i < row_length(actual); i++)
            if (!(tensor_real(actual, start + i) <= tensor_real(actual, start + best)))
                best = i;
        cr_expect_eq((double)best, tensor_real(argmax, row), "in row %d", (int)row);
    }
}

static void compare(const char *path, const char *output, DType dtype, const char *label) {
    const Tensor *actual = read_tensor("out", output), *exact = recorded(path, output, "");
    int64_t stride = (int64_t)tensor_real(recorded(path, output, ".stride"), 0);
    RelativeError ours = sampled_error(actual, stride, exact);
    if (dtype == DT_F32) {
        cr_log_info("%s, %s: error %.2e, at worst %.2e", label, output, ours.euclidean,
                    ours.maximum);
        cr_expect_leq(ours.euclidean, f32_tolerance, "%s: %g", output, ours.euclidean);
        cr_expect_leq(ours.maximum, f32_tolerance, "%s: %g", output, ours.maximum);
        expect_argmax(actual, recorded(path, output, ".argmax"));
        return;
    }
    const Tensor *narrow = recorded(path, output, FORMAT(".%s", dtype_name(dtype)));
    RelativeError theirs = sampled_error(narrow, 1, exact);
    cr_log_info("%s, %s: error %.2e, PyTorch's %.2e", label, output, ours.euclidean,
                theirs.euclidean);
    cr_expect_eq(actual->dtype, narrow->dtype);
    cr_expect_leq(ours.euclidean, narrow_factor * theirs.euclidean, "%s: %g against PyTorch's %g",
                  output, ours.euclidean, theirs.euclidean);
}

/* Only Llama has a cache, and only in f32 a choice of its dtype. */
static const char *configuration(const Model *model, DType dtype) {
    return FORMAT("--set dtype=%s%s", dtype_name(dtype),
                  model == &llama && dtype == DT_F32 ? " --set bf16_cache=false" : "");
}

/* The CPU gets a batch, and the simulator one short text or small picture. Unless GPUSIM_ARCH is
 * set, it is an sm_80 for f32 and an sm_90 for bf16. */
static void run_model(const Model *model, DType dtype, const char *device) {
    bool simulated = strcmp(device, "cuda") == 0;
    find_checkpoint(model, "model.safetensors");
    if (simulated) {
        shell_use_simulator();
        cr_assert_eq(setenv("GPUSIM_ARCH", dtype == DT_F32 ? "80" : "90", 0), 0);
    }
    const char *options = model->options[simulated];
    const char *path = recording(model, simulated ? "short" : "batch");
    Outcome outcome =
        shell_ok("dtypec run examples/%s.c --weights checkpoint %s %s --device %s "
                 "--inputs %s --outputs out",
                 model->name, configuration(model, dtype), options ? options : "", device, path);
    cr_expect_str_empty(outcome.err, "a path has fallen back: %s", outcome.err);
    const char *label = FORMAT("%s in %s on %s", model->name, dtype_name(dtype), device);
    for (const char *const *output = model->outputs; *output; output++)
        compare(path, *output, dtype, label);
}

Test(minilm, f32_on_the_cpu) {
    run_model(&minilm, DT_F32, "cpu");
}

Test(minilm, bf16_on_the_cpu) {
    run_model(&minilm, DT_BF16, "cpu");
}

Test(minilm, f16_on_the_cpu) {
    run_model(&minilm, DT_F16, "cpu");
}

Test(minilm, f32_on_the_simulator) {
    run_model(&minilm, DT_F32, "cuda");
}

Test(minilm, bf16_on_the_simulator) {
    run_model(&minilm, DT_BF16, "cuda");
}

Test(gpt2, f32_on_the_cpu) {
    run_model(&gpt2, DT_F32, "cpu");
}

Test(gpt2, bf16_on_the_cpu) {
    run_model(&gpt2, DT_BF16, "cpu");
}

Test(gpt2, f16_on_the_cpu) {
    run_model(&gpt2, DT_F16, "cpu");
}

Test(gpt2, f32_on_the_simulator) {
    run_model(&gpt2, DT_F32, "cuda");
}

Test(gpt2, bf16_on_the_simulator) {
    run_model(&gpt2, DT_BF16, "cuda");
}

Test(resnet18, f32_on_the_cpu) {
    run_model(&resnet18, DT_F32, "cpu");
}

Test(resnet18, bf16_on_the_cpu) {
    run_model(&resnet18, DT_BF16, "cpu");
}

Test(resnet18, f16_on_the_cpu) {
    run_model(&resnet18, DT_F16, "cpu");
}

Test(resnet18, f32_on_the_simulator) {
    run_model(&resnet18, DT_F32, "cuda");
}

Test(resnet18, bf16_on_the_simulator) {
    run_model(&resnet18, DT_BF16, "cuda");
}

Test(llama, f32_on_the_cpu) {
    run_model(&llama, DT_F32, "cpu");
}

Test(llama, bf16_on_the_cpu) {
    run_model(&llama, DT_BF16, "cpu");
}

Test(llama, f16_on_the_cpu) {
    run_model(&llama, DT_F16, "cpu");
}

Test(llama, bf16_on_the_simulator) {
    run_model(&llama, DT_BF16, "cuda");
}

/* The second witness: with no call but a plain product, the same recordings must be met. */
static void run_decomposed(const Model *model, DType dtype, const char *device) {
    cr_assert_eq(setenv("DTYPEC_DISABLE", "all", 1), 0);
    run_model(model, dtype, device);
}

Test(minilm, decomposed_on_the_simulator) {
    run_decomposed(&minilm, DT_BF16, "cuda");
}

Test(gpt2, decomposed_on_the_cpu) {
    run_decomposed(&gpt2, DT_F32, "cpu");
}

Test(resnet18, decomposed_on_the_cpu) {
    run_decomposed(&resnet18, DT_F32, "cpu");
}

Test(llama, decomposed_on_the_cpu) {
    run_decomposed(&llama, DT_F32, "cpu");
}

/* ---- Generating text ---------------------------------------------------------------------- */

static const char *first_tokens(const Tensor *ids, int64_t count) {
    const char *text = "";
    for (int64_t i = 0; i < count; i++)
        text = FORMAT("%s%s%d", text, i ? " " : "", (int)tensor_integer(ids, i));
    return text;
}

/* `generate` takes a GPU if it finds one, and says which device it took. */
static Outcome expect_greedy_text(const char *name, const char *environment) {
    find_checkpoint(&llama, "model.safetensors");
    const char *path = recording(&llama, "greedy");
    const Tensor *prompt = recorded(path, name, ".prompt"), *rest = recorded(path, name, ".rest");
    shell_ok("dtypec build examples/llama.c %s --set all_logits=false -o llama.dtg",
             configuration(&llama, DT_F32));
    Outcome outcome = shell_ok("%s build/examples/generate llama.dtg checkpoint %d %s", environment,
                               (int)tensor_count(rest), first_tokens(prompt, tensor_count(prompt)));
    cr_expect_str_eq(outcome.out, FORMAT("%s\n", first_tokens(rest, tensor_count(rest))));
    return outcome;
}

/* Long enough for the window to grow on the way. */
Test(llama, generates_what_transformers_does_on_the_cpu) {
    expect_match(expect_greedy_text("long", "CUDA_VISIBLE_DEVICES=").err, "threads?$");
}

Test(llama, generates_what_transformers_does_on_the_simulator) {
    shell_use_simulator();
    expect_greedy_text("short", "GPUSIM_REPORT=launches");
    cr_expect(exists("launches"), "the simulator was not used");
}

/* ---- Diagnostics -------------------------------------------------------------------------- */

static void expect_clean(const char *arguments, int configurations) {
    const char *verdicts =
        shell_ok("dtypec check --verbose -Werror examples/%s 2>&1", arguments).out;
    static const char *const dtypes[] = {"f32", "bf16", "f16"};
    for (int i = 0; i < COUNT_OF(dtypes); i++)
        expect_match(verdicts, FORMAT("dtype=%s[,)].*: passed$", dtypes[i]));
    expect_match(verdicts, FORMAT("^([^\n]*: passed\n){%d}", configurations));
    expect_no_match(verdicts, "warning|error");
}

Test(examples, have_no_diagnostics_in_any_float_dtype) {
    expect_clean("minilm.c", 3);
    expect_clean("gpt2.c", 3);
    expect_clean("resnet18.c", 3);
    expect_clean("llama.c", 8);
}

Test(examples, llama_takes_the_sizes_of_a_70b_model) {
    expect_clean("llama.c -DLAYERS=80 -DWIDTH=8192 -DINNER_WIDTH=28672 -DHEADS=64 -DKV_HEADS=8 "
                 "-DVOCABULARY=128256 -DTIED=0 -DCAPACITY=131072 -DROPE_BASE=500000",
                 8);
}

/* ---- Checkpoints in other dtypes ---------------------------------------------------------- */

static Tensor converted(Tensor source, DType dtype) {
    Tensor target = source;
    target.dtype = dtype;
    target = tensor_allocate(test_arena(), target);
    for (int64_t i = 0, count = tensor_count(&source); i < count; i++)
        dtype_store_real(dtype, tensor_element(&target, i), tensor_real(&source, i));
    return target;
}

/* Copies the checkpoint, with the f32 tensors whose names start with `prefix` in `dtype`. */
static void write_converted(const char *prefix, DType dtype) {
    const TensorFile *file = read_tensors("checkpoint");
    Tensor *tensors = NEW_ARRAY(test_arena(), Tensor, file->tensors.count);
    for (int i = 0; i < file->tensors.count; i++) {
        tensors[i] = file->tensors.items[i].tensor;
        if (tensors[i].dtype == DT_F32 && strncmp(tensors[i].name, prefix, strlen(prefix)) == 0)
            tensors[i] = converted(tensors[i], dtype);
    }
    write_tensors("converted.safetensors", tensors, file->tensors.count);
}

static void check_with_one_tensor_converted(const Model *model, const char *name) {
    find_checkpoint(model, "model.safetensors");
    cr_expect_str_empty(
        shell_ok("dtypec check examples/%s.c --weights checkpoint", model->name).err);
    write_converted(name, DT_F16);
    Outcome outcome =
        shell("dtypec check examples/%s.c --weights converted.safetensors", model->name);
    expect_status(outcome, 1);
    expect_match(outcome.err, FORMAT("error: .*%s.*f16", name));
    expect_no_match(outcome.err, "error: (.|\n)*error: ");
}

Test(minilm, one_tensor_in_another_dtype_is_named) {
    check_with_one_tensor_converted(&minilm, "encoder.layer.3.output.dense.weight");
}

Test(gpt2, one_tensor_in_another_dtype_is_named) {
    check_with_one_tensor_converted(&gpt2, "h.7.ln_2.bias");
}

Test(minilm, a_checkpoint_saved_in_bf16) {
    find_checkpoint(&minilm, "model.safetensors");
    write_converted("", DT_BF16);
    const char *path = recording(&minilm, "batch");
    shell_ok("dtypec run examples/minilm.c --weights converted.safetensors -DSTORED=DT_BF16 "
             "--set dtype=bf16 --inputs %s --outputs out",
             path);
    compare(path, "last_hidden_state", DT_BF16, "minilm from a bf16 checkpoint");
}

/* ---- The tokenizer script ----------------------------------------------------------------- */

#define WITH_PACKAGES "PYTHONPATH='" SOURCE_DIR "/.deps/python' "

/* Padding is left out: it is never looked at, and the two pad GPT-2 with different tokens. */
static void tokenize(const Model *model) {
    find_checkpoint(model, "tokenizer.json");
    if (shell(WITH_PACKAGES "python3 -c 'import numpy, safetensors, tokenizers'").status)
        cr_skip_test("the packages in scripts/requirements-python.txt are missing");
    shell_ok(WITH_PACKAGES "xargs -a tests/models/batch.txt -d '\\n' "
                           "python3 examples/tokenize_text.py -o tokens checkpoint");

    const char *path = recording(model, "batch");
    const Tensor *ids = read_tensor("tokens", "input_ids");
    const Tensor *mask = read_tensor("tokens", "attention_mask");
    const Tensor *expected_ids = read_tensor(path, "input_ids");
    cr_assert_str_eq(tensor_type_string(test_arena(), ids),
                     tensor_type_string(test_arena(), expected_ids));
    cr_assert_eq(sampled_error(mask, 1, read_tensor(path, "attention_mask")).maximum, 0);
    for (int64_t i = 0; i < tensor_count(ids); i++)
        if (tensor_real(mask, i) != 0)
            cr_expect_eq(tensor_real(ids, i), tensor_real(expected_ids, i));
}

Test(minilm, the_script_tokenizes_as_transformers_does) {
    tokenize(&minilm);
}

Test(gpt2, the_script_tokenizes_as_transformers_does) {
    tokenize(&gpt2);
}
