"""The work that a check saves itself changes no result. Times are in `studies/benchmarks/`."""

import sys
import types
from importlib.machinery import SourceFileLoader

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from cases.support import NATIVE, registered
from pytest_tfcompat.bundle.manifest import Manifest
from pytest_tfcompat.bundle.outcome import Outcome
from pytest_tfcompat.findings.kinds import OverflowsFarOut
from pytest_tfcompat.isolation import runner
from pytest_tfcompat.pipeline import memory, noise
from pytest_tfcompat.subjects import devices
from pytest_tfcompat.subjects.inputs import generate, id_readers
from pytest_tfcompat.subjects.kinds.adapt import adapt
from tests.models import FEATURES, around, keras, mlp, statuses

EAGER_CALLS = []
MIXES = [
    lambda a=0, b=0: a + b,
    lambda a=0, b=0: abs(a - b),
    lambda a=0, b=1: a * b,
    lambda a=0, b=0: a * (1 + b),
]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and /proc")


@registered
class Counted(keras.layers.Layer):
    def call(self, x):
        if tf.executing_eagerly():
            EAGER_CALLS.append(np.array(x))
        return x * 2


@registered
class Memoising(keras.layers.Layer):
    """Keeps what it works out from its weight. Nudging makes the first call's copy stale."""

    def build(self, shape):
        self.scale = self.add_weight(name="scale", shape=(4,), initializer="ones")
        self.squared = None

    def call(self, x):
        if not tf.executing_eagerly():
            return x * tf.square(self.scale)
        if self.squared is None:
            self.squared = tf.square(self.scale)
        return x * self.squared


@registered
class Stretching(keras.layers.Layer):
    """Rescales itself for good once it has met a longer input, where no attribute shows it."""

    def __init__(self, longest=0, **kwargs):
        super().__init__(**kwargs)
        self.table = types.SimpleNamespace(longest=longest)

    def call(self, x):
        self.table.longest = max(self.table.longest, x.shape[1] or 1)
        return x / float(self.table.longest)

    def get_config(self):
        return {**super().get_config(), "longest": self.table.longest}


class Magnifying(tf.Module):
    """In a graph it rounds its input differently, by `ulps`, and then magnifies the difference."""

    def __init__(self, ulps):
        self.ulps = ulps

    def __call__(self, x):
        shift = 0 if tf.executing_eagerly() else self.ulps * 2.0**-23
        return tf.sin(2048 * (x * (1 + shift)))


def embedding_each(count, shared=False):
    ids = [keras.Input((1,), dtype="int32") for _ in range(count)]
    sizes = [50 if shared else 3 + index for index in range(count)]
    if shared:
        joined = keras.layers.Embedding(50, 2)(keras.layers.Concatenate()(ids))
    else:
        parts = [keras.layers.Embedding(size, 2)(one) for size, one in zip(sizes, ids)]
        joined = keras.layers.Concatenate()(parts)
    number = keras.Input((1,))
    return keras.Model([*ids, number], [joined, Counted()(number)]), sizes


@pytest.mark.tf_requires(tf=">=2.3")
@pytest.mark.parametrize("shared", [False, True])
def test_many_inputs_find_their_embeddings_in_few_calls(monkeypatch, shared):
    (model, sizes), pools, pool = embedding_each(40, shared), [], generate._pool
    monkeypatch.setattr(generate, "_pool", lambda *args: pools.append(pool(*args)) or pools[-1])
    EAGER_CALLS.clear()

    next(generate.candidates(adapt(model), []))

    assert [one.max() + 1 for one in pools[:-1]] == sizes
    assert pools[-1] is None
    assert len(EAGER_CALLS) == 9


@given(st.integers(1, 40), st.data())
def test_marking_inputs_in_groups_finds_what_marking_each_would(count, data):
    sources = st.lists(st.integers(0, count - 1), max_size=2, unique=True)
    wiring = data.draw(st.lists(st.tuples(st.integers(0, 3), sources), max_size=6))
    mix = data.draw(st.sampled_from(MIXES))
    stops_at = data.draw(st.none() | st.integers(0, count - 1))

    def probe(marked):
        received = [(reader, mix(*(int(at in marked) for at in two))) for reader, two in wiring]
        return received[:1] if stops_at in marked else received

    unmarked = probe(())
    grouped = id_readers._in_groups(probe, count, unmarked)

    is_plain = stops_at is None and all(len(two) < 2 for _, two in wiring)
    assert grouped is not None or not is_plain or count <= 5
    for index, changed in enumerate(grouped or ()):
        assert set(changed) - set(unmarked) == set(probe([index])) - set(unmarked)


@pytest.mark.tf_requires(keras=">=3")
def test_the_original_answers_each_variant_once(tf_roundtrip):
    model = around(Counted())
    EAGER_CALLS.clear()

    tf_roundtrip(model, FEATURES, formats=NATIVE)

    assert sum(np.abs(one).max() > 100 for one in EAGER_CALLS) == 1


def test_a_model_that_keeps_something_from_a_call_answers_the_variants_again(tf_roundtrip):
    assert tf_roundtrip(around(Memoising()), FEATURES, formats=NATIVE).warnings == []


def test_state_that_no_attribute_shows_has_the_variants_answered_again(tf_roundtrip):
    assert tf_roundtrip(around(Stretching(), shape=(None,)), FEATURES, formats=NATIVE).ok


