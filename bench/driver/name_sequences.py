"""The order in which each slot uses the names of a workload that has a `name_order`."""

import random
from functools import cache
from pathlib import Path

from .model import LockLoop

AFFINITY = 0.95
AFFINITY_SEQUENCE_LENGTH = 4096


def _build_affinity_sequence(workload: LockLoop, slot_index: int) -> list[int]:
    generator = random.Random(slot_index)
    process = slot_index // workload.concurrency
    own_numbers = range(process, workload.name_count, workload.process_count)
    other_numbers = [number for number in range(workload.name_count) if number not in own_numbers]
    return [
        generator.choice(own_numbers if generator.random() < AFFINITY else other_numbers)
        for _ in range(AFFINITY_SEQUENCE_LENGTH)
    ]


@cache
def build_sequences(workload: LockLoop) -> list[list[int]]:
    """Returns, for each slot, the name numbers that it uses cyclically."""
    slot_indexes = range(workload.process_count * workload.concurrency)
    if workload.name_order == "affinity":
        return [_build_affinity_sequence(workload, slot_index) for slot_index in slot_indexes]
    name_count = workload.name_count
    offsets = (slot_index * name_count // len(slot_indexes) for slot_index in slot_indexes)
    return [[(offset + i) % name_count for i in range(name_count)] for offset in offsets]


def write_sequences(workload: LockLoop, directory: Path) -> Path:
    """Writes one file for each slot. Returns the path to which a worker appends a slot's index."""
    path_prefix = directory / "name-sequence-"
    for slot_index, sequence in enumerate(build_sequences(workload)):
        Path(f"{path_prefix}{slot_index}").write_text(" ".join(map(str, sequence)))
    return path_prefix
