#include "cli/help.h"

#include <string.h>

#include "cli/options.h"

enum { HELP_COLUMN = 28 };

static void write_overview(Text *text) {
    text_put(text,
             "dtypec finds dtype bugs in a model before it runs, and runs it on fused kernels."
             "\n\nusage: dtypec COMMAND [OPTION...] FILE\n\ncommands:\n");
    for (int i = 0; i < command_count; i++)
        text_format(text, "  %-10s%s\n", commands[i].name, commands[i].summary);
    text_put(text, "\ndtypec COMMAND --help gives a command's options and an example.\n"
                   "dtypec --version gives the version.\n\n"
                   "The exit status is 0 for success, 1 for errors in the model, and 2 for any\n"
                   "other failure.\n");
}

static void write_option(Text *text, const Option *option) {
    const char *usage = option_usage(text->arena, option);
    if (strlen(usage) > HELP_COLUMN - 4)
        text_format(text, "  %s\n%*s%s\n", usage, HELP_COLUMN, "", option->help);
    else
        text_format(text, "  %-*s%s\n", HELP_COLUMN - 2, usage, option->help);
}

void help_write(Text *text, const Command *command) {
    if (!command) {
        write_overview(text);
        return;
    }
    text_format(text, "usage: dtypec %s %s%s[OPTION...]\n\n%s.\n%s\n\noptions:\n", command->name,
                command->operands, *command->operands ? " " : "", command->summary,
                command->details);
    for (int i = 0; i < option_count; i++)
        if (options[i].commands & command->bit)
            write_option(text, &options[i]);
    text_format(text, "\nexample:\n  %s\n", command->example);
}
