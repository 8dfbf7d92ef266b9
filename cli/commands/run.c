/* dtypec run. It drives the runtime through the public header, as any other program would. */
#include "cli/commands/run.h"

#include <inttypes.h>

#include "base/path.h"
#include "cli/checker.h"
#include "cli/commands/inputs.h"
#include "cli/commands/job.h"
#include "cli/commands/unsupported.h"
#include "cli/console.h"
#include "cli/progress.h"
#include "formats/dtg.h"
#include "formats/foreign_file.h"
#include "formats/npy.h"

static const dtypec_device devices[] = {
    [DEVICE_AUTO] = DTYPEC_DEVICE_AUTO,
    [DEVICE_CPU] = DTYPEC_DEVICE_CPU,
    [DEVICE_CUDA] = DTYPEC_DEVICE_CUDA,
};

static void free_model(void *model) {
    dtypec_model_free(model);
}

static void free_session(void *session) {
    dtypec_session_free(session);
}

static Status open_files(Run *run, Checker *checker, Invocation *invocation, Error *error) {
    TRY(checker_begin(checker, invocation, error));
    if (checker->setup.options.weights.count)
        run->weights = checker->setup.options.weights.items[0];
    TRY(inputs_open(run->arena, run->arguments, &run->inputs, error));
    /* The analyzer must see every tensor that can serve as a parameter. */
    if (run->weights && run->inputs)
        checker->setup.options.weights.items[0] =
            inputs_join(run->arena, run->weights, run->inputs);
    return DTYPEC_OK;
}

static Status load_model(Run *run, Checker *checker, Error *error) {
    const char *path = run->arguments->files.items[0];
    if (is_dtg_path(path)) {
        TRY(dtypec_model_load(path, &run->model, error));
    } else {
        Graphs graphs;
        TRY(checker_sole_graph(checker, &graphs, error));
        TRY(refuse_unsupported(run->arena, graphs, run->job, error));
        Bytes encoded = dtg_encode_model(run->arena, graphs);
        TRY(dtypec_model_parse(encoded.bytes, encoded.length, &run->model, error));
    }
    arena_defer(run->arena, free_model, run->model);
    return DTYPEC_OK;
}

/* The model's inputs or parameters that the inputs file supplies. */
static Status take_from_inputs(const Run *run, dtypec_role role, Tensors *tensors, Error *error) {
    size_t count;
    const Tensor *declared =
        dtypec_model_rank_tensors(run->model, job_rank(run->job), role, &count);
    for (size_t i = 0; i < count; i++) {
        const char *name = declared[i].name;
        if (role == DTYPEC_PARAMS && run->weights && tensor_file_find(run->weights, name))
            continue;
        const StoredTensor *stored = run->inputs ? tensor_file_find(run->inputs, name) : NULL;
        if (stored && stored->tensor.dtype == DT_NO_DTYPE)
            return FAIL(error, DTYPEC_BAD_INPUT, "\"%s\" must be %s, but %s has it as %s", name,
                        dtypec_dtype_name(declared[i].dtype), stored->path, stored->stored_type);
        if (stored)
            PUSH(run->arena, tensors, stored->tensor);
        else if (role == DTYPEC_INPUTS && run->inputs)
            return FAIL(error, DTYPEC_BAD_INPUT, "%s has no tensor \"%s\", which is an input%s",
                        run->inputs->path, name,
                        path_has_extension(run->inputs->path, ".npy")
                            ? "; name the array with --inputs NAME=FILE"
                            : "");
        else if (role == DTYPEC_INPUTS || !run->weights)
            return FAIL(error, DTYPEC_BAD_INPUT, "the model needs the %s \"%s\": add %s",
                        role == DTYPEC_INPUTS ? "input" : "parameter", name,
                        role == DTYPEC_INPUTS ? "--inputs IN" : "--weights PATH");
    }
    return DTYPEC_OK;
}

/* A .dtg file is read a second time only to list what its session has refused. */
static Status refuse_built_model(const Run *run, Error *error) {
    const char *path = run->arguments->files.items[0];
    Graphs graphs;
    if (!is_dtg_path(path))
        return DTYPEC_OK;
    TRY(dtg_read_model(run->arena, path, &graphs, error));
    return refuse_unsupported(run->arena, graphs, run->job, error);
}

static Status create_session(Run *run, Error *error) {
    const Arguments *arguments = run->arguments;
    Tensors params = {0};
    TRY(job_agree(run->job, take_from_inputs(run, DTYPEC_PARAMS, &params, error), error));
    dtypec_options options = {
        DTYPEC_OPTIONS,
        .device = devices[arguments->device],
        .gpu = DTYPEC_GPU_BY_RANK,
        .threads = (int)arguments->threads,
        .seed = arguments->seed,
        .weights = run->weights ? run->weights->path : NULL,
        .params = params.items,
        .param_count = (size_t)params.count,
        .communicator = job_communicator(run->job),
        .timeout_seconds = (int)arguments->timeout,
    };
    progress_begin("compiling kernels and loading weights");
    Status status = dtypec_session_create(run->model, &options, &run->session, error);
    if (status == DTYPEC_UNSUPPORTED)
        TRY(refuse_built_model(run, error));
    TRY(status);
    progress_end();
    arena_defer(run->arena, free_session, run->session);
    return DTYPEC_OK;
}

