#include "cli/arguments.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "analyzer/codes.h"
#include "base/path.h"
#include "base/suggest.h"
#include "cli/options.h"
#include "cli/progress.h"
#include "driver/script.h"
#include "formats/foreign_file.h"

#define MISUSE(error, ...) FAIL(error, DTYPEC_BAD_INPUT, __VA_ARGS__)

typedef struct {
    Arena *arena;
    const char *const *words;
    int count, next;
    Arguments *arguments;
    bool *given; /* for each row of the table */
    int scripts; /* how many of the files so far are Python's */
} Parser;

bool parse_number(const char *text, uint64_t *number) {
    if (!*text || text[strspn(text, "0123456789")])
        return false;
    errno = 0;
    *number = strtoull(text, NULL, 10);
    return errno == 0;
}

/* ---- Values ------------------------------------------------------------------------------- */

static Status read_number(const Option *option, const char *value, uint64_t *number, Error *error) {
    if (parse_number(value, number) && *number >= option->min && *number <= option->max)
        return DTYPEC_OK;
    return MISUSE(error, "%s takes a whole number from %ju to %ju, not \"%s\"", option->name,
                  (uintmax_t)option->min, (uintmax_t)option->max, value);
}

static Status read_word(const Option *option, const char *value, int *meaning, Error *error) {
    int place = 0;
    for (const char *word = option->placeholder; *word; place++) {
        size_t length = strcspn(word, "|");
        if (strlen(value) == length && memcmp(word, value, length) == 0) {
            *meaning = option->meanings ? option->meanings[place] : place;
            return DTYPEC_OK;
        }
        word += length + (word[length] == '|');
    }
    return MISUSE(error, "%s takes %s, not \"%s\"", option->name, option->placeholder, value);
}

static Status read_arch(const char *value, int *arch, Error *error) {
    uint64_t number;
    if (strncmp(value, "sm_", 3) != 0 || !parse_number(value + 3, &number) || number < 10 ||
        number > 999)
        return MISUSE(error, "--arch takes an architecture such as sm_90, not \"%s\"", value);
    *arch = (int)number;
    return DTYPEC_OK;
}

static Status read_setting(Arena *arena, const char *value, Configuration *settings, Error *error) {
    const char *equals = strrchr(value, '=');
    if (!equals || equals == value || !equals[1])
        return MISUSE(error, "--set takes NAME=VALUE, such as dtype=bf16, not \"%s\"", value);
    Setting setting = {arena_string(arena, value, (size_t)(equals - value)), equals + 1};
    configuration_set(arena, settings, setting);
    return DTYPEC_OK;
}

static Status store(Parser *parser, const Option *option, const char *value, Error *error) {
    void *field = (char *)parser->arguments + option->field;
    switch (option->kind) {
    case OPTION_FLAG: *(bool *)field = true; break;
    case OPTION_STRING: *(const char **)field = value; break;
    case OPTION_STRINGS:
    case OPTION_SUFFIX: PUSH(parser->arena, (Strings *)field, value); break;
    case OPTION_NUMBER: return read_number(option, value, field, error);
    case OPTION_WORD: return read_word(option, value, field, error);
    case OPTION_ARCH: return read_arch(value, field, error);
    case OPTION_SETTING: return read_setting(parser->arena, value, field, error);
    }
    return DTYPEC_OK;
}

/* ---- Words -------------------------------------------------------------------------------- */

/* `value` is what follows in the same word, as in --set=a=b and -Idir, or NULL. */
static bool matches_spelling(const char *word, const Option *option, const char *spelling,
                             const char **value) {
    *value = NULL;
    if (strcmp(word, spelling) == 0)
        return true;
    size_t length = strlen(spelling);
    if (strncmp(word, spelling, length) != 0)
        return false;
    if (spelling[1] != '-') {
        *value = word + length;
        return option->kind != OPTION_FLAG;
    }
    *value = word + length + 1;
    return word[length] == '=';
}

static bool names(const char *word, const Option *option, const char **value) {
    return matches_spelling(word, option, option->name, value) ||
           (option->alias && matches_spelling(word, option, option->alias, value));
}

static int count_scripts(const Parser *parser) {
    return parser->scripts + parser->arguments->modules.count;
}

static Status unknown_option(const Parser *parser, const char *word, Error *error) {
    const Command *command = parser->arguments->command;
    Suggestion suggestion = {arena_string(parser->arena, word, strcspn(word, "="))};
    for (int i = 0; i < option_count; i++)
        if (options[i].commands & command->bit)
            suggestion_consider(&suggestion, options[i].name);
    const char *see_help = arena_format(parser->arena, "; see dtypec %s --help", command->name);
    const char *advice = suggestion_phrase(parser->arena, &suggestion, see_help);
    if (command->bit == FOR_CHECK && count_scripts(parser))
        return MISUSE(error, "check has no option %s%s (a script's own arguments go after --)",
                      suggestion.typed, advice);
    return MISUSE(error, "%s has no option %s%s", command->name, suggestion.typed, advice);
}

