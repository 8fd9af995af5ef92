"""What a check can find, as records, and the one table that gives each kind its verdict.

A step never decides whether what it saw fails, and never words it. It yields a `Finding`;
`verdicts.py` says what that kind means for the check, and `report/sentences.py` words it.

To add a kind: write its class in `differences.py` or `kinds.py`, give it a row in `verdicts.py`,
and register its sentence. `tests/unit/test_verdict_table.py` fails until all three agree.
"""
