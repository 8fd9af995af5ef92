"""What cases share: the version in use, and the few calls whose spelling changed over the years."""

import subprocess
import sys
from pathlib import Path

import tensorflow as tf

keras = tf.keras

TF = tuple(int(part) for part in tf.__version__.split(".")[:2])
KERAS_3 = hasattr(keras, "ops")
KERAS_3_3 = KERAS_3 and keras.version().startswith("3.3.")
KERAS_3_8 = KERAS_3 and keras.version().startswith("3.8.")
#: The Keras 3 of TensorFlow 2.16 and 2.18 in the matrix. Later ones have 3.16.
EARLY_KERAS_3 = KERAS_3_3 or KERAS_3_8

#: The whole-model format of this TensorFlow, and a file name for it.
NATIVE = "keras" if TF >= (2, 13) else "h5"
NATIVE_FILE = f"model.{NATIVE}"
WEIGHTS_FILE = "model.weights.h5"

#: What each module has registered on TensorFlow 1.15, where a name has no package before it.
BARE_NAMES = {}


def registered(target):
    """`register_keras_serializable`, which TensorFlow 1.15 lacks."""
    if TF >= (2, 1):
        return keras.utils.register_keras_serializable(package=target.__module__)(target)
    keras.utils.get_custom_objects()[target.__name__] = target
    BARE_NAMES.setdefault(target.__module__, {})[target.__name__] = target
    return target


def export(model, folder):
    """Write a SavedModel as this Keras documents it."""
    if KERAS_3:
        model.export(str(folder))
    else:
        model.save(str(folder), save_format="tf")


def load_export(folder):
    """The function that `export` wrote."""
    loaded = tf.compat.v2.saved_model.load(str(folder))
    return lambda inputs: getattr(loaded, "serve", loaded)(inputs)


def in_new_process(function, *arguments, env=None):
    """Call a module-level function with strings in a new interpreter; return the finished run."""
    call = f"from {function.__module__} import {function.__name__} as f; f(*sys.argv[1:])"
    eager = "import tensorflow as tf; tf.compat.v1.enable_v2_behavior(); " if TF < (2, 0) else ""
    return subprocess.run(
        [sys.executable, "-c", f"import sys; {eager}{call}", *map(str, arguments)],
        cwd=Path(__file__).parent.parent,
        env=env,
        capture_output=True,
        text=True,
        timeout=300,
    )
