"""Each library's models in the default formats and `weights`, judged as in `test_sweep.py`."""

import importlib
import importlib.util

import pytest

from .verdict import check, each

FORMATS = ["keras", "weights", "saved_model", "frozen"]


def models_of(library, module):
    """Empty unless the library is installed: no environment can hold all four."""
    if importlib.util.find_spec(library) is None:
        return {}
    return importlib.import_module(f".libraries.{module}", __package__).MODELS


MODELS = {
    **models_of("keras_hub", "hub"),
    **models_of("keras_rs", "rs"),
    **models_of("tensorflow_recommenders", "recommenders"),
    **models_of("tensorflow_probability", "probability"),
}


@pytest.mark.parametrize("name", each(MODELS))
def test_library(tf_roundtrip, name):
    build, options = MODELS[name]
    check(tf_roundtrip, name, build, **{"formats": FORMATS, **options})
