/* The literals that a framework refuses, because they do not fit the dtype that they are to take.
 * Where it rounds or wraps them in silence, there is a warning instead. */
#ifndef ANALYZER_TYPING_LITERALS_H
#define ANALYZER_TYPING_LITERALS_H

#include "analyzer/typing/apply.h"

/* For an op that has been judged and accepted. Returns whether it reported an error. */
bool report_unfit_literal(Builder *builder, const Application *application);

#endif
