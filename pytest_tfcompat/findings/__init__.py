"""What a check can find, as records, and the one table that gives each kind its verdict.

A step of a check only yields a `Finding` for what it saw. `verdicts.py` says whether that kind of
finding fails the check, and `report/sentences.py` turns it into a sentence.

To add a kind: write its class in `differences.py` or `kinds.py`, give it a row in `verdicts.py`,
and register its sentence. `tests/unit/test_verdict_table.py` fails until all three agree.
"""
