/* What the two halves of `dtypec check` share. */
#ifndef CLI_COMMANDS_CHECK_H
#define CLI_COMMANDS_CHECK_H

#include "cli/checker.h"
#include "driver/baselines.h"
#include "driver/search.h"

typedef struct {
    Checker checker;
    Targets targets;
    Baselines baselines;
    Strings failures; /* no message twice */
    Map seen_failures;
} Check;

/* ---- check_report.c ----------------------------------------------------------------------- */

/* To standard output, if --format asks for one. */
Status check_print_document(Check *check, Error *error);

/* To standard error: how far each script got, what the baselines did, and the totals. */
void check_report_summary(const Check *check);

#endif
