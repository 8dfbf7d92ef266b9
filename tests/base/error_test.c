#include <criterion/criterion.h>
#include <math.h>
#include <pthread.h>

#include "base/error.h"
#include "base/library.h"

Test(error, takes_a_prefix_and_its_own_message) {
    Error error;
    cr_expect_eq(FAIL(&error, DTYPEC_IO_ERROR, "%d", 1), DTYPEC_IO_ERROR);
    error_prefix(&error, "%s: ", "file");
    error_set(&error, error.status, "(%s)", error.message);
    cr_expect_str_eq(error.message, "(file: 1)");
    cr_expect_eq(error.status, DTYPEC_IO_ERROR);
}

Test(error, cuts_a_long_message_between_characters) {
    for (int padding = 1018; padding < 1025; padding++) {
        Error error;
        error_set(&error, DTYPEC_BAD_INPUT, "%*s€€€", padding, "");
        size_t length = strlen(error.message);
        cr_expect_geq(length, sizeof error.message - 3);
        cr_expect_eq((length - strspn(error.message, " ")) % strlen("€"), 0);
    }
}

static Status give_up_with(void *message, Error *error) {
    (void)error;
    bail(DTYPEC_UNSUPPORTED, "%s", (const char *)message);
}

static Status catch_then_bail(void *inner_error, Error *error) {
    cr_expect_eq(guard(give_up_with, "inner", inner_error), DTYPEC_UNSUPPORTED);
    return give_up_with("outer", error);
}

Test(guard, catches_only_what_bails_directly_under_it) {
    Error inner;
    Error outer;
    cr_expect_eq(guard(catch_then_bail, &inner, &outer), DTYPEC_UNSUPPORTED);
    cr_expect_str_eq(inner.message, "inner");
    cr_expect_str_eq(outer.message, "outer");
}

static void *bail_many_times(void *name) {
    for (int i = 0; i < 2000; i++) {
        Error error;
        if (!guard(give_up_with, name, &error) || strcmp(error.message, name) != 0)
            return NULL;
    }
    return name;
}

Test(guard, belongs_to_one_thread) {
    pthread_t thread;
    void *theirs;
    cr_assert_eq(pthread_create(&thread, NULL, bail_many_times, "theirs"), 0);
    cr_expect_not_null(bail_many_times("ours"));
    cr_assert_eq(pthread_join(thread, &theirs), 0);
    cr_expect_not_null(theirs);
}

typedef struct {
    LIBRARY_MEMBER(floor)
} Mathematics;

Test(library, binds_the_first_that_has_every_function) {
    const char *const paths[] = {"libdtypec-absent.so", "libm.so.6", NULL};
    Mathematics table;
    Error error;
    cr_assert_eq(library_load(paths, &(LibraryFunction){"floor", 0}, 1, &table, &error), DTYPEC_OK);
    cr_expect_eq(table.floor(2.5), 2);
    cr_expect_eq(library_load(paths, &(LibraryFunction){"absent", 0}, 1, &table, &error),
                 DTYPEC_UNAVAILABLE);
    cr_expect_str_eq(error.message, "libm.so.6 is too old: it has no absent");
}

Test(library, says_why_none_loads) {
    Error error = {0};
    cr_expect_eq(library_load((const char *[]){"libdtypec-absent.so", NULL}, NULL, 0, NULL, &error),
                 DTYPEC_UNAVAILABLE);
    cr_expect_not_null(strstr(error.message, "libdtypec-absent.so"));

    error = (Error){0};
    cr_expect_eq(library_load((const char *[]){NULL}, NULL, 0, NULL, &error), DTYPEC_UNAVAILABLE);
    cr_expect_eq(error.status, DTYPEC_UNAVAILABLE);
}
