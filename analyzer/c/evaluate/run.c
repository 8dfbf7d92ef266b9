#include "analyzer/c/evaluate/run.h"

#include "analyzer/c/evaluate/conflict.h"
#include "analyzer/c/evaluate/located_types.h"
#include "analyzer/typing/interface.h"

const Site *site_at(Machine *machine, const Tree *tree) {
    const FunctionDecl *function = machine->frame->function;
    Site site = {&tree->span, function ? function->name : NULL, machine->frame->call,
                 function && function->is_library};
    return arena_copy(machine->arena, &site, sizeof site);
}

Finding *complain(Machine *machine, Code code, const Tree *tree, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    Finding *finding =
        vreport(machine->run->findings, code, site_at(machine, tree), format, arguments);
    va_end(arguments);
    return finding;
}

void halt(Machine *machine, Code code, const Tree *tree, const char *format, ...) {
    Findings *findings = machine->run->findings;
    if (code == CODE_LIMIT_EXCEEDED) {
        machine->run->met_limit = true;
        findings->muted = 0;
    }
    va_list arguments;
    va_start(arguments, format);
    (void)vreport(findings, code, site_at(machine, tree), format, arguments);
    va_end(arguments);
    bail(DTYPEC_BAD_MODEL, "the run was halted");
}

size_t run_bytes(const Run *run) {
    return run->arena->total_bytes + run->graph->arena->total_bytes +
           run->findings->arena->total_bytes + run->groups->arena->total_bytes;
}

void spend(Machine *machine, const Tree *tree, int64_t steps) {
    machine->steps += steps;
    if (machine->steps > MAX_STEPS)
        halt(machine, CODE_LIMIT_EXCEEDED, tree,
             "evaluation stopped after %d steps: does this ever end?", MAX_STEPS);
    if (run_bytes(machine->run) >= machine->run->max_bytes)
        halt(machine, CODE_LIMIT_EXCEEDED, tree,
             "evaluation stopped after taking %d MB: does this ever end?", MAX_RUN_MEGABYTES);
}

static Status follow_graph(void *context, Error *error) {
    (void)error;
    Machine *machine = context;
    (void)call_function(machine, machine->run->entry->function, NULL, NULL);
    return DTYPEC_OK;
}

void run_graph(Run *run) {
    Arena *arena = run->arena;
    Machine machine = {
        .run = run,
        .arena = arena,
        .builder = {.arena = arena,
                    .rules = run->entry->rules,
                    .graph = run->graph,
                    .sizes = run->graph->sizes,
                    .findings = run->findings,
                    .trace = run->trace,
                    .groups = run->groups,
                    .weights = run->weights,
                    .weights_prefix = run->options->weights_prefix,
                    .per_rank_sites = {arena},
                    .declarations = {arena}},
        .sizes = run->graph->sizes,
        .statics = NEW_ARRAY(arena, Object *, run->program->static_count),
        .builtins = NEW_ARRAY(arena, const struct Builtin *, run->program->function_count),
        .asserted = {arena},
        .pinned = {arena},
        .valid_groups = {arena},
        .pending_arena = arena_child(arena),
    };
    Error error;
    Status status = guard(follow_graph, &machine, &error);
    if (status && status != DTYPEC_BAD_MODEL)
        bail(status, "%s", error.message);
    run->steps = machine.steps;
    run->findings->muted = 0;
    run->trace->incomplete |= status || machine.lost_track;

    conflicts_report(&machine);
    if (!status)
        interface_check(&machine.builder);
    if (!status && run->options->keep_graphs)
        builder_prune(&machine.builder);
    located_types_finish(&machine);
}
