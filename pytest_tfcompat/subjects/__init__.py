"""Each kind of model behind one interface, `base.Subject`, and the work done on a live model.

`kinds/` implements that interface, `inputs/` feeds a model, `state/` changes it and puts it back,
and `description/` says what it is made of. The modules beside them hide how tensors, variables,
layers and devices differ between versions.
"""