@pytest.mark.tf_requires(tf=">=2.15")  # Early Keras changes a layer's attributes when it is called.
@pytest.mark.skipif(devices.has_gpu(), reason="a GPU always gets the allowance")
def test_a_pass_on_the_same_kernels_measures_no_noise(tf_roundtrip, monkeypatch):
    monkeypatch.setattr(noise, "measure", lambda *arguments: pytest.fail("noise was measured"))

    assert set(statuses(tf_roundtrip(mlp)).values()) == {"passed"}


@pytest.mark.parametrize(("ulps", "status"), [(2, "passed"), (200, "failed")])
def test_a_graph_that_needs_the_allowance_for_noise_gets_it(tf_roundtrip, ulps, status):
    report = tf_roundtrip.check(Magnifying(ulps), FEATURES * 0.9, formats="frozen")

    assert statuses(report) == {"frozen": status}
    assert report.warnings == []


@pytest.fixture
def jobs(monkeypatch):
    """The format of each job that a fresh process was given, and that process."""
    given, run = [], runner.Child.run

    def noting(child, job, *arguments):
        given.append((job.artifact.name, child))
        return run(child, job, *arguments)

    monkeypatch.setattr(runner.Child, "run", noting)
    return given


@on_linux
@pytest.mark.parametrize("is_large", [False, True])
def test_keras_loads_first_and_which_formats_share_a_process(
    tf_roundtrip, monkeypatch, jobs, is_large
):
    if is_large:
        monkeypatch.setattr(memory, "_LARGE_BYTES", 0)

    tf_roundtrip(mlp, formats=["saved_model", "frozen", NATIVE])

    names, (of_keras, of_export, of_frozen) = zip(*jobs)
    assert names == (NATIVE, "saved_model", "frozen")
    assert (of_keras is of_export) == (hasattr(keras, "ops") and not is_large)
    assert (of_export is of_frozen) == (not is_large)


@pytest.mark.parametrize(
    ("outcome", "is_excused"),
    [
        (Outcome("failed", "compare", call="large"), True),
        (Outcome("passed", findings=[OverflowsFarOut("large", "", "1", "inf")]), True),
        (Outcome("failed", "compare", call="first", served=True), True),
        (Outcome("failed", "compare", call="first"), False),
        (Outcome("failed", "compare"), False),
        (Outcome("failed", "call", crashed=True), False),
        (Outcome("failed", "resume", crashed=True), False),
    ],
)
def test_only_a_call_that_is_noisy_gets_a_second_chance(outcome, is_excused):
    assumed = Manifest("cpu", variant_noise={"large": {}})
    measured = Manifest("cpu", noise={"": 1e-7}, variant_noise={"large": {"": 1e-3}})

    assert noise.may_excuse(outcome, assumed, measured) == is_excused


def test_pytest_does_not_rewrite_the_modules_of_a_check():
    assert isinstance(noise.__loader__, SourceFileLoader)


@on_linux
@pytest.mark.parametrize(("free", "is_told"), [(10**9, False), (1000, True)])
def test_a_check_that_may_not_fit_says_so_and_goes_on(project, free, is_told):
    project.write(f"""
        from pytest_tfcompat.pipeline import memory

        def test_it(tf_roundtrip):
            memory._LARGE_BYTES, memory.available = 0, lambda: {free}
            without_weights_yet = keras.layers.Dense(8)
            tf_roundtrip(without_weights_yet, np.eye(4), strict=True)
        """)

    run = project.run()

    run.assert_outcomes(passed=1)
    told = [line for line in run.errlines if "may run out of memory" in line]
    assert len(told) == is_told
    assert all("more as frozen, and" in line and "formats=" in line for line in told)


@pytest.mark.parametrize(
    ("files", "free"),
    [
        ({}, 8192),
        ({"memory.max": "max", "memory.current": "5", "memory.stat": "file 1"}, 8192),
        ({"memory.max": "900", "memory.current": "500", "memory.stat": "anon 1\nfile 100"}, 500),
        (
            {
                "memory/memory.limit_in_bytes": "900",
                "memory/memory.usage_in_bytes": "500",
                "memory/memory.stat": "cache 7\ntotal_cache 200",
            },
            600,
        ),
    ],
)
def test_a_containers_limit_counts_where_it_is_lower(tmp_path, monkeypatch, files, free):
    monkeypatch.setattr(memory, "_MEMINFO", tmp_path / "meminfo")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    for name, text in {"meminfo": "MemFree: 1 kB\nMemAvailable:   8 kB", **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")

    assert memory.available() == free


@registered
class Sticky(keras.layers.Layer):
    """Tracing turns on a mode for good, in an object that no check puts back."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.mode = types.SimpleNamespace(gain=1.0)

    def call(self, x):
        if not tf.executing_eagerly():
            self.mode.gain = 1.003
        return x * self.mode.gain

    def compute_output_shape(self, shape):
        return shape


@pytest.mark.tf_requires(keras=">=3")
@pytest.mark.skipif(devices.has_gpu(), reason="with a GPU, noise is measured before saving")
def test_what_saving_does_to_the_model_is_not_taken_for_noise(tf_roundtrip):
    report = tf_roundtrip.check(around(Sticky()), FEATURES)

    assert statuses(report) == {NATIVE: "passed", "saved_model": "failed", "frozen": "failed"}
    assert [one.id for one in report.warnings] == ["changed-by-saving"]
