/* One executable and one call of it, for Criterion tests. Tensors are in tensor_of's notation. */
#ifndef TESTS_BACKENDS_EXECUTABLE_FIXTURE_H
#define TESTS_BACKENDS_EXECUTABLE_FIXTURE_H

#include "tests/backends/caller.h"
#include "tests/backends/devices.h"

enum { MAX_POSITIONS = 6 };

typedef struct {
    Caller *caller;
    dtypec_executable *executable;
    dtypec_view arguments[MAX_POSITIONS], outputs[MAX_POSITIONS];
    Placed placed_arguments[MAX_POSITIONS], placed_outputs[MAX_POSITIONS];
    dtypec_call call;
    Error error;
} Fixture;

/* A fixture has no executable until it is given one by fixture_compile, or shares another's. */
Fixture *fixture_new(dtypec_device device);
Status fixture_compile(Fixture *fixture, const char *graph, dtypec_executable_options options);
Fixture *fixture_of(dtypec_device device, const char *graph);

void give_argument(Fixture *fixture, int position, const char *tensor, Spacing spacing);
void give_outputs(Fixture *fixture, Spacing spacing);
size_t give_workspace(Fixture *fixture); /* of the size that the call needs */

Status fixture_run(Fixture *fixture);
Status fixture_check(Fixture *fixture);

/* Both check the guards too. */
const char *argument_string(Fixture *fixture, int position);
const char *output_string(Fixture *fixture, int position);

#define SUCCEEDS_IN(fixture, call) cr_assert_eq(call, DTYPEC_OK, "%s", (fixture)->error.message)

#define FAILS_IN(fixture, call, wanted, words)                                              \
    do {                                                                                    \
        Status status_ = (call);                                                            \
        cr_expect(status_ == (wanted) && strstr((fixture)->error.message, words), "%d: %s", \
                  status_, status_ ? (fixture)->error.message : "it succeeded");            \
    } while (0)

#endif
