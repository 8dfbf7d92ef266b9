file(GLOB sources CONFIGURE_DEPENDS *.c dispatch/*.c probes/*.c session/*.c)
add_library(dtypec_runtime_static STATIC ${sources}
            distributed/collective_schedule.c distributed/collectives.c distributed/world.c)
include(cpu/sources.cmake)
include(cuda/sources.cmake)
target_link_libraries(dtypec_runtime_static PUBLIC dtypec_codegen dtypec_formats Threads::Threads)

if(TARGET OpenMPI::headers)
  target_sources(dtypec_runtime_static PRIVATE
    distributed/ranks.c distributed/mpi_library.c distributed/mpi_engine.c)
  target_link_libraries(dtypec_runtime_static PRIVATE OpenMPI::headers)
  target_compile_definitions(dtypec_runtime_static PRIVATE MPI_LIBRARY_DIR="${OPEN_MPI_LIBRARY_DIR}")
else()
  target_sources(dtypec_runtime_static PRIVATE distributed/no_mpi.c)
endif()

if(TARGET OpenMPI::headers AND TARGET Nccl::headers)
  target_sources(dtypec_runtime_static PRIVATE distributed/nccl_engine.c)
  target_link_libraries(dtypec_runtime_static PRIVATE Nccl::headers)
  target_compile_definitions(dtypec_runtime_static PRIVATE NCCL_LIBRARY_DIR="${NCCL_LIBRARY_DIR}")
else()
  target_sources(dtypec_runtime_static PRIVATE distributed/no_nccl.c)
endif()

# libdtypec is the files that define the public functions, and whatever they reach.
add_library(dtypec_library SHARED model.c dispatch/create.c dispatch/run.c
            session/session.c session/run.c session/outputs.c)
target_link_libraries(dtypec_library PRIVATE dtypec_runtime_static)
target_link_options(dtypec_library PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
set_target_properties(dtypec_library PROPERTIES
  OUTPUT_NAME dtypec VERSION "${PROJECT_VERSION}" SOVERSION 0
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
