"""`--tf-discover`: a project's own tests show which classes to check, and with which arguments."""

from xml.etree import ElementTree

import pytest

from .shop import LIBRARY, warned

pytestmark = pytest.mark.tf_requires(tf=">=2.6")


@pytest.mark.slow
def test_a_class_is_found_however_it_is_called(discover):
    run = discover(
        """
        class TestIt(tf.test.TestCase):
            def test_eager(self):
                shop.Eager()(X), shop.Eager(2.0)(np.ones((2, 4), "float32"))

        def test_functional():
            shop.Symbolic(2.0)(keras.Input((4,)))

        def test_fit():
            model = keras.Sequential([keras.layers.Dense(4), shop.InFit(2.0)])
            model.compile("sgd", shop.Margin(3.0))
            model.fit(X, X, verbose=0)

        def test_modules():
            module = shop.InPython()
            shop.Affine()(X), module.predict(X), shop.Warm(5)

        def test_scale():
            shop.Scale(2.0)(X), shop.Scale(shift=1.0)(X), shop.Scale(2.0, 1.0)(X), shop.Scale()(X)
        """
    )

    failed = dict.fromkeys(["Eager", "InPython", "Margin"], "failed")
    with_eager = dict.fromkeys(["Symbolic", "InFit"], "skipped")
    assert "the same fault breaks shop.InFit, shop.Symbolic" in run.classes["Eager"]["message"]
    assert run.outcomes == {
        **failed,
        **with_eager,
        **dict.fromkeys(["Affine", "Scale", "Warm"], "passed"),
    }
    assert "failed" not in run.own
    assert [one["model"] for one in run.classes["Scale"]["checks"]] == ["Scale(2.0, 1.0)"]
    assert "'margin'" in run.classes["Margin"]["message"]
    run.stdout.fnmatch_lines(
        [
            "shop: checked 8 of the 8 classes*",
            "no test called (7):",
            "  shop.NeverCalled",
            "  shop.Scale: unused",
            'match = "shop.Eager"',
            'known = { * = "config-drops-argument" }',
        ]
    )


def test_the_printed_test_repeats_the_failure(discover, project):
    message = discover("def test_it(): shop.Eager(2.0)(X)").classes["Eager"]["message"]
    project.write(message.partition("This test repeats it:")[2], prelude="")

    again = project.run()

    again.assert_outcomes(failed=1)
    again.stdout.fnmatch_lines(["*leaves out the constructor argument 'limit'*"])


@pytest.mark.slow
def test_what_a_user_need_not_meet_only_warns_unless_strict(discover):
    source = "def test_it(): shop.Parent()(X), shop.Unregistered()(X)"

    lenient, strict = discover(source), discover(source, "--tf-strict")

    assert set(lenient.outcomes.values()) == {"passed"}
    assert warned(lenient.classes["Inner"]) == {"fails-alone"}
    assert warned(lenient.classes["Unregistered"]) == {"not-registered"}
    assert strict.outcomes == {"Inner": "failed", "Parent": "passed", "Unregistered": "failed"}


def test_what_a_test_did_to_an_instance_is_not_blamed_on_its_class(discover):
    run = discover(
        """
        from unittest import mock

        def test_it():
            shop.local_layer()(X), shop.Applies(tf.ones_like)(X)
            changed = shop.Scale()
            changed.call = mock.Mock(return_value=X)
            changed(X)
            with pytest.raises(TypeError):
                shop.Warm(1, 2, 3)
        """
    )

    assert run.outcomes == {"Applies": "passed", "Local": "skipped", "Scale": "passed"}
    assert "local class" in run.classes["Local"]["message"]


def test_an_operation_of_keras_as_an_activation_needs_only_custom_objects(discover):
    run = discover("def test_it(): shop.Applies(getattr(keras, 'ops', keras.backend).square)(X)")

    assert run.outcomes == {"Applies": "passed"}
    assert warned(run.classes["Applies"]) <= {"not-registered"}


