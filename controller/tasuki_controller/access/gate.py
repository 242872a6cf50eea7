"""Admits a request by its token, once, and ends it if that token is revoked while it is open."""

import hmac
import logging
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path

from tasuki_controller.access import tokens
from tasuki_controller.access.rules import Rule
from tasuki_controller.access.tokens import Entry
from tasuki_controller.scopes import Scopes
from tasuki_proto.errors import TasukiError, misconfigured

log = logging.getLogger("tasuki.controller")


class Gate:
    def __init__(self, path: Path) -> None:
        self.files = [path]
        # Each token's open requests.
        self._open: dict[Entry, Scopes] = {entry: Scopes() for entry in tokens.read(path)}
        if not self._open:
            raise misconfigured(f"{path} has no tokens, so nobody could connect. Add one with `tasuki token create`.")

    def reload(self) -> None:
        before = self._open
        self._open = {entry: before.get(entry, Scopes()) for entry in tokens.read(self.files[0])}
        for entry in before.keys() - self._open.keys():
            log.info("the %s token %s is revoked", entry.role, entry.name)
            before[entry].end_all()
        for entry in self._open.keys() - before.keys():
            log.info("the %s token %s is added", entry.role, entry.name)

    def identify(self, authorization: str) -> Entry:
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer":
            raise _unauthenticated(
                "this controller needs a token. Give one with --token or TASUKI_TOKEN, or in the header "
                "`Authorization: Bearer TOKEN`."
            )
        digest = tokens.digest(token.strip())
        if found := [entry for entry in self._open if hmac.compare_digest(entry.digest, digest)]:
            return found[0]
        raise _unauthenticated("this controller does not know the token, or it has been revoked.")

    def holding(self, entry: Entry) -> AbstractAsyncContextManager[None]:
        """Cancels the block, and raises `access.unauthenticated`, when the token is revoked."""
        if (requests := self._open.get(entry)) is None:
            raise _revoked(entry)
        return requests.enter(partial(_revoked, entry))


def authorize(entry: Entry, rule: Rule, action: str) -> None:
    if entry.role not in rule:
        advice = f"Use a token with the role {' or '.join(sorted(rule, reverse=True))}" if rule else "No role may"
        message = f"the token {entry.name} has the role {entry.role}, which may not use {action}. {advice}."
        raise TasukiError("access.denied", message)


def _revoked(entry: Entry) -> TasukiError:
    return _unauthenticated(f"the token {entry.name} has been revoked. An input on its way may have been accepted.")


def _unauthenticated(message: str) -> TasukiError:
    return TasukiError("access.unauthenticated", f"{message} `tasuki token create` makes a token.")