/* For C source the analyzer has already put the settings into the graph. */
static Status set_sizes(const Run *run, Error *error) {
    const char *path = run->arguments->files.items[0];
    for (int i = 0; is_dtg_path(path) && i < run->arguments->settings.count; i++) {
        Setting setting = run->arguments->settings.items[i];
        uint64_t size;
        if (!parse_number(setting.value, &size) || size > INT64_MAX)
            return FAIL(error, DTYPEC_BAD_INPUT,
                        "--set %s=%s is not a size; the choices and flags of %s were fixed when "
                        "it was built",
                        setting.name, setting.value, path);
        TRY(dtypec_session_set_size(run->session, setting.name, (int64_t)size, error));
    }
    return DTYPEC_OK;
}

static Status gather_outputs(const Run *run, Tensors *outputs, Error *error) {
    size_t count;
    const Tensor *declared =
        dtypec_model_rank_tensors(run->model, job_rank(run->job), DTYPEC_OUTPUTS, &count);
    for (size_t i = 0; i < count; i++) {
        Tensor output;
        Status status = dtypec_session_output(run->session, declared[i].name, &output, error);
        if (status == DTYPEC_BAD_INPUT)
            continue; /* its branch was not taken */
        TRY(status);
        PUSH(run->arena, outputs, output);
    }
    return DTYPEC_OK;
}

/* Before the run, which may be long. */
static Status check_output_format(const Run *run, Error *error) {
    const char *path = run->arguments->output;
    if (!is_npy_path(path))
        return DTYPEC_OK;
    size_t count;
    const Tensor *declared =
        dtypec_model_rank_tensors(run->model, job_rank(run->job), DTYPEC_OUTPUTS, &count);
    if (count != 1)
        return FAIL(
            error, DTYPEC_BAD_INPUT,
            "%s can hold one tensor, but the model has %zu outputs; write a .safetensors file",
            path, count);
    return npy_check_writable(path, declared, error);
}

static Status write_outputs(const Run *run, Error *error) {
    Tensors outputs = {0};
    TRY(job_agree(run->job, gather_outputs(run, &outputs, error), error));
    const char *path = run->arguments->output;
    TensorWriter *writer = is_npy_path(path) ? npy_write : tensor_file_write;
    Status status =
        job_write_outputs(run->job, run->arena, path, writer, outputs.items, outputs.count, error);
    if (status == DTYPEC_IO_ERROR) /* an output may lie in an input's file */
        TRY(file_check_mappings(run->arena, error));
    return status;
}

void run_report_notes(const Run *run) {
    for (const char *line = dtypec_session_describe(run->session)->notes; *line;) {
        size_t length = strcspn(line, "\n");
        console_say(run->arena, "note: %.*s", (int)length, line);
        line += length + (line[length] == '\n');
    }
}

static void describe(const Run *run) {
    const dtypec_session_info *info = dtypec_session_describe(run->session);
    if (run->arguments->device == DEVICE_AUTO || run->arguments->verbose)
        console_say(run->arena, "ran on %s: %s%s%s",
                    info->device == DTYPEC_DEVICE_CUDA ? "cuda" : "cpu", info->device_name,
                    *info->why_cpu ? "; " : "", info->why_cpu);
    if (run->arguments->verbose)
        console_say(run->arena, "kernels: %d, compiled: %d, launches: %" PRId64, info->kernels,
                    info->kernels_compiled, info->launches);
}

Status run_load(Run *run, Invocation *invocation, Error *error) {
    *run = (Run){invocation->arena, &invocation->arguments, invocation->job};
    Checker checker;
    TRY(open_files(run, &checker, invocation, error));
    return load_model(run, &checker, error);
}

Status run_start(Run *run, Tensors *inputs, Error *error) {
    TRY(job_agree(run->job, take_from_inputs(run, DTYPEC_INPUTS, inputs, error), error));
    TRY(create_session(run, error));
    return job_agree(run->job, set_sizes(run, error), error);
}

static Status run_once(Invocation *invocation, Error *error) {
    Run run;
    Tensors inputs = {0};
    TRY(job_agree_on_model(invocation->job, run_load(&run, invocation, error), error));
    TRY(job_agree(run.job, check_output_format(&run, error), error));
    TRY(run_start(&run, &inputs, error));
    progress_begin("running");
    TRY(dtypec_session_run(run.session, inputs.items, (size_t)inputs.count, error));
    TRY(job_agree(run.job, file_check_mappings(run.arena, error), error));
    TRY(write_outputs(&run, error));
    if (!job_rank(run.job))
        describe(&run);
    run_report_notes(&run);
    return DTYPEC_OK;
}

Status command_run(Invocation *invocation, Error *error) {
    return job_run(invocation, run_once, error);
}
