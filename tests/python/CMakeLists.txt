set(DTYPEC_TEST_PYTHON "${PROJECT_SOURCE_DIR}/.deps/frameworks/bin/python"
    CACHE FILEPATH "A Python with scripts/requirements-frameworks.txt, for the package's tests")

# The sanitizers have nothing to say of Python, and the command has tests of its own.
if(DTYPEC_SANITIZE OR NOT EXISTS "${DTYPEC_TEST_PYTHON}")
  message(STATUS "The Python package is not tested in this build")
  return()
endif()

add_test(NAME python COMMAND "${DTYPEC_TEST_PYTHON}" -m pytest --quiet -p no:cacheprovider
         WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
# It is the longest, and so starts first.
set_tests_properties(python PROPERTIES COST 1000
  ENVIRONMENT "DTYPEC_COMMAND=$<TARGET_FILE:dtypec>;OMP_NUM_THREADS=1")
