#include "tests/backends/executable_fixture.h"

#include "tests/support/graph_text.h"
#include "tests/support/harness.h"

Fixture *fixture_new(dtypec_device device) {
    Fixture *fixture = NEW(test_arena(), Fixture);
    fixture->caller = caller_new(test_arena(), device);
    fixture->call =
        (dtypec_call){DTYPEC_CALL, .arguments = fixture->arguments, .outputs = fixture->outputs};
    return fixture;
}

Status fixture_compile(Fixture *fixture, const char *graph, dtypec_executable_options options) {
    return caller_compile(fixture->caller, graph_of(test_arena(), "%s", graph), options,
                          &fixture->executable, &fixture->error);
}

Fixture *fixture_of(dtypec_device device, const char *graph) {
    Fixture *fixture = fixture_new(device);
    SUCCEEDS_IN(fixture, fixture_compile(fixture, graph, (dtypec_executable_options){0}));
    return fixture;
}

void give_argument(Fixture *fixture, int position, const char *tensor, Spacing spacing) {
    Tensor values = tensor_of(test_arena(), "", "%s", tensor);
    fixture->placed_arguments[position] = caller_place(fixture->caller, &values, spacing);
    fixture->arguments[position] = fixture->placed_arguments[position].view;
    if (fixture->call.argument_count <= (size_t)position)
        fixture->call.argument_count = (size_t)position + 1;
}

void give_outputs(Fixture *fixture, Spacing spacing) {
    fixture->call.output_count = dtypec_executable_describe(fixture->executable)->output_count;
    SUCCEEDS_IN(fixture, dtypec_executable_infer_outputs(fixture->executable, &fixture->call,
                                                         &fixture->error));
    for (size_t i = 0; i < fixture->call.output_count; i++) {
        Tensor type = {"", fixture->outputs[i].dtype, fixture->outputs[i].rank};
        memcpy(type.shape, fixture->outputs[i].shape, sizeof type.shape);
        if (type.dtype) {
            fixture->placed_outputs[i] = caller_place(fixture->caller, &type, spacing);
            fixture->outputs[i] = fixture->placed_outputs[i].view;
        }
    }
}

size_t give_workspace(Fixture *fixture) {
    dtypec_call *call = &fixture->call;
    SUCCEEDS_IN(fixture, dtypec_executable_prepare(fixture->executable, call,
                                                   &call->workspace_bytes, &fixture->error));
    call->workspace = call->workspace_bytes
                          ? caller_workspace(fixture->caller, call->workspace_bytes).view.data
                          : NULL;
    return call->workspace_bytes;
}

Status fixture_run(Fixture *fixture) {
    return dtypec_executable_run(fixture->executable, &fixture->call, &fixture->error);
}

Status fixture_check(Fixture *fixture) {
    return dtypec_executable_check(fixture->executable, &fixture->call, &fixture->error);
}

static const char *string_of(Fixture *fixture, const Placed *placed) {
    Tensor tensor = caller_read(fixture->caller, placed);
    return tensor.dtype ? tensor_string(test_arena(), &tensor) : "a guard was written";
}

const char *argument_string(Fixture *fixture, int position) {
    return string_of(fixture, &fixture->placed_arguments[position]);
}

const char *output_string(Fixture *fixture, int position) {
    return string_of(fixture, &fixture->placed_outputs[position]);
}
