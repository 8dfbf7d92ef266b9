dtypec_add_tests(base
  SOURCES containers_test.c error_test.c file_test.c
  LIBRARIES test_support Threads::Threads)
