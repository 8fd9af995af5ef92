import sys
from types import SimpleNamespace

from pytest_tfcompat.discovery import code_paths

THIS_MODULE = SimpleNamespace(has_module=__name__.__eq__)


def count_to(end):
    for _ in range(end):
        pass


def test_a_long_call_is_given_up_and_the_tracer_is_put_back():
    tracer = sys.gettrace()

    with code_paths.recording(THIS_MODULE) as short:
        count_to(10)
    with code_paths.recording(THIS_MODULE) as long:
        count_to(10**6)

    assert (bool(short), long, sys.gettrace()) == (True, set(), tracer)
