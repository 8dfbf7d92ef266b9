dtypec_add_tests(rules
  SOURCES graphs.c recording.c soundness.c test_graphs.c test_tables.c test_verdicts.c
  LIBRARIES dtypec_rules)

if(TARGET dtypec_analyzer)
  target_sources(test_rules PRIVATE model_text.c test_analyzer.c)
  target_link_libraries(test_rules PRIVATE dtypec_analyzer)
endif()

# record.sh builds its own copy. This one keeps the file under the project's warnings and lint.
add_library(rules_null_cuda OBJECT recorder/null_cuda.c)
