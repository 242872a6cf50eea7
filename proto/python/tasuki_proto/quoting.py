"""Spells users' names and keys for the commands that Tasuki suggests."""

import shlex


def shell_word(text: str) -> str:
    """One line of printable text, with no backtick, that bash and zsh read back as `text`."""
    if text.isprintable() and "`" not in text:
        return shlex.quote(text)
    return f"$'{''.join(map(_escaped, text))}'"


def _escaped(character: str) -> str:
    if character.isprintable() and character not in "\\'`":
        return character
    return "".join(f"\\x{byte:02x}" for byte in character.encode())
