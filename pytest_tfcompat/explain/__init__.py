"""Finds the cause of a failure. A wrong cause is worse than none.

`experiments/` changes one suspect at a time, to find the smallest change that ends the failure.
`put_back/` is the part of that which runs in the fresh process. `diagnosis/` turns what they
showed, or a known error text, into a cause and a fix; it needs no TensorFlow. `wording` writes the
message. To add a cause, see "Add a cause" in CONTRIBUTING.md.
"""
