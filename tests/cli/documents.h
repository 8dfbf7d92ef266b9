/* The JSON that the command prints. Whatever goes wrong here fails the test. */
#ifndef TESTS_CLI_DOCUMENTS_H
#define TESTS_CLI_DOCUMENTS_H

#include <jansson.h>

#include "tests/cli/shell.h"

/* Its standard output, which lasts until the test ends. */
json_t *document_of(Outcome outcome);

/* The array "diagnostics" of a document of version 1. */
json_t *diagnostics_of(Outcome outcome);

/* member(log, "runs/0/results"). NULL if it is not there. */
json_t *member(const json_t *value, const char *path);
const char *string_member(const json_t *value, const char *path);

/* `expected` is JSON. */
void expect_member(const json_t *value, const char *path, const char *expected);

#endif
