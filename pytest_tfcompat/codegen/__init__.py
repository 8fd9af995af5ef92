"""Writes Python source that repeats a failure without the plugin.

`recipe/` notes, while the model lives, how plain code can build it. `script/` turns a recipe and a
format's route into the script of the `repro` command. A new format needs a route in
`script/routes.py`.
"""
