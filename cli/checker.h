/* What the checks of one command add up to. Every command that reads C source starts here. */
#ifndef CLI_CHECKER_H
#define CLI_CHECKER_H

#include "cli/command.h"
#include "driver/setup.h"
#include "formats/dtg.h"

typedef struct {
    Invocation *invocation;
    Setup setup;             /* of the model file, for a command that takes one */
    Diagnostics diagnostics; /* what several files find in a header that they share is here once */
    Strings files;           /* all that were read */
    Map seen;
    bool *settings_used; /* for each --set */
    bool met_a_graph;
} Checker;

/* For a command that takes one model file, it also makes the setup. */
Status checker_begin(Checker *checker, Invocation *invocation, Error *error);

/* Errors in the model are no failure yet: they are counted, and kept with the warnings. */
void checker_add(Checker *checker, const Analysis *analysis);

/* Checks the one model file, and adds the result. */
Status checker_analyze(Checker *checker, Analysis *analysis, Error *error);

/* Reports the diagnostics, unless they are wanted in a document. Fails with DTYPEC_BAD_MODEL if
 * there are errors among them, and otherwise if a --set matched nothing. */
Status checker_finish(Checker *checker, Error *error);

/* All that build, emit and run need after checker_begin: it checks the model file and gives its
 * graph, by rank where ranks differ. It fails with the options to add if there are several graphs
 * or configurations. */
Status checker_sole_graph(Checker *checker, Graphs *graphs, Error *error);

#endif
