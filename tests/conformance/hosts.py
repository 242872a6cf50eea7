"""The commands that serve the conformance app with Tasuki's own hosts."""

from pathlib import Path

from support.cluster import TASUKI

APPS = Path(__file__).parent / "apps"

OWN = {
    "python": lambda: [*TASUKI, "host", APPS / "app.py"],
}
