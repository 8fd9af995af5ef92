"""Keeps a project's code from doing harm: a class that discovery checks unasked, or a callback.

For discovery, a `Confinement` says what the code may do, in pytest's process and in a fresh one:

- `writes.py` refuses to write files outside the bundle, and to start programs;
- `mocks.py` refuses to run, in a fresh process, what the class's test has mocked;
- `traces.py` tells whether a fresh process can make the next class's load too;
- `callers.py` reads the call stack, to tell the project's calls from those of the libraries.

To refuse another way of writing, add its audit event to `_AUDIT_EVENTS` in `writes.py`, or, if it
has none, yield a patch for it from `_patches` there.
"""
