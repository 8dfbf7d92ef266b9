/* The layout in which a team of threads reduces each row. In a team of 32, member i takes
 * vectors i, i + 32, i + 64 and so on. It takes a few slots at a time, and issues all their loads
 * before it uses the first.
 *
 * If a row is split, each of its blocks is a team, and the kernel is launched once for each pass.
 * For a softmax:
 *
 *     launch 0   stores the maximum of its part of the row, and returns
 *     launch 1   combines every block's maximum, and stores the sum of its part
 *     launch 2   combines the maxima and then the sums, and stores the results
 *
 * Every block combines them in the same order, so runs are deterministic. */
#include "codegen/emit/cuda_emitter.h"

/* A thread that has no more terms than this adds them in order. */
enum { MAX_PLAIN_SUM = 64 };

static const char *vectors_text(Emitter *emitter) {
    const Schedule *schedule = emitter->schedule;
    return schedule->is_peeled ? "peeled.vectors"
                               : extent_text(&emitter->printer, schedule->row_threads);
}

/* How many slots are filled for every member, at any alignment. Those need no bounds check. */
static int64_t full_slots(const Schedule *schedule) {
    if (!schedule->is_persistent || !size_is_constant(schedule->columns))
        return 0;
    int64_t columns = schedule->columns->constant;
    int64_t vectors = (columns - (schedule->is_peeled ? WARP : 0)) / schedule->width;
    return vectors / schedule_team(schedule, columns);
}

/* Unrolled, so that arrays have constant indices, and so live in registers. */
static void open_slots(Emitter *emitter) {
    Printer *printer = &emitter->printer;
    const Schedule *schedule = emitter->schedule;
    const char *own = schedule->is_persistent ? "member" : "(start + member)";
    const char *unless = "";
    if (full_slots(schedule) > 0)
        unless = arena_format(emitter->arena, "slot >= %d && ", (int)full_slots(schedule));
    print_line(printer, "#pragma unroll");
    print_line(printer, "for (int slot = 0; slot < %d; slot++) {", schedule->slots);
    print_line(printer, "if (%s%s + slot * team >= %s) continue;", unless, own,
               vectors_text(emitter));
    print_line(printer, "const Index base = %s%s * %d, offset = slot * team * %d;",
               schedule->is_peeled ? "peeled.head + " : "", own, schedule->width, schedule->width);
    print_line(printer, "const Index first = base + offset;");
    emitter->has_base = true;
}

/* Whether it loads the row's own vectors, whose addresses depend on nothing else in the body. */
static bool is_fetched_ahead(const Emitter *emitter, const Instruction *load) {
    const Kernel *kernel = emitter->kernel;
    return load->kind == INSTRUCTION_LOAD && emitter->schedule->width > 1 &&
           emitter->schedule->lanes->patterns[load->id] == LANES_ALIGNED &&
           kernel_is_sequential(kernel, load) &&
           (load->variance & VARIES_BY_ROW || size_is(kernel->rows, 1));
}

static void emit_fetches(Emitter *emitter, const Pass *pass) {
    Printer *printer = &emitter->printer;
    const Schedule *schedule = emitter->schedule;
    Instructions loads = {0};
    for (int i = 0; i < pass->body.count; i++) {
        Instruction *load = pass->body.items[i];
        if (!is_fetched_ahead(emitter, load))
            continue;
        const char *name = instruction_text(printer, load);
        print_line(printer, "Vector<%s, %d> %s_slots[%d];", type_text(load->dtype), schedule->width,
                   name, schedule->slots);
        emitter->preloaded[load->id] = arena_format(emitter->arena, "%s_slots[slot]", name);
        PUSH(emitter->arena, &loads, load);
    }
    if (!loads.count)
        return;
    open_slots(emitter);
    for (int i = 0; i < loads.count; i++)
        print_line(printer, "%s = %s;", emitter->preloaded[loads.items[i]->id],
                   vector_load_text(emitter, loads.items[i]));
    print_line(printer, "}");
}

/* The peeled ends. `turn` is appended to the condition, so that only one team does them. */
static void emit_ends(Emitter *emitter, const Pass *pass, const char *turn) {
    Printer *printer = &emitter->printer;
    const Schedule *schedule = emitter->schedule;
    if (!schedule->is_peeled)
        return;
    print_line(printer, "if (member < peeled.ends%s) {", turn);
    print_line(printer, "const Index column = peeled.end_column(member);");
    emit_element(emitter, pass,
                 arena_format(emitter->arena, "%d", schedule->slots * schedule->width));
    print_line(printer, "}");
}

