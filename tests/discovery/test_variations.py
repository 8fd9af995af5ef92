"""Discovery calls constructors with values that no test passes."""

import pytest

from .shop import LIBRARY

pytestmark = pytest.mark.tf_requires(tf=">=2.15")
QUICK = "--tf-formats=keras", "--tf-explain=0"

INNER_OBJECTS = """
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
class Logs(Nameless):
    def __init__(self, logger=None, hook=None, **kwargs):
        super().__init__(**kwargs)
        self.logger, self.hook = logger, hook

    def call(self, x):
        self.note(self.logger)
        return self.hook(x) if self.hook else 2 * x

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
        return {"name": self.name, "inner_config": self.inner}

    @classmethod
    def from_config(cls, config):
        stored = config.pop("inner_config")
        return cls(stored and keras.layers.deserialize(stored), **config)
"""


def test_the_arguments_of_an_argument_are_varied(discover, project):
    project.write(LIBRARY + INNER_OBJECTS, "shop.py")

    run = discover(
        """
        def test_sound(): shop.OnGrid(shop.Grid(3))(X)
        def test_helper_drops(): shop.OnSparseGrid(shop.SparseGrid(3))(X)
        def test_stored_by_name(): shop.ByName(shop.Scale())(X)
        """,
        *QUICK,
    )

    assert run.outcomes == {
        **dict.fromkeys(["OnGrid", "Scale"], "passed"),
        **dict.fromkeys(["OnSparseGrid", "ByName"], "failed"),
    }
    assert len(run.classes["OnGrid"]["checks"]) == 1
    message = run.classes["OnSparseGrid"]["message"]
    assert "another value for grid.spacing" in message
    assert "subject = OnSparseGrid(grid=SparseGrid(cells=3, spacing=0.5))" in message


def test_watching_a_helper_class_does_not_change_it(discover, project):
    project.write(LIBRARY + INNER_OBJECTS, "shop.py")

    run = discover(
        """
        import copy, inspect, pickle

        def test_it():
            grid = shop.SparseGrid(3, spacing=2.0)
            for twin in copy.deepcopy(grid), pickle.loads(pickle.dumps(grid)):
                assert vars(twin) == vars(grid)
            assert list(inspect.signature(shop.SparseGrid).parameters) == ["cells", "spacing"]
            with pytest.raises(TypeError, match="cells"):
                shop.Grid()
            shop.Scale()(X)
        """,
        *QUICK,
    )

    assert (run.own, run.outcomes) == ({"passed"}, {"Scale": "passed"})


def test_a_stored_argument_must_reach_the_constructor_again(discover, project):
    project.write(LIBRARY + ON_THE_WAY_BACK, "shop.py")

    run = discover("def test_it(): shop.Skips(2.0)(X), shop.Renames(2.0)(X)", *QUICK)

    assert run.outcomes == {"Skips": "failed", "Renames": "passed"}
    assert "another value for shift" in run.classes["Skips"]["message"]


def test_a_tuple_is_varied_and_none_is_guessed_at(discover, project):
    project.write(LIBRARY + OTHER_TYPES, "shop.py")

    run = discover(
        "def test_it(): shop.Bounded()(X), shop.Capped()(X), shop.Logs()(X), shop.Wraps()(X)",
        *QUICK,
    )

    assert run.outcomes == {
        **dict.fromkeys(["Bounded", "Capped"], "failed"),
        **dict.fromkeys(["Logs", "Wraps"], "passed"),
    }
