dtypec_add_tests(rules
  SOURCES graphs.c recording.c soundness.c test_graphs.c test_tables.c test_verdicts.c
          model_text.c test_analyzer.c
  LIBRARIES dtypec_rules dtypec_analyzer)

# record.sh builds its own copy. This one keeps the file under the project's warnings and lint.
add_library(rules_null_cuda OBJECT recorder/null_cuda.c)
