/* Collects the results of a command's checks, and reports them. Every command that reads C source
 * starts here. */
#ifndef CLI_CHECKER_H
#define CLI_CHECKER_H

#include "cli/command.h"
#include "driver/setup.h"
#include "formats/dtg.h"

typedef struct {
    Invocation *invocation;
    DriverOptions driver;
    Setup setup;             /* of the model file, for a command that takes one */
    Diagnostics diagnostics; /* without duplicates from shared headers */
    Strings files;           /* all that were read */
    Map sources;             /* as for source_find */
    Map seen;
    bool *settings_used; /* for each --set */
    bool met_a_graph;
} Checker;

/* For a command that takes one model file, it also makes the setup. */
Status checker_begin(Checker *checker, Invocation *invocation, Error *error);

/* Errors in the model are not a failure yet: they are counted, and kept with the warnings. */
void checker_add(Checker *checker, const Analysis *analysis);

/* Notes a file that was read, and is therefore not to be overwritten. */
void checker_add_file(Checker *checker, const char *path);

/* Checks the one model file, and adds the result. */
Status checker_analyze(Checker *checker, Analysis *analysis, Error *error);

/* Prints the diagnostics, unless --format asks for a document. Fails with DTYPEC_BAD_MODEL if there
 * are errors among them, and otherwise if a --set matched nothing. */
Status checker_finish(Checker *checker, Error *error);

/* Writes the file that --depfile names, if it was given. */
Status checker_write_depfile(const Checker *checker, Error *error);

/* For build, emit and run, after checker_begin. Checks the model file and returns its graph, or one
 * for each rank if the ranks differ. If there are several graphs or configurations, it fails, and
 * names the options that choose one. */
Status checker_sole_graph(Checker *checker, Graphs *graphs, Error *error);

#endif
