/* On the CPU, the runtime calls the function for each part of each member, so it is the ordinary
 * one for a very long row. On CUDA, each block looks its member up in the table, and takes one
 * chunk of it: whole vectors, and then any elements that are left at the tensor's end. */
#include "codegen/emit/multi_tensor.h"

#include "base/integer.h"
#include "codegen/emit/cuda_emitter.h"

enum { MAX_TENSORS = 32 }; /* that one member uses, so that a table holds several members */

static bool is_flat_access(const Kernel *kernel, const Instruction *access) {
    bool is_number = access->kind == INSTRUCTION_LOAD && !access->index->count &&
                     size_is(access->index->offset, 0);
    return is_number || access->index == kernel->column;
}

bool kernel_is_flat(const Kernel *kernel) {
    int tensors = 0;
    for (int id = 0; id < kernel->instructions.count; id++) {
        const Instruction *instruction = kernel->instructions.items[id];
        switch (instruction->kind) {
        case INSTRUCTION_LOAD:
        case INSTRUCTION_STORE:
            if (!is_flat_access(kernel, instruction) || ++tensors > MAX_TENSORS)
                return false;
            break;
        case INSTRUCTION_LITERAL:
        case INSTRUCTION_NO_FAULT:
        case INSTRUCTION_MAP:
        case INSTRUCTION_FMA:
        case INSTRUCTION_CAST:
        case INSTRUCTION_BITCAST: break;
        default: return false;
        }
    }
    return kernel->columns == kernel->group->count && size_is(kernel->rows, 1);
}

static KernelVariant emit_for_cpu(const Kernel *kernel) {
    Kernel longest = *kernel;
    if (!size_is(kernel->columns, 1))
        longest.columns = size_constant(kernel->indices->sizes, INT64_C(1) << 48);
    return emit_c(&longest);
}

/* ---- CUDA --------------------------------------------------------------------------------- */

/* The widest of the tensors moves 16 bytes at a time. */
static int vector_width(const Kernel *kernel) {
    int64_t widest = 1;
    for (int id = 0; id < kernel->instructions.count; id++)
        if (kernel_is_sequential(kernel, kernel->instructions.items[id]))
            widest = larger(widest, dtype_bytes(kernel->instructions.items[id]->dtype));
    return (int)(VECTOR_BYTES / widest);
}

static void emit_chunk(Emitter *emitter, const Pass *pass) {
    Printer *printer = &emitter->printer;
    int width = emitter->schedule->width;
    print_line(printer, "const Index whole = end & -%d;", width);
    print_line(printer, "#pragma unroll 1");
    print_line(printer,
               "for (Index first = start + threadIdx.x * %d; first < whole; first += %d) {", width,
               BLOCK_THREADS * width);
    emit_vector(emitter, pass, "0");
    print_line(printer, "}");
    print_line(printer, "if (const Index column = whole + threadIdx.x; column < end) {");
    emit_element(emitter, pass, "0");
    print_line(printer, "}");
}

/* The table's row as a struct, the work on one member, and the kernel that finds the member. */
static const char *wrap(Printer *printer, bool is_scalar) {
    Text text = {printer->text.arena};
    text_format(&text, "struct " NAME_MARK "_row {\n    %s;\n    i64 count, first_block;\n};\n\n",
                print_parameters(printer, "i64", ";\n    "));
    text_format(&text,
                "FUNCTION void " NAME_MARK "_part(i64 start, i64 end,\n        %s) {\n"
                "    typedef i64 Index;\n%s}\n\n",
                print_parameters(printer, "i64", ",\n        "), printer->text.bytes);
    text_format(&text,
                "extern \"C\" __global__ void __launch_bounds__(%d) " NAME_MARK "(\n"
                "        const TensorTable<" NAME_MARK "_row> table) {\n",
                BLOCK_THREADS);
    text_put(&text, is_scalar
                        ? "    if (threadIdx.x >= table.rows) return;\n"
                          "    const auto &row = table.at[threadIdx.x];\n"
                          "    " NAME_MARK "_part(0, 1"
                        : "    const auto &row = table.at[row_of_block(table)];\n"
                          "    const i64 start = (blockIdx.x - row.first_block) * table.chunk;\n"
                          "    " NAME_MARK "_part(start, min(start + table.chunk, row.count)");
    for (int i = 0; i < printer->arguments.count; i++)
        text_format(&text, ", row.%s", printer->arguments.items[i].name);
    text_put(&text, ");\n}\n");
    return text.bytes;
}

static KernelVariant emit_for_cuda(const Kernel *kernel) {
    bool is_scalar = size_is(kernel->columns, 1);
    int width = is_scalar ? 1 : vector_width(kernel);
    Schedule schedule = {LAYOUT_VECTORS, width, kernel->rows, kernel->columns,
                         lanes_find((Lanes){kernel, width, kernel->column})};
    Emitter emitter = emitter_new(&schedule);
    const Pass *pass = kernel_passes(kernel, false).passes.items;
    emit_instructions(&emitter, &pass->preheader);
    if (!is_scalar)
        emit_chunk(&emitter, pass);

    KernelVariant variant = {wrap(&emitter.printer, is_scalar), .schedule = schedule};
    variant.arguments = emitter.printer.arguments;
    variant.schedule.width = is_scalar ? 0 : width;
    return variant;
}

KernelVariant emit_multi_tensor(const Kernel *kernel, Target target) {
    return target.cuda ? emit_for_cuda(kernel) : emit_for_cpu(kernel);
}
