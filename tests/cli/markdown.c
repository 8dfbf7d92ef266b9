#include "tests/cli/markdown.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

const char *take_line(const char **text) {
    if (!**text)
        return NULL;
    size_t length = strcspn(*text, "\n");
    const char *line = arena_string(test_arena(), *text, length);
    *text += length + ((*text)[length] == '\n');
    return line;
}

bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static const char *take_block(const char **text, const char *path) {
    Text block = {test_arena()};
    const char *line;
    while ((line = take_line(text)) && strcmp(line, "```") != 0)
        text_format(&block, "%s\n", line);
    cr_assert(line, "%s: a fence is not closed", path);
    return text_string(&block);
}

Page page_read(const char *path) {
    Page page = {path};
    const char *text = get_file(test_arena(), FORMAT(SOURCE_DIR "/%s", path)).bytes;
    Text prose = {test_arena()};
    for (const char *line; (line = take_line(&text));) {
        if (starts_with(line, "```"))
            PUSH(test_arena(), &page.blocks, (Block){line + 3, take_block(&text, path)});
        else
            text_format(&prose, "%s\n", line);
    }
    page.prose = text_string(&prose);
    return page;
}

const Page *every_page(void) {
    const char *paths =
        shell_ok("cd '%s' && find README.md docs examples -name '*.md'", SOURCE_DIR).out;
    ARRAY(Page) pages = {0};
    for (const char *path; (path = take_line(&paths));)
        PUSH(test_arena(), &pages, page_read(path));
    PUSH(test_arena(), &pages, (Page){0});
    return pages.items;
}

const char *page_block(const Page *page, const char *words) {
    for (int i = 0; i < page->blocks.count; i++)
        if (strstr(page->blocks.items[i].text, words))
            return page->blocks.items[i].text;
    give_up("%s has no example with \"%s\"", page->path, words);
}

static const char *anchor_of(const char *heading) {
    Text anchor = {test_arena()};
    for (const char *at = heading + strspn(heading, "# "); *at; at++) {
        int letter = *at == ' ' ? '-' : tolower((unsigned char)*at);
        if (isalnum(letter) || letter == '-' || letter == '_')
            text_format(&anchor, "%c", letter);
    }
    return text_string(&anchor);
}

bool page_has_anchor(const Page *page, const char *anchor) {
    const char *prose = page->prose;
    for (const char *line; (line = take_line(&prose));)
        if (*line == '#' && strcmp(anchor_of(line), anchor) == 0)
            return true;
    return false;
}
