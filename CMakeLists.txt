cmake_minimum_required(VERSION 3.20)
project(dtypec VERSION 0.1.0 LANGUAGES C)

option(DTYPEC_WERROR "Treat compiler warnings as errors" OFF)
set(DTYPEC_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

# Inside another project, its build type stands, and the examples and tests are left out.
string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" is_top_level)
if(is_top_level AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")

add_compile_definitions(_GNU_SOURCE DTYPEC_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -Wno-missing-field-initializers -ffp-contract=off)
if(DTYPEC_WERROR)
  add_compile_options(-Werror)
endif()
if(DTYPEC_SANITIZE)
  add_compile_options(-fsanitize=${DTYPEC_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${DTYPEC_SANITIZE})
endif()
include_directories("${PROJECT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/include")

include(Embed)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(NvidiaHeaders)
include(RankHeaders)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(CRITERION IMPORTED_TARGET criterion)

enable_testing()
foreach(folder base graph formats codegen runtime analyzer/rules analyzer report)
  add_subdirectory(${folder})
endforeach()

# Without libclang's headers there is only the library.
if(TARGET dtypec_analyzer)
  foreach(folder cli driver lsp)
    add_subdirectory(${folder})
  endforeach()
elseif(SKBUILD)
  message(FATAL_ERROR "The Python package needs libclang 19 or newer, with its headers: "
                      "install it with `sudo apt install libclang-19-dev`")
endif()
include(Install)
if(is_top_level AND TARGET dtypec AND NOT SKBUILD)
  foreach(folder examples tests tests/gpusim)
    add_subdirectory(${folder})
  endforeach()
endif()
