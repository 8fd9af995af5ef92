"""The folder that carries a check from one process, version or year to another.

The one idea is the bundle: the saved files of a model, what the original did, and a manifest. A
fresh process, the `verify` command and a baseline all check a model against such a folder, so
nothing in this room imports TensorFlow.

    folder.py         `Bundle`, which reads and writes the folder
    manifest.py       what the folder holds, and how the original was called
    observation.py    the original's inputs, outputs and weights
    description.py    what the model is made of, for diagnosis
    job.py            what a fresh process is asked, and its reply, which holds an `outcome`
    records.py        stores those dataclasses as JSON; `arrays.py` stores each `tree` of arrays
    references.py     names the classes and functions that loading must import

To store a further fact, add a field with a default to one of the records, since users' baselines
lack it. Never rename a field. To store further arrays, use `Bundle.write` with a new name.
"""
