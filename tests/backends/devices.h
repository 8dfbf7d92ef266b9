/* The two back ends, as Criterion tests meet them. */
#ifndef TESTS_BACKENDS_DEVICES_H
#define TESTS_BACKENDS_DEVICES_H

#include <criterion/criterion.h>

#include <dtypec/runtime.h>

#include "tests/gpusim/gpusim.h"

/* For CUDA, loads the simulator in the driver's place, or skips the test. */
dtypec_device use_device(dtypec_device device);

/* SIMULATOR(gpusim_reset_counters)() calls a function of the loaded simulator. */
#define SIMULATOR(name) ((__typeof__(name) *)simulator_function(#name))
void (*simulator_function(const char *name))(void);

/* ON_BOTH(suite, name) { ... device ... } makes a test for each back end. */
#define ON_BOTH(suite, name)                            \
    static void suite##_##name(dtypec_device device);   \
    Test(suite, name##_on_the_cpu) {                    \
        suite##_##name(use_device(DTYPEC_DEVICE_CPU));  \
    }                                                   \
    Test(suite, name##_on_the_simulator) {              \
        suite##_##name(use_device(DTYPEC_DEVICE_CUDA)); \
    }                                                   \
    static void suite##_##name(dtypec_device device)

#endif
