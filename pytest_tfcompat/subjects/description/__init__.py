"""What a model is made of, as data that a bundle can hold.

`settings` is compared in each check, `evidence/` is read by the rules of diagnosis, and `portable`
holds the values that an experiment puts back. `privacy` says which strings may be shown.
"""