@pytest.mark.slow
def test_each_mode_and_kind_of_call_is_checked(discover, project):
    project.write(
        LIBRARY
        + """
@registered
class Pool(keras.layers.Layer):
    def __init__(self, mode="sum", **kwargs):
        super().__init__(**kwargs)
        self.reduce = getattr(tf, f"reduce_{mode}")

    def call(self, x):
        return self.reduce(x, 1)

    def get_config(self):
        return {"mode": "sum" if self.reduce is tf.reduce_sum else "max"}


@registered
class TwoWay(Forgets):
    def call(self, x, reverse=False):
        return x * self.limit if reverse else x


@registered
class Clip(Forgets):
    def __init__(self, limit=1e30, **kwargs):
        super().__init__(limit, **kwargs)

    def call(self, x):
        return tf.minimum(x, self.limit)


class Wide(Margin):
    @classmethod
    def preset(cls):
        return cls(5.0)
""",
        "shop.py",
    )

    run = discover(
        """
        @pytest.mark.parametrize(("mode", "limit"), [("max", 1e9), ("min", 0.5)])
        def test_values(mode, limit):
            shop.Pool(mode)(X), shop.Clip(limit)(X)

        def test_calls():
            layer = shop.TwoWay(2.0)
            layer(X), layer(X, reverse=True), shop.Wide.preset()
        """
    )

    failed = dict.fromkeys(["Pool", "Clip", "Wide"], "failed")
    assert run.outcomes == {**failed, "TwoWay": "skipped"}
    assert "the same fault breaks shop.TwoWay" in run.classes["Clip"]["message"]


@pytest.mark.slow
def test_an_inner_failure_counts_by_the_instance_and_its_parent(discover):
    run = discover(
        """
        def test_inside():
            shop.Block()(X), shop.Pipeline(shop.Symbolic(2.0)).generate(X)

        def test_directly():
            shop.Eager()(X)
        """
    )

    unknown = {"Pipeline": "skipped", "Symbolic": "error"}
    assert run.outcomes == {"Block": "passed", "Eager": "failed", **unknown}
    # The instance inside Block fails too, and counts for nothing since Block survives.
    assert "test_directly, but with another value for limit" in run.classes["Eager"]["message"]


def test_what_surrounds_a_test_is_not_blamed_on_a_class(discover, project):
    project.write(
        """
        import sys

        registered = keras.utils.register_keras_serializable("shop")
        GAIN = 2.0

        @registered
        class Gain(keras.layers.Layer):
            def __init__(self, **kwargs):
                super().__init__(**kwargs)
                self.gain = GAIN

            def call(self, x):
                return x * self.gain

        @registered
        class Net(keras.Model):
            def __init__(self, pool="avg", name=None):
                x = keras.Input((4,))
                super().__init__(inputs=x, outputs=keras.layers.Dense(2)(x), name=name)
                if pool not in ("avg", "max"):
                    raise ValueError(pool)
                self.pool = pool

            def get_config(self):
                return {"pool": self.pool, "name": self.name}

            @classmethod
            def from_config(cls, config):
                return cls(**config)

        class Words(tf.Module):
            def __init__(self, path):
                lines = tf.lookup.TextFileInitializer(path, tf.string, -2, tf.int64, -1)
                self.table = tf.lookup.StaticHashTable(lines, -1)

            def __call__(self, words):
                return self.table.lookup(words)

        class Exits(keras.losses.Loss):
            def __init__(self):
                sys.exit(1)
        """,
        "shop.py",
    )

    run = discover(
        """
        from unittest import mock

        def test_patched():
            with mock.patch("shop.GAIN", 5.0):
                shop.Gain()(X)

        def test_refused():
            pytest.raises(ValueError, shop.Net, "none"), pytest.raises(SystemExit, shop.Exits)

        def test_only_made():
            shop.Net("max")

        def test_file(tmp_path):
            (tmp_path / "words.txt").write_text("a\\nb\\n")
            shop.Words(str(tmp_path / "words.txt"))(tf.constant(["a", "b"]))
            (tmp_path / "words.txt").unlink()
        """
    )

    assert (run.own, run.outcomes) == (
        {"passed"},
        {"Gain": "passed", "Net": "passed", "Words": "skipped"},
    )


