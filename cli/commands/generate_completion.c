#include "cli/commands/generate.h"

#include <string.h>

#include "analyzer/codes.h"
#include "base/escape.h"
#include "cli/options.h"

/* ---- What may come next. A list has a space between each two words. ----------------------- */

static const char *code_names(Arena *arena, const char *prefix, bool only_warnings) {
    Text names = {arena};
    for (int code = 0; code < CODE_COUNT; code++)
        if (!only_warnings || code_traits((Code)code)->severity == SEVERITY_WARNING)
            text_format(&names, "%s%s%s", names.length ? " " : "", prefix,
                        code_traits((Code)code)->name);
    return text_string(&names);
}

/* NULL for files. */
static const char *operand_words(Arena *arena, const Command *command) {
    if (command->run == command_explain)
        return code_names(arena, "", false);
    if (command->run == command_generate)
        return generate_kinds(arena);
    return command->takes == TAKES_NOTHING ? "" : NULL;
}

/* NULL for files. */
static const char *value_words(Arena *arena, const Option *option) {
    if (option_takes_path(option))
        return NULL;
    char *words = arena_format(arena, "%s", option->kind == OPTION_WORD ? option->placeholder : "");
    for (char *bar = words; (bar = strchr(bar, '|'));)
        *bar = ' ';
    return words;
}

static bool takes_next_word(const Option *option) {
    return option->kind != OPTION_FLAG && option->kind != OPTION_SUFFIX;
}

static Strings spellings_of(Arena *arena, const Option *option) {
    Strings spellings = {0};
    if (option->alias)
        PUSH(arena, &spellings, option->alias);
    if (option->kind != OPTION_SUFFIX)
        PUSH(arena, &spellings, option->name);
    for (int code = 0; option->kind == OPTION_SUFFIX && code < CODE_COUNT; code++)
        if (code_traits((Code)code)->severity == SEVERITY_WARNING)
            PUSH(arena, &spellings,
                 arena_format(arena, "%s%s", option->name, code_traits((Code)code)->name));
    return spellings;
}

/* ---- bash --------------------------------------------------------------------------------- */

static const char *bash_answer(Arena *arena, const char *words) {
    return words ? arena_format(arena, "words='%s'", words) : "return";
}

static void write_bash_command(Text *text, const Command *command) {
    Text all = {text->arena};
    text_format(text, "    %s)\n        case $previous:$word in\n", command->name);
    for (const Option *option = options; option < options + option_count; option++) {
        if (!(option->commands & command->bit))
            continue;
        Strings spellings = spellings_of(text->arena, option);
        for (int i = 0; i < spellings.count; i++) {
            text_format(&all, "%s%s", all.length ? " " : "", spellings.items[i]);
            if (takes_next_word(option))
                text_format(text, "        %s:*) %s ;;\n", spellings.items[i],
                            bash_answer(text->arena, value_words(text->arena, option)));
        }
    }
    text_format(text, "        *:-*) words='%s' ;;\n        *) %s ;;\n        esac\n        ;;\n",
                text_string(&all), bash_answer(text->arena, operand_words(text->arena, command)));
}

void generate_bash(Text *text) {
    text_put(text, "# Returning with no words leaves bash to complete a file name.\n"
                   "_dtypec() {\n"
                   "    local word=$2 previous=$3 command='' words=''\n"
                   "    [[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}\n"
                   "    ((COMP_CWORD == 1)) || command=${COMP_WORDS[1]}\n"
                   "    case $command in\n");
    Text names = {text->arena};
    for (int i = 0; i < command_count; i++) {
        write_bash_command(text, &commands[i]);
        text_format(&names, "%s ", commands[i].name);
    }
    text_format(text,
                "    '' | help) words='%s--help --version' ;;\n"
                "    esac\n"
                "    compopt +o default 2>/dev/null\n"
                "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$word\")\n"
                "}\n"
                "complete -o default -F _dtypec dtypec\n",
                text_string(&names));
}

