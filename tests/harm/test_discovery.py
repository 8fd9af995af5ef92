"""Discovery runs a class as its test did, and lets it write no file."""

import re
import textwrap

import pytest

pytestmark = pytest.mark.tf_requires(tf=">=2.6")

BASE = """
import contextlib, h5py, os, pathlib, subprocess, tempfile
registered = keras.utils.register_keras_serializable("shop")

class Base(keras.layers.Layer):
    def call(self, x):
        return x * 2.0
"""
WRITERS = {
    "Opens": 'open("kept.txt", "w").close()',
    "Removes": 'os.remove("kept.txt")',
    "Swallows": 'with contextlib.suppress(Exception): pathlib.Path("kept.txt").write_text("")',
    "UsesGfile": 'tf.io.gfile.GFile("kept.txt", "w").write("x")',
    "UsesAnOp": 'tf.io.write_file("kept.txt", "")',
    "Prints": 'tf.print("x", output_stream="file://" + os.path.abspath("kept.txt"))',
    "WritesRecords": 'tf.io.TFRecordWriter("kept.txt").close()',
    "UsesH5": 'h5py.File("kept.txt", "w").close()',
    "RunsAProgram": 'subprocess.run(["rm", "kept.txt"])',
}


def test_a_class_that_writes_is_not_checked_and_the_file_is_named(project):
    classes = [
        f"@registered\nclass {name}(Base):\n    def build(self, shape):\n        {statement}\n"
        for name, statement in WRITERS.items()
    ]
    scribbles = "@registered\nclass Scribbles(Base):\n    def build(self, shape):\n"
    scribbles += '        tempfile.TemporaryFile().write(b"x")\n'
    project.write("\n".join([BASE, *classes, scribbles]), "shop.py")
    project.write(f"""
        import pathlib, shop

        @pytest.mark.parametrize("name", {[*WRITERS, "Scribbles"]})
        def test_layer(name):
            kept = pathlib.Path("kept.txt")
            kept.touch()
            getattr(shop, name)()(np.ones((2, 4), "float32"))
            kept.write_text(name)

        @pytest.fixture(autouse=True)
        def is_kept(request):
            yield
            assert pathlib.Path("kept.txt").read_text() == request.node.callspec.params["name"]
    """)

    run = project.run("--tf-discover=shop", "--tf-formats=h5", "-rN")

    run.assert_outcomes(passed=len(WRITERS) + 2, failed=len(WRITERS))
    named = [line for line in run.outlines if line.startswith("not checked: it writes")]
    assert len(named) == len(WRITERS) - 1
    assert all(f"{project.path / 'kept.txt'}," in line for line in named)
    run.stdout.fnmatch_lines(["not checked: it runs 'rm'*"])


@pytest.mark.slow
def test_the_tests_folder_environment_and_patches_hold(project):
    library = """
        import services, time
        TABLE = "/no/such/table"
        SETTINGS = {"source": "the real database"}

        def charge():
            os._exit(7)

        @registered
        class Reads(Base):
            def build(self, shape):
                assert open(os.environ["SHOP_FILE"]).read() == open(TABLE).read() == "made up"

        @registered
        class Charges(Base):
            def __init__(self, **kwargs):
                super().__init__(**kwargs)
                charge()

        @registered
        class Fetches(Charges):
            pass

        @registered
        class Asks(Base):
            def call(self, x):
                services.client.leave(7)
                return x

        @registered
        class Waits(Base):
            def call(self, x):
                time.sleep(600)
                return x

        @registered
        class Looks(Base):
            def build(self, shape):
                assert SETTINGS["source"] == "made up"

        @registered
        class Unconcerned(Base):
            pass
    """
    project.write(BASE + textwrap.dedent(library), "shop.py")
    real_client = "import posix, types\nclient = types.SimpleNamespace(leave=posix._exit)"
    project.write(real_client, "services.py", prelude="")
    project.write("""
        import os, shop
        from unittest import mock
        X = np.ones((2, 4), "float32")

        def test_reads(tmp_path, monkeypatch):
            (tmp_path / "table").write_text("made up")
            monkeypatch.chdir(tmp_path)
            monkeypatch.setattr(shop, "TABLE", tmp_path / "table")
            with mock.patch.dict(os.environ, SHOP_FILE="table"):
                shop.Reads()(X)

        @pytest.fixture
        def charged_once():
            with mock.patch("shop.charge") as charge:
                yield
            charge.assert_called_once_with()

        def test_charges(charged_once):
            shop.Charges()(X)
            shop.Unconcerned()(X)

        def test_fetches():
            with mock.patch("shop.charge"):
                layer = shop.Fetches()
            layer(X)

        def test_asks():
            with mock.patch("services.client"):
                shop.Asks()(X)

        @mock.patch("time.sleep")
        def test_waits(sleep):
            shop.Waits()(X)

        def test_looks():
            with mock.patch.dict(shop.SETTINGS, source="made up"):
                shop.Looks()(X)
    """)

    run = project.run("--tf-discover=shop", "--tf-formats=h5", "--tf-timeout=20")

    run.assert_outcomes(passed=13)
    unwrapped = run.stdout.str().replace("\n    ", " ").splitlines()
    in_place = [line.split(":")[0] for line in unwrapped if line.endswith("[loaded-in-place]")]
    names = sorted(re.findall(r"shop\.(\w+)", " ".join(in_place)))
    assert names == ["Asks", "Charges", "Fetches", "Looks", "Waits"]


@pytest.mark.slow
def test_a_tests_time_limit_does_not_count_the_checks(project):
    slow = """
        import time

        @registered
        class Slow(Base):
            @classmethod
            def from_config(cls, config):
                time.sleep(7)
                return cls(**config)
    """
    project.write(BASE + textwrap.dedent(slow), "shop.py")
    project.write("""
        import shop

        @pytest.mark.timeout(6)
        def test_slow():
            shop.Slow()(np.ones((2, 4), "float32"))
    """)

    project.run("--tf-discover=shop", "--tf-formats=h5").assert_outcomes(passed=2)


def test_a_constructor_that_has_crashed_a_fresh_process_is_not_run_in_pytest(project):
    once = """
        import ctypes, resource
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

        @registered
        class Once(Base):
            def __init__(self, **kwargs):
                super().__init__(**kwargs)
                if os.environ.get("MADE"):
                    ctypes.string_at(0)
                os.environ["MADE"] = "yes"
    """
    project.write(BASE + textwrap.dedent(once), "shop.py")
    project.write("""
        import shop

        def test_once():
            shop.Once()(np.ones((2, 4), "float32"))
    """)

    run = project.run("--tf-discover=shop", "--tf-formats=h5")

    run.assert_outcomes(passed=1, failed=1)
    run.stdout.fnmatch_lines(["*was killed by signal SIGSEGV*"])


@pytest.mark.tf_requires(keras=">=3.4")
def test_classes_are_seen_after_keras_is_imported_anew(project):
    project.write(
        """
        import keras
        keras.config.set_backend("tensorflow")
        import keras

        @keras.saving.register_keras_serializable("shop")
        class Doubles(keras.layers.Layer):
            def call(self, x):
                return x * 2.0
    """,
        "shop.py",
        prelude="",
    )
    project.write(
        """
        import numpy as np, shop

        def test_doubles():
            shop.Doubles()(np.ones((2, 4), "float32"))
    """,
        prelude="",
    )

    project.run("--tf-discover=shop", "--tf-formats=keras").assert_outcomes(passed=2)
