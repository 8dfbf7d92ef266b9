/* What the top-k kernels compare. An element's key is an unsigned integer that sorts as the element
 * does: all NaNs share the highest key, and the two zeros share one. An entry is a key followed by
 * the complement of the element's index. So no two entries of a row are equal, ties go to the lower
 * index, and the result does not depend on the order in which threads find them.
 *
 * Settings: BYTES and Bits, an element's size and unsigned type; Key, which has at least 32 bits;
 * IS_FLOAT; IS_SIGNED; and LARGEST, the bits of the largest float that is not a NaN. */

constexpr Key SIGN = (Key)1 << (8 * BYTES - 1), HIGHEST_KEY = SIGN + (SIGN - 1);

FUNCTION Key key_of(Bits bits) {
    if (!IS_FLOAT)
        return IS_SIGNED ? bits ^ SIGN : bits;
    const Key magnitude = bits & (SIGN - 1);
    return magnitude > LARGEST ? HIGHEST_KEY : bits & SIGN ? SIGN - magnitude : SIGN + magnitude;
}

/* An entry of all zeros is below any element's, and serves as padding. */
struct alignas(2 * sizeof(Key)) Entry {
    Key earliness, key;
};

FUNCTION Entry entry_of(Key key, u32 place) {
    return {~place, key};
}

FUNCTION u32 place_of(Entry entry) {
    return ~(u32)entry.earliness;
}

FUNCTION bool operator>(Entry a, Entry b) {
    if (sizeof(Key) == 4)
        return ((u64)a.key << 32 | a.earliness) > ((u64)b.key << 32 | b.earliness);
    return a.key > b.key || (a.key == b.key && a.earliness > b.earliness);
}

/* A key that no float has gives a NaN. */
FUNCTION Bits bits_of_key(Key key) {
    if (!IS_FLOAT)
        return IS_SIGNED ? key ^ SIGN : key;
    return key >= SIGN ? key - SIGN : smaller(SIGN - key, SIGN - 1) | SIGN;
}

/* The element is read again only if its key does not say which NaN or zero it is. */
FUNCTION Bits element_of(Entry entry, const Bits *row) {
    const bool is_shared = IS_FLOAT && (entry.key == HIGHEST_KEY || entry.key == SIGN);
    return is_shared ? row[place_of(entry)] : bits_of_key(entry.key);
}

/* So many entries take 16 KB of shared memory. */
constexpr u32 TILE = 16384 / sizeof(Entry);

/* The block sorts each run of `width` entries, a power of two, largest first. This is the bitonic
 * network in which every comparison points the same way. It ends with a barrier. */
FUNCTION void sort_runs(Entry *entries, u32 count, u32 width) {
    for (u32 size = 2; size <= width; size *= 2) {
        for (u32 distance = size / 2; distance; distance /= 2) {
            __syncthreads();
            for (u32 pair = threadIdx.x; pair < count / 2; pair += THREADS) {
                const u32 low = 2 * pair - (pair & (distance - 1));
                const u32 high = distance == size / 2 ? low ^ (size - 1) : low + distance;
                const Entry a = entries[low], b = entries[high];
                if (b > a) {
                    entries[low] = b;
                    entries[high] = a;
                }
            }
        }
    }
    __syncthreads();
}
