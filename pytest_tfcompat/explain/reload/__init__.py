"""What a `LoadSuspect` works with.

`originals` are the values that the caller has written down of the live model. `first_load` is what
a watched load of the file shows, from which a kind finds its suspects. A `trial` is one more load,
with some of them put back. `paths` and `hooks` reach into objects and constructors for all three.
"""
