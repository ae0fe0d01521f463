"""The GPU against the CPU. The tests run these on a double, and `make gpu-check` on hardware.

Each takes the loader's `output` and `decoder`, and needs only NumPy, Pillow and that framework.
"""

import importlib
import os
import tempfile
from itertools import cycle, product
from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal

import headrace as hr

from crafted import END, SIXTEEN_ZEROS, crafted_jpegs, mutate, value, with_block
from jpeg_writer import make_frame, write_frame
from png_writer import plain_png
from support import draw_photos, encode, picture, random_jpeg

TRAIN = [hr.RandomResizedCrop(48), hr.RandomHorizontalFlip(), hr.Normalize()]
FILTERS = ["bilinear", "bilinear", "bicubic", "lanczos", "nearest"]


def on_host(value):
    """Floats come as their bits."""
    if isinstance(value, list):
        return [on_host(item) for item in value]
    if hasattr(value, "is_cuda"):
        torch = importlib.import_module("torch")
        value = value.cpu()
        value = value.view(torch.int16) if value.dtype == torch.bfloat16 else value
    array = np.asarray(value)
    return array.view(f"i{array.itemsize}") if array.dtype.kind in "fV" else array


def assert_same(ours, theirs):
    assert list(ours) == list(theirs)
    for name in ours:
        _assert_equal(on_host(ours[name]), on_host(theirs[name]), name)


def _assert_equal(found, expected, name):
    if isinstance(found, list):
        for one, other in zip(found, expected, strict=True):
            _assert_equal(one, other, name)
    else:
        assert_array_equal(found, expected, name, strict=True)


def compare(source, steps, *, output, decoder, **options):
    """Returns the stats of a loader on the GPU, whose batches and errors equal the CPU's."""
    if isinstance(source, list) and not isinstance(source[0], dict):
        source = [{"image": image} for image in source]
    options = {"batch_size": 16, "output": output} | options
    with (
        hr.Loader(source, steps, device="cuda", decoder=decoder, **options) as ours,
        hr.Loader(source, steps, **options) as theirs,
    ):
        for one, other in zip(ours, theirs, strict=True):
            assert_same(one, other)
        assert list(map(str, ours.errors)) == list(map(str, theirs.errors))
        assert ours.stats().pillow == theirs.stats().pillow or options.get("on_error")
        return ours.stats()


def random_steps(rng):
    def size():
        return [int(60 ** rng.uniform(0.3, 1)) for _ in range(2)]

    def step():
        border = str(rng.choice(["constant", "edge", "reflect", "symmetric"]))
        return [
            hr.RandomResizedCrop(size(), interpolation=str(rng.choice(FILTERS))),
            hr.Resize(size(), str(rng.choice(FILTERS))),
            hr.CenterCrop(size()),
            hr.RandomCrop(size(), (1, 2, 9, 4), True, int(rng.integers(256)), border),
        ][rng.integers(4)]

    flips = [hr.RandomHorizontalFlip(), hr.RandomVerticalFlip()]
    return list(rng.permutation([*flips, *(step() for _ in range(rng.integers(1, 4)))]))


def check_lists_of_images(**how):
    rng = np.random.default_rng(0)
    a, b, c = (encode(picture(rng, 40 + n, 70)) for n in range(3))
    for layout in ("CHW", "HWC"):
        compare([[], a, [b, c], c, [a], [], a, b, c], TRAIN, batch_size=3, layout=layout, **how)


def check_floats(**how):
    tiles = list(np.random.default_rng(0).normal(0, 1e4, (5, 30, 40, 7)).astype(np.float32))
    steps = [hr.Decode(dtype="float32", mode="unchanged"), hr.RandomResizedCrop(12)]
    for last in ([], [hr.Normalize(np.arange(7), 900, dtype="bfloat16")]):
        compare(tiles, [*steps, *last], batch_size=3, **how)


def check_random_jpegs_and_steps(**where):
    rng = np.random.default_rng(0)
    for number in range(40):
        steps = [hr.Decode(mode="L" if number % 5 == 0 else "RGB"), *random_steps(rng)]
        assert not compare([random_jpeg(rng) for _ in range(16)], steps, **where).on_cpu


def check_whole_jpegs(**where):
    rng = np.random.default_rng(1)
    images = [random_jpeg(rng, 90) for _ in range(120)] + list(crafted_jpegs(side=72).values())
    stats = compare(images, [hr.Decode()], batch_size=1, **where)
    assert not stats.on_cpu
    assert not stats.pillow


