/* Packs a GEMM's operands into the form that its micro-kernel reads. */
#ifndef RUNTIME_CPU_MICRO_PACK_H
#define RUNTIME_CPU_MICRO_PACK_H

#include "runtime/cpu/micro/vector.h"

/* The columns of the panel that starts where `rest` are left. */
SPECIALIZED int64_t panel_width(int64_t rest) {
    return smaller(divide_up(rest, LANES) * LANES, PANEL_COLUMNS);
}

/* A vector of words from a line that lies across k. For pairs, the line `to_odd` bytes on has the
 * upper halves. If there is no such line, `to_odd` is 0 and the upper halves are zeros. */
SPECIALIZED Vector load_across(const char *line, int64_t to_odd, int64_t count, DType dtype,
                               bool as_pairs) {
    Vector x = load_widened(line, count, dtype);
    if (!as_pairs)
        return x;
    Vector odd = to_odd ? load_widened(line + to_odd, count, dtype) : (Vector){0};
    return (Vector)((Words)x >> 16 | (Words)odd);
}

/* b[k, n]: its rows are copied, and two make a row of pairs. */
SPECIALIZED void pack_rows(float *panels, const MatrixOperand *b, int64_t depth, int64_t columns,
                           DType dtype, bool as_pairs) {
    int64_t bytes = dtype == DT_F32 ? 4 : 2, stride = b->leading * bytes, per_word = 1 + as_pairs;
    int64_t words = divide_up(depth, per_word);
    for (int64_t word = 0; word < words; word++) {
        const char *row = b->address + word * per_word * stride;
        int64_t to_odd = 2 * word + 1 < depth ? stride : 0;
        for (int64_t first = 0; first < columns; first += PANEL_COLUMNS) {
            int64_t width = panel_width(columns - first);
            for (int64_t i = 0, column = first; i < width; i += LANES, column += LANES)
                store(panels + first * words + word * width + i,
                      load_across(row + column * bytes, to_odd, columns - column, dtype, as_pairs));
        }
    }
}

/* Transposes four words of LANES lines, which lie `stride` bytes apart. The loads do the part that
 * crosses 128 bits: vector i gets lines i, i + 4, and so on. */
SPECIALIZED void transpose_words(Vector words[4], const char *lines, int64_t stride) {
    Vector quartets[4];
    UNROLLED (i, 4)
        quartets[i] = load_quartets(lines + i * stride, 4 * stride);
    Vector low[] = {INTRINSIC(unpacklo_ps)(quartets[0], quartets[1]),
                    INTRINSIC(unpacklo_ps)(quartets[2], quartets[3])};
    Vector high[] = {INTRINSIC(unpackhi_ps)(quartets[0], quartets[1]),
                     INTRINSIC(unpackhi_ps)(quartets[2], quartets[3])};
    words[0] = INTRINSIC(shuffle_ps)(low[0], low[1], 0x44);
    words[1] = INTRINSIC(shuffle_ps)(low[0], low[1], 0xee);
    words[2] = INTRINSIC(shuffle_ps)(high[0], high[1], 0x44);
    words[3] = INTRINSIC(shuffle_ps)(high[0], high[1], 0xee);
}

enum { STAGED_WORDS = 64 };

/* Up to STAGED_WORDS words of LANES lines, widened and padded with zeros. Read a line at a time,
 * they do not evict each other even where the lines lie a power of two apart. */
typedef float Stage[LANES][STAGED_WORDS];

SPECIALIZED void stage_lines(Stage stage, const char *from, int64_t stride, int64_t lines,
                             int64_t depth, DType dtype, bool as_pairs) {
    int64_t per_word = 1 + as_pairs, bytes = dtype == DT_F32 ? 4 : 2;
    for (int64_t line = 0; line < LANES; line++) {
        if (line < lines && depth >= STAGED_WORDS * per_word) {
            for (int64_t i = 0; i < STAGED_WORDS; i += LANES)
                store(&stage[line][i], load_widened(from + line * stride + i * per_word * bytes,
                                                    LANES, as_pairs ? DT_F32 : dtype));
            continue;
        }
        for (int64_t i = 0; i < STAGED_WORDS; i += LANES)
            store(&stage[line][i], (Vector){0});
        if (line < lines && as_pairs)
            memcpy(stage[line], from + line * stride, (size_t)(depth * bytes));
        else if (line < lines)
            for (int64_t i = 0; i < depth; i += LANES)
                store(&stage[line][i],
                      load_widened(from + line * stride + i * bytes, depth - i, dtype));
    }
}

