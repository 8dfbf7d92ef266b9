# The tests link model files with this, and run them, to see what a real compiler makes of them.
add_library(native_model STATIC native_model.c)
target_compile_options(native_model PRIVATE -fno-sanitize=all)

dtypec_add_tests(analyzer
  SOURCES checking.c native.c programs.c
          cases_test.c faults_test.c limits_test.c options_test.c semantics_test.c
  LIBRARIES dtypec_analyzer test_reference)
target_compile_definitions(test_analyzer PRIVATE
  C_COMPILER="${CMAKE_C_COMPILER}" NATIVE_MODEL="$<TARGET_FILE:native_model>")
add_dependencies(test_analyzer native_model)
