"""Discovery under pytest's own options, with overrides, and beyond what the tests show."""

import re

import pytest

from .shop import LIBRARY, warned

pytestmark = pytest.mark.tf_requires(tf=">=2.15")
QUICK = "--tf-formats=keras", "--tf-explain=0"
ENTRY = "[[tool.tfcompat.overrides]]\n"

UNTESTED = """
@registered
class Leaky(keras.layers.Layer):
    def __init__(self, slope=0.2, note=None, **kwargs):
        super().__init__(**kwargs)
        self.slope = slope

    def call(self, x):
        return tf.maximum(x, self.slope * x)

    def get_config(self):
        return {"name": self.name}


@registered
class Weighted(keras.layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)

    def build(self, shape):
        self.gain = self.add_weight(name="gain", shape=())

    def call(self, x):
        return x * self.gain

    def get_config(self):
        return {}


@registered
class Lazy(keras.layers.Layer):
    def build(self, shape):
        self.dense = keras.layers.Dense(3)

    def call(self, x):
        return self.dense(x)


@registered
class Count(keras.layers.Layer):
    def call(self, x, mask=None):
        return x[:, 0] * tf.reduce_sum(tf.cast(mask, x.dtype), 1, keepdims=True)

    def compute_mask(self, x, mask=None):
        return None
"""
TWO_FAULTS = """
@registered
class Round(keras.layers.Layer):
    def __init__(self, gain=1.0, **kwargs):
        super().__init__(**kwargs)
        self.gain = gain

    def call(self, x):
        return self.gain * tf.ensure_shape(tf.numpy_function(np.round, [x], x.dtype), x.shape)

    def get_config(self):
        return {**super().get_config(), "gain": STORED}
"""


def test_what_no_test_shows_is_tried(discover, project):
    project.write(LIBRARY + UNTESTED, "shop.py")

    run = discover(
        """
        def test_it():
            shop.Leaky(0.2)(X), shop.Weighted()(X), shop.Lazy()(X)
            shop.Count()(keras.layers.Embedding(4, 2, mask_zero=True)(np.array([[3, 1, 0]] * 2)))
        """,
        *QUICK,
    )

    assert run.outcomes == {
        **dict.fromkeys(["Weighted", "Lazy", "Count"], "passed"),
        "Leaky": "failed",
    }
    assert "Leaky(slope=0.1), from test_it.py::test_it, but with" in run.classes["Leaky"]["message"]
    run.stdout.fnmatch_lines(["  shop.Weighted: its config drops *dtype*trainable*"])
    is_keras_3 = run.classes["Lazy"]["checks"][0]["results"][0]["runtime"]["keras"] >= "3"
    assert warned(run.classes["Lazy"]) == ({"fails-in-parent"} if is_keras_3 else set())


@pytest.mark.slow
def test_the_printed_entry_accepts_one_fault_and_no_other(discover, project):
    source = "def test_it(): shop.Round()(X)\ndef test_more(): shop.Round(3.0)(X)"
    project.write(LIBRARY + TWO_FAULTS.replace("STORED", "self.gain"), "shop.py")
    printed = discover(source).stdout.str()
    entry = re.search(r"(?ms)^\[\[tool.*?\n\n", printed)[0]
    (project.path / "pyproject.toml").write_text(entry)

    accepted = discover(source)
    project.write(LIBRARY + TWO_FAULTS.replace("STORED", "1.0"), "shop.py")
    broken = discover(source, "--tf-explain=0")

    assert (accepted.ret, accepted.outcomes) == (0, {"Round": "xfailed"})
    assert not re.search(r"(?i)\bfailed", accepted.stdout.str())
    assert broken.outcomes == {"Round": "failed"}


