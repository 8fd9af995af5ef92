import pytest

from pytest_tfcompat.explain import diagnosis

from .support import NearMiss


@pytest.fixture
def near_miss(request, monkeypatch, tmp_path):
    check = NearMiss(getattr(request.function, "near_to", ()), tmp_path)
    monkeypatch.setattr(diagnosis, "diagnose", check.catch)
    return check
