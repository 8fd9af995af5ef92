"""What users ask for, one file each.

The one idea is that a check only arranges steps of `pipeline/`. It hands the attempts that they
give to `conclusion.py`, which makes the `Report`. To see a whole check, read `check_model` in
`roundtrip.py`.

    roundtrip.py           a live model is saved, loaded and compared
    saved_file.py          the same for a path
    config_roundtrip.py    the same for a loss, an optimizer or the like, which is only a config
    match.py               two models, each with its own weights, must agree
    baseline.py            a bundle in git must still hold, for its old files and for today's code
    file_baseline.py       the same for a baseline that was made from a path
    model_file.py          one file of `--tf-models` or the `check` command, with its baseline
    upgrade.py             the `upgrade` command
    stored_bundle.py       the `verify` command
    repro.py               the `repro` command

To add a check, write a `check` function in a new file that takes a `Request` and returns the report
of `conclusion.report`. Then offer it to users in `plugin/checkers.py` or in `cli/`.
"""
