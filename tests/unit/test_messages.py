"""What is left of an exception in a failure's message."""

from pytest_tfcompat.errors import messages

FROM_A_GRAPH = """Graph execution error:
Detected at node PyFunc defined at (most recent call last):
<stack traces unavailable>
No callback has that key.
Traceback (most recent call last):
  File "/env/site-packages/tensorflow/script_ops.py", line 259, in __call__
    raise ValueError(problem)
Original stack trace for 'call/PyFunc':
"""


def test_a_stack_trace_goes_with_its_heading():
    assert messages.text_of(ValueError(FROM_A_GRAPH)).splitlines() == [
        "ValueError: Graph execution error:",
        "Detected at node PyFunc",
        "No callback has that key.",
    ]
