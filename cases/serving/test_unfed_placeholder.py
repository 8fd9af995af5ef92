"""A SavedModel loads, and no request to it succeeds.

Symptom: `InvalidArgumentError: You must feed a value for placeholder tensor 'keep_share'`.

Cause: the output depends on a placeholder of training, such as that for dropout, and the signature
does not list it among its inputs.

Fix: give the placeholder a default, with `placeholder_with_default`.
"""

import pytest
import tensorflow as tf

from cases.serving.session_exports import export_graph, predict, v1, weighted

pytestmark = pytest.mark.tf_requires(tf=">=2.15")


def broken(folder):
    def compute(features):
        return weighted(features) / v1.placeholder(tf.float32, [], name="keep_share")

    return export_graph(folder / "export", compute)


def fixed(folder):
    def compute(features):
        return weighted(features) / v1.placeholder_with_default(1.0, [], name="keep_share")

    return export_graph(folder / "export", compute)


def test_the_request_lacks_a_value(tmp_path):
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"must feed a value.*keep_share"):
        predict(broken(tmp_path))


@pytest.mark.tf_known_failure("saved_model", reason="unfed", diagnosis="unfed-placeholder")
def test_plugin_names_the_cause(tf_roundtrip, tmp_path):
    tf_roundtrip(broken(tmp_path), formats="saved_model")


def test_plugin_passes_the_export_with_a_default(tf_roundtrip, tmp_path):
    tf_roundtrip(fixed(tmp_path), formats="saved_model")
