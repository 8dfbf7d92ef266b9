/* dtypec generate */
#include "cli/commands/generate.h"

#include <string.h>

#include "cli/command.h"
#include "cli/console.h"

static const struct {
    const char *name;
    void (*write)(Text *text);
} kinds[] = {
    {"man", generate_man_page},
    {"bash", generate_bash},
    {"zsh", generate_zsh},
    {"fish", generate_fish},
};

const char *generate_kinds(Arena *arena) {
    Text names = {arena};
    for (int i = 0; i < COUNT_OF(kinds); i++)
        text_format(&names, "%s%s", i ? " " : "", kinds[i].name);
    return text_string(&names);
}

Status command_generate(Invocation *invocation, Error *error) {
    const Strings *words = &invocation->arguments.files;
    for (int i = 0; words->count && i < COUNT_OF(kinds); i++) {
        if (strcmp(words->items[0], kinds[i].name) != 0)
            continue;
        Text text = {invocation->arena};
        kinds[i].write(&text);
        Bytes bytes = {text.bytes, text.length};
        const char *output = invocation->arguments.output;
        return output ? file_write(text.arena, output, &bytes, 1, error)
                      : console_print_bytes(bytes, error);
    }
    return FAIL(error, DTYPEC_BAD_INPUT, "generate takes one of: %s",
                generate_kinds(invocation->arena));
}
