file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(dtypec_codegen STATIC ${sources})
target_link_libraries(dtypec_codegen PUBLIC dtypec_graph)

# kernels/cpu.h becomes the string kernels_cpu, and so on.
file(GLOB kernels CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/kernels/*.*")
foreach(file ${kernels})
  get_filename_component(stem "${file}" NAME_WE)
  dtypec_embed(dtypec_codegen kernels_${stem} "${file}")
endforeach()
