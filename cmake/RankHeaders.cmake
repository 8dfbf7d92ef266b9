# Finds the headers of Open MPI and NCCL. Either may be missing. The runtime links neither: it
# opens each library when it first needs it.
#
#   OpenMPI::headers, Nccl::headers      interface targets, for those that were found
#   OPEN_MPI_LIBRARY, NCCL_LIBRARY       the libraries, whose folders the runtime also tries
#   OPEN_MPI_LAUNCHER                    mpirun, for the tests

find_library(OPEN_MPI_LIBRARY libmpi.so.40 HINTS ENV MPI_HOME PATH_SUFFIXES lib openmpi/lib)
if(OPEN_MPI_LIBRARY)
  get_filename_component(OPEN_MPI_LIBRARY_DIR "${OPEN_MPI_LIBRARY}" DIRECTORY)
  # Only beside the library, so that another MPI's header is not taken for its own.
  find_path(OPEN_MPI_INCLUDE_DIR mpi_portable_platform.h NO_DEFAULT_PATH
            PATHS "${OPEN_MPI_LIBRARY_DIR}/openmpi/include" "${OPEN_MPI_LIBRARY_DIR}/../include")
  find_program(OPEN_MPI_LAUNCHER NAMES mpirun.openmpi mpirun HINTS "${OPEN_MPI_LIBRARY_DIR}/../bin")
endif()
if(OPEN_MPI_LIBRARY AND OPEN_MPI_INCLUDE_DIR)
  add_library(OpenMPI::headers INTERFACE IMPORTED)
  target_include_directories(OpenMPI::headers INTERFACE "${OPEN_MPI_INCLUDE_DIR}")
else()
  message(STATUS "Open MPI was not found: models will run on one rank only")
endif()

set(nccl_roots $ENV{NCCL_HOME} "${PROJECT_SOURCE_DIR}/.deps/nccl/nvidia/nccl")
# nccl_device.h came with NCCL 2.28, as ncclAlltoAll did.
find_path(NCCL_INCLUDE_DIR nccl_device.h HINTS ${nccl_roots} PATH_SUFFIXES include)
find_library(NCCL_LIBRARY libnccl.so.2 HINTS ${nccl_roots} PATH_SUFFIXES lib)
if(NCCL_INCLUDE_DIR AND NCCL_LIBRARY AND NvidiaHeaders_FOUND)
  get_filename_component(NCCL_LIBRARY_DIR "${NCCL_LIBRARY}" DIRECTORY)
  add_library(Nccl::headers INTERFACE IMPORTED)
  target_include_directories(Nccl::headers INTERFACE "${NCCL_INCLUDE_DIR}")
  target_link_libraries(Nccl::headers INTERFACE Nvidia::headers)
else()
  message(STATUS "NCCL was not found: collectives will run on the CPU only")
endif()
