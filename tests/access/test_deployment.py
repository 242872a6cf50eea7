"""Runs the commands of the units in docs/deployment.md, with this test's own directories and ports."""

import re
import shlex

import trustme

from support.cluster import ROOT

ROLES = "host", "admin"


def test_the_units_commands_work_together(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT / "examples")
    certificate = (ca := trustme.CA()).issue_cert("localhost")
    (tmp_path / "tls.crt").write_bytes(certificate.cert_chain_pems[0].bytes() + ca.cert_pem.bytes())
    certificate.private_key_pem.write_to_path(tmp_path / "tls.key")
    page = (ROOT / "docs/deployment.md").read_text().replace("\\\n", "")
    page = re.sub(r"0\.0\.0\.0:\d+", "127.0.0.1:0", page).replace("/var/lib/tasuki", str(tmp_path / "data"))
    page = re.sub(r"/etc/tasuki|/var/backups/tasuki|\$\{CREDENTIALS_DIRECTORY\}", str(tmp_path), page)
    controller, host, backup = re.findall(r"^ExecStart=\S+ (.*)", page, re.MULTILINE)
    tokens = [cluster.run("token", "create", role, "--role", role, "--tokens", tmp_path / "tokens") for role in ROLES]

    port = cluster.spawn(*shlex.split(controller)).wait_for_log(r"listening on \S+:(\d+),")[1]
    host, backup = (shlex.split(line.replace("tasuki.internal:7411", f"localhost:{port}")) for line in (host, backup))
    (tmp_path / "token").write_text(tokens[0].stdout)
    parent = cluster.spawn(*host)
    parent.wait_for_log("(?s)is attached.*is attached")
    (tmp_path / "token").write_text(tokens[1].stdout)
    assert cluster.run(*backup).returncode == 0
    assert len(list(tmp_path.glob("tasuki-*.tar"))) == 1
    parent.terminate()
    assert parent.wait(30) == 0
