/* The main loop: it waits on the editor and the worker, and then starts the next check. */
#include "lsp/server.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "lsp/lsp.h"

enum { POLL_MILLISECONDS = 500 };

static void read_messages(Server *server) {
    server->has_ended |= !channel_fill(&server->input);
    Message message;
    while (!server->has_ended && channel_take(&server->input, server->arena, &message))
        server_receive(server, &message);
}

static bool is_alive(pid_t process) {
    return !kill(process, 0) || errno != ESRCH;
}

static int reports_of(const Worker *worker) {
    return worker->process ? worker->reports.descriptor : -1;
}

/* `editor` is 0 if it is not to be watched. */
static Status serve(Server *server, pid_t editor, Error *error) {
    for (double last_poll = 0; !server->has_ended; arena_free(server->arena)) {
        struct pollfd pipes[] = {
            {server->input.descriptor, POLLIN},
            {reports_of(&server->worker), POLLIN},
            {reports_of(&server->scripts.worker), POLLIN},
        };
        if (poll(pipes, COUNT_OF(pipes), POLL_MILLISECONDS) < 0 && errno != EINTR)
            return FAIL(error, DTYPEC_IO_ERROR, "cannot wait for messages: %s", strerror(errno));
        /* The workers come first, since a message may stop them. */
        if (pipes[1].revents)
            checks_read_reports(server);
        if (pipes[2].revents)
            scripts_read_reports(server);
        if (pipes[0].revents)
            read_messages(server);
        if (server->phase == PHASE_SERVING && !server->has_ended) {
            if (clock_seconds() - last_poll >= 1e-3 * POLL_MILLISECONDS) {
                checks_poll_files(server);
                last_poll = clock_seconds();
            }
            server_answer_waiting(server, false);
            checks_start_next(server);
            scripts_start_next(server);
        }
        worker_reap(&server->worker, &server->scripts.worker);
        server->has_ended |= editor && !is_alive(editor);
    }
    return DTYPEC_OK;
}

static void release(void *resource) {
    Server *server = resource;
    worker_stop(&server->worker);
    scripts_stop(server);
    json_decref(server->scripts.asked);
    json_decref(server->scripts.findings);
    while (server->documents) {
        Document *document = server->documents;
        server->documents = document->next;
        document_free(document);
    }
    json_decref(server->waiting);
    arena_free(&server->input.arena);
}

Status lsp_serve(Arena *arena, const LspOptions *options, bool *was_shut_down, Error *error) {
    Server *server = NEW(arena, Server);
    *server = (Server){arena_child(arena), .input = {STDIN_FILENO},
                       .scripts = {options->checks_scripts, options->python}};
    arena_defer(arena, release, server);
    server->waiting = value_pack("[]");
    server->scripts.asked = value_pack("{}");
    server->scripts.findings = value_pack("{}");
    pid_t editor = options->editor;
    /* In a container, the editor's number may mean nothing. */
    TRY(serve(server, editor && is_alive(editor) ? editor : 0, error));
    *was_shut_down = server->phase == PHASE_SHUT_DOWN;
    return DTYPEC_OK;
}
