/* The fingerprint by which GitHub's code scanning follows an alert from one commit to the next. */
#ifndef REPORT_FINGERPRINT_H
#define REPORT_FINGERPRINT_H

#include "base/file.h"

/* One for each line, such as "c129715d7a2bc9a3:1": a SARIF result's primaryLocationLineHash. */
Strings fingerprint_lines(Arena *arena, Bytes source);

#endif