def check_every_scale(**where):
    rng = np.random.default_rng(2)
    scales = [0.3, 1.3, 2, 2.9, 3.1, 4, 7.9, 16, 16.1, 29]
    images = [
        picture(rng, round(9 * down), round(11 * across), "noise") // 128 * 255
        for down, across in product(scales, scales)
    ]
    for interpolation in FILTERS[1:]:
        on_cpu = compare(images, [hr.Resize((9, 11), interpolation)], **where).on_cpu
        too_wide = interpolation == "lanczos" and where["decoder"] == "cuda"
        assert on_cpu == ({"extreme reduction": 5} if too_wide else {})


def check_types_and_layouts(**where):
    levels = np.arange(256, dtype=np.uint8).reshape(16, 16, 1)
    for dtype, layout in product(["uint8", "float32", "float16", "bfloat16"], ["CHW", "HWC"]):
        for mode, normalize in [
            ("RGB", hr.Normalize(dtype=dtype.replace("uint8", "float32"))),
            ("L", hr.Normalize(0.3, 1e-5, dtype=dtype.replace("uint8", "float32"))),
        ]:
            steps = [hr.Decode(mode=mode), *[normalize] * (dtype != "uint8")]
            compare([levels, 255 - levels], steps, layout=layout, **where)


def check_clips_and_raw_pixels(**where):
    rng = np.random.default_rng(3)
    clips = [rng.integers(0, 256, (3, *rng.integers(20, 90, 2), 4), np.uint8) for _ in range(5)]
    planar = [np.moveaxis(np.moveaxis(clip, -1, 0).copy(), 0, -1) for clip in clips]
    coloured = hr.RandomCrop(30, 9, True, (1, 2, 3))
    for channels, layout in product([1, 2, 3, 4], ["CHW", "HWC"]):
        images = [clip[..., :channels] for clip in clips + planar] + [clips[0][::-1, ::-1, ::-2]]
        compare(
            images, [hr.Decode(mode="RGB"), coloured, *TRAIN], layout=layout, batch_size=4, **where
        )
        keep = hr.Map(lambda sample, rng, n=channels: {"image": sample["stored"][..., :n]})
        samples = [{"image": clip, "stored": clip} for clip in clips]
        normalize = hr.Normalize([0.1, 0.2, 0.3, 0.4][:channels], 0.5)
        steps = [hr.Decode(mode="RGB"), keep, *random_steps(rng), normalize]
        compare(samples, steps, layout=layout, **where)


def check_large_reductions(**where):
    rng = np.random.default_rng(5)
    shapes = [(height, rng.integers(36, 193), 3) for height in range(18, 145, 3)]
    images = [rng.integers(0, 256, shape, np.uint8) for shape in shapes]
    images += [encode(pixels, orientation=n % 8 + 1) for n, pixels in enumerate(images)]
    flips = [hr.RandomHorizontalFlip(), hr.RandomVerticalFlip()]
    compare(images, [*flips, hr.Resize((9, 12)), *flips, hr.RandomCrop((6, 10))], **where)


def check_other_formats(**where):
    rng = np.random.default_rng(4)
    pixels = picture(rng, 150, 170)
    images = [
        encode(pixels),
        encode(pixels, progressive=True, orientation=6),
        encode(pixels[..., 0], progressive=True),
        write_frame(make_frame(pixels, "1x2,1x1,1x1")),  # 4:4:0
        write_frame(make_frame(pixels, "4x1,1x1,1x1")),  # 4:1:1
        write_frame(make_frame(pixels, "1x1,1x1,1x1", is_rgb=True)),
        write_frame(make_frame(pixels), "0 1 2"),  # a scan for each component
        encode(pixels, "PNG", orientation=5),
        plain_png(rng, 150, 170, "palette", 4).data,
        plain_png(rng, 150, 170, "RGBA").data,
        plain_png(rng, 150, 170, "grey", 16).data,
        plain_png(rng, 150, 170, "RGB", interlaced=True).data,
        encode(pixels, "WEBP"),
    ]
    kinds = cycle([("palette", 8), ("grey", 8), ("palette", 2)])
    samples = [
        {"image": image, "mask": plain_png(rng, 150, 170, *kind, "blobs").data}
        for image, kind in zip(images, kinds, strict=False)
    ]
    with_masks = hr.Decode(masks="mask", annotations="stored")
    for source, steps in [
        (images, TRAIN),
        (images, [hr.CenterCrop(170)]),  # every pixel, unscaled
        (samples, [with_masks, *TRAIN]),
        # These sizes have a draft decoded at 1/2, 1/4 and 1/8.
        *((images, [hr.Decode(draft=True), hr.Resize((side, side))]) for side in (35, 17, 8)),
        (images, [hr.Decode(draft=True), hr.RandomResizedCrop(12), *TRAIN[1:]]),
    ]:
        stats = compare(source, steps, **where)
        assert (stats.pillow, stats.on_cpu) == ({"WEBP": 1}, {})


