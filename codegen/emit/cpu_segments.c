#include "codegen/emit/cpu_segments.h"

#include <stdlib.h>

/* The last two arguments of cut(): the distance to the boundary, and how much of it each column
 * covers. A decreasing index is mirrored. */
static const char *boundary_text(Printer *printer, const Segments *segments,
                                 const Instruction *instruction) {
    Arena *arena = printer->text.arena;
    if (instruction->kind == INSTRUCTION_MAP) {
        int moving = segments_is_invariant(segments, instruction->operands[0]);
        long long slope = constant_slope(segments_slope(segments, instruction->operands[moving]));
        const char *mirror = slope < 0 ? "~" : "";
        const char *a = instruction_text(printer, instruction->operands[moving]);
        return arena_format(arena, "until_order_changes(%s%s, %s%s), %lld", mirror, a, mirror,
                            instruction_text(printer, instruction->operands[!moving]),
                            llabs(slope));
    }
    long long slope = constant_slope(segments_index_slope(segments, instruction->index));
    const char *index = index_text(printer, instruction->index);
    if (instruction->kind == INSTRUCTION_DIGIT)
        return arena_format(arena, "until_carry(%s, %s), %lld", index,
                            extent_text(printer, digit_period(instruction->atom)), slope);
    const char *extent = extent_text(printer, instruction->extent);
    if (slope < 0)
        index = arena_format(arena, "%s - 1 - (%s)", extent, index);
    return arena_format(arena, "until_edge(%s, %s), %lld", index, extent, llabs(slope));
}

static const char *pointer_name(Printer *printer, const Instruction *instruction) {
    return instruction_is_literal(instruction, 0)
               ? "ZEROS"
               : arena_format(printer->text.arena, "%s_from",
                              instruction_text(printer, instruction));
}

static void print_pointer(Printer *printer, const Instruction *instruction) {
    bool is_load = instruction->kind == INSTRUCTION_LOAD;
    const char *test =
        instruction_text(printer, is_load ? instruction->guard : instruction->operands[0]);
    const char *a = is_load ? address_text(printer, instruction, "first")
                            : pointer_name(printer, instruction->operands[1]);
    const char *b = is_load ? "ZEROS" : pointer_name(printer, instruction->operands[2]);
    print_line(printer, "const %s *%s = %s ? %s : %s;", type_text(instruction->dtype),
               pointer_name(printer, instruction), test, a, b);
}

void print_segment_head(Printer *printer, const Segments *segments) {
    for (int i = 0; i < segments->head.count; i++) {
        const Instruction *instruction = segments->head.items[i];
        if (segments->pointer_strides[instruction->id]) {
            print_pointer(printer, instruction);
            continue;
        }
        printer->column = "first";
        print_instruction(printer, instruction);
        if (segments_has_boundary(segments, instruction))
            print_line(printer, "end = cut(first, end, %s);",
                       boundary_text(printer, segments, instruction));
        printer->column = "column";
        if (instruction->kind == INSTRUCTION_DIGIT && !segments_is_invariant(segments, instruction))
            print_line(printer, "const Index %s_first = %s;",
                       instruction_text(printer, instruction),
                       instruction_text(printer, instruction));
    }
}

static const char *distance_text(Printer *printer, const Size *stride) {
    return size_is(stride, 1) ? "column - first"
                              : arena_format(printer->text.arena, "(column - first) * %s",
                                             extent_text(printer, stride));
}

void print_in_segment(Printer *printer, const Segments *segments, const Instruction *instruction) {
    if (!segments_from_head(segments, instruction)) {
        print_instruction(printer, instruction);
        return;
    }
    const char *name = instruction_text(printer, instruction);
    if (instruction->kind == INSTRUCTION_DIGIT)
        print_line(printer, "Index %s = %s_first + %s;", name, name,
                   distance_text(printer, segments->slopes[instruction->id]));
    else
        print_line(printer, "%s %s = %s_from[%s];", type_text(instruction->dtype), name, name,
                   distance_text(printer, segments->pointer_strides[instruction->id]));
}
