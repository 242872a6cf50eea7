import sys

import pytest

from support.embedded import refused
from tasuki_cli.apps import load_app


@pytest.fixture(autouse=True)
def imports_are_undone(workspace, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    yield
    for name in "sums", "sums_app", "json_app", "broken":
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("reference", "relays"), [("sums.py", 1), ("sums", 1), ("./sums.py:many", 3), ("sums:many", 3)]
)
def test_an_app_is_a_file_or_a_module_with_an_optional_name(reference, relays):
    assert len(load_app(reference).relays) == relays


def test_a_file_named_like_a_loaded_module_leaves_that_module_alone(workspace):
    (workspace / "json.py").write_text("from sums import app")
    assert load_app("json.py").relays and hasattr(sys.modules["json"], "loads")


@pytest.mark.parametrize(
    ("reference", "words"),
    [("nope.py", "no file"), ("no.such", "no module"), ("./sums", "file.py"), ("sums:ap", "Did you mean sums:app")],
)
def test_a_missing_app_is_named(reference, words):
    with refused("app.not_found", words):
        load_app(reference)


@pytest.mark.parametrize("reference", ["broken.py", "broken"])
@pytest.mark.parametrize("source", ["import not_installed", "def ("])
def test_an_app_that_fails_to_load_shows_only_its_own_traceback(workspace, reference, source):
    (workspace / "broken.py").write_text(source)
    with refused("app.failed", "broken.py", "line 1") as caught:
        load_app(reference)
    assert "importlib" not in caught.value.message and "apps.py" not in caught.value.message
