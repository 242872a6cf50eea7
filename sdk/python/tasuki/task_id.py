"""The id of a task, which may know the type of its result."""

from typing import Any, Generic

from typing_extensions import TypeVar

R = TypeVar("R", default=Any)


class TaskId(str, Generic[R]):
    """A `str`. One that came from a task's class, or was read as a `TaskId[R]`, has its result read as an `R`."""

    result_type: Any = Any


def typed_id(id: str, result_type: Any) -> TaskId:
    typed: TaskId = TaskId(id)
    if result_type is not Any:
        typed.result_type = result_type
    return typed
