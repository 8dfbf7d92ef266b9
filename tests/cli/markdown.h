/* The project's Markdown, as far as the tests of the manual read it. */
#ifndef TESTS_CLI_MARKDOWN_H
#define TESTS_CLI_MARKDOWN_H

#include "tests/cli/shell.h"

/* What stands between two fences. */
typedef struct {
    const char *language; /* "" if the fence names none */
    const char *text;
} Block;

typedef struct {
    const char *path;  /* from the top of the project */
    const char *prose; /* all but the blocks */
    ARRAY(Block) blocks;
} Page;

Page page_read(const char *path);

/* The README, the pages of docs/ and the examples' READMEs. The last has no path. */
const Page *every_page(void);

/* The text of the first block that holds `words`. It fails the test if there is none. */
const char *page_block(const Page *page, const char *words);

/* Whether GitHub gives one of the headings this anchor, which is without its #. */
bool page_has_anchor(const Page *page, const char *anchor);

/* The line at `*text`, without its end, and moves past it. NULL when none is left. */
const char *take_line(const char **text);

bool starts_with(const char *text, const char *start);

#endif
