# Model files in a build. dtypec's docs/build-integration.md is the manual.
#
#   dtypec_check(<target> FILES <file>... [<option>...])
#   dtypec_add_model(<name> FILE <file> [<option>...])
#
# The options are GRAPH <name>, SET <name>=<value>..., WEIGHTS <path>..., INCLUDE_DIRECTORIES
# <folder>..., DEFINITIONS <macro>... and OPTIONS <anything that the command takes>...

cmake_policy(PUSH)
cmake_policy(VERSION 3.20)

# Leaves the command's options in `options`, and the files as absolute paths in `files`.
macro(_dtypec_read_arguments function_name files_keyword)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "GRAPH"
                        "${files_keyword};SET;WEIGHTS;INCLUDE_DIRECTORIES;DEFINITIONS;OPTIONS")
  if(DEFINED ARG_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "${function_name} has no use for: ${ARG_UNPARSED_ARGUMENTS}")
  elseif(NOT DEFINED ARG_${files_keyword})
    message(FATAL_ERROR "${function_name} needs ${files_keyword}")
  endif()
  _dtypec_absolute(files "" ${ARG_${files_keyword}})
  _dtypec_absolute(weights --weights= ${ARG_WEIGHTS})
  _dtypec_absolute(folders -I ${ARG_INCLUDE_DIRECTORIES})
  list(TRANSFORM ARG_GRAPH PREPEND --graph=)
  list(TRANSFORM ARG_SET PREPEND --set=)
  list(TRANSFORM ARG_DEFINITIONS PREPEND -D)
  set(options ${weights} ${folders} ${ARG_GRAPH} ${ARG_SET} ${ARG_DEFINITIONS} ${ARG_OPTIONS})
endmacro()

function(_dtypec_absolute variable prefix)
  set(words "")
  foreach(path IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH path NORMALIZE)
    list(APPEND words "${prefix}${path}")
  endforeach()
  list(REMOVE_DUPLICATES words)
  set(${variable} "${words}" PARENT_SCOPE)
endfunction()

function(dtypec_check target)
  _dtypec_read_arguments(dtypec_check FILES)

  # Each call has a target of its own, and each file a command, so that they run in parallel.
  string(MD5 call "${files};${options}")
  string(SUBSTRING "${call}" 0 8 call)
  set(checks "${target}_dtypec_${call}")
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${checks}")
  set(stamps "")
  foreach(file IN LISTS files)
    list(LENGTH stamps number)
    set(stamp "${folder}/${number}.passed")
    cmake_path(RELATIVE_PATH file OUTPUT_VARIABLE shown)
    add_custom_command(
      OUTPUT "${stamp}"
      COMMAND "${CMAKE_COMMAND}" -E make_directory "${folder}"
      COMMAND dtypec::dtypec check "${file}" ${options} --stamp "${stamp}" --depfile "${stamp}.d"
      DEPENDS "${file}" dtypec::dtypec
      DEPFILE "${stamp}.d"
      WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
      COMMENT "Checking the dtypes of ${shown}"
      VERBATIM)
    list(APPEND stamps "${stamp}")
  endforeach()

  add_custom_target(${checks} DEPENDS ${stamps})
  if(NOT TARGET ${target})
    add_custom_target(${target} ALL)
  endif()
  add_dependencies(${target} ${checks})
endfunction()

function(dtypec_add_model name)
  _dtypec_read_arguments(dtypec_add_model FILE)
  list(LENGTH files count)
  if(NOT count EQUAL 1)
    message(FATAL_ERROR "dtypec_add_model takes one FILE")
  endif()

  string(MAKE_C_IDENTIFIER "${name}_dtg" symbol)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${symbol}")
  set(graph "${folder}/${name}.dtg")
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  set(source "${folder}/${symbol}.c")
  if(NOT "C" IN_LIST languages)
    set(source "${folder}/${symbol}.cpp")
  endif()

  file(CONFIGURE OUTPUT "${folder}/${symbol}.h" @ONLY CONTENT [[
/* Written by dtypec_add_model. Pass these to dtypec_model_parse. */
#pragma once

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

extern const unsigned char @symbol@[];
extern const size_t @symbol@_size;

#ifdef __cplusplus
}
#endif
]])
  cmake_path(RELATIVE_PATH files OUTPUT_VARIABLE shown)
  add_custom_command(
    OUTPUT "${graph}"
    COMMAND dtypec::dtypec build "${files}" ${options} -o "${graph}" --depfile "${graph}.d"
    DEPENDS "${files}" dtypec::dtypec
    DEPFILE "${graph}.d"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Building the graph of ${shown}"
    VERBATIM)
  set(script "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/DtypecEmbedGraph.cmake")
  add_custom_command(
    OUTPUT "${source}"
    COMMAND "${CMAKE_COMMAND}" "-DGRAPH=${graph}" "-DSOURCE=${source}" "-DSYMBOL=${symbol}"
            -P "${script}"
    DEPENDS "${graph}" "${script}"
    VERBATIM)

  add_library(${name} STATIC "${source}")
  target_include_directories(${name} PUBLIC "$<BUILD_INTERFACE:${folder}>")
  target_link_libraries(${name} PUBLIC dtypec::runtime)
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON DTYPEC_GRAPH "${graph}")
endfunction()

cmake_policy(POP)
