/* dtypec check on Python scripts, with mock_python for the interpreter.
 * tests/python/test_command.py has the real one. */
#include <stdlib.h>

#include "tests/cli/documents.h"

#define BUGGY "x = load()  # cause\ny = layer(x)  # error operand-mismatch\n"
#define DOUBTFUL "y = x * table  # warning implicit-widening\n"
#define SEED "examples/seeds/linear_after_noise.c"

static void enter(void) {
    shell_enter();
    cr_assert_eq(setenv("DTYPEC_PYTHON", SOURCE_DIR "/tests/cli/mock_python", 1), 0);
    cr_assert_eq(setenv("MOCK_LOG", "log", 1), 0);
}

TestSuite(scripts, .init = enter);

static void put(const char *path, const char *text) {
    put_text(test_arena(), ".", path, text);
}

/* The interpreter's arguments, a line for each run since the last call. */
static const char *runs(void) {
    return shell_ok("touch log && tr -d '\",[]' <log && rm log").out;
}

Test(scripts, the_words_after_a_script_and_two_dashes_are_its_own) {
    put("train.py", "");
    Outcome outcome = shell_ok("dtypec check --gpu t4 train.py --steps 9 -- --help a.c -- -m x");
    cr_expect_str_eq(runs(), "--gpu=t4 --steps=9 --file=train.py -- --help a.c -- -m x\n");
    cr_expect_str_empty(outcome.out);
    expect_match(outcome.err, "^  It ran 3 steps\\.\ndtypec: checked 1 file: 0 errors");
    expect_no_match(outcome.err, "own output");
    expect_match(shell_ok("dtypec check -v -- train.py").err, "own output");
    cr_expect_str_eq(runs(), "--file=train.py --\n");

    put("package/train.py", "");
    shell_ok("dtypec check --world-size 8 --timeout 7 --signatures /k -m package.train -- ''");
    cr_expect_str_eq(runs(),
                     "--world-size=8 --timeout=7 --signatures=/k --module=package.train -- \n");
    put("launch", "#!/usr/bin/env python3\n");
    shell_ok("dtypec check launch");
    cr_expect_str_eq(runs(), "--file=launch --\n");
    expect_status(shell("cp " SEED " ./-a.c && dtypec check -- -a.c"), 1);
}

Test(scripts, misuse_gets_one_message_and_runs_nothing) {
    static const struct {
        const char *arguments, *message;
    } cases[] = {
        {"train.py", "try dtypec check train.py"},
        {"check train.py --lr 3", "no option --lr.*own arguments go after --"},
        {"check train.py --weights w", "--weights is for model files"},
        {"check m.c --gpu t4", "--gpu is for Python scripts"},
        {"check train.py -m other -- x", "for one script, but 2"},
        {"check train.py --stamp s --depfile d", "cannot list the files that train.py reads"},
        {"check missing.py", "missing.py.*No such file"},
        {"check .", "found no model.*lists under \"scripts\""},
        {"run train.py --outputs o", "dtypec check takes a script, and dtypec.export"},
        {"types train.py", "dtypec check takes a script"},
    };
    put("train.py", "");
    for (int i = 0; i < COUNT_OF(cases); i++)
        expect_refusal(shell("dtypec %s", cases[i].arguments), cases[i].message);
    cr_expect_str_empty(runs());
}

Test(scripts, findings_join_those_of_model_files_in_every_format) {
    put("train.py", BUGGY DOUBTFUL);
    Outcome text = shell("dtypec check train.py " SEED);
    expect_status(text, 1);
    expect_match(text.err, "^train.py:2:1: error: a planted error \\[operand-mismatch\\]$");
    expect_match(text.err, "^train.py:1:1: note: f32 comes from here$");
    expect_match(text.err, "^dtypec: checked 2 files: 2 errors, 1 warning");

    json_t *document = document_of(shell("dtypec check --format json " SEED " train.py -- a"));
    expect_member(document, "diagnostics/0/file", "\"" SEED "\"");
    expect_member(document, "diagnostics/1/file", "\"train.py\"");
    expect_member(document, "scripts",
                  "[{\"file\": \"train.py\", \"module\": null, \"args\": [\"a\"], "
                  "\"complete\": true, \"failure\": null, \"summary\": [\"It ran 3 steps.\"], "
                  "\"coverage\": {\"steps\": 3}}]");
    json_t *log = document_of(shell("dtypec check --format sarif train.py " SEED));
    cr_expect_eq(json_array_size(member(log, "runs/0/results")), 3);
    expect_match(shell("dtypec check --format github train.py").out,
                 "^::error file=train.py,line=2,col=1,");
}

