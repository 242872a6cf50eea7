import pytest

from support.secured import Secured
from tasuki_controller.access import settings


@pytest.fixture
async def secured(tmp_path, monkeypatch):
    monkeypatch.setattr(settings, "POLL_SECONDS", 0.02)
    system = Secured(tmp_path)
    yield system
    await system.close()
