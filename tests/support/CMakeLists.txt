add_library(test_support STATIC compare.c graph_text.c harness.c random.c scanner.c tensors.c)
target_link_libraries(test_support PUBLIC dtypec_formats)
