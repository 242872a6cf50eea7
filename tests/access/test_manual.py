"""Follows the setting up in docs/access.md, with loopback for its addresses."""

import json
import re
import shlex
import subprocess

from support.cluster import ROOT, TASUKI, clean_environment


def test_the_steps_lead_to_an_answer(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    script = "".join(
        re.findall(r"^```bash\n(.*?)^```", (ROOT / "docs/access.md").read_text(), re.MULTILINE | re.DOTALL)
    )
    ports, printed = {}, []
    for line in re.sub(r"0\.0\.0\.0:\d+", "127.0.0.1:0", script).replace("tasuki.internal", "localhost").splitlines():
        line = re.sub(r":(741[12])\b", lambda match: f":{ports[match[1]]}", line)
        if line.startswith("tasuki controller"):
            started = cluster.spawn(*shlex.split(line)[1:-1])
            ports["7411"] = started.wait_for_log(r"listening on \S+:(\d+),")[1]
            ports["7412"] = started.wait_for_log(r"https://\S+:(\d+)")[1]
        elif line.endswith("&"):
            cluster.spawn(*shlex.split(line)[1:-1]).wait_for_log("is attached")
        else:
            command = ["bash", "-c", f'tasuki() {{ {shlex.join(TASUKI)} "$@"; }}; {line}']
            done = subprocess.run(command, env=clean_environment(no_proxy="*"), capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            printed.append(done.stdout)
    assert (json.loads(printed[-2])["minutes"], json.loads(printed[-1])[0]["minutes"]) == (4, 6)
