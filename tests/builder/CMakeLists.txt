dtypec_add_tests(builder
  SOURCES client.c random_calls.c ../analyzer/checking.c
          bad_input_test.c causes_test.c complaints_test.c control_test.c differential_test.c
          faults_test.c ops_test.c promises_test.c report_test.c
          signatures_test.c training_test.c worlds_test.c
  LIBRARIES dtypec_report dtypec_analyzer dtypec_runtime_static test_support)
