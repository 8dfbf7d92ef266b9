add_library(test_reference STATIC
  reference.c sizes.c step.c
  contractions.c counting.c elementwise.c indexing.c layout.c reductions.c resampling.c sources.c)
target_link_libraries(test_reference PUBLIC test_support)

dtypec_add_tests(interpreter SOURCES reference_test.c torch_test.c LIBRARIES test_reference)
