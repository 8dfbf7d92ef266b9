/* The memory-bound kernels of bench/kernels.c in bf16, as ptxas assembles them for sm_90. An H100
 * can issue 11 thread instructions for each byte that it can copy, so these must stay well below.
 *
 * A thread is charged for every instruction of its kernel, on both sides of each branch, so one
 * that returns early or has no part in a row's ends is overcharged. Left out are only the padding
 * and the subroutines, which divide or take roots of subnormal and huge numbers. A loop is charged
 * for as many trips as its accesses need to move the bytes that the simulator saw, and at least
 * one. The bytes that this is set against are the inputs' and outputs', each once. */
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "formats/dtg.h"
#include "tests/cli/shell.h"
#include "tests/support/random.h"

TestSuite(disassembly, .init = shell_enter);

enum { MAX_INSTRUCTIONS = 1 << 13 };

/* Of the code outside loops, and inside. */
typedef struct {
    double instructions[2], bytes[2];
} Listing;

static int access_bytes(const char *line) {
    static const struct {
        const char *suffix;
        int bytes;
    } widths[] = {{".128", 16}, {".64 ", 8}, {".64.", 8}, {"16", 2}, {"8", 1}};
    const char *opcode = strstr(line, " LDG.") ? strstr(line, " LDG.") : strstr(line, " STG.");
    if (!opcode)
        return 0;
    opcode = arena_string(test_arena(), opcode + 1, strcspn(opcode + 1, " ") + 1);
    for (int i = 0; i < COUNT_OF(widths); i++)
        if (strstr(opcode, widths[i].suffix))
            return widths[i].bytes;
    return 4;
}

/* A line is a label, ".L_x_3:", or an instruction after its address in a comment. The function
 * ends in a branch to itself, or else at the label of its first subroutine. */
static Listing read_listing(const char *assembly, const char *function) {
    static int bytes[MAX_INSTRUCTIONS], labels[MAX_INSTRUCTIONS];
    bool in_loop[MAX_INSTRUCTIONS] = {0};
    memset(labels, 0, sizeof labels);
    const char *rest = strstr(assembly, FORMAT("\n.text.%s:\n", function));
    cr_assert_not_null(rest, "the disassembly has no %s", function);
    int count = 0;
    for (; rest && rest[1] != '$'; rest = strchr(rest + 1, '\n')) {
        const char *line = arena_string(test_arena(), rest + 1, strcspn(rest + 1, "\n"));
        const char *label = strstr(line, ".L_x_");
        long number = label ? strtol(label + strlen(".L_x_"), NULL, 10) : 0;
        cr_assert(number < MAX_INSTRUCTIONS && count < MAX_INSTRUCTIONS);
        if (label == line)
            labels[number] = count + 1;
        if (!strstr(line, " /*") || !strchr(line, ';'))
            continue;
        int target = label && strstr(line, " BRA ") ? labels[number] - 1 : -1;
        if (target == count)
            break;
        for (int i = target; i >= 0 && i <= count; i++)
            in_loop[i] = true;
        bytes[count++] = access_bytes(line);
    }
    Listing listing = {0};
    for (int i = 0; i < count; i++) {
        listing.instructions[in_loop[i]]++;
        listing.bytes[in_loop[i]] += bytes[i];
    }
    return listing;
}

static double product(const json_t *launch, const char *name) {
    double total = 1;
    for (size_t axis = 0; axis < 3; axis++)
        total *= json_number_value(json_array_get(json_object_get(launch, name), axis));
    return total;
}

static double count_instructions(const char *assembly, const json_t *launch) {
    Listing listing = read_listing(assembly, json_string_value(json_object_get(launch, "kernel")));
    double threads = product(launch, "grid") * product(launch, "block");
    double bytes = json_number_value(json_object_get(launch, "global_bytes_read")) +
                   json_number_value(json_object_get(launch, "global_bytes_written"));
    double trips = listing.bytes[1] ? (bytes / threads - listing.bytes[0]) / listing.bytes[1] : 1;
    cr_assert(threads > 0 && listing.instructions[0] > 0);
    return threads * (listing.instructions[0] + listing.instructions[1] * fmax(trips, 1));
}

