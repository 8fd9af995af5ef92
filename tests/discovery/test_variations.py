"""Discovery calls constructors with values that no test passes."""

import pytest

from .shop import LIBRARY

pytestmark = pytest.mark.tf_requires(tf=">=2.15")
QUICK = "--tf-formats=keras", "--tf-explain=0"

INNER_OBJECTS = """
import collections
import dataclasses


class Grid:
    def __init__(self, cells, spacing=1.0):
        self.cells, self.spacing = cells, spacing

    def get_config(self):
        return {"cells": self.cells, "spacing": self.spacing}


class SparseGrid(Grid):
    def get_config(self):
        return {"cells": self.cells}


@registered
class OnGrid(keras.layers.Layer):
    grid_class = Grid

    def __init__(self, grid, **kwargs):
        super().__init__(**kwargs)
        self.grid = grid

    def call(self, x):
        return x * self.grid.spacing + self.grid.cells

    def get_config(self):
        return {**super().get_config(), "grid": self.grid.get_config()}

    @classmethod
    def from_config(cls, config):
        return cls(**{**config, "grid": cls.grid_class(**config["grid"])})


@registered
class OnSparseGrid(OnGrid):
    grid_class = SparseGrid


@registered
class OnAnyGrid(OnGrid):
    pass


@dataclasses.dataclass
class Style:
    gain: float
    residual: bool = False


@registered
class Styled(keras.layers.Layer):
    def __init__(self, style, **kwargs):
        super().__init__(**kwargs)
        self.style = style

    def call(self, x):
        return x * self.style.gain + (x if self.style.residual else 0.0)

    def get_config(self):
        return {**super().get_config(), "style": {"gain": self.style.gain}}

    @classmethod
    def from_config(cls, config):
        return cls(**{**config, "style": Style(**config["style"])})


class Span(collections.namedtuple("Span", "factor")):
    def get_config(self):
        return self._asdict()


@registered
class Spanned(Scale):
    def __init__(self, span, shift=0.0, **kwargs):
        super().__init__(span[0], shift, **kwargs)

    def get_config(self):
        return {"name": self.name, "span": [self.factor]}


class Options:
    def __init__(self):
        self.values = {}

    def get_config(self):
        return dict(self.values)


@registered
class Optioned(keras.layers.Layer):
    def __init__(self, options=None, **kwargs):
        super().__init__(**kwargs)
        self.gain = options.values.get("gain", 1.0) if options else 1.0

    def call(self, x):
        return x * self.gain

    def get_config(self):
        return {"name": self.name}


@registered
class ByName(keras.layers.Layer):
    def __init__(self, inner, **kwargs):
        super().__init__(**kwargs)
        self.inner = Scale() if inner == "scale" else inner

    def call(self, x):
        return self.inner(x)

    def get_config(self):
        return {**super().get_config(), "inner": "scale"}
"""
ON_THE_WAY_BACK = """
@registered
class Skips(Scale):
    @classmethod
    def from_config(cls, config):
        return cls(factor=config["factor"], name=config["name"])


@registered
class Stretches(Scale):
    def __init__(self, stretch=1.0, factor=1.0, **kwargs):
        super().__init__(factor * stretch, **kwargs)
        self.stretch = stretch

    def get_config(self):
        return {**super().get_config(), "stretch": self.stretch}


@registered
class Pads(keras.layers.Layer):
    def __init__(self, padding=(1, 1), **kwargs):
        super().__init__(**kwargs)
        self.left, self.right = padding

    def call(self, x):
        return tf.pad(x, [(0, 0), (self.left, self.right)])

    def get_config(self):
        return {**super().get_config(), "padding": (self.right, self.left)}


@registered
class Shuffles(keras.layers.Layer):
    def __init__(self, seed=None, **kwargs):
        super().__init__(**kwargs)
        self.seed = seed

    def build(self, shape):
        self.gains = np.random.default_rng(self.seed).random(shape[-1], "float32")

    def call(self, x):
        return x * self.gains

    def get_config(self):
        return {**super().get_config(), "seed": self.seed}


@registered
class Renames(Scale):
    def get_config(self):
        config = super().get_config()
        config["offset"] = config.pop("shift")
        return config

    @classmethod
    def from_config(cls, config):
        config["shift"] = config.pop("offset")
        return cls(**config)
"""
OTHER_TYPES = """
class Nameless(keras.layers.Layer):
    def get_config(self):
        return {"name": self.name}


@registered
class Bounded(Nameless):
    def __init__(self, bounds=(-2.0, 2.0), **kwargs):
        super().__init__(**kwargs)
        self.bounds = bounds

    def call(self, x):
        return tf.clip_by_value(x, *self.bounds)


@registered
class Capped(Nameless):
    def __init__(self, cap=None, **kwargs):
        super().__init__(**kwargs)
        self.cap = cap

    def call(self, x):
        return x if self.cap is None else tf.minimum(x, float(self.cap))


@registered
class Ranged(Nameless):
    def __init__(self, ends=None, **kwargs):
        super().__init__(**kwargs)
        self.ends = ends

    def call(self, x):
        return x if self.ends is None else tf.clip_by_value(x, *self.ends)


@registered
class Normed(Nameless):
    def __init__(self, norm=None, **kwargs):
        super().__init__(**kwargs)
        self.norm = norm

    def call(self, x):
        return 2 * (self.norm(x) if self.norm else x)


@registered
class Logs(Nameless):
    def __init__(self, logger=None, hook=None, **kwargs):
        super().__init__(**kwargs)
        self.logger, self.hook = logger, hook

    def call(self, x):
        self.note(self.logger)
        if self.hook:
            self.hook(x)
        return 2 * x

    def note(self, logger):
        if hasattr(logger, "info"):
            logger.info("called")


@registered
class Wraps(Nameless):
    def __init__(self, inner=None, **kwargs):
        super().__init__(**kwargs)
        self.inner = inner

    def call(self, x):
        return 2 * x

    def get_config(self):
        return {"name": self.name, "kind": self.inner and type(self.inner).__name__}

    @classmethod
    def from_config(cls, config):
        kind = config.pop("kind")
        return cls(kind and {"Scale": Scale}[kind](), **config)
"""
OPT_IN_MODES = """
import dataclasses
import logging

LAST = CURRENT = None
LOG = logging.getLogger("shop")


@registered
class Prints(keras.layers.Layer):
    def __init__(self, debug=False, log_level=None, **kwargs):
        super().__init__(**kwargs)
        self.debug, self.dense = debug, keras.layers.Dense(2)
        if log_level:
            LOG.setLevel(log_level)

    def call(self, x):
        if self.debug:
            print(x.numpy().mean())
        return self.dense(x)

    def get_config(self):
        return {"name": self.name, "debug": self.debug}


@registered
class Remembers(keras.layers.Layer):
    def __init__(self, remember=False, **kwargs):
        super().__init__(**kwargs)
        self.remember = remember

    def call(self, x):
        global LAST
        if self.remember:
            LAST = x
        return 2 * x

    def get_config(self):
        return {"name": self.name, "remember": self.remember}


@registered
class Counts(keras.layers.Layer):
    def __init__(self, adds_count=False, **kwargs):
        super().__init__(**kwargs)
        self.adds_count = adds_count
        self.count = self.add_weight(name="count", shape=(), initializer="ones", trainable=False)

    def call(self, x):
        if self.adds_count:
            self.count.assign_add(1.0)
        return x + self.count

    def get_config(self):
        return {"name": self.name, "adds_count": self.adds_count}


@dataclasses.dataclass
class Settings:
    gain: float
    verbose: bool = False

    def __post_init__(self):
        global CURRENT
        CURRENT = self


@registered
class Shared(keras.layers.Layer):
    def __init__(self, settings, **kwargs):
        super().__init__(**kwargs)
        self.gain, self.verbose = settings.gain, settings.verbose

    def call(self, x):
        if self.verbose:
            print("called")
        return x * self.gain

    def get_config(self):
        return {"name": self.name, "gain": self.gain}

    @classmethod
    def from_config(cls, config):
        return cls(Settings(config["gain"]), name=config["name"])


@registered
class Widest(keras.layers.Layer):
    def __init__(self, depth=None, **kwargs):
        super().__init__(**kwargs)
        self.depth = depth

    def call(self, ids):
        return tf.one_hot(ids, self.depth or tf.reduce_max(ids).numpy() + 1)

    def get_config(self):
        return {"name": self.name, "depth": self.depth}
"""


