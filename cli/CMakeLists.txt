add_library(dtypec_cli OBJECT
  main.c command.c options.c arguments.c help.c suggest.c console.c escape.c
  checker.c compile_commands.c variant.c report_text.c report_json.c excerpt.c
  path.c source.c json_file.c project.c project_file.c
  check.c types.c build.c run.c bench.c stand_ins.c)
target_link_libraries(dtypec_cli PUBLIC dtypec_graph PkgConfig::JANSSON)

if(TARGET dtypec_analyzer AND TARGET dtypec_runtime_static)
  add_executable(dtypec emit.c)
  target_link_libraries(dtypec PRIVATE dtypec_cli dtypec_analyzer dtypec_runtime_static)
  set_target_properties(dtypec PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
endif()
