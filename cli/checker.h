/* The analyzer, as the command line sets it up. Every command that reads C source starts here. */
#ifndef CLI_CHECKER_H
#define CLI_CHECKER_H

#include "analyzer/analyzer.h"
#include "cli/command.h"

typedef struct {
    Invocation *invocation;
    CheckOptions options;    /* what all files share */
    Diagnostics diagnostics; /* of all files so far, after -Werror and -Wno-CODE */
    bool *settings_used;     /* for each --set */
    bool met_a_graph;
} Checker;

/* Opens the checkpoints. */
Status checker_begin(Checker *checker, Invocation *invocation, Error *error);

/* Errors in the model are no failure yet: they are counted, and kept with the warnings. */
Status checker_analyze(Checker *checker, const char *path, Analysis *analysis, Error *error);

/* Reports the diagnostics, unless they are wanted as JSON. Fails with DTYPEC_BAD_MODEL if there
 * are errors among them, and otherwise if a --set matched nothing. */
Status checker_finish(Checker *checker, Error *error);

/* All that build, emit and run need after checker_begin: it checks the model file and gives its
 * graph, or fails with the options to add if there are several graphs or configurations. */
Status checker_sole_graph(Checker *checker, const Graph **graph, Error *error);

/* Applies -Werror and -Wno-CODE. False if the diagnostic is silenced, which no error can be. */
bool checker_admit(const Arguments *arguments, Diagnostic *diagnostic);

#endif
