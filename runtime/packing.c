/* Greedy by size: from the largest down, each buffer goes into the lowest gap among those that are
 * alive at the same time.
 *
 * Looking at every placed buffer would take quadratic time, so they are kept in a segment tree over
 * the steps. A live range is cut into O(log steps) nodes, and a node lists the memory in use as
 * ranges, merged where they touch: ten thousand outputs that lie side by side are one range. */
#include "runtime/packing.h"

#include <stdbool.h>
#include <stdlib.h>

/* A buffer that has not found a gap in this many passes goes above all that it meets. */
enum { MAX_PASSES = 64 };

typedef struct {
    size_t begin, end;
} Range;

typedef ARRAY(Range) Ranges; /* ascending, and apart */

typedef struct {
    Ranges throughout; /* of the buffers whose live ranges have this node as a piece */
    Ranges at_times;   /* of those, and of the buffers in the nodes below */
} TreeNode;

typedef struct {
    Arena *arena;
    TreeNode *nodes; /* the root is 1, and the children of n are 2n and 2n + 1 */
    const Placement *next;
    ARRAY(Ranges *) to_avoid, to_join; /* for `next` */
} Packer;

/* The first range that ends after `offset`. */
static int first_after(const Ranges *ranges, size_t offset) {
    int low = 0, high = ranges->count;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (ranges->items[middle].end > offset)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static void add_range(Arena *arena, Ranges *ranges, Range added) {
    int first = added.begin ? first_after(ranges, added.begin - 1) : 0, end = first;
    for (; end < ranges->count && ranges->items[end].begin <= added.end; end++) {
        Range touched = ranges->items[end];
        added.begin = touched.begin < added.begin ? touched.begin : added.begin;
        added.end = touched.end > added.end ? touched.end : added.end;
    }
    int later = ranges->count - end;
    PUSH(arena, ranges, added);
    memmove(&ranges->items[first + 1], &ranges->items[end], (size_t)later * sizeof added);
    ranges->items[first] = added;
    ranges->count = first + 1 + later;
}

/* Collects the lists that `next` must avoid, and those that it must be added to. The node covers
 * the steps from `first` to `last`. */
static void find_ranges(Packer *packer, size_t number, int first, int last) {
    const Placement *next = packer->next;
    if (last < next->first_step || next->last_step < first)
        return;
    TreeNode *node = &packer->nodes[number];
    bool is_piece = next->first_step <= first && last <= next->last_step;
    Ranges *in_the_way = is_piece ? &node->at_times : &node->throughout;
    if (in_the_way->count)
        PUSH(packer->arena, &packer->to_avoid, in_the_way);
    PUSH(packer->arena, &packer->to_join, &node->at_times);
    if (is_piece) {
        PUSH(packer->arena, &packer->to_join, &node->throughout);
        return;
    }
    int middle = first + (last - first) / 2;
    find_ranges(packer, 2 * number, first, middle);
    find_ranges(packer, 2 * number + 1, middle + 1, last);
}

static size_t lowest_gap(const Packer *packer, size_t bytes) {
    size_t offset = 0;
    for (int pass = 0; pass < MAX_PASSES; pass++) {
        size_t before = offset;
        for (int i = 0; i < packer->to_avoid.count; i++) {
            const Ranges *ranges = packer->to_avoid.items[i];
            int at = first_after(ranges, offset);
            if (at < ranges->count && ranges->items[at].begin < offset + bytes)
                offset = ranges->items[at].end;
        }
        if (offset == before)
            return offset;
    }
    for (int i = 0; i < packer->to_avoid.count; i++) {
        const Ranges *ranges = packer->to_avoid.items[i];
        if (ranges->items[ranges->count - 1].end > offset)
            offset = ranges->items[ranges->count - 1].end;
    }
    return offset;
}

static int by_size(const void *left, const void *right) {
    const Placement *a = left, *b = right;
    return a->bytes != b->bytes ? (a->bytes < b->bytes) - (a->bytes > b->bytes)
                                : a->buffer - b->buffer;
}

size_t pack_buffers(Arena *scratch, Placement *placements, int count) {
    qsort(placements, (size_t)count, sizeof *placements, by_size);
    size_t steps = 1, total = 0;
    for (int i = 0; i < count; i++)
        while (steps <= (size_t)placements[i].last_step)
            steps *= 2;
    Packer packer = {scratch, NEW_ARRAY(scratch, TreeNode, 2 * steps)};
    for (Placement *next = placements; next < placements + count && next->bytes; next++) {
        packer.next = next;
        packer.to_avoid.count = packer.to_join.count = 0;
        find_ranges(&packer, 1, 0, (int)(steps - 1));
        next->offset = lowest_gap(&packer, next->bytes);
        Range taken = {next->offset, next->offset + next->bytes};
        for (int i = 0; i < packer.to_join.count; i++)
            add_range(scratch, packer.to_join.items[i], taken);
        total = taken.end > total ? taken.end : total;
    }
    return total;
}
