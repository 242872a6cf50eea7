"""Errors as hosts report them, each with the line that stands for it in a table."""

_FRAMES = 'Traceback (most recent call last):\n  File "app.py", line 3, in run\n    fetch()\n'
_GROUP = """\
  + Exception Group Traceback (most recent call last):
  |   File "app.py", line 3, in run
  |     async with asyncio.TaskGroup() as group:
  | ExceptionGroup: unhandled errors in a TaskGroup (1 sub-exception)
  +-+---------------- 1 ----------------
    | Traceback (most recent call last):
    |   File "app.py", line 9, in fetch
    |     raise KeyError("sku")
    | KeyError: 'sku'
    +------------------------------------"""

HEADLINES = {
    "": "",
    "no carrier goes there": "no carrier goes there",
    f"{_FRAMES}KeyError: 'sku'": "KeyError: 'sku'",
    f"{_FRAMES}HTTPStatusError: 404 Not Found\nFor more information, see the manual": "HTTPStatusError: 404 Not Found",
    f"{_FRAMES}KeyError: 'sku'\n\nDuring handling of the above exception:\n\n{_FRAMES}OSError: full": "OSError: full",
    _GROUP: "KeyError: 'sku'",
    "Cell 'a' of n cannot be restored:\nValueError: no": "Cell 'a' of n cannot be restored: ValueError: no",
    "TypeError: fetch failed\n    at run (file:///app.ts:3:9)": "TypeError: fetch failed",
}