static void emit_slots(Emitter *emitter, const Pass *pass) {
    open_slots(emitter);
    emit_vector(emitter, pass, "slot");
    print_line(&emitter->printer, "}");
}

void emit_member_work(Emitter *emitter, const Pass *pass) {
    emit_fetches(emitter, pass);
    /* The ends are done while those loads are in flight. */
    emit_ends(emitter, pass, emitter->schedule->is_persistent ? "" : " && !start");
    emit_slots(emitter, pass);
}

static bool is_compensated(const Emitter *emitter, const Instruction *reduction) {
    int64_t longest = size_range(emitter->kernel->columns).high;
    return reduction->op == OP_ADD && dtype_is_float(reduction->dtype) &&
           longest / schedule_team(emitter->schedule, longest) > MAX_PLAIN_SUM;
}

/* A round is one set of slots. Its terms are added plainly, and the rounds' sums with Kahan
 * compensation. */
static void emit_rounds(Emitter *emitter, const Pass *pass) {
    Printer *printer = &emitter->printer;
    const Schedule *schedule = emitter->schedule;
    Instructions sums = {0};
    for (int i = 0; i < pass->reductions.count; i++)
        if (is_compensated(emitter, pass->reductions.items[i]))
            PUSH(emitter->arena, &sums, pass->reductions.items[i]);
    for (int i = 0; i < sums.count; i++)
        print_line(printer, "Compensated<%s> %s_sum = {};", type_text(sums.items[i]->dtype),
                   instruction_text(printer, sums.items[i]));
    const char *round = arena_format(emitter->arena, "team * %d", schedule->slots);
    print_line(printer, "#pragma unroll 1");
    if (schedule->launches)
        print_line(printer,
                   "for (Index start = blockIdx.x * %s; start < %s; start += gridDim.x * %s) {",
                   round, vectors_text(emitter), round);
    else
        print_line(printer, "for (Index start = 0; start < %s; start += %s) {",
                   vectors_text(emitter), round);
    emit_fetches(emitter, pass);
    emit_slots(emitter, pass);
    for (int i = 0; i < sums.count; i++) {
        const char *name = instruction_text(printer, sums.items[i]);
        print_line(printer, "%s = add_compensated(%s_sum, %s, false);", name, name, name);
    }
    print_line(printer, "}");
    for (int i = 0; i < sums.count; i++) {
        const char *name = instruction_text(printer, sums.items[i]);
        print_line(printer, "%s = add_compensated(%s_sum, %s, true);", name, name, name);
    }
}

static void emit_row_loop(Emitter *emitter, const Pass *pass) {
    if (!pass->body.count && !pass->reductions.count)
        return;
    if (emitter->schedule->is_persistent) {
        emit_member_work(emitter, pass);
    } else {
        emit_ends(emitter, pass, emitter->schedule->launches ? " && !blockIdx.x" : "");
        emit_rounds(emitter, pass);
    }
}

static const char *pass_text(Emitter *emitter) {
    return argument_name(&emitter->printer, (Argument){ARGUMENT_PASS});
}

/* By id: whether every member needs the instruction, for a pass's body or for a check. */
static const bool *find_shared(const Emitter *emitter) {
    const Instructions *instructions = &emitter->kernel->instructions;
    bool *is_shared = NEW_ARRAY(emitter->arena, bool, instructions->count);
    for (int id = instructions->count - 1; id >= 0; id--) {
        const Instruction *instruction = instructions->items[id];
        is_shared[id] |= instruction->variance & VARIES_BY_COLUMN ||
                         instruction->kind == INSTRUCTION_REDUCE ||
                         instruction->kind == INSTRUCTION_SCAN ||
                         (instruction->kind == INSTRUCTION_CHECK_INDEX && instruction->guard) ||
                         instruction->kind == INSTRUCTION_CHECK_NONZERO;
        for (int i = 0; i < instruction->inputs.count; i++)
            is_shared[instruction->inputs.items[i]->id] |= is_shared[id];
    }
    return is_shared;
}

/* Every member computes the preheader for itself. Only member 0 stores, and only it loads and
 * checks what nothing but a store needs, such as a loss's label and that label's logit. */
