"""Fits JSON values to the input type. Values are never parsed and printed again, so numbers keep their digits."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time
from json.encoder import encode_basestring as quote
from typing import Any

import msgspec

from tasuki_cli.files.cells import cell_encoder
from tasuki_cli.files.conventions import Conventions, Converter
from tasuki_cli.files.fields import InputType
from tasuki_cli.files.options import ReadOptions
from tasuki_proto import nesting, payloads
from tasuki_proto.errors import TasukiError

# JSON has no dates, so people spell them as freely as in a table. Its numbers and booleans need no help.
_TEMPORAL: dict[str, Any] = {"date": date | None, "date-time": datetime | float | None, "time": time | None}
_KNOWN_KEYS = 256
_NOT_FINITE = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|(NaN|-?Infinity)')
_decode_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class JsonRecords:
    def __init__(self, input_type: InputType, options: ReadOptions) -> None:
        self._type = input_type
        self._nulls = {"", *options.nulls}
        self._conventions = Conventions(options)
        self._converter = Converter(self._conventions)
        fields = input_type.fields.items()
        self._encoders = {name: cell_encoder(f, self._conventions) for name, f in fields if f.kind in _TEMPORAL}
        self._keys = {name: _TEMPORAL.get(f.kind, msgspec.Raw) for name, f in fields}
        self._names: dict[tuple[str, ...], list[str]] = {}
        self._checker: msgspec.json.Decoder[Any] | None = None

    def are_clean(self, records: list[bytes]) -> bool:
        """Says in one call whether well-formed records need no change."""
        try:
            payloads.check_all_bounds("a record", records)
        except TasukiError:
            return False
        if self._conventions.doubts:
            return False
        if not self._type.fields:
            return True
        try:
            self._checker = self._checker or self._build_checker()
            self._checker.decode_lines(b"\n".join(records))
        except (ValueError, RecursionError):
            return False
        return True

    def fit(self, values: Iterable[tuple[int, str]]) -> Iterator[list[bytes]]:
        return self._converter.convert(values, self._encode)

    def finish(self) -> None:
        self._converter.finish()

    def _build_checker(self) -> msgspec.json.Decoder[Any]:
        names = {f"field{index}": name for index, name in enumerate(self._keys)}
        fields = [(alias, self._keys[name], None) for alias, name in names.items()]
        return msgspec.json.Decoder(msgspec.defstruct("Clean", fields, rename=names, forbid_unknown_fields=True))

    def _encode(self, text: str) -> bytes:
        record = text.encode()
        if "NaN" in text or "Infinity" in text:  # Python writes these bare. The decoder reads them as strings.
            record = _NOT_FINITE.sub(lambda found: found[1] or b'"%s"' % found[2], record)
        try:
            record = msgspec.json.format(record, indent=-1)
            return self._fit_members(record) if self._type.fields and record.startswith(b"{") else record
        except msgspec.DecodeError as error:
            problem = str(error).removeprefix("JSON is malformed: ")
            raise TasukiError("file.malformed", f"this is not one JSON value: {problem}, in {text[:200]!r}.") from None
        except RecursionError:
            raise nesting.too_deep("the record") from None

    def _fit_members(self, record: bytes) -> bytes:
        members = _decode_members(record)
        keys = tuple(members)
        fitted: dict[str, msgspec.Raw | None] = {}
        for name, value in zip(self._names.get(keys) or self._match(keys), members.values(), strict=True):
            if name not in self._encoders or not (raw := bytes(value)).startswith(b'"'):
                fitted[name] = value
            elif (text := msgspec.json.decode(raw)).strip() not in self._nulls:
                fitted[name] = msgspec.Raw(self._encoders[name](text))
            elif self._type.fields[name].required and self._type.fields[name].nullable:
                fitted[name] = None
        return msgspec.json.encode(fitted)

    def _match(self, keys: tuple[str, ...]) -> list[str]:
        # A key spelt exactly as a field is that field, and its look-alikes stay as they are.
        spelt, matches = set(keys), map(self._type.match, keys)
        names = [key if name in spelt else name for key, name in zip(keys, matches, strict=True)]
        if len(set(names)) < len(names):
            name = next(name for name, count in Counter(names).items() if count > 1)
            rivals = " and ".join(repr(key) for key, match in zip(keys, names, strict=True) if match == name)
            raise TasukiError("file.ambiguous", f"the keys {rivals} both mean {name!r}. Rename or remove one.")
        for key in spelt - self._keys.keys():
            # msgspec refuses a field name that needs escaping.
            if len(self._keys) < _KNOWN_KEYS and self._type.match(key) == key and quote(key) == f'"{key}"':
                self._keys[key], self._checker = msgspec.Raw, None
        if len(self._names) < _KNOWN_KEYS:
            self._names[keys] = names
        return names