/* b[n, k], as a linear layer has it: the words lie along memory, and are transposed. */
SPECIALIZED void pack_columns(float *panels, const MatrixOperand *b, int64_t depth, int64_t columns,
                              DType dtype, bool as_pairs) {
    int64_t bytes = dtype == DT_F32 ? 4 : 2, stride = b->leading * bytes, per_word = 1 + as_pairs;
    int64_t words = divide_up(depth, per_word);
    _Alignas(Vector) Stage stage;
    for (int64_t column = 0; column < columns; column += LANES) {
        int64_t first = column / PANEL_COLUMNS * PANEL_COLUMNS;
        int64_t width = panel_width(columns - first);
        float *to = panels + first * words + column - first;
        for (int64_t done = 0; done < words; done += STAGED_WORDS) {
            stage_lines(stage, b->address + column * stride + done * per_word * bytes, stride,
                        columns - column, depth - done * per_word, dtype, as_pairs);
            int64_t count = smaller(words - done, STAGED_WORDS);
            for (int64_t word = 0; word < count; word += 4) {
                Vector transposed[4];
                transpose_words(transposed, (const char *)&stage[0][word], sizeof *stage);
                UNROLLED (i, 4)
                    if (word + i < count)
                        store(to + (done + word + i) * width, transposed[i]);
            }
        }
    }
}

SPECIALIZED void pack_as(float *panels, const MatrixOperand *b, int64_t depth, int64_t columns,
                         DType dtype, bool as_pairs) {
    if (b->transposed)
        pack_columns(panels, b, depth, columns, dtype, as_pairs);
    else
        pack_rows(panels, b, depth, columns, dtype, as_pairs);
}

static void pack(float *panels, const MatrixOperand *b, int64_t depth, int64_t columns,
                 bool as_pairs) {
    if (as_pairs)
        pack_as(panels, b, depth, columns, DT_BF16, true);
    else if (b->dtype == DT_BF16)
        pack_as(panels, b, depth, columns, DT_BF16, false);
    else if (b->dtype == DT_F16)
        pack_as(panels, b, depth, columns, DT_F16, false);
    else
        pack_as(panels, b, depth, columns, DT_F32, false);
}

/* LANES words of LANES rows at a time go through a square on the stack. */
SPECIALIZED void transpose_as(float *to, const MatrixOperand *a, int64_t rows, int64_t depth,
                              DType dtype, bool as_pairs) {
    int64_t bytes = dtype == DT_F32 ? 4 : 2, stride = a->leading * bytes, per_word = 1 + as_pairs;
    int64_t words = divide_up(depth, per_word);
    Vector square[LANES] = {0};
    for (int64_t word = 0; word < words; word += LANES) {
        for (int64_t row = 0; row < rows; row += LANES) {
            for (int64_t i = 0; i < smaller(words - word, LANES); i++)
                square[i] = load_across(a->address + (word + i) * per_word * stride + row * bytes,
                                        2 * (word + i) + 1 < depth ? stride : 0, rows - row, dtype,
                                        as_pairs);
            for (int64_t first = row; first < smaller(rows, row + LANES); first += 4) {
                Vector transposed[4];
                transpose_words(transposed, (const char *)square + (first - row) * WORD_BYTES,
                                sizeof *square);
                UNROLLED (i, 4)
                    if (first + i < rows)
                        store_some(to + (first + i) * words + word, transposed[i], words - word);
            }
        }
    }
}

static void transpose_left(float *to, const MatrixOperand *a, int64_t rows, int64_t depth) {
    if (a->dtype == DT_BF16)
        transpose_as(to, a, rows, depth, DT_BF16, true);
    else
        transpose_as(to, a, rows, depth, DT_F32, false);
}

static void pad_runs(const char **left, int64_t runs, int64_t length, char *copies) {
    int64_t whole = length / ((int64_t)2 * LANES) * (int64_t)sizeof(Vector),
            rest = length % ((int64_t)2 * LANES);
    for (int64_t run = 0; run < runs; run++, copies += 2 * (length + 1)) {
        const char *from = left[run * MICRO_ROWS];
        for (int64_t done = 0; done < whole; done += (int64_t)sizeof(Vector))
            store((float *)(copies + done), load((const float *)(from + done)));
        store((float *)(copies + whole), load_pairs(from + whole, rest));
        left[run * MICRO_ROWS] = copies;
    }
}

#endif
