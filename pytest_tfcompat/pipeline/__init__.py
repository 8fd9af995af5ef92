"""The steps of a round trip. `check_model` in `checks/roundtrip.py` runs them:

    subject -> nudge -> observe -> save -> BUNDLE -> (fresh process) load -> observe -> compare

In the caller's process:

- `request`, `placement` and `surroundings` settle what is asked, and where it runs.
- `record` nudges the model with `prepare`, and writes what it does into the bundle with `expect`,
  `scouting`, `variant_calls` and `noise`.
- `verify` writes each format with `save`, and sends it to a fresh process with `dispatch`.

In the fresh process, `worker.py` calls one of these:

- `load` loads a file, and has `probes/judge.py` compare it with the bundle.
- `scout` tries made-up inputs on a copy of the model.
- `read_file` loads a user's own file as the original, once `user_files` has copied it in.
- `match` holds a second model to what `reference` has recorded of the first.

A step yields findings. It neither decides their verdict nor words them.
"""
