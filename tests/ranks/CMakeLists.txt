dtypec_add_tests(ranks SOURCES launch.c command_test.c failure_test.c library_test.c trust_test.c
                 LIBRARIES test_shell)

# Compiled, though this build does not link them.
add_library(ranks_unlinked OBJECT "${PROJECT_SOURCE_DIR}/runtime/distributed/no_mpi.c"
            "${PROJECT_SOURCE_DIR}/runtime/distributed/no_nccl.c" "${PROJECT_SOURCE_DIR}/bench/all_reduce_model.c")
set_source_files_properties("${PROJECT_SOURCE_DIR}/bench/all_reduce_model.c"
                            PROPERTIES COMPILE_OPTIONS -Wno-missing-prototypes)

if(NOT TARGET OpenMPI::headers OR NOT OPEN_MPI_LAUNCHER)
  target_compile_definitions(test_ranks PRIVATE LAUNCHER="")
  return()
endif()
target_compile_definitions(test_ranks PRIVATE LAUNCHER="${OPEN_MPI_LAUNCHER}")

# A program that links MPI itself, and gives the library its communicator.
add_executable(member member.c member_collectives.c member_sessions.c)
target_link_libraries(member PRIVATE test_support dtypec_library OpenMPI::headers
                      "${OPEN_MPI_LIBRARY}" m)

add_executable(all_reduce "${PROJECT_SOURCE_DIR}/bench/all_reduce.c")
target_link_libraries(all_reduce PRIVATE dtypec_library OpenMPI::headers "${OPEN_MPI_LIBRARY}")
set_target_properties(all_reduce PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bench")

add_dependencies(test_ranks member all_reduce)
if(TARGET Nccl::headers)
  add_dependencies(test_ranks gpusim_nccl gpusim_cublas)
endif()
