#include "tests/rules/graphs.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

/* "mul %0 i32[] = f32" */
static RecordedStep parse_step(char *text, const RecordedStep *earlier, int earlier_count) {
    RecordedStep step = {.cell.label = strtok_r(NULL, " ", &text)};
    Cell *cell = &step.cell;
    for (char *word; (word = strtok_r(NULL, " ", &text)) && strcmp(word, "=") != 0;) {
        long source = word[0] == '%' ? strtol(word + 1, NULL, 10) : NEW_OPERAND;
        if (cell->count == MAX_OPERANDS || source >= earlier_count)
            cr_assert_fail("%s has a bad operand, %s", cell->label, word);
        step.sources[cell->count] = (int)source;
        cell->operands[cell->count++] =
            source >= 0 ? kind_of(earlier[source].result) : kind_parse(word);
    }
    const char *result = strtok_r(NULL, " ", &text);
    if (!result)
        cr_assert_fail("a step has no result");
    else if (strcmp(result, "refused") != 0)
        step.result = kind_type(kind_parse(result));
    cell->result = letter_of(step.result.dtype, step.result.weak);
    return step;
}

const RecordedGraph *graphs_read(Arena *arena, const char *file) {
    RecordedGraph *graphs = NEW_ARRAY(arena, RecordedGraph, GRAPHS);
    int count = 0;
    char *text = recording_read(arena, file);
    for (char *line; (line = strtok_r(NULL, "\n", &text));) {
        if (line[0] == '#')
            continue;
        cr_assert_lt(count, GRAPHS, "%s has too many graphs", file);
        RecordedStep *steps = graphs[count++].steps;
        int done = 0;
        for (; line && done < STEPS; done++)
            steps[done] = parse_step(strsep(&line, ";"), steps, done);
        cr_assert(done == STEPS && !line, "graph %d does not have %d steps", count, STEPS);
    }
    cr_assert_eq(count, GRAPHS, "%s has %d graphs", file, count);
    return graphs;
}
