"""The steps of a check. `check_model` in `checks/roundtrip.py` runs those of a round trip:

    subject -> nudge -> record -> save -> BUNDLE -> (fresh process) load -> verify

There is one `record`, which writes into a bundle what a model does, and one `verify`, which holds a
candidate to that. Both only run the probes. The checks differ in what they give to the two:

    round trip    record(the nudged model)      verify(each loaded copy)
    a path        record(the loaded file)       verify(the file again, and its conversions)
    matches       record(the reference)         verify(the other model or file)
    baseline      a stored record               verify(each old file; today's model, old weights)

In the caller's process, `request`, `placement` and `surroundings` settle what is asked and where it
runs. `prepare` nudges the model. `record` adds further calls with `scouting` and `variant_calls`,
and measures rounding with `noise` and `ties`. `submit` writes each format with `save`, and sends it
to a fresh process with `dispatch`.

There, `worker.py` runs `load` for a copy, `match` for another model, `read_file` for a user's own
file as the original, or `scout` to try made-up inputs.

A step yields findings. It neither decides their verdict nor words them. To compare something new,
add a probe: nothing in this room changes.
"""
