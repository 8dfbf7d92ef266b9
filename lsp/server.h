/* What the files of the language server share.
 *
 * The server has one thread, which only keeps the documents up to date and answers requests. Checks
 * run one at a time in a forked worker, which the next edit kills. A request that needs a pending
 * check waits in a queue, so the server reads every message at once, however long a check takes. */
#ifndef LSP_SERVER_H
#define LSP_SERVER_H

#include "lsp/document.h"
#include "lsp/worker.h"

typedef enum { PHASE_NEW, PHASE_SERVING, PHASE_SHUT_DOWN } Phase;

/* The check that the worker is making. */
typedef struct {
    Document *model;
    int64_t start; /* by watches_clock */
    bool has_reported;
} Running;

/* The checks of Python scripts. A project is known by the URI of its project file. */
typedef struct {
    bool are_allowed;
    const char *python; /* or NULL */
    Worker worker;
    json_t *running;  /* {"project": URI, "saved": URI}, or NULL */
    json_t *asked;    /* more of the same, by project */
    json_t *findings; /* lists of Diagnostics: by project, by script, and by URI */
} Scripts;

typedef struct {
    Arena *arena; /* freed after each round of messages */
    Phase phase;
    bool has_ended;
    Client client;
    Channel input;
    int requests_sent;

    Document *documents; /* the one that was last edited is first */
    json_t *waiting;     /* requests that are answered when their document has been checked */

    Worker worker;
    Running running;
    bool hints_are_stale; /* for a reason other than an edit, which the editor would know of */
    Scripts scripts;
} Server;

/* A request's handler sets `result`, or leaves it NULL for null. DTYPEC_BAD_INPUT means that the
 * parameters were invalid. A notification's is given no `result`. */
typedef Status Handler(Server *server, const json_t *params, json_t **result, Error *error);

/* ---- messages.c --------------------------------------------------------------------------- */

void server_receive(Server *server, const Message *message);

/* These take over the reference to `params`, which may be NULL. */
void server_notify(Server *server, const char *method, json_t *params);
void server_request(Server *server, const char *method, json_t *params);

/* Answers the waiting requests that can be, or with `all`, the rest too from what is known. */
void server_answer_waiting(Server *server, bool all);

/* ---- sync.c ------------------------------------------------------------------------------- */

Handler sync_open, sync_change, sync_save, sync_close, sync_files_changed;

/* Gives NULL, and no failure, if the document that the parameters name is not open. */
Status server_document(const Server *server, const json_t *params, Document **document,
                       Error *error);

/* ---- checks.c ----------------------------------------------------------------------------- */

/* Asks for checks of the document if it is a model, and of the models that include it. */
void checks_text_changed(Server *server, Document *document);

/* Asks for checks of the models whose files have changed on disk. */
void checks_poll_files(Server *server);

/* Whether a check that bears on the document is running or has been asked for. */
bool checks_are_pending(const Server *server, const Document *document);

void checks_start_next(Server *server);
void checks_read_reports(Server *server); /* when the worker's pipe is readable */
void checks_interrupt(Server *server);    /* the running check will start again */

/* Forgets a model's findings, and takes its diagnostics out of the other documents. */
void checks_withdraw(Server *server, Document *model);

/* ---- scripts.c ---------------------------------------------------------------------------- */

void scripts_file_saved(Server *server, const Document *document);
void scripts_start_next(Server *server);
void scripts_read_reports(Server *server); /* when its worker's pipe is readable */
void scripts_stop(Server *server);

/* ---- queries.c ---------------------------------------------------------------------------- */

Handler query_hover, query_inlay_hints, query_code_actions;

#endif
