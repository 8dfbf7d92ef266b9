file(GLOB_RECURSE sources CONFIGURE_DEPENDS cuda/*.c)
target_sources(dtypec_runtime_static PRIVATE ${sources})

# A toolkit is not needed, but one that the build found is among the places that a run searches.
if(NvidiaHeaders_FOUND)
  set_property(SOURCE cuda/nvidia.c APPEND PROPERTY
               COMPILE_DEFINITIONS NVIDIA_LIBRARY_DIR="${NVIDIA_LIBRARY_DIR}")
endif()
if(CUDNN_LIBRARY)
  get_filename_component(folder "${CUDNN_LIBRARY}" DIRECTORY)
  set_property(SOURCE cuda/nvidia.c APPEND PROPERTY COMPILE_DEFINITIONS CUDNN_LIBRARY_DIR="${folder}")
endif()

# A probe's result holds only for the kernels that it ran.
file(GLOB kernels CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/kernels/*.*")
list(TRANSFORM kernels PREPEND "${PROJECT_SOURCE_DIR}/" OUTPUT_VARIABLE kernel_paths)
set(digests "${CMAKE_CURRENT_BINARY_DIR}/kernel_digests.txt")
add_custom_command(
  OUTPUT "${digests}"
  COMMAND "${CMAKE_COMMAND}" -E sha1sum ${kernels} > "${digests}"
  DEPENDS ${kernel_paths}
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  VERBATIM)
dtypec_embed(dtypec_runtime_static kernel_digests "${digests}")
