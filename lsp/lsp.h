/* The language server, as the command sees it. server.h says how it works. */
#ifndef LSP_LSP_H
#define LSP_LSP_H

#include <stdbool.h>
#include <sys/types.h>

#include "base/arena.h"

/* Serves on standard input and output until the editor says to exit or closes the input, or the
 * process `editor` ends, if that is not 0. `*was_shut_down` is whether a shutdown request came
 * first. Freeing the arena stops any check that is still running. */
Status lsp_serve(Arena *arena, pid_t editor, bool *was_shut_down, Error *error);

#endif
