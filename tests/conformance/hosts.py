"""The commands that serve the conformance app with Tasuki's own hosts."""

from pathlib import Path

import pytest

from support import typescript
from support.cluster import TASUKI

APPS = Path(__file__).parent / "apps"

_VARIABLES = [f"{name}={value}" for name, value in typescript.ENVIRONMENT.items()]

OWN = {
    "python": pytest.param([*TASUKI, "host", APPS / "app.py"], id="python"),
    "typescript": pytest.param(
        ["env", *_VARIABLES, *typescript.HOST, APPS / "app.ts"], id="typescript", marks=typescript.needs_node
    ),
}