/* ---- zsh ---------------------------------------------------------------------------------- */

static const char *zsh_action(Arena *arena, const char *words) {
    return !words ? "_files" : *words ? arena_format(arena, "(%s)", words) : " ";
}

static const char *zsh_escaped(Arena *arena, const char *string) {
    Text text = {arena};
    for (; *string; string++)
        text_format(&text, "%s%c", strchr("[]:", *string) ? "\\" : "", *string);
    return text_string(&text);
}

static void write_zsh_option(Text *text, const Option *option, const char *spelling) {
    Arena *arena = text->arena;
    Text specification = {arena};
    bool repeats = option->kind == OPTION_STRINGS || option->kind == OPTION_SETTING;
    const char *joint = !takes_next_word(option) ? "" : spelling[1] == '-' ? "=" : "+";
    text_format(&specification, "%s%s%s[%s]", repeats ? "*" : "", spelling, joint,
                zsh_escaped(arena, option->help));
    if (takes_next_word(option))
        text_format(&specification, ":%s:%s", zsh_escaped(arena, option->placeholder),
                    zsh_action(arena, value_words(arena, option)));
    text_put(text, "        ");
    escape_shell(text, text_string(&specification));
    text_put(text, " \\\n");
}

void generate_zsh(Text *text) {
    text_put(text, "#compdef dtypec\n\nif ((CURRENT == 2)); then\n    local commands=(\n");
    for (int i = 0; i < command_count; i++) {
        text_put(text, "        ");
        escape_shell(text,
                     arena_format(text->arena, "%s:%s", commands[i].name, commands[i].summary));
        text_put(text, "\n");
    }
    text_put(text, "    )\n    _describe command commands\n    return\nfi\n\n"
                   "shift words\n((CURRENT--))\ncase $words[1] in\n");
    for (const Command *command = commands; command < commands + command_count; command++) {
        text_format(text, "%s)\n    _arguments -S \\\n", command->name);
        for (const Option *option = options; option < options + option_count; option++) {
            Strings spellings = spellings_of(text->arena, option);
            for (int i = 0; (option->commands & command->bit) && i < spellings.count; i++)
                write_zsh_option(text, option, spellings.items[i]);
        }
        text_format(text, "        '*:operand:%s'\n    ;;\n",
                    zsh_action(text->arena, operand_words(text->arena, command)));
    }
    text_put(text, "esac\n");
}

/* ---- fish --------------------------------------------------------------------------------- */

static void write_fish_option(Text *text, const Command *command, const Option *option) {
    text_format(text, "complete -c dtypec -n '__fish_seen_subcommand_from %s'", command->name);
    Strings spellings = spellings_of(text->arena, option);
    for (int i = 0; i < spellings.count; i++) {
        const char *name = spellings.items[i] + 1;
        text_format(text, " -%c %s",
                    *name == '-' ? 'l'
                    : name[1]    ? 'o'
                                 : 's',
                    name + (*name == '-'));
    }
    const char *words = value_words(text->arena, option);
    if (takes_next_word(option))
        text_put(text, words ? arena_format(text->arena, " -x -a '%s'", words) : " -r -F");
    text_put(text, " -d ");
    escape_shell(text, option->help);
    text_put(text, "\n");
}

void generate_fish(Text *text) {
    for (const Command *command = commands; command < commands + command_count; command++) {
        text_format(text, "complete -c dtypec -n __fish_use_subcommand -f -a %s -d ",
                    command->name);
        escape_shell(text, command->summary);
        text_put(text, "\n");
        const char *words = operand_words(text->arena, command);
        if (words)
            text_format(text, "complete -c dtypec -n '__fish_seen_subcommand_from %s' -f -a '%s'\n",
                        command->name, words);
        for (int i = 0; i < option_count; i++)
            if (options[i].commands & command->bit)
                write_fish_option(text, command, &options[i]);
    }
}
