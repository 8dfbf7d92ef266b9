"""libdtypec through ctypes, with a module for each public header.

A struct's class and an enumeration's members have the header's names, by which
tests/python/test_binding.py holds every declaration here to the headers.
"""
