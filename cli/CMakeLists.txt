file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_executable(dtypec ${sources})
target_link_libraries(dtypec PRIVATE dtypec_driver dtypec_lsp dtypec_runtime_static)
set_target_properties(dtypec PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
