"""Seeded protocol messages, made or damaged by following their descriptors, so new fields are covered unasked."""

from collections import defaultdict

from google.protobuf import message_factory
from google.protobuf.descriptor import FieldDescriptor as Field

from tasuki_controller.gateway.methods import SERVICES

METHODS = [method for service in SERVICES for method in service.methods]

TEXTS = [
    *("", " ", "a", "out", "0", "-1", "\0", "\n", '"', "\\", "é", "\U0010ffff", "a/b/c", "a.b", "..", "{0}", "%s"),
    *("task:", "task:x", "tasuki.call", "x" * 1024, "x" * 1025, "é" * 600, "9" * 5000, "null", "{}", "[", "NaN"),
    *("* * * * *", "* * * * * *", "0 0 31 2 *", "0 0 L * 5#9", "*/0 * * * *", "UTC", "America/New_York", "America"),
    *("running", "stuck", "held", "blocked", "failed", "all", "skip", "00-" + "1" * 32 + "-" + "1" * 16 + "-01"),
    *('{"$ref":"#"}', '{"properties":1}', '{"enum":1}', '{"type":[]}', '{"anyOf":[1]}', '{"$ref":1}'),
]
BLOBS = [text.encode() for text in TEXTS] + [
    *(b"\xff", b'"\xff"', b'"\\ud800"', b"1,2", b"1e999", b"[" * 128 + b"]" * 128, b"[" * 129 + b"]" * 129),
    *(b"[" * 2000, b"[" * 2000 + b"]" * 2000, b'{"_tag":1}', b'{"_tag":"At"}', bytes(16), b"\xff" * 16),
]
NUMBERS = [0, 0, 1, 1, 2, 3, 7, 1000, 2**31 - 1, 2**32 - 1, 2**52, 2**52 + 1, 2**62, 2**63 - 1, 2**63, 2**64 - 1]
FLOATS = [0.0, -1.0, 0.001, 1e-6, 1e-300, 1.0, 3e7, 3e9, 1e300, float("inf"), float("-inf"), float("nan")]
TAME = {int: (0, 0, 0, 1, 1, 2), str: ("a", "b", "out", "{}"), bytes: (b"null", b'{"key":"k"}', b'{"_tag":"At"}')}
INDEXES = {"at", "run", "input", "deleted", "skipped", "handler"}
RANGES = {
    Field.CPPTYPE_UINT32: range(2**32),
    Field.CPPTYPE_UINT64: range(2**64),
    Field.CPPTYPE_INT32: range(-(2**31), 2**31),
    Field.CPPTYPE_INT64: range(-(2**63), 2**63),
    Field.CPPTYPE_ENUM: range(2**31),
}
VITAL = {"relay", "node", "id", "kind", "name", "value", "payload", "verb", "schedule"}
# Fields that name the same things.
KIN = {"relay_name": "relay", "node_name": "node", "keys": "key", "ids": "id", "on": "id", "target": "id"}
KIN |= {"after": "key", "host": "name", "json": "bodies", "instance": "relay"}


def is_map(field):
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def messages_in(message):
    """It, and all inside it."""
    yield message
    for field, value in message.ListFields():
        if is_map(field):
            value = [value[key] for key in sorted(value) if hasattr(value[key], "ListFields")]
        if field.message_type:
            for each in value if field.is_repeated else [value]:
                yield from messages_in(each)


class Garbage:
    """Random values would name nothing that exists, so it mostly uses those that it has been taught."""

    def __init__(self, random):
        self.random = random
        self._known = defaultdict(list)
        # How often a value is absurd. A message with many is refused before it gets far.
        self._wildness = 0

    def teach(self, name, *values):
        for value in values:
            if value not in (known := self._known[KIN.get(name, name), type(value)]):
                known[:] = [*known[-15:], value]

    def learn(self, message):
        for part in messages_in(message):
            for field, value in part.ListFields():
                if not field.message_type:
                    self.teach(field.name, *(value[:2] if field.is_repeated else [value]))

    def request(self, method):
        message = message_factory.GetMessageClass(method.input_type)()
        return self.filled(message)

    def filled(self, message):
        self._wildness = self.random.choice((0, 0.1, 0.6))
        self._fill(message)
        return message

    def damaged(self, message):
        """A copy, with one to three things changed."""
        copy = type(message).FromString(message.SerializeToString())
        self._wildness = self.random.choice((0, 1))
        for _ in range(self.random.choice((1, 1, 2, 3))):
            parts = [part for part in messages_in(copy) if part.DESCRIPTOR.fields]
            if parts:
                part = self.random.choice(parts[1:] if len(parts) > 1 and self.random.random() < 0.8 else parts)
                used = [field for field, _ in part.ListFields()] if self.random.random() < 0.5 else []
                self._damage(part, self.random.choice(used or part.DESCRIPTOR.fields))
        return copy

    def _fill(self, message):
        density = self.random.choice((0.2, 0.5, 0.9))
        for field in message.DESCRIPTOR.fields:
            if self.random.random() < (0.95 if field.name in VITAL else density):
                for _ in range(self.random.randint(1, 2) if field.is_repeated else 1):
                    self._add(message, field)

    def _damage(self, message, field):
        random, held = self.random, getattr(message, field.name)
        move = random.randrange(9)
        if move == 0:
            message.ClearField(field.name)
        elif move == 1 or is_map(field) or not (field.is_repeated and held):
            self._add(message, field)
        elif move == 2:
            del held[random.randrange(len(held))]
        elif move == 3:
            held.append(random.choice(held))
        elif move == 4 or field.message_type:
            held.reverse()
        else:
            index = random.randrange(len(held))
            held[index] = self._scalar(field, held[index])

    def _add(self, message, field):
        held = getattr(message, field.name)
        if is_map(field):
            key, value = field.message_type.fields
            if value.message_type:
                self._fill(held[self._scalar(key)])
            else:
                held[self._scalar(key)] = self._scalar(value)
        elif field.message_type:
            self._fill(held.add() if field.is_repeated else held)
        elif field.is_repeated:
            held.append(self._scalar(field))
        else:
            setattr(message, field.name, self._scalar(field, held))

    def _scalar(self, field, old=0):
        random = self.random
        if field.type == Field.TYPE_BOOL:
            return random.random() < 0.5
        is_wild = random.random() < self._wildness
        if field.type == Field.TYPE_DOUBLE:
            return random.choice(FLOATS if is_wild else (0.001, 1, 60))
        if field.type == Field.TYPE_ENUM:
            return random.randint(not is_wild, len(field.enum_type.values) - (not is_wild))
        kind = {Field.TYPE_STRING: str, Field.TYPE_BYTES: bytes}.get(field.type, int)
        name = field.name if random.random() < 0.8 else random.choice(("id", "relay", "kind"))
        if not is_wild:
            known = self._known[KIN.get(name, name), kind] if name not in INDEXES and random.random() < 0.8 else []
            value = random.choice(known or TAME[kind])
        elif kind is int:
            value = old + random.choice((-1, 1)) if random.random() < 0.4 else random.choice(NUMBERS)
            value *= random.choice((1, 1, -1)) if -1 in RANGES[field.cpp_type] else 1
        else:
            value = random.choice(TEXTS if kind is str else BLOBS)
        return 0 if kind is int and value not in RANGES[field.cpp_type] else value
