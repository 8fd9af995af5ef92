"""What users ask for, one file each.

A check runs steps of `pipeline/`, and hands its attempts to `conclusion.py`, which makes the
`Report`. To see a whole one, read `check_model` in `roundtrip.py`.
"""
