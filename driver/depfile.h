/* --depfile: a rule for Make or Ninja, so that a build checks again when it must and only then. */
#ifndef DRIVER_DEPFILE_H
#define DRIVER_DEPFILE_H

#include "cli/checker.h"

/* Says that the command's output depends on all that was read. Without --depfile, does nothing. */
Status depfile_write(const Checker *checker, Error *error);

#endif