def test_the_arguments_of_an_argument_are_varied(discover, project):
    project.write(LIBRARY + INNER_OBJECTS, "shop.py")

    run = discover(
        """
        def test_sound(): shop.OnGrid(shop.Grid(3))(X)
        def test_helper_drops(): shop.OnSparseGrid(shop.SparseGrid(3))(X)
        def test_dataclass_drops(): shop.Styled(shop.Style(2.0))(X)
        def test_named_tuple(): shop.Spanned(shop.Span(2.0))(X)
        def test_first_helper(): shop.OnAnyGrid(shop.Grid(3))(X)
        def test_second_helper(): shop.OnAnyGrid(shop.SparseGrid(3))(X)

        def test_filled_in_later():
            options = shop.Options()
            options.values["gain"] = 3.0
            shop.Optioned(options)(X)

        def test_stored_by_name(): shop.ByName(shop.Scale())(X)
        """,
        *QUICK,
    )

    assert run.outcomes == {
        **dict.fromkeys(["OnGrid", "Scale"], "passed"),
        **dict.fromkeys(
            ["OnSparseGrid", "Styled", "OnAnyGrid", "Spanned", "Optioned", "ByName"], "failed"
        ),
    }
    assert len(run.classes["OnGrid"]["checks"]) == 1
    message = run.classes["OnSparseGrid"]["message"]
    assert "another value for grid.spacing" in message
    assert "subject = OnSparseGrid(grid=SparseGrid(cells=3, spacing=0.5))" in message


