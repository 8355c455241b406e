"""`make staleness`: random sequences of changes, with a fresh folder to compare with after each."""

import tempfile
from pathlib import Path
from sys import argv

from sequences import check_sequence

RUNS = 4  # in a sequence, each after one or two changes


def main(first: str = "0", count: str = "50") -> None:
    for seed in range(int(first), int(first) + int(count)):
        with tempfile.TemporaryDirectory() as folder:
            sequence = check_sequence(seed, Path(folder), RUNS)
        print(f"{seed}, {sequence.command}: {' '.join(sequence.history)}", flush=True)
    print(f"In {count} sequences, every run gave what a fresh folder gives.")


if __name__ == "__main__":
    main(*argv[1:])
