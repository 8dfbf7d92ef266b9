#include "cli/commands/generate.h"

#include <string.h>

#include "analyzer/codes.h"
#include "cli/options.h"

/* The text starts a line, and ends one. */
static void write_roff(Text *text, const char *string) {
    for (const char *at = string; *at; at++) {
        if ((at == string || at[-1] == '\n') && (*at == '.' || *at == '\''))
            text_put(text, "\\&");
        if (*at == '\\' || *at == '-')
            text_put(text, *at == '-' ? "\\-" : "\\e");
        else
            text_append(text, at, 1);
    }
    text_put(text, "\n");
}

static void write_entry(Text *text, const char *term, const char *meaning) {
    text_put(text, ".TP\n.B\n");
    write_roff(text, term);
    write_roff(text, meaning);
}

static bool is_shared(const Option *option) {
    return (option->commands & FOR_MODELS) == FOR_MODELS;
}

static void write_option(Text *text, const Option *option) {
    write_entry(text, option_usage(text->arena, option), option->help);
}

static void write_command(Text *text, const Command *command) {
    text_put(text, ".SS\n");
    write_roff(text, arena_format(text->arena, "dtypec %s %s", command->name, command->operands));
    write_roff(text, arena_format(text->arena, "%s.\n%s", command->summary, command->details));
    for (int i = 0; i < option_count; i++)
        if ((options[i].commands & command->bit) && !is_shared(&options[i]))
            write_option(text, &options[i]);
    text_put(text, ".PP\nFor example:\n.PP\n.EX\n");
    write_roff(text, command->example);
    text_put(text, ".EE\n");
}

static void write_surroundings(Text *text) {
    text_put(text, ".SH EXIT STATUS\n");
    write_entry(text, "0", "success, with or without warnings");
    write_entry(text, "1",
                "errors in the model, C errors included; or a failure that doctor found");
    write_entry(text, "2",
                "anything else: usage, a file that is unreadable or refused, no device, a script "
                "that stopped early");
    text_put(text, ".SH ENVIRONMENT\n");
    write_entry(text, "NO_COLOR", "if set and not empty, text has no colour");
    write_entry(text, "DTYPEC_LIBCLANG", "the path of libclang, version 19 or newer");
    write_entry(text, "DTYPEC_PYTHON",
                "what runs Python scripts; else the wheel's own interpreter, else that of "
                "$VIRTUAL_ENV, else python3");
    write_entry(text, "DTYPEC_NO_PROBES",
                "if set and not empty, a GPU's fast paths are taken on trust");
    write_entry(text, "DTYPEC_CACHE_DIR",
                "where compiled kernels are kept; else $XDG_CACHE_HOME/dtypec, else "
                "~/.cache/dtypec");
    text_put(text, ".SH FILES\n");
    write_entry(
        text, "dtypec.json",
        "the project's flags, checkpoints, scripts, baseline and silenced codes; the nearest "
        "in a file's folder or above it is read");
}

void generate_man_page(Text *text) {
    text_put(text, ".TH DTYPEC 1 \"\" \"dtypec " DTYPEC_VERSION "\"\n.nh\n.ad l\n"
                   ".SH NAME\ndtypec \\- find dtype bugs in a model, and run it on fused kernels\n"
                   ".SH SYNOPSIS\n.B dtypec\n.I COMMAND\n.RI [ OPTION ...]\n.I FILE\n"
                   ".SH DESCRIPTION\n"
                   "A model file is C that includes <dtypec/model.h>.\n"
                   "dtypec gives each of its edges the dtype and shape that PyTorch, JAX, Paddle\n"
                   "or NumPy would, and reports what the framework would refuse or get wrong.\n"
                   "It compiles a model that passes to kernels for a GPU or the CPU.\n"
                   "It also checks whole training scripts that use PyTorch or JAX.\n"
                   ".SH COMMANDS\n");
    for (int i = 0; i < command_count; i++)
        write_command(text, &commands[i]);
    text_put(text, ".SH OPTIONS\nEvery command that reads a model takes these.\n");
    for (int i = 0; i < option_count; i++)
        if (is_shared(&options[i]))
            write_option(text, &options[i]);
    text_put(text, ".SH DIAGNOSTICS\n");
    for (int code = 0; code < CODE_COUNT; code++) {
        const CodeTraits *traits = code_traits((Code)code);
        write_entry(text, traits->name,
                    arena_format(text->arena, "%s: %s",
                                 traits->severity == SEVERITY_ERROR ? "error" : "warning",
                                 traits->summary));
    }
    write_surroundings(text);
}
