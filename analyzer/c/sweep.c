#include "analyzer/c/sweep.h"

#include <inttypes.h>
#include <sys/resource.h>

#include "analyzer/c/evaluate/run.h"
#include "analyzer/c/merge.h"
#include "base/integer.h"
#include "base/thread.h"

enum {
    MAX_GRAPH_STEPS = 1000000000, /* docs/limits.md states these two */
    MAX_THREADS = 8,
    BYTES_WORTH_A_THREAD = 512 << 10, /* a run that takes less is over in half a millisecond */
};

/* A configuration, in the queue of those that are known of. */
typedef struct Task {
    const Subject *subject;
    Arena *arena; /* its own, for whichever thread runs it */
    Turn turn;
    size_t share; /* of memory; 0 until it is started */
    Status status;
    Error error;
    Settings settings;
    Outcome outcome;
    bool outgrew; /* its share, so the next task in the queue repeats it */
    struct Task *next;
} Task;

/* How many configurations run at once. They split the limit on memory between them. If one outgrows
 * its share, it is run again, and `width` is halved.
 *
 * A sweep starts by probing: one run at a time, with a tiny share. Most graphs finish within that,
 * and are not worth a thread. A larger one has usually met its choices by the time that it is
 * stopped, so there are then other configurations to run beside it. */
typedef struct {
    int width;
    bool is_probing;
} Pace;

static const size_t MAX_RUN_BYTES = (size_t)MAX_RUN_MEGABYTES << 20;

static void queue_after(Arena *arena, Task *task, Turn turn) {
    Task *added = NEW(arena, Task);
    *added = (Task){task->subject, arena_child(arena), turn, .next = task->next};
    task->next = added;
}

static Status run_task(void *context, Error *error) {
    (void)error;
    Task *task = context;
    task->settings = settings_begin(task->arena, &task->subject->options->settings, task->turn);
    Arena *outcome_arena = arena_child(task->arena);
    task->outcome = run_configuration(outcome_arena, task->subject, &task->settings, task->share);
    task->outgrew = task->outcome.met_limit && task->outcome.peak_bytes >= task->share &&
                    task->share < MAX_RUN_BYTES;
    if (task->outgrew)
        arena_free(outcome_arena);
    return DTYPEC_OK;
}

static void *work(void *context) {
    Task *task = context;
    task->status = guard(run_task, task, &task->error);
    return NULL;
}

static bool has_too_many_settings(const Task *task) {
    return settings_count_open(&task->settings) > MAX_OPEN_SETTINGS;
}

/* Queues the other values of each new decision. Each is put straight after the task, which makes
 * the search depth-first, and keeps a decision's values in order. */
static void queue_turns(Arena *arena, Task *task) {
    if (task->status || (task->outcome.met_limit && !task->outgrew))
        return;
    const Settings *settings = &task->settings;
    int end = has_too_many_settings(task) ? 0 : settings->decisions.count;
    for (int i = settings->inherited; i < end; i++) {
        const Decision *decision = settings->decisions.items[i];
        for (int value = decision->count - 1; value > 0 && !decision->is_fixed; value--)
            queue_after(arena, task, (Turn){settings, i, value});
    }
    if (task->outgrew)
        queue_after(arena, task, settings_again(settings));
}

/* Under `ulimit -v`, a second thread's stack could use up what the first run needs. */
static Pace first_pace(const CheckOptions *options) {
    struct rlimit space;
    if (getrlimit(RLIMIT_AS, &space) || space.rlim_cur != RLIM_INFINITY)
        return (Pace){1};
    int width = (int)smaller(options->threads ? options->threads : count_cores(), MAX_THREADS);
    return (Pace){width, .is_probing = width > 1};
}