def test_a_stored_argument_must_give_the_same_layer_again(discover, project):
    project.write(LIBRARY + ON_THE_WAY_BACK, "shop.py")

    run = discover(
        """
        def test_broken():
            shop.Skips(2.0)(X), shop.Stretches()(X), shop.Pads((2, 2))(X), shop.Shuffles(0)(X)

        def test_sound(): shop.Renames(2.0)(X)
        """,
        *QUICK,
    )

    assert run.outcomes == {
        **dict.fromkeys(["Skips", "Stretches", "Pads", "Shuffles"], "failed"),
        "Renames": "passed",
    }
    assert "but with the default of seed" in run.classes["Shuffles"]["message"]
    assert "another value for shift" in run.classes["Skips"]["message"]


def test_a_tuple_is_varied_and_none_is_guessed_at(discover, project):
    project.write(LIBRARY + OTHER_TYPES, "shop.py")

    run = discover(
        """
        def test_broken(): shop.Bounded()(X), shop.Capped()(X), shop.Ranged()(X), shop.Normed()(X)
        def test_sound(): shop.Logs()(X), shop.Wraps()(X)
        """,
        *QUICK,
    )

    assert run.outcomes == {
        **dict.fromkeys(["Bounded", "Capped", "Ranged", "Normed"], "failed"),
        **dict.fromkeys(["Logs", "Wraps"], "passed"),
    }
    assert "but with a guess for cap" in run.classes["Capped"]["message"]


