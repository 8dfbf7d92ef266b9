/* dtypec lsp */
#include "lsp/lsp.h"

#include <stdlib.h>
#include <unistd.h>

#include "cli/command.h"

Status command_lsp(Invocation *invocation, Error *error) {
    if (isatty(STDIN_FILENO))
        return FAIL(error, DTYPEC_BAD_INPUT,
                    "lsp is for an editor to start, and not for a terminal; see dtypec lsp --help");
    const Arguments *arguments = &invocation->arguments;
    LspOptions options = {(pid_t)arguments->client_process, arguments->check_scripts,
                          arguments->python};
    bool was_shut_down;
    TRY(lsp_serve(invocation->arena, &options, &was_shut_down, error));
    if (was_shut_down)
        return DTYPEC_OK;
    arena_free(invocation->arena);
    exit(1); /* the protocol's status for an exit without a shutdown */
}
