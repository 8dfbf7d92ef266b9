dtypec_add_tests(graph
  SOURCES chain_test.c composite_test.c dtg_test.c dtype_test.c infer_test.c npy_test.c size_test.c
          support_test.c tensor_file_test.c
  LIBRARIES test_support)