def test_a_flag_that_runs_new_code_is_exported_too(discover, project):
    library = """
@registered
class Quantised(keras.layers.Layer):
    def __init__(self, adapts=False, noted=False, **kwargs):
        super().__init__(**kwargs)
        self.adapts, self.noted = adapts, noted

    def call(self, x):
        return x / (tf.reduce_max(x).numpy() if self.adapts else 4.0)

    def get_config(self):
        return {**super().get_config(), "noted": self.noted, "adapts": self.adapts}
"""
    project.write(LIBRARY + library, "shop.py")

    run = discover("def test_it(): shop.Quantised()(X)", QUICK[1])

    assert run.outcomes == {"Quantised": "failed"}
    models = [check["model"] for check in run.classes["Quantised"]["checks"]]
    assert models == ["Quantised()", "Quantised(adapts=True)"]


def test_variations_are_limited_and_leave_a_helpers_module_as_it_was(discover, project):
    unused = ", ".join(f"unused_{number}=1" for number in range(30))
    vocabulary = f"""
        SIZES = []

        class Vocabulary:
            def __init__(self, size, {unused}):
                self.size = size
                SIZES.append(size)

            def get_config(self):
                return {{"size": self.size}}
    """
    layer = """
        @keras.utils.register_keras_serializable("kit")
        class Sized(keras.layers.Layer):
            def __init__(self, vocabulary, **kwargs):
                super().__init__(**kwargs)
                self.size = getattr(vocabulary, "size", vocabulary)

            def call(self, x):
                return x * self.size

            def get_config(self):
                return {**super().get_config(), "vocabulary": self.size}
    """
    project.write(layer, "kit/__init__.py")
    project.write(vocabulary, "kit/words.py", prelude="")

    run = discover(
        """
        from kit import Sized, words

        def test_it(): shop.Scale()(X), Sized(words.Vocabulary(3))(X)
        def test_after(): assert words.SIZES == [3]
        """,
        "--tf-discover=kit",
        *QUICK,
    )

    assert (run.own, run.outcomes["Sized"]) == ({"passed"}, "passed")
    assert len(run.classes["Sized"]["checks"]) == 1 + 16


def test_an_argument_that_keras_stores_fails_without_an_effect_on_the_outputs(discover, project):
    library = """
@registered
class Norm(keras.layers.BatchNormalization):
    def __init__(self, momentum=0.9, **kwargs):
        super().__init__(momentum=momentum, **kwargs)

    def get_config(self):
        config = super().get_config()
        del config["momentum"]
        return config


# Keras 2 ignores this layer's dilation, and leaves it out of the config.
@registered
class Upsamples(keras.layers.Conv3DTranspose):
    def __init__(self, filters, kernel_size, dilation_rate=(1, 1, 1), **kwargs):
        super().__init__(filters, kernel_size, dilation_rate=dilation_rate, **kwargs)
"""
    project.write(LIBRARY + library, "shop.py")

    run = discover(
        "def test_it(): shop.Norm()(X), shop.Upsamples(1, 2)(X.reshape(3, 1, 2, 2, 1))", *QUICK
    )

    assert run.outcomes == {"Norm": "failed", "Upsamples": "passed"}


def test_modes_that_no_test_asks_for_fail_no_sound_class_and_leave_no_trace(discover, project):
    project.write(LIBRARY + OPT_IN_MODES, "shop.py")

    run = discover(
        """
        def test_it():
            shop.Prints()(X), shop.Remembers()(X), shop.Counts()(X)
            shop.Shared(shop.Settings(2.0))(X), shop.Widest(4)(np.array([0, 2, 1], "int32"))

        def test_after():
            assert (shop.LAST, shop.CURRENT.verbose, shop.LOG.level) == (None, False, 0)
        """,
        "--tf-formats=keras,frozen",
        QUICK[1],
    )

    assert run.own == {"passed"}
    assert run.outcomes == dict.fromkeys(
        ["Prints", "Remembers", "Counts", "Shared", "Widest"], "passed"
    )
    assert run.classes["Counts"]["checks"][1]["model"] == "Counts(adds_count=True)"
