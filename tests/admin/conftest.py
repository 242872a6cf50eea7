import pytest

from support.commands import Commands
from support.forms import ClassForm, ReferenceForm
from tasuki_cli.admin import consent


@pytest.fixture
def tasuki(embedded):
    return Commands(embedded)


@pytest.fixture
def at_a_terminal(monkeypatch):
    monkeypatch.setattr(consent, "_is_interactive", lambda: True)


@pytest.fixture(params=[ClassForm(), ReferenceForm()], ids=["class", "reference"])
def form(request):
    return request.param


@pytest.fixture
def counter():
    """Makes a counter that is keyed by "k"."""
    return lambda **members: ClassForm().counter(**{"key_by": "k"} | members)
