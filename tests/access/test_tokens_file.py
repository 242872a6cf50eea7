import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.commands import Commands
from support.embedded import refused
from tasuki_controller.access import tokens

HASH = "sha256:" + "ab" * 32


async def test_the_commands_create_list_and_revoke(embedded, tmp_path):
    tasuki, file = Commands(embedded), tmp_path / "tokens"
    token = (await tasuki("token", "create", "web", "--role", "client", "--tokens", file)).stdout.removesuffix("\n")
    assert tokens.read(file) == [tokens.Entry("web", "client", tokens.digest(token))]
    assert token not in file.read_text() and stat.S_IMODE(file.stat().st_mode) == 0o600

    file.write_text("# web is the shop\n" + file.read_text())
    file.chmod(0o640)
    await tasuki("token", "create", "web", "--role", "admin", "--tokens", file, exits="token.exists")
    await tasuki("token", "create", "a\nb", "--role", "admin", "--tokens", file, exits="access.misconfigured")
    await tasuki("token", "create", "web2", "--role", "host", TASUKI_TOKENS=str(file))
    await tasuki("token", "revoke", "web", "--tokens", file)
    await tasuki("token", "revoke", "web", "--tokens", file, exits="token.not_found")
    assert await tasuki.json("token", "list", "--tokens", file) == [{"name": "web2", "role": "host"}]
    assert file.read_text().startswith("# web is the shop\n") and stat.S_IMODE(file.stat().st_mode) == 0o640
    assert [path.name for path in tmp_path.iterdir()] == ["tokens"]


def test_changes_made_at_once_are_all_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(tokens, "_LOCK_SECONDS", 60)
    file = tmp_path / "tokens"

    def rotate(number):
        for age in "old", "new":
            tokens.create(file, f"{age}{number}", tokens.Role.host)
        tokens.revoke(file, f"old{number}")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(rotate, range(8)))
    assert sorted(entry.name for entry in tokens.read(file)) == [f"new{number}" for number in range(8)]


def test_a_file_may_come_from_any_editor(tmp_path):
    (file := tmp_path / "tokens").write_bytes(f"\ufeff a\tadmin  {HASH} ".encode() + b"# caf\xe9\r\n\r\n")
    tokens.create(file, "b", tokens.Role.host)
    assert [(entry.name, entry.role) for entry in tokens.read(file)] == [("a", "admin"), ("b", "host")]


@pytest.mark.parametrize(
    "line", [f"b root {HASH[:-1]}0", f"b admin {HASH[:-1]}", f"b admin {HASH}", f"a host {HASH[:-1]}0", "\0"]
)
def test_a_bad_line_is_refused_by_its_number(tmp_path, line):
    (file := tmp_path / "tokens").write_text(f"a admin {HASH}\n{line}\n")
    with refused("access.misconfigured", "line 2 of"):
        tokens.read(file)
