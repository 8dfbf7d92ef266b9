/* mpirun -n N member collectives|sessions cpu|cuda */
#include "tests/ranks/member.h"

#include <stdio.h>
#include <string.h>

#include "formats/dtg.h"
#include "tests/support/graph_text.h"

/* Present only under LeakSanitizer. */
__attribute__((weak)) void __lsan_disable(void), __lsan_enable(void), __lsan_do_leak_check(void);

dtypec_device device_under_test;

static Arena scenario;

Team team_of(MPI_Comm communicator) {
    Team team = {communicator};
    MPI_Comm_rank(communicator, &team.rank);
    MPI_Comm_size(communicator, &team.count);
    return team;
}

void require(bool holds, const char *format, ...) {
    if (holds)
        return;
    va_list arguments;
    va_start(arguments, format);
    const char *message = arena_vformat(test_arena(), format, arguments);
    va_end(arguments);
    give_up("rank %d: %s", team_of(MPI_COMM_WORLD).rank, message);
}

static void free_model(void *model) {
    dtypec_model_free(model);
}

static void free_session(void *session) {
    dtypec_session_free(session);
}

dtypec_session *open_session(Team team, GraphText *text_for, dtypec_options options) {
    Graphs graphs = {0};
    for (int rank = 0; rank < team.count; rank++)
        PUSH(&scenario, &graphs,
             graph_of(&scenario, "world(%d, %d); %s", team.count, rank, text_for(rank)));
    Bytes encoded = dtg_encode_model(&scenario, graphs);

    Error error;
    dtypec_model *model;
    require(!dtypec_model_parse(encoded.bytes, encoded.length, &model, &error), "%s",
            error.message);
    arena_defer(&scenario, free_model, model);
    require(dtypec_model_world_size(model) == team.count, "the model has another world size");

    options.struct_size = sizeof options;
    options.device = device_under_test;
    options.gpu = DTYPEC_GPU_BY_RANK;
    options.communicator = &team.communicator;
    dtypec_session *session;
    require(!dtypec_session_create(model, &options, &session, &error), "%s", error.message);
    arena_defer(&scenario, free_session, session);
    return session;
}

void require_run(dtypec_session *session, const Tensor *inputs, int count) {
    Error error;
    require(!dtypec_session_run(session, inputs, (size_t)count, &error), "%s", error.message);
}

Tensor output_of(dtypec_session *session, const char *name) {
    Error error;
    Tensor output;
    require(!dtypec_session_output(session, name, &output, &error), "%s", error.message);
    return output;
}

int main(int argc, char **argv) {
    if (argc != 3)
        give_up("usage: member collectives|sessions cpu|cuda");
    device_under_test = strcmp(argv[2], "cuda") ? DTYPEC_DEVICE_CPU : DTYPEC_DEVICE_CUDA;
    int threading;
    if (__lsan_disable)
        __lsan_disable();
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &threading);
    if (__lsan_enable)
        __lsan_enable();

    Team world = team_of(MPI_COMM_WORLD);
    (strcmp(argv[1], "sessions") ? check_collectives : check_sessions)(world);
    arena_free(&scenario);
    if (__lsan_do_leak_check)
        __lsan_do_leak_check();
    MPI_Finalize();
    if (!world.rank)
        printf("%s passed\n", argv[1]);
    return 0;
}
