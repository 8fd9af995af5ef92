"""Writes Python source that repeats a failure: the script of `repro`, and discovery's pasted test.

There is one writer. `expressions.py` turns a value into pieces, and `writer.py` turns those into
text and imports. Its two users add only how they get at an object: discovery has watched it being
made, and `model_source.py` works its constructor's call out from the live object.

For `repro`, `plans.py` notes how to build the model while that still lives, and asks the format for
its lines. `script.py` makes scripts of a plan, but only once the command is run.

To write a new type of value, add it to `expressions.py`. A new format needs nothing here.
"""
