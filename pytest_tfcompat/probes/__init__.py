"""The things that are compared between the original and another model, one file each.

A probe observes the original, and stores that in the bundle. Later it observes the candidate with
the same code, and compares. The candidate is a loaded copy in a round trip, today's model for a
baseline, and any model in `matches`. `pipeline/record.py` and `pipeline/verify.py` run the probes
that `table.py` lists, and know nothing of any one of them.

To add one, subclass `Probe` from `base.py` in a new file, and give it a row in `table.py`.
`tests/probes/test_new_probe.py` has two to copy. A probe must fail only models that were broken
all along. A bundle that lacks its file, as an old baseline does, is checked without it.
"""
