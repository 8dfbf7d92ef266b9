/* Checks models from a test. */
#ifndef TESTS_ANALYZER_CHECKING_H
#define TESTS_ANALYZER_CHECKING_H

#include <criterion/criterion.h>

#include "analyzer/analyzer.h"
#include "tests/support/harness.h"

/* Each fails the test if the check could not be made. */
Analysis check_file(CheckOptions options);
Analysis check_text(const char *text, CheckOptions options); /* it includes model.h, as line 1 */

Status try_text(const char *text, CheckOptions options, Analysis *analysis, Error *error);

/* Fails the test unless there is exactly one diagnostic, and it has this code. */
const Diagnostic *only_diagnostic(const Analysis *analysis, const char *code);

const char *describe_diagnostics(const Analysis *analysis);
const char *describe_configurations(Configurations configurations); /* "a=1 b=2; a=3" */

#endif
