"""The base class of durable tasks, and `@phase`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypedDict, Unpack, overload

from typing_extensions import TypeVar

from tasuki import reflection
from tasuki.options import Retry
from tasuki.tasks import kinds
from tasuki_proto import topology

I = TypeVar("I", default=Any)  # noqa: E741
C = TypeVar("C", default=Any)
R = TypeVar("R", default=Any)
F = TypeVar("F", bound=Callable[..., Any])


class TaskOptions(TypedDict, total=False):
    name: str
    version: int
    max_running: int
    max_starts_per_second: float
    retention_seconds: float


class Task(kinds.Declared, Generic[I, C, R]):
    """A durable state machine: `Task[Input, Checkpoint | ..., Result]`, with its options as class keywords.

    Write `initial(self, input)`, and a `@phase` for each member of the checkpoint union. Optionally write
    `abort(self, task)`, `migrate(self, input, checkpoint, from_version)`, `setup(self)` and `teardown(self)`.
    An instance lives once per host and serves many tasks at once, so it holds dependencies and no task's data.
    """

    name: ClassVar[str]
    version: ClassVar[int] = 1

    def __init_subclass__(cls, **options: Unpack[TaskOptions]) -> None:
        super().__init_subclass__()
        reflection.take_options(cls, options, TaskOptions.__optional_keys__)
        if hasattr(cls, "name"):
            try:
                kinds.of_class(cls)
            except NameError:
                # An annotation names a class that comes later in the file.
                return

    if TYPE_CHECKING:

        def initial(self, input: I) -> C:
            """The first checkpoint. It may be called more than once, so it has no side effects."""
            raise NotImplementedError


@overload
def phase(handler: F, /) -> F: ...


@overload
def phase(*, retry: Retry | None = None, timeout_seconds: float | None = None) -> Callable[[F], F]: ...


def phase(handler: F | None = None, /, *, retry: Retry | None = None, timeout_seconds: float | None = None) -> Any:
    """Marks the handler of the checkpoint that its parameter names: `task: RunningTask[Input, Checkpoint]`.

    By default an exception faults the task, and there is no timeout. On `abort`, this gives it those options.
    """

    def mark(function: F) -> F:
        if not callable(function):
            raise topology.invalid("@phase", "it takes keywords, as in @phase(retry=Retry(attempts=5))")
        setattr(function, kinds.PHASE, (retry, timeout_seconds))
        return function

    return mark if handler is None else mark(handler)
