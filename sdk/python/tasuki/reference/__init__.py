"""The reference form: a plain object whose state is any value, rebuilt by folding its own `apply_change`."""

from tasuki.reference.journal import CODEC, Form, ReferenceJournal

__all__ = ["CODEC", "Form", "ReferenceJournal"]
