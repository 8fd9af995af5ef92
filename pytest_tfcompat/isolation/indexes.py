"""Where the packages of an environment come from: wherever the project's own installer gets them.

uv reads none of pip's settings. It also runs outside the project, whose `[tool.uv]` could override
even a pinned version. So this module reads both, and keeps only what says where packages are.

A URL may hold a password. It reaches uv in an environment variable, since other users of a machine
can read a command line, and `without_credentials` removes it from what uv prints.
"""

from __future__ import annotations

import configparser
import fnmatch
import os
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

from ..results import SetupError

#: Globs for the variables with which a project chooses its own versions, or its own environment.
_PROJECTS_OWN = (
    "UV_CONSTRAINT",
    "UV_BUILD_CONSTRAINT",
    "UV_OVERRIDE",
    "UV_EXCLUDE*",
    "UV_REQUIRE_HASHES",
    "UV_RESOLUTION",
    "UV_PRERELEASE",
    "UV_NO_BINARY*",
    "UV_PYTHON",
    "UV_PROJECT",
    "UV_WORKING_DIR*",
    "UV_CONFIG_FILE",
)
#: The settings that say how to reach an index, with the variable in which uv takes each.
_UV_CONNECTION = {
    "allow-insecure-host": "UV_INSECURE_HOST",
    "index-strategy": "UV_INDEX_STRATEGY",
    "keyring-provider": "UV_KEYRING_PROVIDER",
    "native-tls": "UV_NATIVE_TLS",
    "system-certs": "UV_SYSTEM_CERTS",
    "python-install-mirror": "UV_PYTHON_INSTALL_MIRROR",
}
_PIP_CERTIFICATES = {"cert": "SSL_CERT_FILE", "client-cert": "SSL_CLIENT_CERT"}
#: The places in a URL where a password or a token can stand.
_USER = re.compile(r"(?<=://)\S+(?=@)")
_QUERY = re.compile(r"(://[^\s?]+\?)[^\s`'\")]+")
_FOLDERS = re.compile(r"(https?://[^/\s]+/)[^\s?`'\")]+(?=/[^/\s?`'\")])")
#: What is left of a URL with a password that has lost its scheme, or was cut at a comma.
_BROKEN_URL = re.compile(r"^(?!\w+://).*:[^\s/\\]*@|^\w+://[^/@]*:\d*[^\d/@\]][^/@\]]*(/[^@]*)?$")
#: A test may have left the project by the time that it needs an environment.
_FIRST_FOLDER = Path.cwd()


class Installer(NamedTuple):
    """How to run uv."""

    #: All of its environment variables.
    variables: dict[str, str]
    #: For each command that looks for packages. None of them holds a URL.
    flags: list[str]


@dataclass
class _Sources:
    """What one file, or the environment variables, say. Each place is a URL or `name=URL`."""

    #: The index that stands in for PyPI.
    default: str | None = None
    extra: list[str] = field(default_factory=list)
    #: Folders and pages that list the files of many packages.
    links: list[str] = field(default_factory=list)
    #: Whether only `links` may be used.
    no_index: bool = False
    #: By the name of uv's variable.
    connection: dict[str, str] = field(default_factory=dict)


def installer() -> Installer:
    """Merges the settings. uv's come first, and pip's count unless those replace PyPI."""
    variables = _inherited_variables()
    in_order = [_from_uv_variables(), _from_uv_project()]
    uv_own = [*in_order, *map(_from_uv_file, _uv_files_of_machine())]
    if not any(sources.default or sources.no_index for sources in uv_own):
        pip = _from_pip()
        in_order.append(pip)
        if pip.extra and not any(sources.extra for sources in uv_own):
            # pip takes the best version from all of its indexes. uv would stop at the first that
            # has any version, which may be a team's own build of one release.
            pip.connection["UV_INDEX_STRATEGY"] = "unsafe-best-match"

    extra, links = [], []
    for sources in in_order:
        if sources.default:
            variables.setdefault("UV_DEFAULT_INDEX", sources.default)
        for name, value in sources.connection.items():
            variables.setdefault(name, value)
        extra += sources.extra
        links += sources.links
    if extra:
        variables["UV_INDEX"] = " ".join(extra)
    if links:
        variables["UV_FIND_LINKS"] = ",".join(links)
    if os.environ.get("UV_CONFIG_FILE"):
        variables["UV_NO_CONFIG"] = "1"  # That file replaces all others, and has been read here.
    has_no_index = any(sources.no_index for sources in in_order)
    return Installer(variables, ["--no-index"] if has_no_index else [])


