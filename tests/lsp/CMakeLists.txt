dtypec_add_tests(lsp_frames SOURCES frames.c LIBRARIES dtypec_lsp test_support)

find_program(PYTHON3 python3)
if(PYTHON3)
  add_test(NAME lsp COMMAND "${PYTHON3}" -B -m unittest --verbose
           WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  set_tests_properties(lsp PROPERTIES ENVIRONMENT "DTYPEC=$<TARGET_FILE:dtypec>")
endif()
