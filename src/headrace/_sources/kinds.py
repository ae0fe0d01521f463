"""What a source may know of its annotations, so that no `Decode` has to name them."""

from typing import Literal, NamedTuple, Protocol, runtime_checkable


class FieldKinds(NamedTuple):
    boxes: tuple[str, ...] = ()
    masks: tuple[str, ...] = ()  # stacks with a mask for each instance
    keypoints: tuple[str, ...] = ()
    per_instance: tuple[str, ...] = ()  # the other fields with a value for each box
    box_format: str = "xyxy"
    annotations: Literal["upright"] | None = None  # as Decode's
    # The keypoint that takes each one's place in a mirror image. None if some should, but it is
    # unclear which.
    mirrored: tuple[int, ...] | None = ()


@runtime_checkable
class Annotated(Protocol):
    def _field_kinds(self) -> FieldKinds | None: ...

    def _canvas(self, index: int) -> tuple[int, int] | None:
        """The height and width of the image that a sample's annotations were drawn on."""
