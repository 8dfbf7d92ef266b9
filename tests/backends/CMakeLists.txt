add_library(test_comparison STATIC sessions.c comparison.c cases.c case_table.c random_graph.c)
target_link_libraries(test_comparison PUBLIC test_reference dtypec_runtime_static)

add_executable(compare_backend compare_backend.c)
target_link_libraries(compare_backend PRIVATE test_comparison)