@pytest.mark.slow
def test_an_entry_sets_options_and_is_stale_only_in_a_whole_run(discover, project):
    (project.path / "pyproject.toml").write_text(
        f'{ENTRY}match = "shop.*"\nformats = ["keras"]\n'
        f'{ENTRY}match = "shop.Scale"\nknown = {{ keras = "compare" }}\n'
        f'{ENTRY}match = "shop.Eager"\nskip = "retired"\n'
        f'{ENTRY}match = "shop.Sacle"\nrtol = 0.1\n'
    )
    project.write("def test_other(): pass", "more/test_other.py", prelude="")
    source = "def test_it(): shop.Scale()(X), shop.Eager(2.0)(X)"

    whole, part = discover(source), discover(source, "--ignore=more")

    assert whole.outcomes == {"Scale": "failed", "Eager": "skipped", "tfcompat::overrides": "error"}
    assert "but it passed" in whole.classes["Scale"]["message"]
    assert part.outcomes["Scale"] == "passed"
    assert [result["format"] for result in part.classes["Scale"]["checks"][0]["results"]] == [
        "keras"
    ]


@pytest.mark.slow
def test_a_failure_outlasts_an_interrupt_and_last_failed_repeats_it(discover, project):
    source = """
        def test_uses(): shop.Eager(2.0)(X)
        def test_fails(): assert False
        def test_stops(): raise KeyboardInterrupt
    """
    cache = "-p", "cacheprovider"

    stopped = discover(source, *QUICK, *cache)
    again = discover(source, *QUICK, *cache, "--lf")

    assert stopped.outcomes == again.outcomes == {"Eager": "failed"}


def test_a_failure_outlasts_its_worker(discover):
    source = """
        import os

        def test_uses(): shop.Eager(2.0)(X)
        def test_crashes(): os._exit(1)
    """

    assert discover(source, *QUICK, "-n1").outcomes == {"Eager": "failed"}


def test_one_class_is_checked_with_the_precision_of_its_test(project):
    project.write(LIBRARY, "shop.py")
    project.write("""
        import shop

        def test_it():
            keras.mixed_precision.set_global_policy("mixed_float16")
            shop.Eager(2.0)(np.eye(3)), shop.Symbolic(2.0)(np.eye(3))
            keras.mixed_precision.set_global_policy("float32")
    """)

    run = project.run("--tf-discover=shop.Eager", *QUICK)

    run.assert_outcomes(passed=1, failed=1)
    run.stdout.fnmatch_lines(
        ["*set_global_policy('mixed_float16')", "shop.Eager: checked 1 of the 1 *"]
    )


def test_only_the_first_instance_of_a_way_of_calling_is_traced(discover):
    run = discover("def test_it(): shop.Scale(2.0)(X), shop.Scale(shift=1.0)(X)")

    checks = run.classes["Scale"]["checks"]
    assert [len(check["results"]) for check in checks] == [3, 1]


@pytest.mark.parametrize("decorator", ["", "@tf.function"])
def test_an_instance_that_runs_other_code_is_traced_too(discover, project, decorator):
    library = """
@registered
class Median(keras.layers.Layer):
    def __init__(self, exact=False, **kwargs):
        super().__init__(**kwargs)
        self.exact = exact

    DECORATOR
    def call(self, x):
        return tf.numpy_function(np.median, [x], x.dtype) + x if self.exact else x

    def get_config(self):
        return {**super().get_config(), "exact": self.exact}
"""
    project.write(LIBRARY + library.replace("DECORATOR", decorator), "shop.py")

    run = discover(
        """
        def test_quick(): shop.Median()(X)
        def test_exact(): shop.Median(exact=True)(X)
        """,
        "--tf-explain=0",
    )

    assert run.outcomes == {"Median": "failed"}
    assert "python-callback" in run.classes["Median"]["message"]


