/* Integer code that compiles both as CUDA and as the host's C, which gives the expected values. */
#ifdef __CUDACC__
#define PORTABLE __device__
#define SEPARATE __device__ __noinline__
#define EITHER(device, host) (device)
#else
#define PORTABLE static
#define SEPARATE static
#define EITHER(device, host) (host)
#endif

typedef signed char s8;
typedef short s16;
typedef int s32;
typedef long long s64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef __int128_t s128;
typedef __uint128_t u128;

#ifndef __CUDACC__
static u64 reversed(u64 value) {
    u64 result = 0;
    for (int i = 0; i < 64; i++)
        result |= (value >> i & 1) << (63 - i);
    return result;
}

static u64 selected_bytes(u64 bytes, u64 selector) {
    u64 result = 0;
    for (int i = 0; i < 4; i++)
        result |= (bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
    return result;
}
#endif

/* Lanes leave this loop at different times. */
PORTABLE u64 collatz_steps(u64 value) {
    u64 steps = 0;
    for (; value > 1; steps++)
        value = value % 2 ? 3 * value + 1 : value / 2;
    return steps;
}

/* An array indexed by data lives in local memory. */
PORTABLE u64 sorted_bytes(u64 value) {
    u8 bytes[8];
    for (int i = 0; i < 8; i++) {
        u8 byte = (u8)(value >> 8 * i);
        int place = i;
        for (; place > 0 && bytes[place - 1] > byte; place--)
            bytes[place] = bytes[place - 1];
        bytes[place] = byte;
    }
    u64 result = 0;
    for (int i = 0; i < 8; i++)
        result = result << 8 | bytes[i];
    return result;
}

PORTABLE u64 little_machine(u64 program, u64 value) {
    static const s16 table[] = {2, -3, 5, -7, 11, -13, 17, -19};
    for (; program; program >>= 4) {
        switch (program & 15) {
        case 0: value += program; break;
        case 1: value ^= value >> 7; break;
        case 2: value *= 31; break;
        case 3: value = ~value; break;
        case 4: value += (u64)table[value & 7]; break;
        case 5: value <<= 1; break;
        case 6: value /= 3; break;
        case 7: value -= 99; break;
        case 8: return value;
        case 9: continue;
        default: value %= 1000003;
        }
        value++;
    }
    return value;
}

struct record {
    u8 tag;
    u64 values[3];
};

SEPARATE u64 greatest_divisor(u64 a, u64 b, u32 *rounds) {
    for (; b; ++*rounds) {
        u64 rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

SEPARATE struct record reduce_record(struct record record) {
    u32 rounds = 0;
    u64 *chosen = &record.values[record.tag % 3];
    *chosen = greatest_divisor(*chosen, record.values[2], &rounds);
    record.tag = (u8)rounds;
    return record;
}

PORTABLE u64 nested_calls(u64 a, u64 b, u64 c) {
    struct record record = {(u8)c, {a, b, c}};
    record = reduce_record(record);
    if (record.tag & 1)
        record = reduce_record(record);
    return record.tag + record.values[0] + 3 * record.values[1] + 5 * record.values[2];
}

/* Each is an expression in the u64 operands a, b and c. No divisor is 0 or -1. */
#define INTEGER_EXPRESSIONS(X)                                                                     \
    X(multiply_add_64, (a * b) + c)                                                                \
    X(multiply_add_32, (u32)a *(u32)b - (u32)c)                                                    \
    X(multiply_16, (s16)((s16)a * (s16)b))                                                         \
    X(multiply_wide_signed, (s64)(s32)a *(s32)b)                                                   \
    X(multiply_wide_unsigned, (u64)(u32)a *(u32)b + c)                                             \
    X(multiply_high_signed, (s128)(s64)a *(s64)b >> 64)                                            \
    X(multiply_high_unsigned, (u128)a *b >> 64)                                                    \
    X(multiply_high_32, EITHER(__mulhi((s32)a, (s32)b), (s64)(s32)a *(s32)b >> 32))                \
    X(carry_128, (((u128)a << 64 | b) + ((u128)c << 64 | a) - ((u128)b << 64 | c)) >> 64)          \
    X(divide_u64, a / (b | 1))                                                                     \
    X(divide_s64, (s64)a / (s64)((b & ~1ULL) | 2))                                                 \
    X(remainder_s64, (s64)a % (s64)((b & ~1ULL) | 2))                                              \
    X(divide_u32, (u32)a / ((u32)b | 1) + (u32)c % ((u32)b | 1))                                   \
    X(divide_s32, (s32)a / (s32)((b & ~1ULL) | 2))                                                 \
    X(remainder_s32, (s32)a % (s32)((b & ~1ULL) | 2))                                              \
    X(divide_s16, (s16)a / (s16)(b | 1))                                                           \
    X(divide_by_constants, a / 768 + (u64)((s64)b / 7) + (u32)c % 50257 + (u64)((s32)a % 12))      \
    X(divide_128, (((u128)a << 64 | b) / (c | 1)) >> 32)                                           \
    X(shift_left, (a << (b & 63)) ^ ((u32)c << (b & 31)))                                          \
    X(shift_right, (a >> (b & 63)) ^ ((u32)c >> (b & 31)))                                         \
    X(shift_signed, ((s64)a >> (b & 63)) ^ ((s32)c >> (b & 31)) ^ ((s16)a >> (b & 15)))            \
    X(rotate_32, (u32)a << (b & 31) | (u32)a >> (-b & 31))                                         \
    X(rotate_64, a << (b & 63) | a >> (-b & 63))                                                   \
    X(fields, (a >> 13 & 0x3ff) | (b & 0xff) << 20 | (u64)((s32)((u32)c << 5) >> 20) << 32)        \
    X(extensions, (u64)(s8)a + (u64)(s16)b + (u64)(s32)c + (u8)b + (u16)c)                         \
    X(logic, (a & ~b) | (b ^ c))                                                                   \
    X(comparisons, (a < b) | ((s64)a < (s64)b) << 1 | ((u32)a >= (u32)c) << 2 |                    \
                       ((s32)a > (s32)c) << 3 | ((s16)a <= (s16)b) << 4 |                          \
                       ((u8)a == (u8)b && b != c) << 5)                                            \
    X(extremes, ((s32)a < (s32)b ? (s32)a : (s32)b) + (b > c ? b : c))                             \
    X(absolute, (s64)a < 0 ? -a : a)                                                               \
    X(count_ones, EITHER(__popcll(a), __builtin_popcountll(a)))                                    \
    X(leading_zeros, EITHER(__clz((s32)a), (u32)a ? __builtin_clz((u32)a) : 32))                   \
    X(first_set, EITHER(__ffsll((s64)a), __builtin_ffsll((s64)a)))                                 \
    X(reverse, EITHER(__brevll(a), reversed(a)))                                                   \
    X(permute, EITHER(__byte_perm((u32)a, (u32)(a >> 32), (u32)b), selected_bytes(a, b)))          \
    X(through_f32, (u64)(s64)((float)(s64)a / 2) + (u32)((float)(u32)b / 2) + (u64)((float)c / 2)) \
    X(through_f64,                                                                                 \
      (u64)(s64)((double)(s64)a / 2) + (u64)(s32)((double)(s32)b / 3) + (u64)((double)c / 2))      \
    X(loop, collatz_steps(a & 0xfff))                                                              \
    X(local_array, sorted_bytes(a))                                                                \
    X(switch_and_table, little_machine(a, b))                                                      \
    X(calls, nested_calls(a, b, c))