static Status parse_option(Parser *parser, const char *word, Error *error) {
    for (const Option *option = options; option < options + option_count; option++) {
        const char *value;
        if (!(option->commands & parser->arguments->command->bit) || !names(word, option, &value))
            continue;
        parser->given[option - options] = true;
        if (option->kind == OPTION_FLAG)
            return value ? MISUSE(error, "%s takes no value", option->name)
                         : store(parser, option, "", error);
        if (!value && option->kind != OPTION_SUFFIX && parser->next < parser->count)
            value = parser->words[parser->next++];
        if (!value || !*value)
            return MISUSE(error, "%s needs a value: %s", option->name, option->placeholder);
        return store(parser, option, value, error);
    }
    return unknown_option(parser, word, error);
}

static Status parse_command(Parser *parser, Error *error) {
    Arguments *arguments = parser->arguments;
    if (!parser->count)
        return MISUSE(error, "no command was given; see dtypec --help");
    const char *word = parser->words[parser->next++];
    arguments->version = strcmp(word, "--version") == 0;
    arguments->help = !strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "help");
    if (arguments->version || (arguments->help && parser->count == 1))
        return DTYPEC_OK;
    if (arguments->help)
        word = parser->words[parser->next++];

    Suggestion suggestion = {word};
    suggestion_consider(&suggestion, "--help");
    suggestion_consider(&suggestion, "--version");
    for (int i = 0; i < command_count; i++) {
        if (strcmp(word, commands[i].name) == 0) {
            arguments->command = &commands[i];
            return DTYPEC_OK;
        }
        suggestion_consider(&suggestion, commands[i].name);
    }
    const char *advice = path_has_extension(word, ".c") || path_has_extension(word, ".py")
                             ? arena_format(parser->arena, "; try dtypec check %s", word)
                             : "; see dtypec --help";
    return MISUSE(error, "there is no command %s%s", word,
                  suggestion_phrase(parser->arena, &suggestion, advice));
}

/* ---- Checks on the whole command line ----------------------------------------------------- */

static Status check_files(const Arguments *arguments, Error *error) {
    const Command *command = arguments->command;
    if (command->takes == TAKES_MODEL && arguments->files.count > 1)
        return MISUSE(error, "%s takes one model file, but was given %s and %s", command->name,
                      arguments->files.items[0], arguments->files.items[1]);
    if (command->bit != FOR_CHECK && arguments->weights.count > 1)
        return MISUSE(error, "%s takes one --weights; only check takes several", command->name);
    for (int i = 0; i < arguments->files.count; i++)
        if (is_dtg_path(arguments->files.items[i]) &&
            !(command->bit & (FOR_EMIT | FOR_RUN | FOR_BENCH)))
            return MISUSE(error, "%s takes C source, but %s is a built graph", command->name,
                          arguments->files.items[i]);
    return DTYPEC_OK;
}

/* An option for the one kind of file is refused if only the other kind is named. */
static Status check_scripts(const Parser *parser, Error *error) {
    const Arguments *arguments = parser->arguments;
    int scripts = count_scripts(parser), folders = 0;
    if (scripts && arguments->command->bit != FOR_CHECK)
        return MISUSE(error,
                      "%s is Python source, not C source; dtypec check takes a script, and "
                      "dtypec.export(function, arguments, \"model.c\") writes a model file for %s",
                      arguments->files.items[0], arguments->command->name);
    if (scripts > 1 && arguments->script_arguments.count)
        return MISUSE(error, "the arguments after -- are for one script, but %d were named",
                      scripts);
    for (int i = 0; i < arguments->files.count; i++)
        folders += file_is_folder(arguments->files.items[i]);
    for (int i = 0; !folders && i < option_count; i++) {
        if (parser->given[i] && options[i].only_for == ONLY_SCRIPTS && !scripts)
            return MISUSE(error, "%s is for Python scripts, and none was named", options[i].name);
        if (parser->given[i] && options[i].only_for == ONLY_MODELS &&
            parser->scripts == arguments->files.count)
            return MISUSE(error, "%s is for model files; a script's own arguments go after --",
                          options[i].name);
    }
    return DTYPEC_OK;
}

static Status check_options(const Parser *parser, const char *file, Error *error) {
    const Command *command = parser->arguments->command;
    for (int i = 0; i < option_count; i++) {
        const Option *option = &options[i];
        if (!parser->given[i] && (option->required_by & command->bit))
            return MISUSE(error, "%s needs %s %s", command->name, option->name,
                          option->placeholder);
        if (parser->given[i] && (option->needs_source & command->bit) && is_dtg_path(file))
            return MISUSE(error, "%s has no effect on %s, which is already built", option->name,
                          file);
    }
    return DTYPEC_OK;
}