@pytest.mark.slow
def test_a_config_that_does_not_follow_an_argument_fails(discover, project):
    library = """
@registered
class Swapped(Scale):
    def get_config(self):
        return {**super().get_config(), "shift": self.factor}


@registered
class Pinned(Scale):
    def get_config(self):
        return {**super().get_config(), "shift": 0.0}


@registered
class Reduces(Scale):
    def __init__(self, mode="mean", **kwargs):
        super().__init__(**kwargs)
        if mode == "median":
            raise NotImplementedError
        self.mode = "mean" if mode == "average" else mode

    def call(self, x):
        return tf.reduce_sum(x, 1) if self.mode == "sk-live-sum" else tf.reduce_mean(x, 1)


@registered
class Halved(keras.layers.Layer):
    def __init__(self, size=3, **kwargs):
        super().__init__(**kwargs)
        self.size = size - size % 2

    def call(self, x):
        return x * self.size

    def get_config(self):
        return {**super().get_config(), "size": self.size}
"""
    project.write(LIBRARY + library, "shop.py")

    run = discover(
        """
        def test_broken(): shop.Swapped(2.0, 2.0)(X), shop.Pinned()(X), shop.Reduces()(X)
        def test_sound(): shop.Halved(4)(X)
        """,
        *QUICK,
    )

    assert run.outcomes == {
        **dict.fromkeys(["Swapped", "Pinned", "Reduces"], "failed"),
        "Halved": "passed",
    }
    assert "sk-live" not in run.stdout.str() + str(run.classes)


def test_an_object_that_a_test_passes_to_another_gets_other_arguments_too(discover, project):
    library = """
@registered
class Given(Scale):
    def get_config(self):
        return {**super().get_config(), "shift": 0.0}


@registered
class Inner(Scale):
    def get_config(self):
        return {**super().get_config(), "shift": 0.0}


@registered
class Around(keras.layers.Layer):
    def __init__(self, given, **kwargs):
        super().__init__(**kwargs)
        self.given, self.inner = given, Inner()

    def call(self, x):
        return self.inner(self.given(x))

    def get_config(self):
        return {**super().get_config(), "given": keras.layers.serialize(self.given)}

    @classmethod
    def from_config(cls, config):
        return cls(**{**config, "given": keras.layers.deserialize(config["given"])})
"""
    project.write(LIBRARY + library, "shop.py")

    run = discover("def test_it(): shop.Around(shop.Given())(X)", *QUICK)

    assert run.outcomes == {"Around": "passed", "Given": "failed", "Inner": "passed"}


@pytest.mark.slow
def test_an_argument_that_nothing_reads_is_not_blamed(discover, project):
    library = """
@registered
class Noted(keras.layers.Layer):
    def __init__(self, author=None, gain=1.0, **kwargs):
        super().__init__(**kwargs)
        self.author = author
        self.gain = gain

    def call(self, x):
        return x * self.gain

    def get_config(self):
        return {"name": self.name}
"""
    project.write(LIBRARY + library, "shop.py")

    run = discover("def test_it(): shop.Noted(7, 2.0)(X)", *QUICK)

    cause = run.classes["Noted"]["checks"][0]["results"][0]["diagnosis"]["cause"]
    assert "'gain'" in cause
    assert "author" not in cause


def test_a_layer_that_passed_inside_another_is_traced_when_a_test_uses_it(discover, project):
    project.write(LIBRARY.replace("Inner(0.5)", "Scale(2.0)"), "shop.py")

    run = discover(
        """
        def test_inside(): shop.Parent()(X)
        def test_alone(): shop.Scale(2.0)(X)
        """
    )

    assert [len(check["results"]) for check in run.classes["Scale"]["checks"]] == [1, 3]


def test_subclasses_that_each_lose_an_argument_of_their_own_each_fail(discover, project):
    subclass = """
@registered
class {name}(Scale):
    def __init__(self, power=1.0, **kwargs):
        super().__init__(**kwargs)
        self.power = power

    def call(self, x):
        return x * self.power

"""
    project.write(LIBRARY + subclass.format(name="Up") + subclass.format(name="Down"), "shop.py")

    run = discover("def test_it(): shop.Up(2.0)(X), shop.Down(2.0)(X)", *QUICK)

    assert run.outcomes == {"Up": "failed", "Down": "failed"}


def test_subclasses_that_each_change_an_argument_of_their_base_each_fail(discover, project):
    subclass = """
@registered
class Times{times}(Scale):
    def __init__(self, factor=1.0, **kwargs):
        super().__init__(factor * {times}, **kwargs)

"""
    project.write(LIBRARY + subclass.format(times=2) + subclass.format(times=3), "shop.py")

    run = discover("def test_it(): shop.Times2(2.0)(X), shop.Times3(2.0)(X)", QUICK[0])

    assert run.outcomes == {"Times2": "failed", "Times3": "failed"}


