#include "codegen/emit/cpu_transpose.h"

static void print_staging(Printer *printer, const Transposition *tiles, const Instruction *load,
                          const char *top, const char *height) {
    const Kernel *kernel = printer->kernel;
    const char *name = instruction_text(printer, load);
    print_line(printer, "_Alignas(64) %s %s_tile[%d][%d];", type_text(load->dtype), name,
               tiles->height, tiles->width);
    print_line(printer, "{");
    print_line(printer, "const Index row = %s;", top);
    for (int i = 0; i < load->inputs.count; i++)
        print_instruction(printer, load->inputs.items[i]);
    const char *address = address_text(printer, load, "left");
    const Size *stride = index_stride(kernel->indices, load->index, kernel->column);
    print_line(printer, "transpose_%d(%s_tile, %d, %s, %s, %s, right - left);",
               8 * dtype_bytes(load->dtype), name, tiles->width, address,
               extent_text(printer, stride), height);
    print_line(printer, "}");
}

int open_transposition(Printer *printer, const Transposition *tiles, const char *first,
                       const char *end) {
    const Kernel *kernel = printer->kernel;
    bool is_spaced = !size_is(tiles->spacing, 1);
    const char *spacing = extent_text(printer, tiles->spacing);
    const Size *span = size_multiply(kernel->indices->sizes, tiles->spacing,
                                     size_constant(kernel->indices->sizes, tiles->height));
    print_line(printer,
               "for (Index top = tile.first_row, bottom; top < tile.end_row; top = bottom) {");
    print_line(printer, "bottom = smaller(top + %s, tile.end_row);", extent_text(printer, span));
    for (int i = 0; i < tiles->loads.count; i++) {
        const Size *cycle = transposition_cycle(kernel, tiles->loads.items[i]);
        if (cycle)
            print_line(printer, "bottom = cut(top, bottom, until_carry(top, %s), 1);",
                       extent_text(printer, cycle));
    }
    const char *top = is_spaced ? "start" : "top", *height = "bottom - top";
    if (is_spaced) {
        print_line(printer, "for (Index start = top; start < smaller(top + %s, bottom); start++) {",
                   spacing);
        height = arena_format(printer->text.arena, "(bottom - start - 1) / %s + 1", spacing);
    }
    print_line(printer, "for (Index left = %s; left < %s; left += %d) {", first, end, tiles->width);
    print_line(printer, "const Index right = smaller(left + %d, %s);", tiles->width, end);
    for (int i = 0; i < tiles->loads.count; i++)
        print_staging(printer, tiles, tiles->loads.items[i], top, height);
    print_line(printer, "for (Index row = %s, line = 0; row < bottom; row += %s, line++) {", top,
               spacing);
    return 3 + is_spaced;
}
