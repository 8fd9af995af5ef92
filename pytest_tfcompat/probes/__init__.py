"""The things that are compared between the original and a loaded model, one file each.

`observe` has the outputs and weights, `traits` the settings and training mode, `resume` a further
training step, `gradients` the loss, and `serving` and `successor` a SavedModel's signatures.

`terms` says which of them apply to a format. `judge` runs them, and stops at the first failure.
To add one, see "Add a guard" in CONTRIBUTING.md.
"""
