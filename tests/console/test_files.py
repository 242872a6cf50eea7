"""How the console's files are shipped and served. These need no browser."""

import re
import zipfile

import aiohttp
from hatchling.builders.wheel import WheelBuilder

from support.cluster import ROOT
from tasuki_controller.console.routes import STATIC

FILES = [file for file in STATIC.rglob("*") if file.is_file()]


def test_the_wheel_has_every_file(tmp_path):
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    wanted = {file.relative_to(STATIC.parents[2]).as_posix() for file in FILES}
    assert "tasuki_controller/console/static/index.html" in wanted
    with zipfile.ZipFile(wheel) as archive:
        assert wanted <= set(archive.namelist())


def test_no_script_parses_a_string_as_html():
    sinks = re.compile(r"innerHTML|outerHTML|insertAdjacentHTML|document\.write|DOMParser")
    assert [file.name for file in FILES if sinks.search(file.read_text())] == []


async def test_the_page_has_a_strict_policy_and_only_its_files_are_served(embedded):
    embedded.http_address = "127.0.0.1:0"
    await embedded.start()
    async with aiohttp.ClientSession(f"http://{embedded.http_address}") as http:
        async with http.get("/") as response:
            policy = response.headers["Content-Security-Policy"]
            assert response.content_type == "text/html"
        assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= set(policy.split("; "))
        assert "unsafe" not in policy
        for path, status in {"/console/main.js": 200, "/console/routes.py": 404, "/console/lib/": 404}.items():
            async with http.get(path) as response:
                assert response.status == status
