"""torchvision as the reference, for (H, W, C) arrays."""

import numpy as np
import torch
from PIL import Image
from scipy import stats

from support import picture

UNLIKELY = 1e-4  # the tests are seeded, so this is no rate of failure
FIXED_MOTIONS = [
    ("RandomRotation", {"degrees": (n, n)} | options)
    for n in (-133.3, 17, 90, 180)
    for options in ({"center": (3, 11.2), "fill": (9, 99, 199)}, {"expand": True, "fill": None})
] + [
    ("RandomRotation", {"degrees": (31, 31), "expand": True, "center": (20.3, 9)}),
    ("RandomAffine", {"degrees": (0, 0), "scale": (0.37, 0.37), "fill": 255}),
    ("RandomAffine", {"degrees": (25, 25), "scale": (1.7, 1.7), "shear": (12, 12, -31, -31)}),
    ("RandomAffine", {"degrees": (-70, -70), "shear": (40, 40), "center": (0, 0.3)}),
]


def by_torchvision(function, pixels, *arguments, **options):
    tensor = torch.from_numpy(np.array(pixels)).movedim(-1, -3)
    return function(tensor, *arguments, **options).movedim(-3, -1).numpy()


def on_pillow(function, pixels):
    image = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
    return np.atleast_3d(function(image))


def pictures(rng):
    """Of many kinds, and sizes on both sides of a vector's."""
    sizes = [(61, 83), (40, 128), (150, 131), (3, 5), (1, 70), (70, 1)]
    images = [picture(rng, *size, kind) for size in sizes for kind in ("photo", "noise")]
    return [*images, picture(rng, 20, 20, "flat"), images[0] // 4 + 90]


def assert_alike(ours, theirs):
    """Each column of the two samples comes from the same distribution."""
    columns = zip(np.transpose(ours), np.transpose(theirs), strict=True)
    for number, (one, other) in enumerate(columns):
        assert stats.ks_2samp(one, other).pvalue > UNLIKELY, f"column {number}"


def assert_shares(counts, shares):
    expected = np.sum(counts) * np.array(shares) / np.sum(shares)
    assert stats.chisquare(counts, expected).pvalue > UNLIKELY
