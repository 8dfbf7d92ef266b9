/* The language server, as the command sees it. server.h says how it works. */
#ifndef LSP_LSP_H
#define LSP_LSP_H

#include <stdbool.h>
#include <sys/types.h>

#include "base/arena.h"

typedef struct {
    pid_t editor; /* the server ends with this process, unless it is 0 */

    /* Checking a script runs it. The user opts in on the server's command line, which is a setting
     * of the editor's: nothing that the server reads from a repository can turn this on. */
    bool checks_scripts;
    const char *python; /* or NULL */
} LspOptions;

/* Serves on standard input and output until the editor says to exit or closes the input.
 * `*was_shut_down` is whether a shutdown request came first. Freeing the arena stops any check that
 * is still running. */
Status lsp_serve(Arena *arena, const LspOptions *options, bool *was_shut_down, Error *error);

#endif
