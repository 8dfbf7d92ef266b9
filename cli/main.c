#include <locale.h>

#include "cli/command.h"
#include "cli/console.h"
#include "cli/help.h"
#include "cli/progress.h"
#include "cli/signals.h"

typedef struct {
    const char *const *words;
    int count;
    Invocation invocation;
} CommandLine;

static Status dispatch(void *context, Error *error) {
    CommandLine *line = context;
    Invocation *invocation = &line->invocation;
    Arguments *arguments = &invocation->arguments;
    TRY(arguments_parse(invocation->arena, line->words, line->count, arguments, error));

    Text text = {invocation->arena};
    if (arguments->version)
        text_put(&text, "dtypec " DTYPEC_VERSION "\n");
    else if (arguments->help)
        help_write(&text, arguments->command);
    else
        return arguments->command->run(invocation, error);
    return console_print(&text, error);
}

int main(int argc, char **argv) {
    signals_prepare();
    (void)setlocale(LC_CTYPE, "C.UTF-8"); /* for wcwidth: source is UTF-8 in any locale */

    Arena arena = {0};
    CommandLine line = {(const char *const *)argv + 1, argc > 0 ? argc - 1 : 0, {&arena}};
    Error error = {0};
    Status status = guard(dispatch, &line, &error);
    progress_end();
    arena_free(&arena);

    if (status == DTYPEC_OK)
        return 0;
    if (status == DTYPEC_BAD_MODEL && line.invocation.model_errors)
        return EXIT_MODEL_ERRORS;
    if (!line.invocation.has_reported)
        console_report_failure(&error);
    return EXIT_TROUBLE;
}