@pytest.mark.parametrize("stored", ["self.sampler.get_config()", "self.sampler"])
def test_an_object_that_comes_back_as_a_dict_is_blamed_and_not_its_reader(
    discover, project, stored
):
    library = """
class Sampler:
    def __init__(self, rate):
        self.rate, self.generator = rate, np.random.default_rng(1)

    def get_config(self):
        return {"rate": self.rate}


@registered
class Thinned(keras.layers.Layer):
    def __init__(self, sampler, gain_initializer="ones", **kwargs):
        super().__init__(**kwargs)
        self.sampler, self.gain_initializer = sampler, keras.initializers.get(gain_initializer)

    def build(self, shape):
        self.rate = self.sampler.rate

    def call(self, x):
        return x * self.rate

    def get_config(self):
        return {"name": self.name, "gain_initializer": self.gain_initializer, "sampler": STORED}
"""
    project.write(LIBRARY + library.replace("STORED", stored), "shop.py")

    run = discover("def test_it(): shop.Thinned(shop.Sampler(0.5))(X)", *QUICK)

    assert "stores the object 'sampler' as a dict" in run.classes["Thinned"]["message"]


def test_watching_does_not_pin_the_dtype_policy(discover):
    run = discover(
        """
        def test_it():
            shop.Warm(5)
            keras.backend.set_floatx("float64")
            assert keras.layers.Dense(2).dtype == "float64"
        """
    )

    assert run.own == {"passed"}


@pytest.mark.slow
def test_a_skipped_format_is_listed_and_is_red_once_it_is_named(discover, project):
    library = """
@registered
class Counts(keras.layers.Layer):
    def build(self, shape):
        self.calls = self.add_weight(name="calls", shape=(), initializer="zeros", trainable=False)

    def call(self, x):
        self.calls.assign_add(1.0)
        return 2 * x
"""
    project.write(LIBRARY + library, "shop.py")
    source = "def test_it(): shop.Counts()(X)"

    by_default, named = discover(source), discover(source, "--tf-formats=frozen", QUICK[1])

    assert (by_default.ret, named.outcomes) == (0, {"Counts": "failed"})
    by_default.stdout.fnmatch_lines(
        ["never checked in a format (1):", "  shop.Counts: frozen: *cannot hold state*"]
    )


def test_a_failure_on_a_variant_gets_its_cause_and_its_test(discover, project):
    library = """
@registered
class Floor(keras.layers.Layer):
    def __init__(self, floor=0.0, **kwargs):
        super().__init__(**kwargs)
        self.clip = lambda x: tf.maximum(x, floor)

    def call(self, x):
        return self.clip(x)

    def get_config(self):
        return {"name": self.name}
"""
    project.write(LIBRARY + library, "shop.py")

    run = discover("def test_it(): shop.Floor(-1.0)(abs(X))", QUICK[0])

    assert "proof: this failure goes when" in run.classes["Floor"]["message"]
    assert "This test repeats it" in run.classes["Floor"]["message"]


def test_a_part_is_judged_by_the_parent_that_held_it(discover, project):
    library = """
@registered
class Stage(keras.layers.Layer):
    def __init__(self, is_simple, **kwargs):
        super().__init__(**kwargs)
        self.is_simple, self.inner = is_simple, Scale() if is_simple else Inner(0.5)

    def call(self, x):
        return self.inner(x)

    def get_config(self):
        return {"name": self.name, "is_simple": self.is_simple}

    @classmethod
    def from_config(cls, config):
        assert not config["is_simple"]
        return cls(**config)
"""
    project.write(LIBRARY + library, "shop.py")

    run = discover(
        """
        def test_sound(): shop.Stage(None)(X)
        def test_broken(): shop.Stage(True)(X)
        """,
        *QUICK,
    )

    assert run.outcomes == {"Stage": "failed", "Inner": "passed", "Scale": "passed"}
    assert "fails-alone" in warned(run.classes["Inner"])
