"""Turns off the fixtures of the top `conftest.py` that import TensorFlow."""

import pytest


@pytest.fixture
def _keras_globals():
    pass


@pytest.fixture
def _own_bare_names():
    pass
