import pytest

from support.forms import ClassForm, ReferenceForm, app_of
from tasuki_controller.core.tuning import Tuning


@pytest.fixture(params=[ClassForm(), ReferenceForm()], ids=["class", "reference"])
def form(request):
    return request.param


@pytest.fixture
def serve(embedded):
    """Serves a chain of tasklets as the relay "r", and returns the client."""
    return lambda *tasklets, **options: embedded.start(app_of(*tasklets, **options), tuning=Tuning(sweep_ms=50))
