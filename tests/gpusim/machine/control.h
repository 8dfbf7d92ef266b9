/* The executors that the parser needs by name, to inline calls and to follow the flow. */
#ifndef GPUSIM_MACHINE_CONTROL_H
#define GPUSIM_MACHINE_CONTROL_H

#include "ptx/program.h"

executor execute_assertion;
executor execute_branch;
executor execute_exit;
executor execute_launch_dependents;

#endif