def without_credentials(text: str) -> str:
    """Hides the user, password, folders and query of each URL. uv prints some URLs as they are."""
    return _FOLDERS.sub(r"\1****", _QUERY.sub(r"\1****", _USER.sub("****", text)))


def _inherited_variables() -> dict[str, str]:
    """This process's, without the project's pins, and without the places that are merged."""
    merged = ("UV_DEFAULT_INDEX", "UV_INDEX", "UV_*INDEX_URL", "UV_FIND_LINKS")
    variables = {}
    for name, value in os.environ.items():
        if any(fnmatch.fnmatchcase(name, glob) for glob in (*_PROJECTS_OWN, *merged)):
            continue
        if value and re.fullmatch(r"UV_\w+_(DIR|FILE)", name):
            value = os.path.abspath(value)  # uv runs in another working folder.
        variables[name] = value
    return variables


def _as_url(place: str, base: Path) -> str:
    """Turns a path into a URL, which holds in any folder, and has no space or comma."""
    named = re.fullmatch(r"([\w.-]+)=(.+)", place)
    if named:
        return f"{named[1]}={_as_url(named[2], base)}"
    if _BROKEN_URL.search(place.strip()):
        problem = (
            "the URL of a package index is malformed, and not shown since it may hold a secret"
        )
        raise SetupError(f"{problem}: check its scheme, and write a comma in it as %2C")
    if "://" in place or place.startswith("file:"):
        return place.strip().replace(" ", "%20").replace(",", "%2C")
    return Path(os.path.abspath(base / os.path.expanduser(place))).as_uri()


# uv's settings.


def _from_uv_variables() -> _Sources:
    def urls(name: str, separator: str | None = None) -> list[str]:
        places = os.environ.get(name, "").split(separator)
        return [_as_url(place, Path.cwd()) for place in places if place]

    sources = _Sources(links=urls("UV_FIND_LINKS", ","))
    sources.extra = urls("UV_INDEX") + urls("UV_EXTRA_INDEX_URL")
    default = os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL")
    if default:
        sources.default = _as_url(default, Path.cwd())
    return sources


def _from_uv_project() -> _Sources:
    chosen = os.environ.get("UV_CONFIG_FILE")
    if chosen:
        return _from_uv_file(Path(chosen).absolute())
    if _is_true(os.environ.get("UV_NO_CONFIG")):
        return _Sources()
    file = _uv_file_above(Path.cwd()) or _uv_file_above(_FIRST_FOLDER)
    return _from_uv_file(file) if file else _Sources()


def _uv_file_above(start: Path) -> Path | None:
    """The nearest file with settings of uv, or that of the root if it is in a workspace."""
    nearest = None
    for folder in (start, *start.parents):
        own_file, project_file = folder / "uv.toml", folder / "pyproject.toml"
        in_project = _uv_table(project_file)
        file = own_file if own_file.is_file() else project_file
        if "workspace" in in_project:
            return file
        if nearest is None and (in_project or file is own_file):
            nearest = file
    return nearest


def _uv_files_of_machine() -> list[Path]:
    """The user's and the system's files, which uv reads by itself."""
    if os.environ.get("UV_CONFIG_FILE") or _is_true(os.environ.get("UV_NO_CONFIG")):
        return []
    folders = [*_system_folders(), _user_folder()]
    return [folder / "uv" / "uv.toml" for folder in folders]


def _from_uv_file(file: Path) -> _Sources:
    table = _uv_table(file)
    try:
        return _from_uv_table({**table, **table.get("pip", {})}, file.parent)
    except (AttributeError, KeyError, TypeError):
        raise SetupError(f"{file} does not name its package indexes as uv expects") from None


def _from_uv_table(table: dict[str, Any], base: Path) -> _Sources:
    sources = _Sources(no_index=bool(table.get("no-index")))
    for index in table.get("index", []):
        if index.get("explicit"):
            continue  # It serves only the packages that the project pins to it.
        url = _as_url(index["url"], base)
        # uv finds an index's credentials by its name, in UV_INDEX_<NAME>_PASSWORD.
        named = f"{index['name']}={url}" if "name" in index else url
        if index.get("format") == "flat":
            sources.links.append(url)
            sources.no_index = sources.no_index or bool(index.get("default"))
        elif index.get("default"):
            sources.default = sources.default or named
        else:
            sources.extra.append(named)
    if "index-url" in table and not sources.default:
        sources.default = _as_url(table["index-url"], base)
    sources.extra += [_as_url(place, base) for place in table.get("extra-index-url", [])]
    sources.links += [_as_url(place, base) for place in table.get("find-links", [])]

    for key, variable in _UV_CONNECTION.items():
        value = table.get(key)
        if isinstance(value, list):
            sources.connection[variable] = " ".join(value)
        elif value:
            sources.connection[variable] = "true" if value is True else value
    return sources


