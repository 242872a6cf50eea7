"""What a user can say about a file. Each field is the flag of the same name."""

from dataclasses import dataclass

from tasuki_proto.errors import TasukiError

_CHOICES = {"format": ("jsonl", "json", "csv", "tsv"), "decimal": (".", ","), "date_order": ("dmy", "mdy", "ymd")}


@dataclass(frozen=True)
class ReadOptions:
    """`None` leaves the choice to the file's name and content."""

    nulls: tuple[str, ...] = ()
    encoding: str = "utf-8-sig"
    format: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    date_order: str | None = None

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                flag = name.replace("_", "-")
                raise TasukiError("file.option", f"--{flag} is {value!r}; give {' or '.join(map(repr, choices))}.")
        if self.delimiter in ("tab", r"\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise TasukiError("file.option", f"--delimiter is {self.delimiter!r}; give one character, or 'tab'.")
