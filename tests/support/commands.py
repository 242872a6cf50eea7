"""Runs the `tasuki` command in the test's own process."""

import asyncio
import json
import os
import re
import subprocess

from typer.testing import CliRunner

from tasuki import TasukiError
from tasuki_cli.main import cli


def words_of(line):
    """As a shell reads it."""
    printed = subprocess.run(["bash", "-c", f"printf '%s\\0' {line}"], capture_output=True, check=True).stdout
    return printed.decode().split("\0")[:-1]


class Commands:
    def __init__(self, embedded):
        self._embedded = embedded

    async def __call__(self, *arguments, exits=0, answer=None, **environment):
        """`exits` is a status, or the code of an error."""
        variables = dict.fromkeys(name for name in os.environ if name.startswith("TASUKI_"))
        variables |= {"TASUKI_CONTROLLER": self._embedded.address, **environment}
        result = await asyncio.to_thread(CliRunner().invoke, cli, list(map(str, arguments)), answer, variables)
        if not isinstance(result.exception, SystemExit | TasukiError | None):
            raise result.exception
        ending = result.exception.code if isinstance(result.exception, TasukiError) else result.exit_code
        assert ending == exits, (result.output, result.exception)
        return result

    async def json(self, *arguments, **options):
        return [json.loads(line) for line in (await self(*arguments, "--json", **options)).stdout.splitlines()]

    async def pages(self, *arguments):
        """Every page of a list, by doing what each says."""
        pages, more = [], []
        while True:
            result = await self(*arguments, "--json", *more)
            pages.append([json.loads(line) for line in result.stdout.split("\n")[:-1]])
            if not (hint := re.search(r"There are more: add (.*) for the next, or --all\.\n", result.stderr)):
                return pages
            more = words_of(hint[1])

    async def follow(self, target, verb, **options):
        """Runs the first command of this kind in what `tasuki why` prints, and agrees if it asks."""
        printed = (await self("why", target)).stdout
        line = re.search(f"`tasuki ({verb}[^`]*)`", printed)
        assert line, printed
        return await self(*words_of(line[1]), answer="y\n", **options)
