# What the Python wheel holds beside its modules: libdtypec, and the command if that can be built.

# A wheel cannot hold symbolic links, so the library goes in once, under its soname.
install(FILES "$<TARGET_FILE:dtypec_library>" DESTINATION lib RENAME libdtypec.so.0)
if(TARGET dtypec)
  install(TARGETS dtypec DESTINATION bin)
endif()