static Status check_combinations(Arena *arena, const Arguments *arguments, Error *error) {
    for (int i = 0; i < arguments->silenced_codes.count; i++) {
        const char *code = arguments->silenced_codes.items[i];
        if (!code_find(code, &(Code){0}))
            return MISUSE(error, "-Wno-%s names no code%s", code, code_suggest(arena, code));
    }
    if (arguments->project && arguments->no_project)
        return MISUSE(error, "--project and --no-project exclude each other");
    if (!!arguments->baseline + !!arguments->write_baseline + arguments->no_baseline > 1)
        return MISUSE(error, "--baseline, --write-baseline and --no-baseline exclude each other");
    if (arguments->write_baseline && arguments->graph)
        return MISUSE(error, "--write-baseline needs every graph, and so excludes --graph");
    if (arguments->depfile && !arguments->output)
        return MISUSE(error, "--depfile needs --stamp FILE, the target of its rule");
    if (arguments->unfold && arguments->format != FORMAT_DOT)
        return MISUSE(error, "--unfold needs --format dot");
    return DTYPEC_OK;
}

/* Refuses an extension of a format that run does not write. A name such as "out" or "out.bin" is
 * fine. */
static Status check_output_name(const Arguments *arguments, Error *error) {
    const char *path = arguments->output;
    const FileKind *format = path ? file_kind_by_extension(path) : NULL;
    if (format && arguments->command->bit == FOR_RUN && !is_npy_path(path) &&
        !path_has_extension(path, ".safetensors"))
        return MISUSE(error, "%s would be %s, but run writes .safetensors, or one output as .npy",
                      path, format->name);
    return DTYPEC_OK;
}

static Status check_arguments(const Parser *parser, Error *error) {
    const Arguments *arguments = parser->arguments;
    const Command *command = arguments->command;
    if (command->takes == TAKES_WORD || command->takes == TAKES_NOTHING) {
        int max = command->takes == TAKES_WORD;
        if (arguments->files.count > max)
            return MISUSE(error, "%s has no use for %s; see dtypec %s --help", command->name,
                          arguments->files.items[max], command->name);
        return DTYPEC_OK;
    }
    if (!arguments->files.items && !arguments->modules.count)
        return MISUSE(error, "no model file was given; usage: dtypec %s %s", command->name,
                      command->operands);
    const char *file = arguments->files.items ? arguments->files.items[0] : "";
    TRY(check_files(arguments, error));
    TRY(check_scripts(parser, error));
    TRY(check_options(parser, file, error));
    TRY(check_combinations(parser->arena, arguments, error));
    DriverOptions driver = arguments_for_driver(arguments);
    TRY(driver_protect(&driver, file, error));
    return check_output_name(arguments, error);
}

Status arguments_parse(Arena *arena, const char *const *words, int count, Arguments *arguments,
                       Error *error) {
    *arguments = (Arguments){0};
    Parser parser = {arena, words, count, 0, arguments, NEW_ARRAY(arena, bool, option_count)};
    TRY(parse_command(&parser, error));

    bool options_ended = false;
    while (!arguments->help && !arguments->version) {
        if (parser.next == count)
            return check_arguments(&parser, error);
        const char *word = words[parser.next++];
        if (arguments->has_script_arguments) {
            PUSH(arena, &arguments->script_arguments, word);
        } else if (strcmp(word, "--") == 0 && count_scripts(&parser)) {
            arguments->has_script_arguments = true;
        } else if (options_ended || word[0] != '-') {
            PUSH(arena, &arguments->files, word);
            parser.scripts += is_script_path(arena, word);
        } else if (strcmp(word, "--") == 0) {
            options_ended = true;
        } else {
            TRY(parse_option(&parser, word, error));
        }
    }
    return DTYPEC_OK;
}

static void begin_progress(const atomic_int *done, int total) {
    progress_begin_counting("checking", done, total);
}

DriverOptions arguments_for_driver(const Arguments *arguments) {
    return (DriverOptions){
        .project_file = arguments->project,
        .no_project_file = arguments->no_project,
        .overrides = {.include_folders = arguments->include_folders,
                      .macros = arguments->macros,
                      .build_folder = arguments->build_folder,
                      .settings = arguments->settings,
                      .weights = arguments->weights,
                      .weights_prefix = arguments->weights_prefix,
                      .world_size = (int)arguments->world_size,
                      .warnings_are_errors = arguments->warnings_are_errors,
                      .silenced_codes = arguments->silenced_codes,
                      .signatures = arguments->signatures},
        .graph = arguments->graph,
        .baseline = arguments->write_baseline ? arguments->write_baseline : arguments->baseline,
        .no_baseline = arguments->no_baseline,
        .write_baseline = arguments->write_baseline != NULL,
        .python = arguments->python,
        .gpu = arguments->gpu,
        .steps = (int)arguments->steps,
        .timeout = (int)arguments->timeout,
        .show_output = arguments->verbose,
        .keep_graphs = arguments->command->takes == TAKES_MODEL,
        .keep_located_types = arguments->format == FORMAT_DOT,
        .jobs = (int)arguments->jobs,
        .outputs = {arguments->output, arguments->depfile},
        .begin_progress = begin_progress,
        .end_progress = progress_end,
    };
}
