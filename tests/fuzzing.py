"""Seeded damage to a file's bytes."""

import random

PIECES = [
    b"",
    b'"',
    b",",
    b";",
    b"\n",
    b"\0",
    b"\xff",
    b"[",
    b"]",
    b"{",
    b"}",
    b":",
    b" ",
    b"#",
    b"->",
]
PIECES += [
    b"null",
    b"NaN",
    b"1e999",
    b"-1",
    b"9" * 30,
    b"[]",
    b"{}",
    b"true",
    b"\\ud800",
    "²é".encode(),
]


def mutations(data, count):
    rng = random.Random(len(data))
    for _ in range(count):
        damaged = data
        for _ in range(rng.choice([1, 1, 2, 5])):
            start = rng.randrange(len(damaged) + 1)
            stop = start + rng.choice([0, 0, 1, 4, 30])
            damaged = damaged[:start] + rng.choice(PIECES) + damaged[stop:]
        yield damaged