def check_damaged_jpegs(**where):
    rng = np.random.default_rng(5)
    zero = value(0, 0)
    # The walk accepts these, so it is the GPU that must notice.
    unnoticed = [
        with_block(zero, *[(SIXTEEN_ZEROS, "")] * 3, value(15, 9)),
        with_block(zero, *[value(0, 1)] * 62, value(1, 1)),
        with_block(zero, value(0, 1023), (END, ""), quantizer=8),
        with_block(zero, value(0, 512), (END, ""), quantizer=128),
        with_block(value(0, 2047), (END, ""), quantizer=32),
    ]
    assert sum(compare(unnoticed, [hr.Decode()], **where).pillow.values()) == len(unnoticed)
    originals = [random_jpeg(rng, 100) for _ in range(30)]
    images = [mutate(originals[number % 30], rng) for number in range(600)]
    steps = [hr.Decode(max_pixels=100_000), *TRAIN]
    compare(images, steps, on_error="skip", batch_size=50, **where)


def check_fields(**where):
    samples = [
        {
            "image": np.full((2, 2, 3), n, np.uint8),
            "label": n,
            "scores": np.full(3, n / 7, np.float32),
            "name": f"sample {n}",
            "_kept": n,
        }
        for n in range(5)
    ]
    compare(samples, [hr.Normalize()], batch_size=2, **where)
    compare(samples, [hr.Map(lambda sample, rng: sample | {"image": sample["image"] / 2})], **where)


def check_modern_recipes(**where):
    rng = np.random.default_rng(8)
    images = [random_jpeg(rng, 90) for _ in range(24)]
    crop, half = TRAIN[0], hr.Normalize(dtype="bfloat16")
    erase = hr.RandomErasing(0.8, value="random")
    views = {
        "global": [[crop, hr.ColorJitter(0.4, 0.4, 0.2, 0.1), half], [crop, half, erase]],
        "local": [[hr.RandomResizedCrop(9), hr.GaussianBlur(5), hr.Normalize(0.5, 0.5)]] * 3,
        "plain": [hr.Resize((7, 5))],
    }
    for steps, options, reason in [
        ([crop, hr.TrivialAugmentWide(), erase, half], {}, "colour or affine step"),
        ([*TRAIN, erase], {"layout": "HWC"}, "erasing after Normalize"),
        ([hr.Views(views)], {}, "several views"),
        ([hr.RandomResize(20, 140), half], {"ragged": True}, "ragged batch"),
        ([hr.Views(views)], {"ragged": True}, "ragged batch"),
    ]:
        stats = compare(images, steps, batch_size=5, **options, **where)
        assert list(stats.on_cpu) == [reason] * (where["decoder"] == "cuda")


def check_masks_and_boxes(**where):
    rng = np.random.default_rng(9)
    samples = [
        {
            "image": encode(picture(rng, 60, 50 + n), orientation=1 + n % 8),
            "mask": rng.integers(0, 21, (60, 50 + n), np.uint8),
            "boxes": np.sort(rng.uniform(0, 50, (n % 4, 2, 2)), 1).reshape(-1, 4),
            "labels": np.arange(n % 4),
        }
        for n in range(12)
    ]
    decode = hr.Decode(masks="mask", boxes="boxes", annotations="stored")
    steps = [decode, *TRAIN, hr.SanitizeBoundingBoxes()]
    assert not compare(samples, steps, batch_size=5, **where).on_cpu


