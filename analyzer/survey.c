#include "analyzer/survey.h"

#include <inttypes.h>
#include <sys/resource.h>

#include "analyzer/evaluate/run.h"
#include "base/integer.h"
#include "base/thread.h"

enum {
    MOST_GRAPH_STEPS = 1000000000, /* docs/limits.md states these two */
    MOST_THREADS = 8,
    BYTES_WORTH_A_THREAD = 512 << 10, /* a run that takes less is over in half a millisecond */
};

/* A configuration, in the queue of those that are known of. */
typedef struct Task {
    const Subject *subject;
    Arena *arena; /* its own, for whichever thread runs it */
    Turn turn;
    bool has_run;
    Status status;
    Error error;
    Settings settings;
    Outcome outcome;
    struct Task *next;
} Task;

static Task *new_task(Arena *arena, const Subject *subject, Turn turn, Task *next) {
    Task *task = NEW(arena, Task);
    *task = (Task){subject, arena_child(arena), turn, .next = next};
    return task;
}

static Status run_task(void *context, Error *error) {
    (void)error;
    Task *task = context;
    task->settings = settings_begin(task->arena, &task->subject->options->settings, task->turn);
    task->outcome = run_configuration(task->subject, &task->settings);
    return DTYPEC_OK;
}

static void *work(void *context) {
    Task *task = context;
    task->status = guard(run_task, task, &task->error);
    task->has_run = true;
    return NULL;
}

static bool has_too_many_settings(const Task *task) {
    return settings_count_open(&task->settings) > MOST_OPEN_SETTINGS;
}

/* Each goes straight after the task, so the last decision's come first, and its values in order. */
static void queue_turns(Arena *arena, Task *task) {
    if (task->status || task->outcome.met_limit || has_too_many_settings(task))
        return;
    const Settings *settings = &task->settings;
    for (int i = settings->inherited; i < settings->decisions.count; i++) {
        const Decision *decision = settings->decisions.items[i];
        for (int value = decision->count - 1; value > 0 && !decision->is_fixed; value--)
            task->next = new_task(arena, task->subject, (Turn){settings, i, value}, task->next);
    }
}

/* Runs `first` here, and beside it the next that are waiting, as far as threads can be had. */
static void run_tasks(Arena *arena, Task *first, int width) {
    Task *tasks[MOST_THREADS] = {first};
    pthread_t threads[MOST_THREADS];
    int count = 1;
    for (Task *task = first->next; task && count < width; task = task->next) {
        if (task->has_run)
            continue;
        if (thread_start(&threads[count], RUN_STACK_BYTES, work, task))
            break;
        thread_move_away(threads[count]);
        tasks[count++] = task;
    }
    work(first);
    for (int i = 1; i < count; i++)
        (void)pthread_join(threads[i], NULL);
    for (int i = 0; i < count; i++)
        queue_turns(arena, tasks[i]);
}

/* How many runs like this one to make at once: together they keep to the limit for one. Under
 * `ulimit -v`, a second thread's stack and heap could use up what the first needs. */
static int choose_width(const CheckOptions *options, const Outcome *outcome) {
    struct rlimit space;
    if (outcome->peak_bytes < BYTES_WORTH_A_THREAD || getrlimit(RLIMIT_AS, &space) ||
        space.rlim_cur != RLIM_INFINITY)
        return 1;
    int64_t fitting = ((int64_t)MOST_RUN_MEGABYTES << 20) / (int64_t)outcome->peak_bytes;
    int wanted = options->threads ? options->threads : count_cores();
    return (int)smaller(smaller(wanted, MOST_THREADS), fitting);
}

static void report_too_many(Survey *survey, const Task *root, int64_t most, const char *things) {
    const Function *function = survey->entry->function;
    const Settings *settings = &root->settings;
    Site site = {settings->decisions.count ? settings->decisions.items[0]->tree : function->body,
                 function};
    for (int i = 0; i < survey->outcomes.count; i++)
        finding_fix(report(&survey->outcomes.items[i].findings, CODE_LIMIT_EXCEEDED, &site,
                           "this graph has more than %" PRId64
                           " %s, and was not checked to the end",
                           most, things),
                    settings_count_open(settings) ? "fix some of its choices and flags with --set"
                                                  : "check it with a smaller --world-size");
}

/* False if it met a limit. */
static bool survey_subject(Survey *survey, const Subject *subject) {
    Task *root = new_task(survey->arena, subject, (Turn){0}, NULL);
    int count = 0, width = 1;
    for (Task *task = root; task; task = task->next) {
        if (count++ == MOST_CONFIGURATIONS) {
            report_too_many(survey, root, MOST_CONFIGURATIONS, "configurations");
            return false;
        }
        if (!task->has_run)
            run_tasks(survey->arena, task, width);
        if (task->status)
            bail(task->status, "%s", task->error.message);
        PUSH(survey->arena, &survey->outcomes, task->outcome);
        if (survey->setting_was_used)
            settings_mark_used(&task->settings, survey->setting_was_used);
        if (task->outcome.met_limit)
            return false;
        if (has_too_many_settings(task)) {
            report_too_many(survey, root, MOST_OPEN_SETTINGS, "choices and flags");
            return false;
        }
        survey->steps += task->outcome.steps;
        if (survey->steps > subject->most_steps) {
            report_too_many(survey, root, subject->most_steps,
                            "steps in its configurations and ranks");
            return false;
        }
        width = choose_width(survey->options, &task->outcome);
    }
    return true;
}

void survey_graph(Survey *survey) {
    const CheckOptions *options = survey->options;
    for (int i = 0; !i || i < options->weights.count; i++) {
        Subject subject = {options, survey->program, survey->entry,
                           options->weights.count ? options->weights.items[i] : NULL,
                           options->most_steps ? options->most_steps : MOST_GRAPH_STEPS};
        if (!survey_subject(survey, &subject))
            return;
    }
}
