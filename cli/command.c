#include "cli/command.h"

const Command commands[] = {
    {
        .name = "check",
        .bit = FOR_CHECK,
        .run = command_check,
        .takes = TAKES_MODELS,
        .operands = "FILE|DIR...",
        .summary = "Find the dtype errors in model files and Python scripts",
        .details = "Every graph is checked in every configuration, against each checkpoint.\n"
                   "A Python script is run, on a pretended GPU and without changing any file.\n"
                   "The words after -- are its own arguments. A folder stands for its model\n"
                   "files, and for the scripts that dtypec.json lists. Text goes to standard\n"
                   "error, and the other formats to standard output.",
        .example = "dtypec check model.c --weights model.safetensors\n"
                   "  dtypec check train.py -- --config big.yaml --bf16\n"
                   "  dtypec check --world-size 8 -m package.train",
    },
    {
        .name = "types",
        .bit = FOR_TYPES,
        .run = command_types,
        .operands = "FILE",
        .summary = "Print the dtype and shape of every edge",
        .details = "There is one listing for each graph and configuration. Casts and literals\n"
                   "that the framework's rules put in are marked as implicit. The picture\n"
                   "for Graphviz is of one: the first with a diagnostic, or else the first.",
        .example = "dtypec types model.c --format dot | dot -Tsvg >model.svg",
    },
    {
        .name = "build",
        .bit = FOR_BUILD,
        .run = command_build,
        .operands = "FILE -o MODEL.dtg",
        .summary = "Check a model and save its typed graph",
        .details = "A .dtg file holds one graph in one configuration, without its weights.\n"
                   "Running it needs neither the source nor libclang.",
        .example = "dtypec build model.c --set dtype=bf16 -o model.dtg",
    },
    {
        .name = "emit",
        .bit = FOR_EMIT,
        .run = command_emit,
        .operands = "FILE",
        .summary = "Print the kernels that a model compiles to",
        .details = "FILE is C source or a .dtg file. No GPU is needed; PTX needs NVRTC.",
        .example = "dtypec emit model.dtg --target ptx --arch sm_90",
    },
    {
        .name = "run",
        .bit = FOR_RUN,
        .run = command_run,
        .operands = "FILE --inputs IN --outputs OUT",
        .summary = "Compile a model and run it on a file of tensors",
        .details = "FILE is C source or a .dtg file. IN and OUT are safetensors files, keyed by\n"
                   "tensor name, or .npy files of one tensor. Run-time sizes are read off the\n"
                   "inputs. A parameter that --weights does not have may come from IN.",
        .example = "dtypec run model.dtg --weights model.safetensors \\\n"
                   "      --inputs tokens.safetensors --outputs logits.safetensors",
    },
    {
        .name = "bench",
        .bit = FOR_BENCH,
        .run = command_bench,
        .operands = "FILE",
        .summary = "Time a model, and each of its kernels",
        .details = "FILE is C source or a .dtg file. Inputs and parameters that are not given are\n"
                   "made up: floats are small and random, integers 0 and bools true.",
        .example = "dtypec bench model.c --set dtype=bf16 --set batch=8 --set length=128",
    },
    {
        .name = "doctor",
        .bit = FOR_OTHERS,
        .run = command_doctor,
        .takes = TAKES_NOTHING,
        .operands = "",
        .summary = "List the devices and libraries here, and test each GPU",
        .details = "Each fast path of each GPU is compared with the plain one on a small probe,\n"
                   "whatever the cache remembers. The exit status is 1 if anything failed, or if\n"
                   "no device can run models. A library that is only missing is no failure.",
        .example = "dtypec doctor | grep -v ^ok    # only what needs attention",
    },
    {
        .name = "lsp",
        .bit = FOR_LSP,
        .run = command_lsp,
        .takes = TAKES_NOTHING,
        .operands = "",
        .summary = "Serve diagnostics, types and fixes to an editor",
        .details = "An editor starts it, and speaks the Language Server Protocol on its standard\n"
                   "input and output. Flags and weights come from dtypec.json. docs/editors.md\n"
                   "has the settings for Neovim, VS Code, Helix and Emacs. Checking Python runs\n"
                   "it, so that is off unless --check-scripts is given.",
        .example = "dtypec lsp    # the command to give the editor, for C and Python",
    },
    {
        .name = "explain",
        .bit = FOR_OTHERS,
        .run = command_explain,
        .takes = TAKES_WORD,
        .operands = "[CODE]",
        .summary = "Explain a diagnostic, with a broken and a fixed example",
        .details = "CODE is what stands in brackets after a message. Without it, all are listed.",
        .example = "dtypec explain operand-mismatch",
    },
    {
        .name = "generate",
        .bit = FOR_GENERATE,
        .run = command_generate,
        .takes = TAKES_WORD,
        .operands = "man|bash|zsh|fish",
        .summary = "Print the man page, or a shell's completion script",
        .details = "An installed dtypec has them in place already.",
        .example = "source <(dtypec generate bash)",
    },
};

const int command_count = COUNT_OF(commands);
