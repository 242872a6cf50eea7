"""PostgreSQL servers of the tests' own, on loopback."""

import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import pytest

from support.ports import held_address

# Debian keeps the server's programs off the PATH.
_INITDB = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None) or shutil.which("initdb")
# PostgreSQL refuses to run as root.
_USER = "nobody" if os.geteuid() == 0 else None

needs_postgres = pytest.mark.skipif(not _INITDB, reason="PostgreSQL is not installed, so clusters are not tested")


class Postgres:
    def __init__(self, *, standby_of=None, **settings):
        self.directory = Path(tempfile.mkdtemp(prefix="tasuki-postgres-"))
        if _USER:
            shutil.chown(self.directory, _USER)
        self._databases = count()
        self._holder = ExitStack()
        self.port = int(self._holder.enter_context(held_address()).partition(":")[2])
        if standby_of:
            self.run("pg_basebackup", "-D", "data", "-d", standby_of.url(), "-R", "--checkpoint=fast", "--no-sync")
        else:
            self.run("initdb", "-D", "data", "-U", "tasuki", "--auth=trust", "--no-sync", "--no-locale", "-E", "UTF8")
        settings |= {"port": self.port, "listen_addresses": "127.0.0.1", "unix_socket_directories": ""}
        with (self.directory / "data/postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in settings.items())
        self.start()

    def run(self, program, *arguments, check=True):
        command = [Path(_INITDB).resolve().with_name(program), *arguments]
        done = subprocess.run(command, cwd=self.directory, user=_USER, capture_output=True, text=True, timeout=90)
        assert not (check and done.returncode), done.stderr
        return done.stdout.strip()

    def start(self):
        self.run("pg_ctl", "-D", "data", "-l", "log", "start")

    def stop(self, mode="immediate"):
        """By default, as a crash would."""
        self.run("pg_ctl", "-D", "data", "-m", mode, "stop", check=False)

    def promote(self):
        self.run("pg_ctl", "-D", "data", "promote")

    def url(self, database="postgres", *others):
        servers = ",".join(f"127.0.0.1:{server.port}" for server in (self, *others))
        return f"postgresql://tasuki@{servers}/{database}?sslmode=disable"

    def sql(self, statement, database="postgres"):
        return self.run("psql", "-XAt", "-d", self.url(database), "-c", statement)

    def new_database(self):
        name = f"test_{next(self._databases)}"
        self.sql(f"CREATE DATABASE {name}")
        return name

    def close(self):
        self.stop()
        self._holder.close()
        shutil.rmtree(self.directory)
