"""What NVRTC makes of the kernels, and what they take on."""

import re

import numpy as np
import pytest

import headrace as hr
from headrace._delivery.cuda.kernels import compile_kernels

from crafted import END, value, write_jpeg
from gpu_checks import TRAIN, compare
from support import claim_size, encode, picture, random_jpeg

KERNELS = [
    "decode_blocks",
    "convert_colour",
    "unpack_pixels",
    "pick_pixels",
    "filter_pixels",
    "reduce_pixels",
]
DECODER = {"output": "torch", "decoder": "cuda"}


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_nvrtc_compiles_them_without_spills_or_barriers(architecture):
    cubin, report = compile_kernels(architecture, "--ptxas-options=--verbose", "--no-cache")
    assert cubin.startswith(b"\x7fELF")
    found = re.findall(
        rf"'(\w+)' for '{architecture}'.*?(\d+) bytes stack frame, (\d+) bytes spill stores, "
        r"(\d+) bytes spill loads.*?used (\d+) barriers",
        report,
        re.DOTALL,
    )
    assert sorted(found) == sorted((name, "0", "0", "0", "0") for name in KERNELS)


def test_an_architecture_that_nvrtc_lacks():
    with pytest.raises(hr.Error, match=r"could not compile the kernels for sm_999.*pip install"):
        compile_kernels("sm_999")


def launches(gpu, images, steps, **options):
    compare(images[:1], steps, **DECODER)  # the first use has launches of its own
    gpu.launched.clear()
    stats = compare(images, steps, batch_size=len(images), **DECODER, **options)
    return gpu.launched, stats


def test_a_whole_batch_goes_to_each_launch(gpu, rng):
    images = [encode(picture(rng, 90 + n, 99)) for n in range(64)]
    assert launches(gpu, images, [hr.Resize((20, 40))])[0] == [*KERNELS[:2], "filter_pixels"]
    assert launches(gpu, images, [hr.Resize((20, 30))])[0] == [*KERNELS[:2], "reduce_pixels"]


def test_large_images_take_turns_in_the_scratch(gpu, rng):
    frames = np.broadcast_to(picture(rng, 1, 5000)[..., :1], (2, 4700, 5000, 1))
    images = [frames, frames[:, :, ::-1], frames]
    launched, stats = launches(gpu, images, [hr.Resize((99, 99), "nearest")])
    assert launched == ["unpack_pixels", "pick_pixels"] * 2
    assert not stats.on_cpu


@pytest.mark.parametrize(
    ("shape", "size", "reason"),
    [((700, 800, 3), 9, "extreme reduction"), ((9000, 9000, 1), 300, "giant image")],
)
def test_what_the_cpu_finishes_is_counted(shape, size, reason, gpu, rng):
    large = np.broadcast_to(rng.integers(0, 256, shape[1:], np.uint8), shape)
    stats = compare([large, random_jpeg(rng)], [hr.Resize((size, size)), hr.Normalize()], **DECODER)
    assert stats.on_cpu == {reason: 1}
    assert f"Left to the CPU by the GPU's decoder: 1 {reason}." in str(stats)


def test_damage_in_a_block_that_the_cpu_never_decodes_changes_nothing(gpu):
    """The CPU skips the bands that nearest sampling doesn't look at."""
    plain = [value(0, 0), value(2, 5), (END, "")]
    overflowing = [value(0, 0), value(0, 1023), (END, "")]
    data = write_jpeg(800, lambda n: overflowing if n == 3 * 5050 else plain, quantizer=8)
    stats = compare([data], [hr.Resize((2, 2), "nearest")], **DECODER)
    assert (stats.on_cpu, stats.pillow) == ({"damaged JPEG data": 1}, {})


def test_the_first_bad_sample_is_raised_whichever_side_notices(gpu, rng):
    def message(**where):
        with pytest.raises(hr.SampleError) as raised:
            hr.Loader([{"image": image} for image in images], TRAIN, batch_size=3, **where).peek()
        return str(raised.value)

    good = random_jpeg(rng)
    images = [good, good[: len(good) - 9], b"nothing"]
    assert message(device="cuda", **DECODER) == message()


def test_a_header_that_claims_a_huge_size_takes_no_gpu_memory(gpu, rng):
    good = encode(picture(rng, 20, 20))
    images = [claim_size(good, 9000, 7000)[:-2], good, good]
    compare(images, [hr.Decode()], on_error="skip", threads=1, **DECODER)
    assert max(map(len, gpu._memory.values())) < 10**7


def test_images_of_unequal_size_are_the_usual_error(gpu, rng):
    samples = [{"image": encode(picture(rng, 20, side))} for side in (20, 30)]
    with pytest.raises(hr.SampleError, match="add a step that gives all images one size"):
        hr.Loader(samples, [hr.Decode()], batch_size=2, device="cuda", **DECODER).peek()
