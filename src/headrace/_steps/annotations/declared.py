"""Names in `Decode` the fields whose kinds the source knows."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from ..._sources.kinds import FieldKinds
from .. import Decode, Map


def with_declared_fields(steps: Sequence[Any], kinds: Sequence[FieldKinds]) -> Sequence[Any]:
    before = list(takewhile(lambda step: isinstance(step, Map) and not step.decode, steps))
    if not kinds or not (rest := list(steps[len(before) :])):
        return steps
    decode = rest.pop(0) if isinstance(rest[0], Decode) else Decode()
    for own in kinds:
        if own.annotations == "upright" and not (decode.exif or decode.annotations):
            raise ValueError(
                "the source's boxes are for the upright photos: leave out exif=False, or if they "
                'were drawn on the stored pixels, pass annotations="stored" too'
            )
        if before and own.boxes and decode.box_format not in (None, own.box_format):
            raise ValueError(
                f"the source gives {own.boxes[0]!r} as {own.box_format!r}, not as "
                f"{decode.box_format!r}: leave out box_format=, or if a Map converts them, have it "
                "give them another name"
            )

    def named(kind: str) -> tuple[str, ...]:
        declared = (name for own in kinds for name in getattr(own, kind))
        return (*getattr(decode, kind), *{n: None for n in declared if n not in decode._fields})

    masks, boxes, keypoints = map(named, ("masks", "boxes", "keypoints"))
    return [*before, replace(decode, masks=masks, boxes=boxes, keypoints=keypoints), *rest]
