add_library(test_comparison STATIC sessions.c comparison.c cases.c case_table.c random_graph.c
  random_network.c caller.c strided_runs.c)
target_link_libraries(test_comparison PUBLIC test_reference dtypec_runtime_static)

add_executable(compare_backend compare_backend.c)
target_link_libraries(compare_backend PRIVATE test_comparison)

file(GLOB tests CONFIGURE_DEPENDS *_test.c)
dtypec_add_tests(backends SOURCES devices.c executable_fixture.c ${tests} LIBRARIES test_comparison)
set(DTYPEC_TEST_CACHE "${PROJECT_BINARY_DIR}/kernel-cache" CACHE PATH
    "The back-end tests' kernel cache, which several builds may share")
set_tests_properties(backends PROPERTIES ENVIRONMENT "DTYPEC_CACHE_DIR=${DTYPEC_TEST_CACHE}")
if(NvidiaHeaders_FOUND)
  add_dependencies(test_backends gpusim_cublas)
  target_sources(test_backends PRIVATE callers_graphs.c executable_graphs.c)
  target_link_libraries(test_backends PRIVATE Nvidia::headers)
endif()
if(NvidiaHeaders_FOUND AND CUDNN_INCLUDE_DIR AND NOT DTYPEC_SANITIZE)
  add_test(NAME nvidia_abi COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/same_abi.sh" "${CMAKE_C_COMPILER}"
           "${NVIDIA_INCLUDE_DIR}" "${CUDNN_INCLUDE_DIR}")
endif()

# In a folder of its own, where only a test that asks for it finds it.
add_library(mock_openblas SHARED mock_openblas.c)
set_target_properties(mock_openblas PROPERTIES OUTPUT_NAME openblas SOVERSION 0
  LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/mock")
set_property(SOURCE openblas_test.c PROPERTY
  COMPILE_DEFINITIONS MOCK_OPENBLAS="${CMAKE_CURRENT_BINARY_DIR}/mock/libopenblas.so.0")
add_dependencies(test_backends mock_openblas)
