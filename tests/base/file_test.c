#include <criterion/criterion.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/harness.h"

static Arena *arena;
static const char *folder;
static Error error;

static void set_up(void) {
    arena = test_arena();
    folder = temporary_folder(arena);
}

TestSuite(file, .init = set_up);

static const char *path_of(const char *name) {
    return arena_format(arena, "%s/%s", folder, name);
}

static size_t count_files(void) {
    glob_t found = {0};
    size_t count = glob(path_of("*"), 0, NULL, &found) ? 0 : found.gl_pathc;
    globfree(&found);
    return count;
}

static void expect_message(const char *words) {
    cr_expect_not_null(strstr(error.message, words), "\"%s\" lacks \"%s\"", error.message, words);
}

Test(file, reads_and_maps_what_it_wrote) {
    const Bytes parts[] = {{"ab", 2}, {NULL, 0}, {"\0c", 2}};
    cr_assert_eq(file_write(arena, path_of("a"), parts, COUNT_OF(parts), &error), DTYPEC_OK);
    Bytes content;
    cr_assert_eq(file_read(arena, path_of("a"), 4, &content, &error), DTYPEC_OK);
    cr_expect(content.length == 4 && !memcmp(content.bytes, "ab\0c", 5));
    cr_assert_eq(file_map(arena, path_of("a"), &content, &error), DTYPEC_OK);
    cr_expect(content.length == 4 && !memcmp(content.bytes, "ab\0c", 4));
    cr_expect_eq(file_read(arena, path_of("a"), 3, &content, &error), DTYPEC_BAD_INPUT);

    cr_assert_eq(file_map(arena, put_text(arena, folder, "empty", ""), &content, &error),
                 DTYPEC_OK);
    cr_expect(content.bytes && !content.length);
}

Test(file, says_why_it_cannot_read) {
    Bytes content;
    cr_expect_eq(file_read(arena, path_of("absent"), 10, &content, &error), DTYPEC_IO_ERROR);
    expect_message("absent: No such file");
    cr_expect_eq(file_map(arena, folder, &content, &error), DTYPEC_IO_ERROR);
    expect_message("it is a folder");
    cr_assert_eq(mkfifo(path_of("pipe"), 0600), 0);
    cr_expect_eq(file_read(arena, path_of("pipe"), 10, &content, &error), DTYPEC_IO_ERROR);
    expect_message("not a regular file");
}

Test(file, leaves_the_old_file_and_no_other_when_a_write_fails) {
    const char *path = put_text(arena, folder, "a", "old");
    struct rlimit usual;
    cr_assert_eq(getrlimit(RLIMIT_FSIZE, &usual), 0);
    (void)signal(SIGXFSZ, SIG_IGN);
    cr_assert_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, usual.rlim_max}), 0);
    Status status = file_write(arena, path, &(Bytes){"too long", 8}, 1, &error);
    cr_assert_eq(setrlimit(RLIMIT_FSIZE, &usual), 0);
    cr_expect_eq(status, DTYPEC_IO_ERROR);
    cr_expect_str_eq(get_file(arena, path).bytes, "old");
    cr_expect_eq(count_files(), 1);

    cr_expect_eq(file_write(arena, path_of("absent/a"), NULL, 0, &error), DTYPEC_IO_ERROR);
    cr_expect_eq(file_write(arena, folder, NULL, 0, &error), DTYPEC_IO_ERROR);
}

static bool is_link(const char *path) {
    struct stat facts;
    return !lstat(path, &facts) && S_ISLNK(facts.st_mode);
}

Test(file, writes_through_a_link_and_keeps_the_mode) {
    const char *target = put_text(arena, folder, "target", "old");
    cr_assert(!chmod(target, 0640) && !symlink("target", path_of("link")));
    (void)put_text(arena, folder, "link", "new");
    struct stat facts;
    cr_assert_eq(stat(target, &facts), 0);
    cr_expect_eq(facts.st_mode & 0777, 0640);
    cr_expect(is_link(path_of("link")));
    cr_expect_str_eq(get_file(arena, target).bytes, "new");
}

Test(file, writes_through_a_link_to_a_file_that_is_not_there_yet) {
    cr_assert(!symlink("target", path_of("second")) &&
              !symlink(path_of("second"), path_of("first")));
    (void)put_text(arena, folder, "first", "new");
    cr_assert(is_link(path_of("first")) && is_link(path_of("second")));
    cr_expect_str_eq(get_file(arena, path_of("target")).bytes, "new");

    cr_assert_eq(symlink("circle", path_of("circle")), 0);
    cr_expect_eq(file_write(arena, path_of("circle"), NULL, 0, &error), DTYPEC_IO_ERROR);
}

Test(file, writes_a_name_of_the_greatest_length) {
    const char *name = arena_format(arena, "%0255d", 0);
    cr_expect_eq(file_write(arena, path_of(name), &(Bytes){"a", 1}, 1, &error), DTYPEC_OK, "%s",
                 error.message);
}

Test(file, writes_into_a_pipe) {
    cr_assert_eq(mkfifo(path_of("pipe"), 0600), 0);
    int reader = open(path_of("pipe"), O_RDONLY | O_NONBLOCK);
    cr_assert_eq(file_write(arena, path_of("pipe"), &(Bytes){"abc", 3}, 1, &error), DTYPEC_OK);
    char received[8] = "";
    cr_expect_eq(read(reader, received, sizeof received - 1), 3);
    cr_expect_str_eq(received, "abc");
    cr_expect_eq(close(reader), 0);
}

Test(file, makes_folders) {
    for (int i = 0; i < 2; i++)
        cr_expect_eq(file_make_folders(arena, path_of("a//b/c/"), &error), DTYPEC_OK);
    cr_expect(file_is_folder(path_of("a/b/c")));
    cr_expect_not(file_is_folder(put_text(arena, folder, "plain", "")));
    cr_expect_eq(file_make_folders(arena, path_of("plain/a"), &error), DTYPEC_IO_ERROR);
}
