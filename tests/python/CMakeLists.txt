set(DTYPEC_TEST_PYTHON "${PROJECT_SOURCE_DIR}/.deps/frameworks/bin/python"
    CACHE FILEPATH "A Python with scripts/requirements-frameworks.txt, for the package's tests")
set(DTYPEC_TEST_NEWEST_PYTHON "${PROJECT_SOURCE_DIR}/.deps/newest/bin/python"
    CACHE FILEPATH "A Python with scripts/requirements-newest.txt, for their second pass")

# add_python_test(NAME PYTHON [PYTEST_OPTION...])
function(add_python_test name python)
  # The sanitizers have nothing to say of Python, and the command has tests of its own.
  if(DTYPEC_SANITIZE OR NOT EXISTS "${python}")
    message(STATUS "The test ${name} is left out of this build")
    return()
  endif()
  add_test(NAME ${name} COMMAND "${python}" -m pytest --quiet -p no:cacheprovider ${ARGN}
           WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  # These are the longest, and so start first. Without cached bytecode, each Python that they start
  # would compile the frameworks again.
  set(environment "DTYPEC_COMMAND=$<TARGET_FILE:dtypec>" "DTYPEC_CACHE_DIR=${DTYPEC_TEST_CACHE}"
                  OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE=)
  set_tests_properties(${name} PROPERTIES COST 1000 ENVIRONMENT "${environment}")
endfunction()

add_python_test(python "${DTYPEC_TEST_PYTHON}")
# What is left out does not depend on the frameworks' versions.
add_python_test(python_newest "${DTYPEC_TEST_NEWEST_PYTHON}" --ignore=tests/python/test_install.py
                --ignore=tests/python/test_command.py --ignore=tests/python/test_pytest_plugin.py
                -k "not minilm_finds and not llama_continues")
