add_executable(dtypec
  main.c command.c options.c arguments.c help.c suggest.c
  console.c escape.c json_file.c path.c source.c
  checker.c compile_commands.c project.c project_file.c variant.c
  excerpt.c report_json.c report_text.c
  check.c types.c build.c emit.c run.c inputs.c bench.c stand_ins.c)
target_link_libraries(dtypec PRIVATE dtypec_analyzer dtypec_runtime_static PkgConfig::JANSSON)
set_target_properties(dtypec PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
add_subdirectory(lsp)
