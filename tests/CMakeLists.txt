if(NOT CRITERION_FOUND)
  message(STATUS "Criterion was not found: the tests are not built")
  return()
endif()

# dtypec_add_tests(name SOURCES ... LIBRARIES ...) builds one Criterion program, test_<name>.
function(dtypec_add_tests name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "SOURCES;LIBRARIES")
  add_executable(test_${name} ${ARG_SOURCES})
  target_link_libraries(test_${name} PRIVATE ${ARG_LIBRARIES} PkgConfig::CRITERION m)
  target_compile_definitions(test_${name} PRIVATE
    SOURCE_DIR="${PROJECT_SOURCE_DIR}" BINARY_DIR="${PROJECT_BINARY_DIR}")
  add_test(NAME ${name} COMMAND test_${name})
endfunction()

foreach(folder support reference base graph rules analyzer builder backends cli lsp models ranks bench fuzz
               python differential)
  add_subdirectory(${folder})
endforeach()
