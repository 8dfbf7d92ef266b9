#include "runtime/cpu/calls.h"

#include <unistd.h>

#include "base/integer.h"
#include "runtime/cpu/gemm/openblas.h"

enum { USUAL_CACHE = 512 << 10, MIN_CACHE = 256 << 10, MAX_CACHE = 2 << 20 };

Target cpu_target(Isa isa) {
    static const Feature need_avx2[] = {FEATURE_GEMM_EPILOGUE, FEATURE_CONVOLUTION,
                                        FEATURE_ATTENTION,     FEATURE_TOP_K,
                                        FEATURE_SCAN,          FEATURE_SCATTER};
    Target target = target_for_cpu();
    if (isa < ISA_AVX512_BF16)
        target_remove(&target, FEATURE_BF16_GEMM);
    for (int i = 0; isa < ISA_AVX2 && i < COUNT_OF(need_avx2); i++)
        target_remove(&target, need_avx2[i]);
    return target;
}

static int64_t second_cache_bytes(void) {
#ifdef _SC_LEVEL2_CACHE_SIZE
    long bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
    if (bytes > 0)
        return smaller(larger(bytes, MIN_CACHE), MAX_CACHE);
#endif
    return USUAL_CACHE;
}

Status cpu_calls_load(Cpu *cpu, const Plan *plan, Error *error) {
    cpu->calls = NEW(cpu->arena, struct CpuCalls);
    cpu->calls->cache_bytes = second_cache_bytes();
    for (int i = 0; i < plan->steps.count; i++) {
        const Step *step = &plan->steps.items[i];
        cpu->calls->has_states |= step->kind == STEP_SINK && step->value->node->op != OP_OUTPUT;
    }
    for (int i = 0; i < plan->calls.count; i++) {
        const Call *call = plan->calls.items[i];
        if (call->kind == CALL_GEMM && needs_blas(cpu->isa, call->operands[0].value->dtype))
            return cpu_blas_open(cpu->arena, pool_size(cpu->pool), &cpu->calls->blas, error);
    }
    return DTYPEC_OK;
}

Status cpu_call(Backend *backend, const BoundCall *bound, Error *error) {
    static CpuCall *const by_kind[CALL_KINDS] = {
        [CALL_GEMM] = cpu_gemm,
#ifdef __x86_64__ /* the rest need AVX2 */
        [CALL_CONVOLUTION] = cpu_convolution,
        [CALL_WEIGHT_GRADIENT] = cpu_weight_gradient,
        [CALL_ATTENTION] = cpu_attention,
        [CALL_TOP_K] = cpu_top_k,
        [CALL_SCAN] = cpu_scan,
        [CALL_SCATTER] = cpu_scatter,
#endif
    };
    return by_kind[bound->call->kind]((Cpu *)backend, bound, error);
}
