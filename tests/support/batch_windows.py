"""What `windows_app` must give, by a plain computation over all the events."""

import random
from collections import Counter, defaultdict


def shuffled_events(seed, count):
    """Mostly a little out of order, and now and then a lot. Many times fall on the edge of a window."""
    rng, now = random.Random(seed), -2000
    events = []
    for id in range(count):
        now += rng.choice([0, 0, 10, 10, 20, 50, 100])
        delay = rng.choice([0, 0, 0, 10, 50, 100, 200, 210, 1000, 6000])
        events.append({"id": id, "key": f"k{int(rng.expovariate(0.4))}", "ms": now - delay})
    return events


def split_late(events, lateness_ms):
    timely, late, highest = [], [], float("-inf")
    for event in events:
        highest = max(highest, event["ms"])
        (late if event["ms"] < highest - lateness_ms else timely).append(event)
    return timely, sorted(event["id"] for event in late)


def sliding(events, size, slide):
    windows = defaultdict(list)
    for event in events:
        for start in range((event["ms"] - size) // slide * slide + slide, event["ms"] + 1, slide):
            windows[event["key"], start, start + size].append(event["id"])
    return sorted((*window, ids) for window, ids in windows.items())


def sessions(events, gap):
    found = []
    for event in sorted(events, key=lambda event: (event["key"], event["ms"])):
        if not (found and found[-1][0] == event["key"] and event["ms"] < found[-1][2]):
            found.append([event["key"], event["ms"], None, []])
        found[-1][2] = event["ms"] + gap
        found[-1][3].append(event["id"])
    return [(*window, sorted(ids)) for *window, ids in found]


def expected(events, lateness, unit_ms):
    timely, late = split_late(events, lateness * unit_ms)
    tumbling, groups, size = sliding(timely, 6 * unit_ms, 6 * unit_ms), Counter(), 24 * unit_ms
    for key, start, _, ids in tumbling:
        groups[str(sum(key.encode()) % 3), start // size * size] += len(ids)
    return {
        "tumbling": tumbling,
        "scattered": tumbling,
        "sliding": sliding(timely, 6 * unit_ms, 4 * unit_ms),
        "sessions": sessions(timely, unit_ms),
        "groups": sorted((key, start, start + size, count) for (key, start), count in groups.items()),
        "tumbling-late": late,
        "scattered-late": late,
        "sessions-late": late,
        "dead letters": [("sliding", "window.late", id) for id in late],
    }


def observed(client, relay):
    """The same, from a `SyncClient`."""
    client.drain(relay)
    found = {}
    for name in "tumbling", "scattered", "sliding", "sessions", "groups":
        windows = [tuple(record.value.values()) for record in client.read(relay, name)]
        # Sorting by key alone leaves each key's windows in the order that they closed.
        found[name] = sorted(windows, key=lambda window: window[0])
    found["sessions"] = [(*window, sorted(ids)) for *window, ids in found["sessions"]]
    for name in "tumbling-late", "scattered-late", "sessions-late":
        found[name] = sorted(record.value["id"] for record in client.read(relay, name))
    letters = client.dead_letters(relay)
    return found | {"dead letters": sorted((letter.node, letter.code, letter.input.get("id")) for letter in letters)}
