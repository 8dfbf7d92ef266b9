/* Scatters whole slices, such as the rows of an embedding's gradient, by gathering them.
 *
 * The targets have been sorted, so the updates of each slice of the result are one segment of
 * `order`, in the order in which they were given. A team of lanes takes a strip of one slice, adds
 * up its segment, and writes it once. Nothing is read twice, and there are no atomics.
 *
 * A segment may be long, as a padding token's is. So sum_chunks first adds up each aligned chunk of
 * 32 updates that lies within one segment; then each chunk of 32 such chunks, and so on. A segment
 * is covered by the largest chunks that fit: [30, 1060) by 2 updates, 31 chunks of 32, 1 more, and
 * 4 updates. That divides the work, and keeps the rounding error logarithmic.
 *
 * Settings: Element; WIDTH, the elements in a vector; ADDS; and if it does, Sum, WIDEN, NARROW. */

constexpr u32 DEPTH = 4, CHUNK_BITS = 5;

/* Lengths and strides count vectors. */
struct Slices {
    const u32 *targets, *order;
    const Element *source;
    i64 outer_stride, slice_stride; /* of the source */
    Sum *partials;                  /* [chunks of each level in turn, outer, length] */
    i64 outer, length;
    u32 count, levels;
    u32 lanes, strips; /* in a team, and in a slice */
};

/* What a thread takes: DEPTH vectors of a slice, `lanes` apart. */
struct Strip {
    i64 outer, first;
    u32 slice;
};

FUNCTION Strip strip_of_thread(const Slices &slices, u32 slice_count) {
    const u64 team = (u64)blockIdx.x * (THREADS / slices.lanes) + threadIdx.x / slices.lanes;
    const u64 slice = team / slices.strips;
    return {(i64)(slice / slice_count),
            (i64)(team % slices.strips * DEPTH * slices.lanes + threadIdx.x % slices.lanes),
            (u32)(slice % slice_count)};
}

/* Calls visit(step, vector) for each of the strip's vectors. */
template <typename Visit>
FUNCTION void along_strip(const Slices &slices, Strip strip, Visit visit) {
#pragma unroll
    for (u32 step = 0; step < DEPTH; step++)
        if (strip.first + step * slices.lanes < slices.length)
            visit(step, strip.first + step * slices.lanes);
}

typedef Packed<Element, WIDTH> Elements[DEPTH];
typedef Vector<Element, WIDTH> Results[DEPTH];

/* A slice that is not const does not come through the read-only cache. */
template <typename T>
FUNCTION void load_strip(const Slices &slices, Strip strip, T *slice, Elements &to) {
    along_strip(slices, strip,
                [&](u32 step, i64 vector) { to[step] = load_some<WIDTH>(slice + vector * WIDTH); });
}

FUNCTION const Element *update_at(const Slices &slices, Strip strip, u32 turn) {
    return slices.source +
           (strip.outer * slices.outer_stride + slices.order[turn] * slices.slice_stride) * WIDTH;
}

#if ADDS
typedef Sum Sums[DEPTH][WIDTH];

/* A vector's sums may take several accesses. Corresponding pieces are stored together, so that each
 * access is coalesced. */
constexpr u32 PIECE = WIDTH * sizeof(Sum) > 16 ? 16 / sizeof(Sum) : WIDTH;

/* Calls visit(sums, address) for each piece of a chunk's partial sums. */
template <typename Visit>
FUNCTION void along_partials(const Slices &slices, Strip strip, u32 level, u32 chunk, Sums &sums,
                             Visit visit) {
    for (u32 lower = 1; lower < level; lower++)
        chunk += slices.count >> (lower * CHUNK_BITS);
    Sum *partials = slices.partials + (chunk * slices.outer + strip.outer) * slices.length * WIDTH;
    along_strip(slices, strip, [&](u32 step, i64 vector) {
#pragma unroll
        for (u32 i = 0; i < WIDTH; i += PIECE)
            visit(sums[step] + i, partials + i * slices.length + vector * PIECE);
    });
}