Test(scripts, warnings_can_be_errors_or_silenced) {
    put("train.py", DOUBTFUL);
    expect_match(shell_ok("dtypec check train.py").err, "warning: a planted");
    expect_status(shell("dtypec check -Werror train.py"), 1);
    expect_no_match(shell_ok("dtypec check -Werror -Wno-implicit-widening train.py").err, "plant");
    put("dtypec.json", "{\"version\": 1, \"warnings-as-errors\": true}");
    expect_status(shell("dtypec check train.py"), 1);
}

Test(scripts, a_script_that_stopped_early_is_never_clean) {
    put("train.py", DOUBTFUL "1 / 0  # stops\n");
    Outcome outcome = shell("dtypec check --format json --stamp passed train.py");
    expect_status(outcome, 2);
    expect_match(outcome.err, "error: train.py was not fully checked: it raised on line 2");
    expect_match(outcome.err, "^  \\| the script's \\\\x1b own output$");
    expect_member(document_of(outcome), "scripts/0/complete", "false");
    cr_expect_not(exists("passed"));
    expect_match(shell("dtypec check --format github train.py").out,
                 "^::error file=train.py,title=dtypec \\(not-checked\\)::");

    put("train.py", BUGGY "1 / 0  # stops\n");
    outcome = shell("dtypec check --format sarif train.py");
    expect_status(outcome, 1);
    expect_match(outcome.err, "not fully checked");
    expect_member(document_of(outcome), "runs/0/invocations/0/executionSuccessful", "false");

    put("train.py", "crash()  # dies\n");
    outcome = shell("dtypec check train.py");
    expect_status(outcome, 2);
    expect_match(outcome.err, "was ended by a signal: Killed");
}

Test(scripts, the_choice_of_python) {
    put("train.py", "");
    shell_ok("mkdir -p env/bin && ln -s \"$DTYPEC_PYTHON\" env/bin/python");
    shell_ok("DTYPEC_PYTHON= VIRTUAL_ENV=$PWD/env dtypec check train.py");
    shell_ok("DTYPEC_PYTHON=false dtypec check --python env train.py");
    expect_refusal(shell("VIRTUAL_ENV=$PWD/env DTYPEC_PYTHON=false dtypec check train.py"),
                   "false ended with status 1, and gave no results");
    expect_refusal(shell("dtypec check --python ./none train.py"), "cannot run ./none; .*--python");
    put("bare", "#!/bin/sh\nexec python3 -IS \"$@\"\n");
    expect_refusal(shell("chmod +x bare && dtypec check --python ./bare train.py"),
                   "./bare has no dtypec package");
}

Test(scripts, no_signal_leaves_the_script_running) {
    static const char *const signals[] = {"TERM", "HUP", "KILL"};
    put("train.py", "wait()  # hangs\n");
    for (int i = 0; i < COUNT_OF(signals); i++)
        shell_ok("rm -f started; dtypec check train.py & "
                 "timeout 60 sh -c 'until test -f started; do sleep 0.02; done' && kill -%s $! && "
                 "read script folder <started && "
                 "timeout 60 sh -c \"while grep -qs 'State:.[^Z]' /proc/$script/status || "
                 "test -d $folder; do sleep 0.02; done\"",
                 signals[i]);
}

