# What `cmake --install` gives. Nothing in it names the prefix, so the tree may be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(staging "${PROJECT_BINARY_DIR}/package")
set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/dtypec")
set(includes "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
             "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")

# ---- The library and the headers ---------------------------------------------------------------

add_library(dtypec_model INTERFACE)
target_include_directories(dtypec_model INTERFACE ${includes})
target_include_directories(dtypec_library INTERFACE ${includes})
set_target_properties(dtypec_model PROPERTIES EXPORT_NAME model)
set_target_properties(dtypec_library PROPERTIES EXPORT_NAME runtime)
install(TARGETS dtypec_library dtypec_model EXPORT dtypec)
install(DIRECTORY include/dtypec TYPE INCLUDE)

file(RELATIVE_PATH headers_from_library "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(cmake/dtypec.pc.in "${staging}/dtypec.pc" @ONLY)
install(FILES "${staging}/dtypec.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

# ---- The command, and what it writes about itself ----------------------------------------------

# install_generated(kind file folder)
function(install_generated kind file folder)
  add_custom_command(
    OUTPUT "${staging}/${file}"
    COMMAND dtypec generate ${kind} -o "${staging}/${file}"
    DEPENDS dtypec
    VERBATIM)
  target_sources(dtypec_package PRIVATE "${staging}/${file}")
  install(FILES "${staging}/${file}" DESTINATION "${folder}")
endfunction()

install(TARGETS dtypec EXPORT dtypec)
add_custom_target(dtypec_package ALL)
add_dependencies(dtypec_package dtypec_library)
install_generated(man dtypec.1 "${CMAKE_INSTALL_MANDIR}/man1")
install_generated(bash dtypec "${CMAKE_INSTALL_DATADIR}/bash-completion/completions")
install_generated(zsh _dtypec "${CMAKE_INSTALL_DATADIR}/zsh/site-functions")
install_generated(fish dtypec.fish "${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d")

# ---- The CMake package, which add_subdirectory also gives --------------------------------------

write_basic_package_version_file("${staging}/dtypec-config-version.cmake"
                                 COMPATIBILITY SameMajorVersion)
install(EXPORT dtypec NAMESPACE dtypec:: FILE dtypec-targets.cmake DESTINATION "${package_folder}")
install(FILES cmake/dtypec-config.cmake "${staging}/dtypec-config-version.cmake"
              cmake/DtypecModels.cmake cmake/DtypecEmbedGraph.cmake
        DESTINATION "${package_folder}")

add_library(dtypec::model ALIAS dtypec_model)
add_library(dtypec::runtime ALIAS dtypec_library)
add_executable(dtypec::dtypec ALIAS dtypec)
include(DtypecModels)
