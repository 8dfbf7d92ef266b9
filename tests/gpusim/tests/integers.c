/* Integer arithmetic, branches, local memory and calls, against the same source run on the host. */
#include "kernels/integers.h"
#include "harness.h"

enum { BLOCK = 96, GRID = 8, COUNT = BLOCK * GRID - 7 };

#define ON_HOST(name, expression)                 \
    static u64 host_##name(u64 a, u64 b, u64 c) { \
        (void)b;                                  \
        (void)c;                                  \
        return (u64)(expression);                 \
    }
INTEGER_EXPRESSIONS(ON_HOST)

#define ROW(name, expression) {#name, host_##name},

static const struct expression {
    const char *kernel;
    u64 (*on_host)(u64 a, u64 b, u64 c);
} expressions[] = {INTEGER_EXPRESSIONS(ROW)};

/* Of any length and either sign, and often next to a power of two. */
static u64 choose_operand(void) {
    u64 bits = random_bits();
    u64 magnitude = bits & 1 ? random_bits() >> (bits >> 8 & 63)
                             : (1ULL << (8 * (bits >> 8 & 7) + 7)) + (bits >> 16) % 3 - 1;
    return bits & 2 ? -magnitude : bits & 4 ? magnitude << 1 : magnitude;
}

TOOLCHAIN_TEST(integers, match_the_host) {
    load_kernels("integers.cu", toolchain);
    u64 inputs[COUNT][3];
    for (size_t i = 0; i < COUNT; i++)
        for (size_t operand = 0; operand < 3; operand++)
            inputs[i][operand] = choose_operand();
    CUdeviceptr in = upload(inputs, sizeof inputs);
    unsigned count = COUNT;

    for (const struct expression *each = expressions; each < expressions + COUNT_OF(expressions);
         each++) {
        u64 results[COUNT];
        CUdeviceptr out = allocate(sizeof results);
        SUCCEEDS(LAUNCH(each->kernel, GRID, BLOCK, &in, &out, &count));
        download(results, out, sizeof results);
        for (size_t i = 0; i < COUNT; i++) {
            const u64 *operands = inputs[i];
            u64 wanted = each->on_host(operands[0], operands[1], operands[2]);
            if (results[i] != wanted)
                cr_assert_fail("%s(%#llx, %#llx, %#llx) is %#llx, not %#llx", each->kernel,
                               operands[0], operands[1], operands[2], results[i], wanted);
        }
    }
}