static void emit_preheader(Emitter *emitter, const Pass *pass, int number, const bool *is_shared) {
    Printer *printer = &emitter->printer;
    for (int i = 0; i < pass->preheader.count; i++) {
        const Instruction *instruction = pass->preheader.items[i];
        bool by_one = instruction->kind == INSTRUCTION_STORE;
        if (instruction->kind == INSTRUCTION_LOAD && !instruction->guard &&
            !is_shared[instruction->id])
            emitter->substitutes[instruction->id] = arena_format(
                emitter->arena, "member ? 0 : %s[%s]", pointer_text(printer, instruction),
                index_text(printer, instruction->index));
        if (instruction->kind == INSTRUCTION_CHECK_INDEX && !is_shared[instruction->id])
            emitter->substitutes[instruction->id] = arena_format(
                emitter->arena, "member ? 0 : %s",
                run_time_check_text(printer, instruction,
                                    instruction_text(printer, instruction->operands[0])));
        if (by_one && emitter->schedule->launches)
            print_line(printer, "if (%s == %d && !blockIdx.x && !member) {", pass_text(emitter),
                       number);
        else if (by_one)
            print_line(printer, "if (!member) {");
        emit_instruction(emitter, instruction);
        if (by_one)
            print_line(printer, "}");
    }
}

/* Calls `function` on each of the pass's reductions, with a lambda that combines two partial
 * results. */
static void emit_combinations(Emitter *emitter, const Pass *pass, const char *function,
                              int first_number) {
    Printer *printer = &emitter->printer;
    for (int i = 0; i < pass->reductions.count; i++) {
        const Instruction *total = pass->reductions.items[i];
        const char *name = instruction_text(printer, total), *type = type_text(total->dtype);
        const char *place = "";
        if (emitter->schedule->launches)
            place = arena_format(emitter->arena, ", %s, %d",
                                 argument_name(printer, (Argument){ARGUMENT_PARTIALS}),
                                 first_number + i);
        print_line(printer, "%s = %s(%s, team%s, [](%s a, %s b) { return %s; });", name, function,
                   name, place, type, type, combination_text(emitter, total, "a", "b"));
    }
}

static void emit_pass(Emitter *emitter, const Pass *pass, int number, int earlier_reductions) {
    Printer *printer = &emitter->printer;
    for (int i = 0; i < pass->reductions.count; i++) {
        const Instruction *total = pass->reductions.items[i];
        uint64_t identity = reduction_identity(total->op, total->dtype);
        print_line(printer, "%s %s = %s;", type_text(total->dtype),
                   instruction_text(printer, total),
                   literal_text(emitter->arena, total->dtype, identity));
    }
    if (!emitter->schedule->launches) {
        emit_row_loop(emitter, pass);
        emit_combinations(emitter, pass, "reduce_team", 0);
        return;
    }
    print_line(printer, "if (%s == %d) {", pass_text(emitter), number);
    emit_row_loop(emitter, pass);
    emit_combinations(emitter, pass, "leave_partial", earlier_reductions);
    print_line(printer, "return;");
    print_line(printer, "}");
    emit_combinations(emitter, pass, "reduce_partials", earlier_reductions);
}

void emit_rows_layout(Emitter *emitter) {
    Printer *printer = &emitter->printer;
    const Schedule *schedule = emitter->schedule;
    const Kernel *kernel = emitter->kernel;
    Passes all = kernel_passes(kernel, schedule->is_persistent);
    if (size_is_constant(kernel->columns) || schedule->launches)
        print_line(printer, "const int team = %d, member = threadIdx.x %% team;",
                   schedule_team(schedule, kernel->columns->constant));
    else
        print_line(printer, "const int team = blockDim.x, member = threadIdx.x;");
    if (schedule->launches) {
        print_line(printer, "const Index row = blockIdx.y;");
    } else {
        print_line(printer,
                   "const Index row = (Index)blockIdx.x * (Index)blockDim.y + (Index)threadIdx.y;");
        print_line(printer, "if (row >= %s) return;", extent_text(printer, kernel->rows));
    }
    for (int i = 0; i < all.carried.count; i++)
        print_line(printer, "%s %s_carried[%d];", type_text(all.carried.items[i]->dtype),
                   instruction_text(printer, all.carried.items[i]),
                   schedule->slots * schedule->width + schedule->is_peeled);

    const bool *is_shared = find_shared(emitter);
    for (int number = 0, reductions = 0; number < all.passes.count; number++) {
        const Pass *pass = &all.passes.items[number];
        emit_preheader(emitter, pass, number, is_shared);
        if (!number && schedule->is_peeled)
            emit_peeling(emitter);
        emit_pass(emitter, pass, number, reductions);
        reductions += pass->reductions.count;
    }
}
