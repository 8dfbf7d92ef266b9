dtypec_add_tests(models SOURCES models.c LIBRARIES test_shell)
add_dependencies(test_models generate)
