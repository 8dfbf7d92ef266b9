dtypec_add_tests(models SOURCES models.c LIBRARIES test_shell)
add_dependencies(test_models generate)
target_compile_definitions(test_models PRIVATE SANITIZERS="${DTYPEC_SANITIZE}")
