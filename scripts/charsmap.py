"""Packs replacements as a Precompiled normalizer holds them. character_map.h has the layout."""

import itertools
import struct

END = 0  # the label that leads from a key to its value


def charsmap(replacements: dict[str, str]) -> bytes:
    strings = b""
    values = {}
    for key, replacement in replacements.items():
        values[key.encode()] = len(strings)
        strings += replacement.encode() + b"\0"
    units = {0: 0}
    bases = {0}

    def place(prefix: bytes, at: int) -> None:
        labels = sorted({(key + bytes([END]))[len(prefix)] for key in values if key.startswith(prefix)})
        free = (b for b in itertools.count() if b not in bases and all(b ^ c not in units for c in labels))
        base = next(free)
        bases.add(base)
        units[at] |= (at ^ base) << 10 | (END in labels) << 8
        units.update({base ^ label: label or 1 << 31 | values[prefix] for label in labels})
        for label in filter(None, labels):
            place(prefix + bytes([label]), base ^ label)

    place(b"", 0)
    count = (max(*units, *bases) | 0xFF) + 1
    return struct.pack(f"<{count + 1}I", 4 * count, *(units.get(at, 0) for at in range(count))) + strings
