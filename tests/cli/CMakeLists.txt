add_library(test_shell STATIC markdown.c shell.c)
target_link_libraries(test_shell PUBLIC test_support PkgConfig::CRITERION)
target_compile_definitions(test_shell PRIVATE
  SOURCE_DIR="${PROJECT_SOURCE_DIR}" BINARY_DIR="${PROJECT_BINARY_DIR}")
add_dependencies(test_shell dtypec)

file(GLOB disassembly CONFIGURE_DEPENDS disassembly.c)
dtypec_add_tests(cli SOURCES ${disassembly} usage.c check.c run.c embed.c fusion.c
                 compatibility.c doctor.c documents.c explain.c fix.c formats.c install.c project.c
                 growth.c limits.c saved_files.c surroundings.c assertions.c scripts.c baseline.c
                 LIBRARIES test_shell test_reference PkgConfig::JANSSON)
target_compile_definitions(test_cli PRIVATE SANITIZERS="${DTYPEC_SANITIZE}"
  PTXAS="$<$<BOOL:${PTXAS}>:${PTXAS}>" NVDISASM="$<$<BOOL:${NVDISASM}>:${NVDISASM}>")
add_dependencies(test_cli dtypec_package embed build_graph)

dtypec_add_tests(docs SOURCES manual.c layers.c op_table.c LIBRARIES test_shell)
target_compile_definitions(test_docs PRIVATE SANITIZERS="${DTYPEC_SANITIZE}")
add_dependencies(test_docs dtypec_package embed embed_executable build_graph)
if(NvidiaHeaders_FOUND)
  add_dependencies(test_docs gpusim_cuda)
endif()
