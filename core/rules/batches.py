"""Which of a response's tool calls may run together."""

from collections.abc import Sequence


def batches(overlappable: Sequence[bool]) -> list[list[int]]:
    """The calls' positions, in order. Neighbours that may overlap share a batch; any other runs alone."""
    groups: list[list[int]] = []
    for position, may_overlap in enumerate(overlappable):
        if may_overlap and groups and overlappable[position - 1]:
            groups[-1].append(position)
        else:
            groups.append([position])
    return groups
