"""One tab of Chromium for all the tests, and for each a fresh controller and host."""

import shutil

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from support import shop_app
from support.embedded import Embedded

# These keep it off the network.
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def tab():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("the console's tests drive Chromium, and there is no `chromium` on PATH")
    expect.set_options(timeout=20_000)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=path, args=FLAGS)
        tab = await browser.new_page(reduced_motion="reduce")
        tab.errors = []
        tab.on("console", lambda message: message.type == "error" and tab.errors.append(message.text))
        tab.on("pageerror", lambda error: tab.errors.append(str(error)))
        yield tab
        await browser.close()


@pytest_asyncio.fixture(loop_scope="module")
async def system(tab, tmp_path):
    shop_app.broken.clear()
    embedded = Embedded(tmp_path / "data")
    embedded.http_address = "127.0.0.1:0"
    await embedded.start()
    await embedded.add_host(shop_app.app, name="worker-1")
    yield embedded
    await embedded.close()


@pytest.fixture
def client(system):
    return system.client


@pytest_asyncio.fixture(loop_scope="module")
async def page(tab, system):
    """Fails the test if the browser's console shows an error."""
    tab.errors.clear()
    tab.visit = lambda path: tab.goto(f"http://{system.http_address}/#/{path}")
    yield tab
    errors = list(tab.errors)
    await tab.goto("about:blank")
    assert errors == []
