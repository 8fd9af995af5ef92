"""Every way to turn the plugin on or off, and what it costs a run that does not use it."""

import pytest

USES_FIXTURE = """
    def test_has_it(request):
        assert request.getfixturevalue("tf_roundtrip").check
"""
FLAG = ["-p", "pytest_tfcompat"]


@pytest.mark.parametrize(
    ("autoload", "arguments", "in_conftest"),
    [(False, FLAG, False), (True, [], False), (False, [], True), (True, FLAG, True)],
    ids=["flag", "autoload", "conftest", "all three"],
)
def test_each_way_of_loading(project, monkeypatch, autoload, arguments, in_conftest):
    project.write(USES_FIXTURE, prelude="")
    if in_conftest:
        source = "import pytest_tfcompat\npytest_plugins = ['pytest_tfcompat']"
        project.write(source, "conftest.py", prelude="")
    if not autoload:
        monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    run = project.run("-W", "error", *arguments)

    run.assert_outcomes(passed=1)
    assert sum(line.startswith("tfcompat 0") for line in run.outlines) == 1


def test_it_can_be_turned_off(project):
    project.write(USES_FIXTURE, prelude="")

    run = project.run("-p", "no:pytest_tfcompat")

    run.stdout.fnmatch_lines(["*fixture 'tf_roundtrip' not found*"])
    run.stdout.no_fnmatch_line("tfcompat 0*")


def test_a_run_without_checks_imports_no_tensorflow_and_starts_no_process(project):
    project.write(
        """
        import os, sys
        import pytest

        def test_unrelated():
            assert not {"tensorflow", "keras", "numpy"} & set(sys.modules)
            ours = {name.split(".")[1] for name in sys.modules if "pytest_tfcompat." in name}
            assert ours == {"plugin", "text"}
            with pytest.raises(ChildProcessError):
                os.waitpid(-1, os.WNOHANG)
        """,
        prelude="",
    )

    run = project.run(*FLAG)

    run.assert_outcomes(passed=1)
    run.stdout.no_fnmatch_line("*= tfcompat =*")


def test_the_public_names_need_neither_tensorflow_nor_pytest(pytester):
    run = pytester.runpython_c(
        "import sys; from pytest_tfcompat import Format, Report, SessionModel, UsageError;"
        "print(sorted({'tensorflow', 'pytest'} & set(sys.modules)))"
    )

    assert run.outlines == ["[]"]


@pytest.mark.parametrize("mode", ["prepend", "importlib"])
def test_classes_are_found_in_the_right_one_of_two_conftests(project, mode):
    for folder, factor in (("first", 2), ("second", 3)):
        project.write(
            f"""
            class Times{factor}(keras.layers.Layer):
                def call(self, x):
                    return x * {factor}

            @pytest.fixture
            def layer():
                return Times{factor}()
            """,
            f"{folder}/conftest.py",
        )
        project.write(
            """
            def test_it(tf_roundtrip, layer):
                model = keras.Sequential([keras.layers.InputLayer((4,)), layer])
                named = {type(layer).__name__: type(layer)}
                tf_roundtrip(model, formats="h5", custom_objects=named)
            """,
            f"{folder}/test_{folder}.py",
        )

    project.run(f"--import-mode={mode}").assert_outcomes(passed=2)


@pytest.mark.parametrize(
    ("arguments", "ini", "message"),
    [
        (["--tf-formats=kears"], "", "--tf-formats: unknown format 'kears'; choose from keras*"),
        ([], "tf_formats = keras, frozn", "the ini key tf_formats: unknown format 'frozn'*"),
        (["--tf-devices=tpu"], "", "--tf-devices: unknown device 'tpu'*"),
        ([], "tf_timeout = soon", "the ini key tf_timeout: expected a positive number*"),
        ([], "tf_require_gpu = maybe", "the ini key tf_require_gpu: *maybe*"),
        (["--tf-isolation=none", "--tf-load-in=2.15"], "", "*cannot go with*"),
        (["--tf-models=nowhere"], "", "--tf-models: *nowhere does not exist"),
        (["--tf-models=."], "", "--tf-models: * holds no model*"),
        (["--tf-models", "."], "", "write --tf-models=.*"),
        (["--tf-report=."], "", "--tf-report: * is a folder*"),
    ],
)
def test_a_wrong_setting_stops_the_run_and_says_where_it_came_from(
    project, arguments, ini, message
):
    project.write(f"[pytest]\n{ini}", "pytest.ini", prelude="")

    run = project.run(*arguments)

    assert run.ret == pytest.ExitCode.USAGE_ERROR
    run.stderr.fnmatch_lines([f"ERROR: {message}"])


def test_a_flag_beats_its_ini_key(project):
    ini = (
        "[pytest]\ntf_formats =\n  'SavedModel'  # served\n\n  .H5,\ntf_devices ="
        " GPU\ntf_isolation = None"
    )
    project.write(ini, "pytest.ini", prelude="")

    run = project.run("--tf-devices=CPU")

    run.stdout.fnmatch_lines(["tfcompat *formats saved_model+h5, devices cpu, isolation none"])
