/* Arenas, and what is built on them. */
#include <criterion/criterion.h>
#include <stdalign.h>

#include "base/hash.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/text.h"
#include "tests/support/harness.h"
#include "tests/support/random.h"

Test(arena, gives_zeroed_aligned_memory_that_never_overlaps) {
    enum { COUNT = 400 };
    Random random = {1};
    Bytes pieces[COUNT];
    for (int i = 0; i < COUNT; i++) {
        size_t length = (size_t)random_between(&random, 0, i % 10 ? 100 : 20000);
        char *bytes = arena_allocate(test_arena(), length, 1);
        cr_assert_eq((uintptr_t)bytes % alignof(max_align_t), 0);
        cr_assert(!length || (!bytes[0] && !memcmp(bytes, bytes + 1, length - 1)));
        pieces[i] = (Bytes){memset(bytes, i % 100 + 1, length), length};
    }
    for (int i = 0; i < COUNT; i++) {
        Bytes piece = pieces[i];
        cr_assert(!piece.length ||
                  (piece.bytes[0] == i % 100 + 1 && piece.bytes[piece.length - 1] == i % 100 + 1));
    }
}

static char releases[8];

static void note_release(void *letter) {
    releases[strlen(releases)] = *(const char *)letter;
}

Test(arena, runs_each_cleanup_once_and_newest_first) {
    Arena arena = {0};
    arena_defer(&arena, note_release, "a");
    Arena *early = arena_child(&arena);
    arena_defer(early, note_release, "b");
    arena_defer(arena_child(&arena), note_release, "c");
    arena_defer(&arena, note_release, "d");
    arena_free(early);
    arena_free(&arena);
    cr_expect_str_eq(releases, "bdca");
    cr_expect_eq(arena.total_bytes, 0);

    cr_expect_str_eq(arena_format(&arena, "%s %d", "usable", 2), "usable 2");
    arena_free(&arena);
    cr_expect_str_eq(releases, "bdca");
}

static Status defer_without_memory(void *arena, Error *error) {
    (void)error;
    (void)memory_fail_after(1);
    arena_defer(arena, note_release, "a");
    return DTYPEC_OK;
}

Test(arena, releases_a_resource_that_it_cannot_take) {
    Arena arena = {0};
    cr_expect_eq(guard(defer_without_memory, &arena, NULL), DTYPEC_OUT_OF_MEMORY);
    arena_free(&arena);
    cr_expect_str_eq(releases, "a");
}

static Status allocate_pairs(void *count, Error *error) {
    (void)error;
    (void)arena_allocate(test_arena(), *(size_t *)count, 2);
    return DTYPEC_OK;
}

Test(arena, bails_on_a_size_that_overflows) {
    cr_expect_eq(guard(allocate_pairs, &(size_t){SIZE_MAX / 2 + 2}, NULL), DTYPEC_OUT_OF_MEMORY);
    cr_expect_eq(guard(allocate_pairs, &(size_t){SIZE_MAX / 2}, NULL), DTYPEC_OUT_OF_MEMORY);
}

Test(array, keeps_its_items_as_it_grows) {
    ARRAY(int) squares = {0};
    for (int i = 0; i < 1000; i++)
        PUSH(test_arena(), &squares, i * i);
    cr_assert_eq(squares.count, 1000);
    for (int i = 0; i < 1000; i++)
        cr_assert_eq(squares.items[i], i * i);
}

Test(text, grows_and_stays_a_string) {
    Text text = {test_arena()};
    cr_expect_str_eq(text_string(&text), "");
    for (int i = 0; i < 300; i++) {
        text_format(&text, "%03d", i);
        text_put(&text, ",");
        cr_assert_eq(strlen(text_string(&text)), text.length);
    }
    cr_expect_str_eq(text.bytes + 1192, "298,299,");
    text_append(&text, "a\0b", 3);
    cr_expect_eq(text.length, 1203);
    cr_expect_arr_eq(text.bytes + 1200, "a\0b", 4);
}

Test(map, agrees_with_a_plain_array) {
    enum { KEYS = 500 };
    static char values[KEYS];
    char *expected[KEYS] = {0};
    Map map = {test_arena()};
    Random random = {2};
    for (int i = 0; i < 5000; i++) {
        int64_t key = random_between(&random, 0, KEYS - 1);
        cr_assert_eq(map_get(&map, &key, sizeof key), expected[key]);
        expected[key] = &values[random_between(&random, 0, KEYS - 1)];
        map_put(&map, &key, sizeof key, expected[key]);
    }
}

Test(map, copies_keys_and_tells_prefixes_apart) {
    Map map = {test_arena()};
    char key[] = "ab";
    map_put_string(&map, key, "long");
    map_put(&map, key, 1, "short");
    map_put(&map, key, 0, "empty");
    key[0] = 'z';
    cr_expect_str_eq(map_get_string(&map, "ab"), "long");
    cr_expect_str_eq(map_get_string(&map, "a"), "short");
    cr_expect_str_eq(map_get_string(&map, ""), "empty");
    cr_expect_null(map_get_string(&map, key));
}

/* xxHash's published values. Files on disk depend on them. */
Test(hash, is_xxh3) {
    cr_expect_eq(hash_bytes("", 0), UINT64_C(0x2d06800538d394c2));
    Digest digest = hash_digest("", 0);
    cr_expect_str_eq(digest.hex, "99aa06d3014798d86001c324468d497f");
}
