"""The size of each of a source's images, from its fields or else from the images' headers."""

import numpy as np

from ..._sources.members import members_of
from ..._sources.source import BuiltinSource
from ..._steps.fused import FusedSteps
from .fields import Sizes, sizes_in_fields, unknown
from .headers import read_sizes


def image_sizes(source: BuiltinSource, fused: FusedSteps) -> Sizes:
    """As `fused` will decode them. Only the samples that a `Subset` picks are looked at."""
    members = members_of(source)
    members.find_offsets()
    sizes = unknown(len(members))
    for number, slots, picked in members.split(np.arange(len(members))):
        member = members.sources[number]
        own, inverse = (
            (picked, slice(None))
            if members.picked is None
            else np.unique(picked, return_inverse=True)
        )
        found = sizes_in_fields(member, own)
        if len(missing := np.flatnonzero(found[:, 0] == 0)):
            found[missing] = read_sizes(member, own[missing], fused)
        sizes[slots] = found[inverse]
    return sizes
