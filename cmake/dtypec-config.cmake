# find_package(dtypec) gives the functions of DtypecModels.cmake, and these targets:
#
#   dtypec::dtypec    the command
#   dtypec::runtime   libdtypec and its header
#   dtypec::model     the headers alone, for compiling a model file as ordinary C

if(CMAKE_VERSION VERSION_LESS 3.20)
  set(dtypec_FOUND FALSE)
  set(dtypec_NOT_FOUND_MESSAGE "dtypec needs CMake 3.20 or newer")
  return()
endif()

include("${CMAKE_CURRENT_LIST_DIR}/dtypec-targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/DtypecModels.cmake")
