"""The base class of tasklets, and what goes with it."""

from typing import ClassVar, Unpack

from tasuki import definition, reflection
from tasuki.options import Options
from tasuki_proto import topology
from tasuki_proto.errors import TasukiError


class NonRetryable(TasukiError):
    """Raise this from a handler to fail the input at once, without retries. `code` is the dead letter's."""

    def __init__(
        self, reason: object = "the handler refused the input", *, code: str = "handler.non_retryable"
    ) -> None:
        super().__init__(code, str(reason))
        self.args = (reason,)


class Tasklet:
    """One processing stage. Options are class keywords, and the types come from the annotations of `run`.

    Write `run(self, input, state, ctx)`, and optionally `setup(self)` and `teardown(self)`, each `def` or `async def`.
    The other callbacks are `cells_for`, `event_time`, `on_timer`, `compensate`, `reconcile`, `init_state`,
    `state_from_json` and the migrations.
    An instance lives once per host and serves many Cells at once, so keep what belongs to a key in its `State`.
    """

    name: ClassVar[str]

    def __init_subclass__(cls, **options: Unpack[Options]) -> None:
        super().__init_subclass__()
        reflection.take_options(cls, options, Options.__optional_keys__)
        if hasattr(cls, "apply_change"):
            advice = "use a State with @change methods, or drop the base class to write the reference form"
            raise topology.invalid(cls.__name__, f"a Tasklet cannot have its own apply_change; {advice}")
        definition.check_class(cls)
