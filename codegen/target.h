/* The device that code is generated for. It is plain data, because `dtypec emit` has no device to
 * query. */
#ifndef CODEGEN_TARGET_H
#define CODEGEN_TARGET_H

#include <stdbool.h>

#include "base/error.h"

/* Optional fast paths. Without one, lowering falls back on generated kernels and plain GEMMs. The
 * columns are the feature, its name in DTYPEC_DISABLE, whether the CPU has it, and the oldest GPU
 * architecture that has it. */
enum { NO_GPU = 1 << 30 };
// clang-format off
#define FEATURES(X) \
    X(BF16_GEMM,        "bf16-gemm",        true,  80) /* both matrices may be bf16 */ \
    X(GEMM_EPILOGUE,    "gemm-epilogue",    true,  1)  /* a GEMM adds the bias and rounds */ \
    X(JOINED_WEIGHTS,   "joined-weights",   false, 1)  /* q, k and v become one GEMM */ \
    X(CONVOLUTION,      "convolution",      true,  1)  \
    X(PLANAR,           "planar",           true,  NO_GPU) /* and it may stay channels-first */ \
    X(ATTENTION,        "attention",        true,  80) \
    X(TOP_K,            "top-k",            true,  1)  \
    X(SCAN,             "scan",             true,  1)  \
    X(SCATTER,          "scatter",          true,  1)  \
    X(EPILOGUE_KERNELS, "followers",        true,  NO_GPU) /* a kernel runs on a call's tiles */ \
    X(DECODING,         "decoding",         false, 80) /* GEMMs of a few rows are generated */ \
    X(DEPENDENT_LAUNCH, "dependent-launch", false, 90) /* a kernel starts under the one before */
// clang-format on

/* A CUDA thread loads at most one vector at a time, and the GPU fetches memory in sectors.
 * SECTOR_ELEMENTS elements of any dtype of 16 bits or more fill whole sectors. */
enum { VECTOR_BYTES = 16, SECTOR_ELEMENTS = 16 };

#define FEATURE_ENUMERATOR(feature, ...) FEATURE_##feature,
typedef enum { FEATURES(FEATURE_ENUMERATOR) FEATURE_COUNT } Feature;

typedef struct {
    bool cuda;
    int arch;          /* on CUDA: 90 for sm_90 */
    unsigned features; /* a bit for each */
} Target;

/* Each has every feature that such a device can have. A back end removes those that its own device
 * lacks. */
Target target_for_cpu(void);
Target target_for_cuda(int arch);

static inline bool target_has(Target target, Feature feature) {
    return target.features >> feature & 1;
}

static inline void target_remove(Target *target, Feature feature) {
    target->features &= ~(1U << feature);
}

/* Removes the features that DTYPEC_DISABLE lists, separated by commas, or "all". */
Status target_obey_environment(Target *target, Error *error);

const char *feature_name(Feature feature);

#endif
