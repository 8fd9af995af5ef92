"""Holds a class's code to a `Confinement`, in pytest's process and in a fresh one.

`writes.py` keeps it from writing files, and `mocks.py` from running what its test has mocked.
"""
