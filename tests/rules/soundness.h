/* What rules.h promises of every verdict, whatever the framework. */
#ifndef TESTS_RULES_SOUNDNESS_H
#define TESTS_RULES_SOUNDNESS_H

#include "analyzer/rules/rules.h"

/* rules_judge, but the test fails if the typed graph would not take an accepted op as converted,
 * or if a refusal blames an operand that is not there. */
Verdict judge_soundly(const Question *question, Conversion *conversions);

#endif