def check_peeks_breaks_and_inner_loops(output, decoder):
    def run(loader):
        seen = []
        for stop in (0, 3, 1, 9):
            for number, batch in enumerate(loader):
                seen += [batch, loader.peek()]
                if number == stop:
                    break
        for number, batch in enumerate(loader):  # a whole inner loop pauses the outer one
            seen += [batch, *(loader if number == 1 else [next(iter(loader))])]
        seen += [batch for pair in zip(loader, loader, strict=True) for batch in pair]
        loader.close()
        return seen

    options = {"batch_size": 4, "output": output, "shuffle": True, "prefetch": 3}
    with tempfile.TemporaryDirectory() as folder:
        photos = hr.Folder(draw_photos(Path(folder)))
        ours = run(hr.Loader(photos, TRAIN, device="cuda", decoder=decoder, **options))
        for one, other in zip(ours, run(hr.Loader(photos, TRAIN, **options)), strict=True):
            assert_same(one, other)


def check_hand_over(output, decoder):
    """The consumer's stream is far behind, and each batch is dropped as soon as it is queued."""
    rng = np.random.default_rng(6)
    samples = [{"image": random_jpeg(rng), "label": n} for n in range(120)]
    options = {"batch_size": 4, "output": output, "as_tuple": ("image", "label")}
    framework = importlib.import_module(output)
    for steps, prefetch in product([TRAIN, TRAIN[:-1]], [0, 2]):
        loader = hr.Loader(
            samples, steps, device="cuda", decoder=decoder, prefetch=prefetch, **options
        )
        seen = (_seen_by_torch if output == "torch" else _seen_by_jax)(framework, loader)
        for ours, theirs in zip(seen, hr.Loader(samples, steps, **options), strict=True):
            assert_same(dict(enumerate(ours)), dict(enumerate(theirs)))


def check_slow_side_stream(output, decoder):
    """The consumer, which is not on the default stream, is idle, and the side stream is behind."""
    if output != "torch":
        return  # JAX has its own
    torch = importlib.import_module("torch")
    rng = np.random.default_rng(7)
    samples = [{"image": random_jpeg(rng), "label": n} for n in range(60)]
    options = {"batch_size": 4, "output": "torch", "as_tuple": ("image", "label")}
    loader = hr.Loader(samples, TRAIN, device="cuda", decoder=decoder, **options)
    with torch.cuda.stream(torch.cuda.Stream()):
        seen = []
        for batch in loader:
            seen.append([tensor.clone() for tensor in batch])
            with torch.cuda.stream(loader._executor.running.backend.stream._stream):
                torch.cuda._sleep(50_000_000)
        for ours, theirs in zip(seen, hr.Loader(samples, TRAIN, **options), strict=True):
            assert_same(dict(enumerate(ours)), dict(enumerate(theirs)))


def check_a_new_loader_reuses_the_last_ones_memory(output, decoder):
    if output != "torch" or os.environ.get("PYTORCH_NO_CUDA_MEMORY_CACHING"):
        return  # only torch's cache keeps memory for each stream
    torch = importlib.import_module("torch")
    samples = [{"image": encode(picture(np.random.default_rng(11), 60, 60))}] * 4
    options = {"batch_size": 4, "output": "torch", "device": "cuda", "decoder": decoder}
    reserved = []
    for _ in range(6):
        with hr.Loader(samples, [hr.Resize(300), hr.Normalize()], **options) as loader:
            on_host(loader.peek()["image"])
        reserved.append(torch.cuda.memory_reserved())
    assert reserved[-1] == reserved[1] > 0, reserved


def _seen_by_torch(torch, loader):
    seen = []
    for batch in loader:
        torch.cuda._sleep(10_000_000)
        seen.append([tensor.clone() for tensor in batch])
    return seen


def _seen_by_jax(jax, loader):
    seen, busy = [], jax.numpy.eye(4096 if jax.default_backend() == "gpu" else 2)
    for batch in loader:
        for _ in range(10):
            busy = busy @ busy
        seen.append(batch)
    return seen


def compare_public_jpegs(folder, **where):
    files = hr.Folder(folder, classes=False, extensions=["jpg", "jpeg"])
    validation = [hr.Resize(256), hr.CenterCrop(224), hr.Normalize(dtype="float16")]
    for steps in ([hr.RandomResizedCrop(224), *TRAIN[1:]], validation):
        assert not compare(files, steps, on_error="skip", **where).on_cpu
    compare(files, [hr.Decode()], batch_size=1, on_error="skip", **where)


CHECKS = [check for name, check in list(globals().items()) if name.startswith("check_")]