/* Runs `first` here, and beside it the next that are waiting, as far as threads can be had. */
static void run_tasks(Arena *arena, Task *first, Pace *pace) {
    Task *tasks[MAX_THREADS] = {first};
    int count = 1, width = pace->is_probing ? 1 : pace->width;
    for (Task *task = first->next; task && count < width; task = task->next)
        if (!task->share)
            tasks[count++] = task;
    size_t share = pace->is_probing ? BYTES_WORTH_A_THREAD : MAX_RUN_BYTES / (size_t)count;

    pthread_t threads[MAX_THREADS];
    int started = 1;
    for (; started < count; started++) {
        tasks[started]->share = share;
        if (thread_start(&threads[started], RUN_STACK_BYTES, work, tasks[started])) {
            tasks[started]->share = 0;
            break;
        }
        thread_move_away(threads[started]);
    }
    first->share = share;
    work(first);
    for (int i = 1; i < started; i++)
        (void)pthread_join(threads[i], NULL);

    bool any_outgrew = false;
    for (int i = 0; i < started; i++) {
        queue_turns(arena, tasks[i]);
        any_outgrew |= tasks[i]->outgrew;
    }
    if (any_outgrew)
        *pace = (Pace){pace->is_probing ? pace->width : count / 2};
}

static void report_too_many(Sweep *sweep, const Task *root, int64_t most, const char *things) {
    const FunctionDecl *function = sweep->entry->function;
    const Settings *settings = &root->settings;
    const Tree *tree =
        settings->decisions.count ? settings->decisions.items[0]->tree : function->body;
    Site site = {&tree->span, function->name};
    for (int i = 0; i < sweep->outcomes.count; i++)
        finding_fix(report(&sweep->outcomes.items[i].findings, CODE_LIMIT_EXCEEDED, &site,
                           "this graph has more than %" PRId64
                           " %s, and was not checked to the end",
                           most, things),
                    settings_count_open(settings) ? "fix some of its choices and flags with --set"
                                                  : "check it with a smaller --world-size");
}

/* False if it met a limit. */
static bool sweep_subject(Sweep *sweep, const Subject *subject) {
    Task queue = {subject};
    queue_after(sweep->arena, &queue, (Turn){0});
    Pace pace = first_pace(sweep->options);
    const Task *root = NULL;
    int count = 0;
    for (Task *task = queue.next; task; task = task->next) {
        if (count == MAX_CONFIGURATIONS) {
            report_too_many(sweep, root, MAX_CONFIGURATIONS, "configurations");
            return false;
        }
        if (!task->share)
            run_tasks(sweep->arena, task, &pace);
        if (task->status)
            bail(task->status, "%s", task->error.message);
        if (task->outgrew)
            continue;
        if (!count++)
            root = task;
        PUSH(sweep->arena, &sweep->outcomes, task->outcome);
        if (sweep->setting_was_used)
            settings_mark_used(&task->settings, sweep->setting_was_used);
        if (task->outcome.met_limit)
            return false;
        if (has_too_many_settings(task)) {
            report_too_many(sweep, root, MAX_OPEN_SETTINGS, "choices and flags");
            return false;
        }
        sweep->steps += task->outcome.steps;
        if (sweep->steps > subject->max_steps) {
            report_too_many(sweep, root, subject->max_steps,
                            "steps in its configurations and ranks");
            return false;
        }
    }
    return true;
}

void sweep_graph(Sweep *sweep) {
    const CheckOptions *options = sweep->options;
    for (int i = 0; !i || i < options->weights.count; i++) {
        Subject subject = {options, sweep->program, sweep->entry,
                           options->weights.count ? options->weights.items[i] : NULL,
                           options->max_steps ? options->max_steps : MAX_GRAPH_STEPS};
        if (!sweep_subject(sweep, &subject))
            return;
    }
}

Diagnostics sweep_diagnostics(const Sweep *sweep) {
    GraphFindings graph = {sweep->arena, sweep->entry->function->name, sweep->program->sources};
    for (int i = 0; i < sweep->outcomes.count; i++) {
        const Outcome *outcome = &sweep->outcomes.items[i];
        PUSH(sweep->arena, &graph.outcomes,
             (ConfigurationFindings){outcome->configuration, &outcome->findings});
    }
    return merge_findings(&graph);
}
