"""A real untrained network hides no lost weight, and a graph too large for protobuf says so."""

import numpy as np
import pytest

from pytest_tfcompat import compare
from pytest_tfcompat.bundle.folder import Bundle
from pytest_tfcompat.compare.tolerances import Tolerances
from pytest_tfcompat.formats import frozen
from pytest_tfcompat.pipeline import record, request
from pytest_tfcompat.pipeline.prepare import prepared
from pytest_tfcompat.subjects.kinds.adapt import adapt
from tests.models import keras, mlp, statuses


@pytest.mark.tf_requires(tf=">=2.15")
def test_the_loss_of_any_one_weight_of_mobilenet_is_beyond_a_graphs_tolerance(tmp_path):
    """A round trip for each would take an hour, so a call with that weight lost stands in."""
    model = keras.applications.MobileNetV2((64, 64, 3), weights=None)
    initial, bundle, unseen = model.get_weights(), Bundle(tmp_path), []

    with prepared(adapt(model), None, nudged=True) as original:
        record.record(original, request.parse(), bundle)
        tolerances = Tolerances(exact=False, noise=bundle.manifest.noise)
        saved, serve = original.call(original.inputs), original.flattened().concrete
        for number, (weight, lost) in enumerate(zip(model.weights, initial)):
            kept = np.array(weight)
            weight.assign(lost)
            if not any(compare.outputs(saved, serve(original.inputs)[0].numpy(), tolerances)):
                unseen.append((number, weight.name))
            weight.assign(kept)
        assert not any(compare.outputs(saved, serve(original.inputs)[0].numpy(), tolerances))

    assert unseen == []


def test_past_protobufs_limit_a_frozen_graph_is_skipped_or_by_name_fails(tf_roundtrip, monkeypatch):
    monkeypatch.setattr(frozen, "_PROTOBUF_LIMIT", 100)

    assert statuses(tf_roundtrip(mlp))["frozen"] == "skipped"
    (failure,) = tf_roundtrip.check(mlp, formats="frozen").failures
    assert "holds at most 2 GB" in failure.message
