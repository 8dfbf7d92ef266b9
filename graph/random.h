/* What dt_randn and dt_rand return, so that every device and thread count agrees.
 *
 * Element i of a draw takes the 64 bits random_mix(key + (i + 1) * RANDOM_STEP), which is
 * SplitMix64 seeded with the key.
 *
 * For dt_randn their top 24 bits, plus one, over 2^24 are u; their low 24 bits over 2^24 are v; and
 * the element is sqrt(-2 log u) cos(2 pi v), worked out in f32.
 *
 * For dt_rand the element is their top p bits over 2^p, where p is the precision of the dtype. That
 * needs no rounding, and so never comes to 1. dt_dropout keeps an element where an f32 dt_rand is
 * at least its probability. */
#ifndef GRAPH_RANDOM_H
#define GRAPH_RANDOM_H

#include <stdint.h>

#define RANDOM_STEP UINT64_C(0x9e3779b97f4a7c15)

static inline uint64_t random_mix(uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
    return bits ^ (bits >> 31);
}

/* `run` counts the session's earlier successful runs, `draw` the random ops earlier in the
 * graph, and `trip` is 0 outside loops, and inside them how often this run has reached the
 * OP_LOOP of the innermost one. */
static inline uint64_t random_key(uint64_t seed, uint64_t run, uint64_t draw, uint64_t trip) {
    uint64_t key = random_mix(seed + RANDOM_STEP);
    key = random_mix(key + run + RANDOM_STEP);
    key = random_mix(key + draw + RANDOM_STEP);
    return random_mix(key + trip + RANDOM_STEP);
}

#endif
