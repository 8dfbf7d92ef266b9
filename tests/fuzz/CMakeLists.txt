add_library(fuzz_targets STATIC fuzz.c mutate.c dtg.c evaluator.c frames.c model.c project.c
            results.c tensor_files.c)
target_link_libraries(fuzz_targets PUBLIC dtypec_lsp test_comparison)
target_compile_definitions(fuzz_targets PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")

dtypec_add_tests(fuzz SOURCES seeded_test.c LIBRARIES fuzz_targets)

# Compiled in every build, so that it cannot rot, but linked only by ./dev fuzz.
add_library(fuzz_driver OBJECT libfuzzer.c)
target_link_libraries(fuzz_driver PUBLIC fuzz_targets)
if(DTYPEC_SANITIZE MATCHES fuzzer-no-link)
  add_executable(fuzz)
  target_link_libraries(fuzz PRIVATE fuzz_driver)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
endif()