def _uv_table(file: Path) -> dict[str, Any]:
    """All of a uv.toml, or the `[tool.uv]` of a pyproject.toml. It is empty for a missing file."""
    if not os.path.isfile(file):
        return {}
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    try:
        table = tomllib.loads(file.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise _unreadable(file, error) from None
    if file.name == "pyproject.toml":
        return dict(table.get("tool", {}).get("uv", {}))
    return dict(table)


# pip's settings.


def _from_pip() -> _Sources:
    settings, here = _pip_settings(), Path.cwd()
    sources = _Sources(no_index=_is_true(settings.get("no-index")))
    if settings.get("index-url"):
        sources.default = _as_url(settings["index-url"], here)
    sources.extra = [_as_url(place, here) for place in settings.get("extra-index-url", "").split()]
    for place in settings.get("find-links", "").split():
        url = _as_url(place, here)
        # pip only warns of a folder that is missing, where uv would stop.
        if not url.startswith("file:") or os.path.exists(url2pathname(urlsplit(url).path)):
            sources.links.append(url)

    for key, variable in _PIP_CERTIFICATES.items():
        if settings.get(key):
            sources.connection[variable] = os.path.abspath(os.path.expanduser(settings[key]))
    if settings.get("trusted-host"):
        sources.connection["UV_INSECURE_HOST"] = " ".join(settings["trusted-host"].split())
    if settings.get("proxy"):
        sources.connection["HTTP_PROXY"] = sources.connection["HTTPS_PROXY"] = settings["proxy"]
    if settings.get("keyring-provider") in ("import", "subprocess"):
        sources.connection["UV_KEYRING_PROVIDER"] = "subprocess"
    return sources


def _pip_settings() -> dict[str, str]:
    """What `pip install` would go by. pip itself need not be installed."""
    parser = configparser.RawConfigParser()
    for file in _pip_files():
        try:
            parser.read(file)
        except (configparser.Error, ValueError) as error:
            raise _unreadable(file, error) from None
    pairs = []
    for section in ("global", "install"):
        if parser.has_section(section):
            pairs += parser.items(section)
    for name, value in os.environ.items():
        if name.startswith("PIP_"):
            pairs.append((name[len("PIP_") :], value))
    return {key.lower().replace("_", "-").lstrip("-"): value for key, value in pairs if value}


def _pip_files() -> list[Path]:
    """A later file overrides an earlier one."""
    chosen = os.environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return []
    name = "pip.ini" if os.name == "nt" else "pip.conf"
    home = Path(os.path.expanduser("~"))
    of_system = [folder / "pip" / name for folder in _system_folders()]
    of_user = [home / ("pip" if os.name == "nt" else ".pip") / name, _user_folder() / "pip" / name]
    if os.name != "nt":
        of_system.append(Path("/etc", name))
    if sys.platform == "darwin":
        of_system.append(Path("/Library/Application Support/pip", name))
        of_user.append(home / "Library/Application Support/pip" / name)
    of_environment = Path(sys.prefix, name)
    if chosen and os.path.exists(chosen):
        return [*of_system, of_environment, Path(chosen)]
    return [*of_system, *of_user, of_environment]


# What both have in common.


def _system_folders() -> list[Path]:
    if os.name == "nt":
        return [Path(os.environ.get("PROGRAMDATA", "C:/ProgramData"))]
    listed = os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg"
    return [*map(Path, listed.split(os.pathsep)), Path("/etc")]


def _user_folder() -> Path:
    variable = "APPDATA" if os.name == "nt" else "XDG_CONFIG_HOME"
    return Path(os.environ.get(variable) or os.path.expanduser("~/.config"))


def _is_true(value: str | None) -> bool:
    return (value or "").lower() in ("1", "true", "yes", "on")


def _unreadable(file: Path, error: Exception) -> SetupError:
    # The error's own text is left out, since it may quote a line with a password.
    return SetupError(f"cannot read the package index from {file} ({type(error).__name__})")