static double least_bytes(const Graph *graph, const Tensors *inputs) {
    const TensorFile *outputs = read_tensors("out");
    double bytes = 0;
    for (int i = 0; i < inputs->count; i++)
        bytes += (double)tensor_count(&inputs->items[i]) * dtype_bytes(inputs->items[i].dtype);
    for (int i = 0; i < outputs->tensors.count; i++)
        bytes += (double)tensor_count(&outputs->tensors.items[i].tensor) *
                 dtype_bytes(outputs->tensors.items[i].tensor.dtype);
    for (int i = 0; i < graph->nodes.count; i++) {
        const Node *node = graph->nodes.items[i];
        if (node->op == OP_STATE || node->op == OP_SET_STATE)
            bytes += (double)shape_count(graph->sizes, &node->shape)->constant *
                     dtype_bytes(node->dtype);
    }
    return bytes;
}

static void expect_few_instructions(const char *name, const char *macros, const char *sizes,
                                    double most) {
    shell_ok("dtypec build " SOURCE_DIR "/bench/kernels.c --graph %s --set dtype=bf16 %s -o m.dtg",
             name, macros);
    Graphs graphs;
    cr_assert(!dtg_read_model(test_arena(), "m.dtg", &graphs, NULL));
    Tensors inputs = random_inputs(test_arena(), graphs.items[0], sizes, 1);
    write_tensors("in", inputs.items, inputs.count);
    shell_ok("rm -f launches out && GPUSIM_ARCH=90 GPUSIM_REPORT=launches "
             "dtypec run m.dtg --device cuda --inputs in --outputs out");

    const char *ptx = shell_ok("dtypec emit m.dtg --target ptx --arch sm_90 | tee m.ptx").out;
    expect_match(ptx, " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads");
    expect_no_match(ptx, "[1-9][0-9]* bytes (stack frame|spill)");
    const char *assembly =
        shell_ok(PTXAS " -arch=sm_90 m.ptx -o m.cubin && " NVDISASM " -c m.cubin").out;

    double instructions = 0;
    for (const char *line = shell_ok("cat launches").out; *line; line += strcspn(line, "\n") + 1) {
        json_t *launch = json_loadb(line, strcspn(line, "\n"), 0, NULL);
        cr_assert_not_null(launch);
        instructions += count_instructions(assembly, launch);
        json_decref(launch);
    }
    double each = instructions / least_bytes(graphs.items[0], &inputs);
    cr_log_info("%s %s: %.2f instructions a byte", name, macros, each);
    cr_expect(each > 0 && each <= most, "%s %s takes %.2f instructions a byte", name, macros, each);
}

static void use_tools(void) {
    if (!*PTXAS || !*NVDISASM)
        cr_skip_test("ptxas or nvdisasm was not found");
    shell_use_simulator();
}

static void expect_both_widths(const char *name, const char *sizes, double most) {
    use_tools();
    expect_few_instructions(name, "-DROWS=64 -DCOLUMNS=4096", sizes, most);
    expect_few_instructions(name, "-DROWS=63 -DCOLUMNS=4099 -DDEPTH=100", sizes, most);
}

#define KERNEL(name, sizes, most)               \
    Test(disassembly, name) {                   \
        expect_both_widths(#name, sizes, most); \
    }

KERNEL(add_noise, "rows=64", 7)
KERNEL(swiglu, "rows=64", 7)
KERNEL(residual_rms_norm, "rows=64", 7)
KERNEL(layer_norm, "rows=64", 7)
KERNEL(bias_gelu, "rows=64", 7)
KERNEL(softmax, "rows=64", 7)
KERNEL(cross_entropy, "rows=64", 10)
KERNEL(rotary, "rows=64", 7)
KERNEL(column_sum, "rows=2048", 7)
KERNEL(adamw, NULL, 7)
KERNEL(transpose, "rows=383", 7)

Test(disassembly, long_rows) {
    use_tools();
    expect_few_instructions("softmax", "-DCOLUMNS=50257", "rows=4", 7);
    expect_few_instructions("cross_entropy", "-DCOLUMNS=50257", "rows=4", 10);
    expect_few_instructions("group_norm", "-DCHANNELS=40 -DSIDE=64 -DGROUPS=4", "batch=1", 7);
}
