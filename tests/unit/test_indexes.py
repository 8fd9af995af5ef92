"""Environments are built from the project's own package index, and without its pins."""

import base64
import functools
import http.server
import os
import subprocess
import sys
import threading
import zipfile

import pytest

from pytest_tfcompat import UsageError
from pytest_tfcompat.isolation import environments, indexes, matrix

pytestmark = pytest.mark.skipif(sys.version_info < (3, 8), reason="uv needs Python 3.8")

PYTHON = "{}.{}".format(*sys.version_info)
ENTRY = matrix.Entry("small", sys.executable, ["teamlib==1.0"], {})
PASSWORD = "s3cret-word"


def publish(index, version, tag="py3-none-any"):
    """Adds a release of the package `teamlib` to a folder that is laid out as an index."""
    folder = index / "teamlib"
    folder.mkdir(parents=True, exist_ok=True)
    about = f"teamlib-{version}.dist-info"
    with zipfile.ZipFile(folder / f"teamlib-{version}-{tag}.whl", "w") as wheel:
        wheel.writestr("teamlib.py", "")
        metadata = f"Metadata-Version: 2.1\nName: teamlib\nVersion: {version}\n"
        wheel.writestr(f"{about}/METADATA", metadata)
        wheel.writestr(f"{about}/WHEEL", f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n")
        wheel.writestr(f"{about}/RECORD", "")
    links = [f'<a href="{file.name}">{file.name}</a>' for file in folder.glob("*.whl")]
    (folder / "index.html").write_text("\n".join(links))
    return index.as_uri()


def installed(entry=ENTRY):
    (about,) = environments.ensure(entry).rglob("teamlib-*.dist-info")
    return about.stem.partition("-")[2]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """A project's folder, on a machine without settings of pip or uv, and without PyPI."""
    for name in list(os.environ):
        if name.startswith(("PIP_", "UV_")):
            monkeypatch.delenv(name)
    for name in ("XDG_CONFIG_HOME", "XDG_CONFIG_DIRS", "APPDATA"):
        monkeypatch.setenv(name, str(tmp_path / "config"))
    monkeypatch.setenv("TFCOMPAT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "downloads"))
    monkeypatch.setenv("UV_OFFLINE", "1")
    folder = tmp_path / "my project"
    (folder / "tests").mkdir(parents=True)
    monkeypatch.chdir(folder / "tests")
    return folder


@pytest.fixture
def index(project):
    publish(project / "index", "1.0")
    return publish(project / "index", "2.0")


def write_setting(tmp_path, tool, text):
    name = {"uv": "uv.toml", "pip": "pip.ini" if os.name == "nt" else "pip.conf"}[tool]
    folder = tmp_path / "config" / tool
    folder.mkdir(parents=True)
    (folder / name).write_text(text)


@pytest.mark.parametrize("variable", ["PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "UV_INDEX_URL"])
def test_an_index_in_a_variable(index, monkeypatch, variable):
    monkeypatch.setenv(variable, index)

    assert installed() == "1.0"


def test_pips_file_gives_its_index_and_not_its_constraints(index, tmp_path):
    pins = tmp_path / "pins.txt"
    pins.write_text("teamlib==2.0")
    text = f"[global]\nconstraint = {pins}\nfind-links = gone\n[install]\nindex_url = {index}\n"
    write_setting(tmp_path, "pip", text)

    assert installed() == "1.0"


def test_pips_folder_of_wheels_without_any_index(index, monkeypatch):
    monkeypatch.setenv("PIP_FIND_LINKS", "../index/teamlib")
    monkeypatch.setenv("PIP_NO_INDEX", "1")

    assert installed() == "1.0"
    assert indexes.installer().flags == ["--no-index"]


def test_pips_extra_index_does_not_hide_the_versions_of_the_main_one(index, tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", index)
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", publish(tmp_path / "own builds", "3.0"))

    assert installed() == "1.0"


PINS = 'override-dependencies = ["teamlib==2.0"]\nexclude-newer = "2001-01-01"\n'


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("uv.toml", PINS + 'index-url = "index"'),
        ("uv.toml", '[pip]\nrequire-hashes = true\nextra-index-url = ["index"]'),
        ("pyproject.toml", f'[tool.uv]\n{PINS}index = [{{url = "index", default = true}}]'),
        ("pyproject.toml", '[[tool.uv.index]]\nurl = "index/teamlib"\nformat = "flat"'),
    ],
)
def test_a_projects_file_gives_its_index_and_not_its_pins(index, project, file, text):
    (project / file).write_text(text)

    assert installed() == "1.0"


def test_the_file_that_a_variable_names_is_read_in_the_same_way(index, project, monkeypatch):
    (project / "team.toml").write_text(PINS + 'index-url = "index"')
    monkeypatch.setenv("UV_CONFIG_FILE", "../team.toml")

    assert installed() == "1.0"


def test_a_member_of_a_workspace_has_the_index_of_its_root(index, project):
    (project / "pyproject.toml").write_text('[tool.uv]\nindex-url = "index"\nworkspace = {}')
    (project / "tests/pyproject.toml").write_text("[tool.uv]\npackage = true")

    assert installed() == "1.0"


def test_an_index_for_pinned_packages_only_is_not_used(index, project):
    (project / "uv.toml").write_text('[[index]]\nname = "team"\nurl = "index"\nexplicit = true')

    with pytest.raises(UsageError, match="uv could not build"):
        installed()


def test_the_users_index_for_uv_outranks_that_for_pip(index, tmp_path, monkeypatch):
    write_setting(tmp_path, "uv", f'index-url = "{index}"')
    monkeypatch.setenv("PIP_INDEX_URL", publish(tmp_path / "other", "3.0"))

    assert installed() == "1.0"


def test_the_projects_variables_for_its_own_install_are_left_behind(index, tmp_path, monkeypatch):
    (tmp_path / "pins.txt").write_text("teamlib==2.0")
    monkeypatch.setenv("UV_DEFAULT_INDEX", index)
    monkeypatch.setenv("UV_REQUIRE_HASHES", "1")
    monkeypatch.setenv("UV_EXCLUDE_NEWER", "2001-01-01")
    monkeypatch.setenv("UV_CONSTRAINT", str(tmp_path / "pins.txt"))

    assert installed() == "1.0"


class NeedsPassword(http.server.SimpleHTTPRequestHandler):
    def send_head(self):
        expected = base64.b64encode(f"me:{PASSWORD}".encode()).decode()
        if self.headers["Authorization"] == f"Basic {expected}":
            return super().send_head()
        return self.send_error(401)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def private_host(index, project, monkeypatch):
    """The host and port of a server that has the index. Each test must make it the only one."""
    monkeypatch.delenv("UV_OFFLINE")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    handler = functools.partial(NeedsPassword, directory=str(project / "index"))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_password_reaches_the_index_and_nothing_else(private_host, monkeypatch, capfd):
    monkeypatch.setenv("PIP_INDEX_URL", f"http://me:{PASSWORD}@{private_host}")
    commands, start = [], subprocess.Popen

    def noting(command, **options):
        commands.append(command)
        return start(command, **options)

    monkeypatch.setattr(subprocess, "Popen", noting)

    assert installed() == "1.0"
    assert commands
    assert PASSWORD not in f"{commands} {capfd.readouterr()}"


def test_a_named_index_gets_the_credentials_of_its_name(private_host, project, monkeypatch):
    text = f'[[index]]\nname = "team"\nurl = "http://{private_host}"\ndefault = true'
    (project / "uv.toml").write_text(text)
    monkeypatch.setenv("UV_INDEX_TEAM_USERNAME", "me")
    monkeypatch.setenv("UV_INDEX_TEAM_PASSWORD", PASSWORD)

    assert installed() == "1.0"


@pytest.mark.parametrize("is_listed", [True, False])
@pytest.mark.parametrize("url", ["http://other:{}@{}", "http://{}@{}", "http://me:{}@{}x"])
def test_a_failure_shows_no_password(private_host, monkeypatch, capfd, url, is_listed):
    monkeypatch.setenv("PIP_INDEX_URL", url.format(PASSWORD, private_host))

    with pytest.raises(UsageError, match=r"401|invalid port") as caught:
        installed(ENTRY._replace(python=PYTHON, is_listed=is_listed))

    assert PASSWORD not in f"{caught.value} {capfd.readouterr()}"


def test_a_broken_file_is_named_and_not_quoted(tmp_path):
    write_setting(tmp_path, "pip", f"index-url = http://me:{PASSWORD}@127.0.0.1")

    with pytest.raises(UsageError, match=r"cannot read the package index from .*pip") as caught:
        installed()

    assert PASSWORD not in str(caught.value)


@pytest.mark.parametrize(
    ("version", "advice"),
    [("2.18.7", '"2.18" stands for 2.18.1'), ("2.51", "the known releases are 2.6 to 2.22")],
)
def test_a_release_that_the_index_lacks_is_not_built(index, monkeypatch, version, advice):
    monkeypatch.setenv("PIP_INDEX_URL", index)

    with pytest.raises(UsageError, match=f"TensorFlow {version} was not found: .*{advice}"):
        environments.ensure(matrix.entry(version))

    assert not environments.cache_folder().exists()


def test_a_release_that_has_dropped_a_python_gets_the_next(project, monkeypatch):
    only_this_python = f"cp{PYTHON.replace('.', '')}-none-any"
    monkeypatch.setenv("PIP_INDEX_URL", publish(project / "index", "1.0", only_this_python))
    earlier = f"3.{sys.version_info.minor - 1}"

    assert installed(ENTRY._replace(python=earlier, is_listed=False, later_pythons=(PYTHON,)))


@pytest.mark.parametrize(
    "links", ["http://bob:S3CRET,x@host/w", "http:/bob:S3CRET@host/w", "bob:S3CRET@host/w"]
)
def test_a_url_that_has_come_apart_is_refused_and_not_shown(monkeypatch, links):
    monkeypatch.setenv("UV_FIND_LINKS", links)

    with pytest.raises(UsageError, match="malformed") as raised:
        indexes.installer()

    assert "S3CRET" not in str(raised.value)


def test_a_token_in_the_path_is_hidden():
    text = indexes.without_credentials("500 for url (https://host:8/S3CRET/team/simple/keras/)")

    assert text == "500 for url (https://host:8/****/keras/)"