Test(scripts, a_finding_in_a_library_leads_with_the_users_line) {
    put("site-packages/layers.py", "return linear(x, self.weight)\n");
    put("train.py", "\nmodel(x)  # error operand-mismatch in site-packages/layers.py\n");
    expect_match(
        shell("dtypec check train.py").err,
        "^train.py:2:1: error: (.*\n){1,3}site-packages/layers.py:1: note: it happens in a "
        "library, in forward\n.*return linear");
    json_t *found = diagnostics_of(shell("dtypec check --format json train.py"));
    expect_member(found, "0/file", "\"train.py\"");
    expect_member(found, "0/library/file", "\"site-packages/layers.py\"");
    expect_member(document_of(shell("dtypec check --format sarif train.py")),
                  "runs/0/results/0/locations/0/physicalLocation/artifactLocation/uri",
                  "\"train.py\"");
    expect_match(shell("dtypec check --format github train.py").out, "^::error file=train.py,");
}

Test(scripts, a_folder_runs_only_what_a_project_file_lists) {
    shell_ok("mkdir -p r/jobs r/package r/inner r/vendor/x && cd r && "
             "touch train.py unlisted.py jobs/tune.py package/run.py inner/a.py vendor/x/b.py");
    put("r/inner/dtypec.json", "{\"version\": 1, \"scripts\": [\"a.py\"]}");
    put("r/vendor/x/dtypec.json", "{\"version\": 1, \"scripts\": [\"b.py\"]}");
    put("r/dtypec.json",
        "{\"version\": 1, \"exclude\": \"vendor\", \"scripts\": [\"train.py\",\n"
        " {\"file\": \"train.py\", \"args\": [\"--fp16\"], \"gpu\": \"t4\", \"steps\": 5},\n"
        " {\"file\": \"jobs/tune.py\", \"folder\": \"jobs\"},\n"
        " {\"module\": \"package.run\", \"world-size\": 8}],\n"
        " \"overrides\": [{\"files\": \"jobs\", \"world-size\": 2}]}");
    expect_match(shell_ok("dtypec check r r/train.py").err, "checked 5 files");
    cr_expect_str_eq(runs(), "--folder=r/inner/ --file=a.py --\n"
                             "--folder=r/ --file=train.py --\n"
                             "--folder=r/ --gpu=t4 --steps=5 --file=train.py -- --fp16\n"
                             "--folder=r/jobs --world-size=2 --file=tune.py --\n"
                             "--folder=r/ --world-size=8 --module=package.run --\n");
    shell_ok("dtypec check r/jobs --world-size 4");
    cr_expect_str_eq(runs(), "--folder=r/jobs --world-size=4 --file=tune.py --\n");
    shell_ok("dtypec check r/train.py -- --mine");
    cr_expect_str_eq(runs(), "--file=r/train.py -- --mine\n");
    expect_refusal(shell("dtypec check --no-project r"), "found no model");
}

Test(scripts, a_finding_that_two_scripts_share_is_reported_once) {
    put("model.py", BUGGY);
    put("a.py", "import model  # also model.py\n");
    put("b.py", "import model  # also model.py\n");
    expect_match(shell("dtypec check a.py b.py").err, "checked 2 files: 1 error");
}

Test(scripts, a_wrong_entry_is_refused) {
    static const struct {
        const char *scripts, *message;
    } cases[] = {
        {"\"train.py\"", "\"scripts\" must be a list"},
        {"[7]", "either \"file\" or \"module\""},
        {"[{\"file\": \"a.py\", \"module\": \"a\"}]", "either \"file\" or \"module\""},
        {"[{\"file\": \"a.py\", \"args\": \"--a b\"}]", "\"args\" must be a list of strings"},
        {"[{\"file\": \"a.py\", \"world_size\": 2}]", "of a script; did you mean world-size"},
        {"[{\"file\": \"a.py\", \"steps\": 0}]", "\"steps\" must be a whole number"},
        {"[\"gone.py\"]", "gone.py was not checked"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        put("dtypec.json", FORMAT("{\"version\": 1, \"scripts\": %s}", cases[i].scripts));
        expect_refusal(shell("dtypec check ."), cases[i].message);
    }
}
