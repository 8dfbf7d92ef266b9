#include "cli/options.h"

#include <string.h>

#include "base/text.h"

#define FIELD(name) offsetof(Arguments, name)

// clang-format off
const Option options[] = {
    {"-o", "FILE", OPTION_STRING, FIELD(output), FOR_BUILD | FOR_EMIT | FOR_GENERATE,
     "write to this file", .required_by = FOR_BUILD},
    {"--inputs", "IN", OPTION_STRINGS, FIELD(inputs), FOR_RUN | FOR_BENCH,
     "safetensors, [NAME=]FILE.npy, or a folder of .npy"},
    {"--outputs", "OUT", OPTION_STRING, FIELD(output), FOR_RUN,
     "the safetensors or .npy file to write", .required_by = FOR_RUN},
    {"--format", "text|json|sarif|github", OPTION_WORD, FIELD(format), FOR_CHECK,
     "for people (the default), programs or CI"},
    {"--format", "text|json|dot", OPTION_WORD, FIELD(format), FOR_TYPES,
     "for people (the default), programs or Graphviz",
     .meanings = (const int[]){FORMAT_TEXT, FORMAT_JSON, FORMAT_DOT}},
    {"--unfold", NULL, OPTION_FLAG, FIELD(unfold), FOR_TYPES,
     "draw every layer and every op"},
    {"--fix", NULL, OPTION_FLAG, FIELD(fix), FOR_CHECK,
     "make the edits that fix errors, and check again", .only_for = ONLY_MODELS},
    {"--jobs", "N", OPTION_NUMBER, FIELD(jobs), FOR_CHECK,
     "cores to use; all by default", .alias = "-j", .min = 1, .max = 256},
    {"--stamp", "FILE", OPTION_STRING, FIELD(output), FOR_CHECK,
     "write this empty file if the check passes"},
    {"--depfile", "FILE", OPTION_STRING, FIELD(depfile), FOR_CHECK | FOR_BUILD,
     "list the files that were read, for Make or Ninja"},
    {"--module", "NAME", OPTION_STRINGS, FIELD(modules), FOR_CHECK,
     "check this Python module, as python -m runs it", .alias = "-m"},
    {"--gpu", "CARD", OPTION_STRING, FIELD(gpu), FOR_CHECK,
     "the GPU that a script sees: h100 (the default), t4", .only_for = ONLY_SCRIPTS},
    {"--steps", "N", OPTION_NUMBER, FIELD(steps), FOR_CHECK,
     "follow at least N steps of a script's loops", .min = 1, .max = MOST_STEPS,
     .only_for = ONLY_SCRIPTS},
    {"--timeout", "SECONDS", OPTION_NUMBER, FIELD(timeout), FOR_CHECK,
     "give up on a script after this; 600 by default", .only_for = ONLY_SCRIPTS, .min = 1,
     .max = INT_MAX},
    {"--signatures", "FILE", OPTION_STRINGS, FIELD(signatures), FOR_CHECK,
     "the dtypes that a script's own kernels take", .only_for = ONLY_SCRIPTS},
    {"--python", "PATH", OPTION_STRING, FIELD(python), FOR_CHECK | FOR_LSP,
     "run scripts with this interpreter or environment", .only_for = ONLY_SCRIPTS},
    {"--baseline", "FILE", OPTION_STRING, FIELD(baseline), FOR_CHECK,
     "report only the findings that this file lacks"},
    {"--write-baseline", "FILE", OPTION_STRING, FIELD(write_baseline), FOR_CHECK,
     "accept the present findings, in this file"},
    {"--no-baseline", NULL, OPTION_FLAG, FIELD(no_baseline), FOR_CHECK,
     "ignore the baseline that dtypec.json names"},
    {"--target", "cuda|ptx|c|plan", OPTION_WORD, FIELD(target), FOR_EMIT,
     "CUDA C++ (the default), its PTX, C, or the plan"},
    {"--arch", "sm_NN", OPTION_ARCH, FIELD(arch), FOR_EMIT,
     "the GPU to compile for, such as sm_90"},
    {"--device", "auto|cpu|cuda", OPTION_WORD, FIELD(device), FOR_RUN | FOR_BENCH,
     "auto (the default) takes a GPU if one is usable"},
    {"--threads", "N", OPTION_NUMBER, FIELD(threads), FOR_RUN | FOR_BENCH,
     "on the CPU; one for each core by default", .min = 1, .max = 1024},
    {"--seed", "N", OPTION_NUMBER, FIELD(seed), FOR_RUN | FOR_BENCH,
     "of dt_randn; 0 by default", .max = UINT64_MAX},
    {"--timeout", "SECONDS", OPTION_NUMBER, FIELD(timeout), FOR_RUN,
     "the longest wait for another rank; 300 by default", .min = 1, .max = INT_MAX},
    {"--rank", "N", OPTION_NUMBER, FIELD(rank), FOR_EMIT,
     "take this rank's graph; 0 by default", .max = LARGEST_WORLD_SIZE},

    {"--weights", "PATH", OPTION_STRINGS, FIELD(weights), FOR_MODELS,
     "a safetensors file, shard index or model folder", .needs_source = FOR_EMIT,
     .only_for = ONLY_MODELS},
    {"--weights-prefix", "[OLD=]NEW", OPTION_STRING, FIELD(weights_prefix), FOR_MODELS,
     "parameter names start with NEW, in place of OLD", .needs_source = FOR_MODELS,
     .only_for = ONLY_MODELS},
    {"--graph", "NAME", OPTION_STRING, FIELD(graph), FOR_MODELS,
     "take only this DT_GRAPH", .needs_source = FOR_MODELS, .only_for = ONLY_MODELS},
    {"--set", "NAME=VALUE", OPTION_SETTING, FIELD(settings), FOR_MODELS,
     "fix a dt_choice, dt_flag or dt_dim", .needs_source = FOR_EMIT, .only_for = ONLY_MODELS},
    {"--world-size", "N", OPTION_NUMBER, FIELD(world_size), FOR_MODELS,
     "the number of ranks; 2 by default, 1 for a script", .needs_source = FOR_MODELS, .min = 1,
     .max = LARGEST_WORLD_SIZE},
    {"-I", "DIR", OPTION_STRINGS, FIELD(include_folders), FOR_MODELS,
     "look for headers here too", .needs_source = FOR_MODELS, .only_for = ONLY_MODELS},
    {"-D", "NAME[=VALUE]", OPTION_STRINGS, FIELD(macros), FOR_MODELS,
     "define a macro", .needs_source = FOR_MODELS, .only_for = ONLY_MODELS},
    {"-p", "BUILD_DIR", OPTION_STRING, FIELD(build_folder), FOR_MODELS,
     "take -I and -D from its compile_commands.json", .needs_source = FOR_MODELS,
     .only_for = ONLY_MODELS},
    {"--project", "FILE", OPTION_STRING, FIELD(project), FOR_MODELS,
     "read this in place of the nearest dtypec.json"},
    {"--no-project", NULL, OPTION_FLAG, FIELD(no_project), FOR_MODELS,
     "read no dtypec.json"},
    {"-Werror", NULL, OPTION_FLAG, FIELD(warnings_are_errors), FOR_MODELS,
     "treat warnings as errors"},
    {"-Wno-", "CODE", OPTION_SUFFIX, FIELD(silenced_codes), FOR_MODELS,
     "silence the warning with this code"},

    {"--check-scripts", NULL, OPTION_FLAG, FIELD(check_scripts), FOR_LSP,
     "run the scripts that dtypec.json lists, on save"},
    {"--stdio", NULL, OPTION_FLAG, FIELD(stdio), FOR_LSP,
     "use standard input and output, as it always does"},
    {"--clientProcessId", "PID", OPTION_NUMBER, FIELD(client_process), FOR_LSP,
     "exit when this process has ended", .min = 1, .max = INT_MAX},

    {"--verbose", NULL, OPTION_FLAG, FIELD(verbose), FOR_CHECK | FOR_RUN,
     "say what is checked or run; show a script's output", .alias = "-v"},
    {"--help", NULL, OPTION_FLAG, FIELD(help), FOR_ALL,
     "print this help", .alias = "-h"},
    {"--version", NULL, OPTION_FLAG, FIELD(version), FOR_ALL,
     "print the version"},
};
// clang-format on

const int option_count = COUNT_OF(options);

const char *option_usage(Arena *arena, const Option *option) {
    Text usage = {arena};
    if (option->alias)
        text_format(&usage, "%s, ", option->alias);
    text_put(&usage, option->name);
    if (option->placeholder)
        text_format(&usage, "%s%s", option->kind == OPTION_SUFFIX ? "" : " ", option->placeholder);
    return text_string(&usage);
}

bool option_takes_path(const Option *option) {
    static const char *const placeholders[] = {"FILE", "DIR", "BUILD_DIR", "PATH", "IN", "OUT"};
    for (int i = 0; option->placeholder && i < COUNT_OF(placeholders); i++)
        if (strcmp(option->placeholder, placeholders[i]) == 0)
            return true;
    return false;
}
