/* What the server knows: the editor's abilities, and the files that are open in it. */
#ifndef LSP_DOCUMENT_H
#define LSP_DOCUMENT_H

#include "lsp/position.h"
#include "lsp/watch.h"

typedef struct {
    Encoding encoding;
    bool shows_related, shows_markdown, takes_actions, takes_versioned_edits, refreshes_hints;
} Client;

typedef struct Document {
    struct Document *next;
    Arena arena, text_arena;
    const char *uri, *path; /* the URI is spelled as the editor has it */
    int version;
    Lines lines;
    bool shows_diagnostics;
    bool is_python; /* it is then neither a model nor a header */

    /* The rest applies if it is a model. */
    bool needs_check;
    bool has_graph;  /* when it was last C without errors */
    bool is_blocked; /* the last check got no further than the parser */
    Watches watches;

    /* Its last check's results for every open file that it includes, as objects of arrays by URI.
     * check_job.h has their forms. Each may be NULL. */
    json_t *diagnostics, *actions, *annotations;
} Document;

/* An edit: `bytes` replace `extent`. */
typedef struct {
    Extent extent;
    Bytes bytes;
} Splice;

Document *document_new(const char *uri, const char *path);
void document_free(Document *document);

/* The smallest splice that has the same effect. */
Splice document_narrow(const Document *document, Splice splice);
void document_splice(Document *document, Splice splice, Encoding encoding);

/* Whether a line begins with `DT_GRAPH(`. Unlike has_graph, this holds of half-typed code. */
bool document_mentions_graph(const Document *document);

/* Whether an absolute path leads to it, through links or not. */
bool document_is_at(const Document *document, const char *path);

/* These search the list that starts at `first`, and give NULL if the file is not open. */
Document *documents_find_uri(Document *first, const char *uri);
Document *documents_find_path(Document *first, const char *path);

#endif