def test_a_check_leaves_the_package_as_it_was_and_cannot_hang(discover, project):
    project.write(
        """
        RNG, CALLS = np.random.default_rng(0), []

        class Counted(tf.Module):
            calls = 0

            def __init__(self, units=1):
                self.units = units

            def __call__(self, x):
                Counted.calls += 1
                CALLS.append(RNG.normal())
                return 2 * x

        class Endless(keras.layers.Layer):
            def call(self, count):
                left = float(count[0, 0])
                while left != 0:
                    left -= 1
                return count
        """,
        "shop.py",
    )

    run = discover(
        """
        import inspect

        def test_first():
            shop.Counted()(X), shop.Endless()(np.ones((2, 2), "float32"))

        def test_second():
            assert (shop.Counted.calls, len(shop.CALLS)) == (1, 1)
            assert shop.RNG.normal() == np.random.default_rng(0).normal(size=2)[1]
            assert list(inspect.signature(shop.Counted).parameters) == ["units"]
        """,
        "--tf-timeout=2",
        "--tf-isolation=none",
    )

    assert (run.own, run.outcomes["Endless"]) == ({"passed"}, "error")
    assert "took over 2 s" in run.classes["Endless"]["message"]


@pytest.mark.slow
def test_each_class_is_reported_once_under_xdist(discover, project):
    source = """
        @pytest.mark.parametrize("limit", [2.0, 3.0, 4.0, 5.0])
        def test_it(limit):
            shop.Eager(limit)(X)
    """

    run = discover(source, "-n2", "--junitxml=junit.xml")

    run.assert_outcomes(passed=4, failed=1)
    names = [
        one.get("name") for one in ElementTree.parse(project.path / "junit.xml").iter("testcase")
    ]
    assert names.count("shop.Eager") == 1


def test_known_failures_are_strict(discover):
    source = "def test_it(): shop.Eager(2.0)(X), shop.Scale()(X)"

    run = discover(source, "-o", "tf_discover_known=shop.Eag* shop.Scale shop.Gone")

    assert run.outcomes == {"Eager": "xfailed", "Scale": "failed"}
    run.stdout.fnmatch_lines(["*remove shop.Scale from tf_discover_known", "  shop.Gone"])


@pytest.mark.slow
def test_the_tests_keep_their_seeds_names_and_state(discover, project):
    source = """
        import gc, random, weakref

        held = []

        def test_first():
            keras.utils.set_random_seed(1)
            held.append(keras.Sequential([keras.layers.Dense(2), shop.Scale(2.0)]))
            held[0](X), shop.Warm(5)
            gone = shop.Scale(shift=2.0)
            gone(X)
            reference = weakref.ref(gone)
            del gone
            gc.collect()
            assert reference() is None

        def test_second():
            drawn = random.random(), np.random.rand(), float(tf.random.uniform(()))
            fresh = keras.layers.Dense(2)
            print("SEEN", drawn, fresh(X).numpy().tolist(), fresh.name, held[0](X).numpy().tolist())
    """

    watched, plain = discover(source, "-s"), project.run("-s")

    seen = [
        [line.partition("SEEN")[2] for line in run.outlines if "SEEN" in line]
        for run in (watched, plain)
    ]
    assert seen[0] == seen[1] != []
    assert (watched.own, watched.outcomes["Scale"]) == ({"passed"}, "passed")


def test_no_instance_outlives_its_check(discover, project):
    project.write("import weakref\nfollow, seen = weakref.ref, []", "spy.py", prelude="")
    project.write("from gc import collect", "sweeper.py", prelude="")

    run = discover(
        """
        import spy, sweeper

        def test_first():
            layer = shop.Scale(2.0)
            layer(X)
            spy.seen.append(spy.follow(layer))

        def test_second():
            sweeper.collect()
            assert spy.seen[0]() is None
        """
    )

    assert (run.own, run.outcomes) == ({"passed"}, {"Scale": "passed"})


def test_without_the_flag_nothing_is_patched(project):
    project.write(
        """
        import sys

        def test_it():
            assert not [name for name in sys.modules if "tfcompat.discovery" in name]
            assert "tfcompat" not in keras.layers.Layer.__call__.__code__.co_filename
        """
    )

    project.run().assert_outcomes(passed=1)


@pytest.mark.parametrize(("name", "text"), [("shpo", "cannot find"), ("a b!", "name a package")])
def test_an_unknown_package_is_a_usage_error(project, name, text):
    project.write("def test_it(): pass", prelude="")

    run = project.run(f"--tf-discover={name}")

    assert run.ret == pytest.ExitCode.USAGE_ERROR
    run.stderr.fnmatch_lines([f"*--tf-discover: {text}*"])
