#include "runtime/emit.h"

#include <string.h>

#include "codegen/plan/plan.h"
#include "runtime/cuda/compiler.h"

enum { DEFAULT_ARCH = 80 };

/* What ptxas says of registers and spills goes first, as comments. */
static Status print_ptx(Text *text, const Plan *plan, Error *error) {
    CudaCompiler *compiler;
    CudaProgram program;
    int arch = plan->target.arch;
    TRY(cuda_compiler_open(text->arena, arch, cuda_versions_for(arch), &compiler, error));
    TRY(cuda_compile(compiler, text->arena, &(Cache){0}, plan->source.bytes, &program, error));
    for (const char *line = program.log; *line;) {
        size_t length = strcspn(line, "\n");
        text_format(text, "// %.*s\n", (int)length, line);
        line += length + (line[length] == '\n');
    }
    text_put(text, program.ptx);
    return DTYPEC_OK;
}

Status emit_graph(Arena *arena, const Graph *graph, EmitTarget target, int arch, Bytes *text,
                  Error *error) {
    Plan *plan;
    Target device =
        target == EMIT_C ? target_for_cpu() : target_for_cuda(arch ? arch : DEFAULT_ARCH);
    TRY(target_obey_environment(&device, error));
    TRY(plan_build(arena, graph, device, &plan, error));
    Text result = {arena};
    if (plan->decoding_source.length)
        text_put(&plan->source, plan->decoding_source.bytes);
    if (plan->lazy_source.length)
        text_put(&plan->source, plan->lazy_source.bytes);
    if (target == EMIT_PLAN)
        plan_print(&result, plan);
    else if (target == EMIT_PTX)
        TRY(print_ptx(&result, plan, error));
    else
        result = plan->source;
    *text = (Bytes){result.bytes, result.length};
    return DTYPEC_OK;
}
