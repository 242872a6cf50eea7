"""Puts the application together."""

from functools import partial

from aiohttp import web

from tasuki_controller.services import Services
from tasuki_controller.shell import Shell
from tasuki_controller.web import rpc


def build(shell: Shell) -> web.Application:
    app = web.Application()
    app.router.add_post("/v1/rpc/{method}", partial(rpc.bridge, Services(shell)))
    return app