/* Adds the updates in [begin, end), which share a target, by chunks of up to `levels`. */
FUNCTION void add_segment(const Slices &slices, Strip strip, u32 begin, u32 end, u32 levels,
                          Sums &sums) {
    while (begin < end) {
        const u32 fitting_bits = smaller<u32>(__ffs(begin) - 1, 31 - __clz(end - begin));
        const u32 level = smaller(fitting_bits / CHUNK_BITS, levels);
        if (level) {
            along_partials(slices, strip, level, begin >> (level * CHUNK_BITS), sums,
                           [](Sum *own, const Sum *address) {
                               const Packed<Sum, PIECE> piece = load_some<PIECE>(address);
#pragma unroll
                               for (u32 i = 0; i < PIECE; i++)
                                   own[i] += piece[i];
                           });
        } else {
            Elements update = {};
            load_strip(slices, strip, update_at(slices, strip, begin), update);
#pragma unroll
            for (u32 i = 0; i < DEPTH * WIDTH; i++)
                sums[i / WIDTH][i % WIDTH] += WIDEN(update[i / WIDTH][i % WIDTH]);
        }
        begin += 1u << (level * CHUNK_BITS);
    }
}

KERNEL sum_chunks(Slices slices, u32 level) {
    const Strip strip = strip_of_thread(slices, slices.count >> (level * CHUNK_BITS));
    const u32 size = 1u << (level * CHUNK_BITS), begin = strip.slice * size;
    if (strip.outer >= slices.outer || slices.targets[begin] != slices.targets[begin + size - 1])
        return;
    Sums sums;
#pragma unroll
    for (u32 i = 0; i < DEPTH * WIDTH; i++)
        sums[i / WIDTH][i % WIDTH] = -(Sum)0;
    add_segment(slices, strip, begin, begin + size, level - 1, sums);
    along_partials(slices, strip, level, strip.slice, sums, [](const Sum *own, Sum *address) {
        Vector<Sum, PIECE> piece;
        memcpy(&piece, own, sizeof piece);
        store_some(address, piece);
    });
}

/* `old` is the strip of x, and [begin, end) its updates. */
FUNCTION void apply(const Slices &slices, Strip strip, u32 begin, u32 end, Elements &old,
                    Results &results) {
    Sums sums;
#pragma unroll
    for (u32 i = 0; i < DEPTH * WIDTH; i++)
        sums[i / WIDTH][i % WIDTH] = WIDEN(old[i / WIDTH][i % WIDTH]);
    add_segment(slices, strip, begin, end, slices.levels, sums);
#pragma unroll
    for (u32 i = 0; i < DEPTH * WIDTH; i++)
        results[i / WIDTH].at[i % WIDTH] = NARROW(sums[i / WIDTH][i % WIDTH]);
}
#else
FUNCTION void apply(const Slices &slices, Strip strip, u32 begin, u32 end, Elements &old,
                    Results &results) {
    if (begin < end)
        load_strip(slices, strip, update_at(slices, strip, end - 1), old);
#pragma unroll
    for (u32 step = 0; step < DEPTH; step++)
        memcpy(&results[step], &old[step], sizeof results[step]);
}
#endif

/* `x` is NULL for zeros, and may be the result. */
KERNEL write_slices(Slices slices, const u32 *starts, Element *x, Element *result, u32 extent,
                    const Fault *fault) {
    const Strip strip = strip_of_thread(slices, extent);
    if (strip.outer >= slices.outer || (fault && fault->site))
        return;
    const u32 begin = starts[strip.slice], end = starts[strip.slice + 1];
    if (x == result && begin == end)
        return;
    const i64 first = (strip.outer * extent + strip.slice) * slices.length;
    Elements old = {};
    if (x && (ADDS || begin == end))
        load_strip(slices, strip, x + first * WIDTH, old);
    Results results;
    apply(slices, strip, begin, end, old, results);
    along_strip(slices, strip, [&](u32 step, i64 vector) {
        store_some(result + (first + vector) * WIDTH, results[step]);
    });
}
