# What the Python wheel holds beside its modules: libdtypec and the command.

# A wheel cannot hold symbolic links, so the library goes in once, under its soname.
install(FILES "$<TARGET_FILE:dtypec_library>" DESTINATION lib RENAME libdtypec.so.0)
install(TARGETS dtypec DESTINATION bin)
