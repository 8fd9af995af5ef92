"""What a model is made of, as data that another process or a later release can read.

There is one of each here, and whatever looks inside a model goes through them:

- `walk.py` finds the layers and modules, and gives each a key.
- `values.py` turns a Python value into a `Value`, and says which values are equal.
- `pairing.py` tells which layer of another model stands for each of this one's.

`describe.py` builds the whole `Description` from these. That takes a few calls of the model, so it
is done only after a failure, and for a baseline. A probe or a suspect that needs more of a layer
records that itself, under the layer's key.

To add a fact about every layer, give `Layer` in `bundle/description.py` a field with a default, and
fill it in `facts.py`.
"""
