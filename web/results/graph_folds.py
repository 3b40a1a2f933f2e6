"""Chooses the runs of boxes that a long graph shows as one box each, until they are opened.

Boxes come in the order of the host program, so the layers of a model are runs that repeat. The first of them stays on
show. What is still too long is folded in equal pieces, since laying out many boxes at once would freeze the page.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from compiler.common.counts import counted
from compiler.common.record import Record
from compiler.results.diagram import Box
from web.results.repeats import Repetition, repetitions

MOST_BOXES = 60  # that are never folded
_MOST_ON_SHOW = 200  # once the repeats are
_PIECES = 10


class BoxFold(Record):
    start: int  # indexes into Diagram.boxes, like those of a slice
    stop: int
    title: str
    inner: list[BoxFold] = []  # what stays folded when it is opened


def folds_of(boxes: Sequence[Box]) -> list[BoxFold]:
    if len(boxes) <= MOST_BOXES:
        return []
    repeats = [_later_layers(each) for each in repetitions(list(map(_likeness, boxes)))]
    if len(boxes) - sum(each.stop - each.start - 1 for each in repeats) <= _MOST_ON_SHOW:
        return repeats
    bounds = [0, *(bound for each in repeats for bound in (each.start, each.stop)), len(boxes)]
    between = [_piece(*span) for span in zip(bounds[::2], bounds[1::2], strict=True) if span[0] < span[1]]
    folds = sorted([*repeats, *between], key=lambda each: each.start)
    if not repeats or len(folds) > MOST_BOXES:
        folds = _piece(0, len(boxes)).inner
    return [*folds[0].inner, *folds[1:]] if folds[0] not in repeats else folds  # the start stays on show


def _likeness(box: Box) -> Hashable:
    """What two layers have in common. A call's operations are named after operators, and the rest after variables."""
    names = [each.name for each in box.operations] if box.kind in ("call", "library") else []
    return box.kind, box.device, box.branch, *names, *(each.type for each in box.operations)


def _later_layers(repeat: Repetition) -> BoxFold:
    def layers(first: int, stop: int) -> BoxFold:
        span = repeat.start + first * repeat.period, repeat.start + stop * repeat.period
        if stop - first == 1:
            return _piece(*span).replace(title=f"Repeat {stop} of {repeat.times}")
        inner = [layers(*each) for each in _split(first, stop)] if span[1] - span[0] > MOST_BOXES else []
        return BoxFold(
            start=span[0], stop=span[1], title=f"Repeats {first + 1} to {stop} of {repeat.times}", inner=inner
        )

    above = "The box" if repeat.period == 1 else f"The {repeat.period} boxes"
    return layers(1, repeat.times).replace(title=f"{above} before, {counted(repeat.times - 1, 'more time')}")


def _piece(start: int, stop: int) -> BoxFold:
    inner = [_piece(*each) for each in _split(start, stop, MOST_BOXES // 2)] if stop - start > MOST_BOXES else []
    return BoxFold(start=start, stop=stop, title=f"Boxes {start + 1} to {stop}", inner=inner)


def _split(start: int, stop: int, shortest: int = 1) -> list[tuple[int, int]]:
    step = max(-(-(stop - start) // _PIECES), shortest)
    return [(each, min(each + step, stop)) for each in range(start, stop, step)]
