"""A controller under strace, which can make its system calls fail, and records enough of them to cut its power."""

import re
import shutil
import subprocess
from pathlib import Path

import psutil
import pytest

from support.cluster import TASUKI, Process, clean_environment

needs_strace = pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")

_CALLS = "mkdirat,?mkdir,openat,write,fsync,fdatasync,renameat,renameat2,?rename"
_LINE = re.compile(r"(\d+) +(?:<\.\.\. \w+ resumed>|(\w+)\()(.*)")


class TracedController(Process):
    def __init__(self, cluster, data, *options, program=TASUKI):
        name = f"controller-{len(cluster.processes)}"
        self.log_path, self._trace = cluster.directory / f"{name}.log", cluster.directory / f"{name}.trace"
        self._root = cluster.directory
        strace = ["strace", "--seccomp-bpf", "-fy", "-s0", "-o", self._trace, "-e", f"trace={_CALLS}", *options]
        command = [*strace, *program, "controller", "--data", data, "--listen", cluster.address]
        with self.log_path.open("wb") as log:
            subprocess.Popen.__init__(self, command, stdout=log, stderr=log, env=clean_environment())
        cluster.processes.append(self)

    def kill9(self):
        """The controller first, so that strace finishes its record."""
        if self.poll() is None:
            for child in psutil.Process(self.pid).children():
                child.kill()
        self.wait()

    def cut_power(self, tail=lambda unsynced: b""):
        """Kill it, and undo what it had not synced. `tail` says what is left of a file's unsynced bytes.

        A new file keeps the bytes written before its last sync began. A new name lasts if its directory was synced.
        Returns how many bytes of the write-ahead log were unsynced.
        """
        self.kill9()
        synced, unnamed = self._replay()
        for path in unnamed:
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        lost = 0
        for path, size in synced.items():
            if path.is_file():
                data = path.read_bytes()
                path.write_bytes(data[:size] + tail(data[size:]))
                lost += len(data[size:]) if path.suffix == ".log" else 0
        return lost

    def _replay(self):
        written, synced, unnamed, begun = {}, {}, set(), {}
        for line in self._trace.read_text().splitlines():
            if not (match := _LINE.match(line)):
                continue
            thread, call, rest = match.groups()
            if call:
                paths = [Path(path) for path in re.findall(rf'["<]({re.escape(str(self._root))}[^">]*)', rest)]
                size = written.get(paths[0]) if paths else None
                begun[thread] = call, rest, paths, size, {path for path in unnamed if [path.parent] == paths}
            call, arguments, paths, size, names = begun[thread]
            if not (paths and (result := re.search(r"\) += (\d+)", rest))):
                continue
            path = paths[0]
            if call.startswith("mkdir"):
                unnamed.add(path)
            elif call == "openat" and "O_TRUNC" in arguments:
                written[path] = synced[path] = 0
                unnamed.add(path)
            elif call == "write" and path in written:
                written[path] += int(result[1])
            elif call.startswith("rename"):
                unnamed.discard(path)
                synced[paths[1]] = synced.pop(path, 0)
            elif call.endswith("sync"):
                unnamed -= names
                if size is not None:
                    synced[path] = size
        return synced, unnamed
