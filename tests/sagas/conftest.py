import pytest

from support.stages import Script


@pytest.fixture
def script():
    return Script()
