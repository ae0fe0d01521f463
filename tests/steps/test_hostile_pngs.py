"""Whatever a PNG's bytes, the result is Pillow's pixels, or an error where Pillow fails too."""

import contextlib
import os
import struct
import zlib
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import headrace as hr

from deflate_writer import invalid_pngs, unusual_pngs
from png_writer import (
    ANCILLARY,
    chunk,
    chunks,
    compress,
    exif,
    plain_png,
    random_png,
    with_repaired_crcs,
    wrap,
    xmp,
)
from steps.with_pillow import assert_same_verdict, by_pillow, our_verdict, without_pillow
from support import claim_size, cut, encode, pillow_pixels, random_region, transform

MUTATIONS = int(os.environ.get("HEADRACE_TEST_MUTATIONS", 1200))
LIMIT = 200_000  # pixels, since a changed header may claim a huge size

pytestmark = pytest.mark.filterwarnings("ignore")  # Pillow warns of damaged metadata


def decoded(data, region=None):
    return our_verdict(data, region=region, max_pixels=LIMIT)


def assert_pillow_decides(data, name, rng=None):
    """With `rng`, for the first pixel and a random region too. Returns whether there are pixels."""
    expected = by_pillow(data, max_pixels=LIMIT)
    assert_same_verdict(decoded(data), expected, name)
    if rng and expected is None:
        assert decoded(data, (0, 0, 1, 1)) is None, f"{name}: a crop hides the damage"
    elif rng:
        for region in ((0, 0, 1, 1), random_region(rng, *expected.shape[:2])):
            assert_same_verdict(decoded(data, region), cut(expected, region), f"{name}, {region}")
    return expected is not None


@pytest.fixture(scope="module")
def unusual():
    return [(name, data, pillow_pixels(data)) for name, data in unusual_pngs().items()]


def test_valid_streams_that_zlib_never_writes(unusual, level, rng):
    with without_pillow():
        for name, data, expected in unusual:
            assert_array_equal(hr.decode(data), expected, name)
            for region in (random_region(rng, *expected.shape[:2]) for _ in range(4)):
                assert_array_equal(hr.decode(data, region=region), cut(expected, region), name)


def test_invalid_streams(level):
    verdicts = {name: assert_pillow_decides(data, name) for name, data in invalid_pngs().items()}
    assert not any(verdicts[name] for name in verdicts if "subscribed" in name or "symbol" in name)
    assert verdicts["a byte too many"]


def odd_chunks(rng):
    """Chunks by name that Pillow reads in its own way."""
    profile = exif(6).hex().encode()
    profile = b"\nexif\n%8d\n%s\n" % (len(profile) // 2, profile)
    packed_xmp = xmp(6).partition(b"\0" * 5)[2]
    frame = struct.pack(">5I2H2B", 0, 3, 2, 1, 1, 1, 1, 0, 0)
    return {
        "raw EXIF": chunk(b"tEXt", b"Raw profile type exif\0" + profile),
        "packed raw EXIF": chunk(b"zTXt", b"Raw profile type exif\0\0" + zlib.compress(profile)),
        "EXIF as text": chunk(b"tEXt", b"exif\0" + exif(6)),
        "EXIF with a JPEG's prefix": chunk(b"eXIf", b"Exif\0\0" + exif(6)),
        "EXIF twice": chunk(b"eXIf", exif(6)) + chunk(b"eXIf", exif(3)),
        "cut EXIF": chunk(b"eXIf", exif(6)[:-5]),
        "EXIF without its last offset": chunk(b"eXIf", exif(6)[:-4]),
        "empty EXIF, and XMP": chunk(b"eXIf") + chunk(b"iTXt", xmp(6)),
        "unreadable EXIF, and XMP": chunk(b"eXIf", b"garbage!") + chunk(b"iTXt", xmp(6)),
        "orientation 9, and XMP": chunk(b"eXIf", exif(9)) + chunk(b"iTXt", xmp(6)),
        "XMP twice": chunk(b"iTXt", xmp(6)) + chunk(b"iTXt", xmp(3)),
        "XMP that is no UTF-8": chunk(b"iTXt", xmp(6) + b"\xff"),
        "XMP as plain text": chunk(b"tEXt", b"XML:com.adobe.xmp\0" + packed_xmp),
        "packed XMP": chunk(b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + zlib.compress(packed_xmp)),
        "XMP beside a short pHYs": chunk(b"iTXt", xmp(6)) + chunk(b"pHYs", b"\0"),
        # Pillow keeps texts in the dictionary that also holds what it has read from the header.
        **{
            f"a text named {key}": chunk(b"tEXt", key.encode() + b"\0" + b"1")
            for key in ("interlace", "transparency", "bbox", "xmp")
        },
        "empty tRNS": chunk(b"tRNS"),
        "opaque tRNS": chunk(b"tRNS", b"\xff" * 6),
        "tRNS that ends like a line": chunk(b"tRNS", b"\xff\0\n"),
        "tRNS of 5 entries": chunk(b"tRNS", rng.bytes(5)),
        "tRNS of 257 entries": chunk(b"tRNS", rng.bytes(257)),
        "tRNS twice": chunk(b"tRNS", rng.bytes(6)) + chunk(b"tRNS", rng.bytes(2)),
        "empty PLTE": chunk(b"PLTE"),
        "PLTE of 10 bytes": chunk(b"PLTE", rng.bytes(10)),
        "PLTE of 257 entries": chunk(b"PLTE", rng.bytes(771)),
        "a second header": chunk(b"IHDR", struct.pack(">IIBBBBB", 3, 2, 8, 0, 0, 0, 0)),
        "a frame without an animation": chunk(b"fcTL", frame),
        "an unknown critical chunk": chunk(b"CRIT", b"data"),
        "a type that is no word": chunk(b"a b!", b"data"),
        "an end": chunk(b"IEND"),
        "more pixel data": chunk(b"prVt") + chunk(b"IDAT", b"data"),
    }


@pytest.mark.parametrize("place", ["after the header", "before IDAT", "within IDAT", "after IDAT"])
@pytest.mark.parametrize("kind", [("palette", 2), ("RGB", 8), ("grey+alpha", 16)], ids=str)
def test_odd_chunks(kind, place, rng):
    good = plain_png(rng, 5, 7, *kind, sizes=[9]).data
    starts = [start for type, start, _ in chunks(good) if type == b"IDAT"]
    at = {"after the header": 33, "before IDAT": starts[0], "within IDAT": starts[1]}.get(
        place, -12
    )
    for name, odd in odd_chunks(rng).items():
        data, ours = good[:at] + odd + good[at:], None
        assert_pillow_decides(data, name)
        with contextlib.suppress(hr.SampleError):
            [ours] = transform([data], [hr.Decode(mode="unchanged")], threads=1)
        assert_same_verdict(ours, by_pillow(data, mode="unchanged"), f"{name}, with alpha")


@pytest.fixture
def with_every_chunk(rng):
    options = {"before": chunk(b"eXIf", exif(6)) + ANCILLARY[0], "after": ANCILLARY[6]}
    return plain_png(rng, 20, 9, "palette", 2, transparency=b"\0\x80", sizes=[40], **options).data


def test_a_wrong_crc_in_any_chunk(with_every_chunk, rng):
    data = with_every_chunk
    for kind, _, end in chunks(data):
        changed = data[: end - 1] + bytes([data[end - 1] ^ 1]) + data[end:]
        assert_pillow_decides(changed, kind.decode(), rng)


def test_a_changed_bit_in_any_byte(with_every_chunk, level, rng):
    for at in range(len(with_every_chunk)):
        changed = bytearray(with_every_chunk)
        changed[at] ^= 1 << int(rng.integers(8))
        assert_pillow_decides(bytes(changed), f"byte {at}", rng)


@pytest.mark.parametrize("content", ["noise", "flat"])
def test_a_file_cut_off_near_its_end_is_right_or_an_error(content, rng):
    values = rng.integers(0, 256, (90, 120), "u1")
    if content == "flat":
        values = np.triu(np.full_like(values, 7))
    data, outcomes = encode(values, "PNG"), Counter()
    for missing in range(1, 80):
        try:
            assert_array_equal(hr.decode(data[:-missing])[..., 0], values, f"{missing} bytes")
            outcomes["right"] += 1
        except hr.SampleError:
            outcomes["error"] += 1
    assert min(outcomes["right"], outcomes["error"]) > 10


@pytest.mark.parametrize("order", [1, -1])
def test_the_limit_on_a_side(order):
    longest, beyond = (encode(np.ones((n, 1)[::order], "u1"), "PNG") for n in (10**6, 10**6 + 1))
    with without_pillow():
        assert hr.decode(longest).all()
    with pytest.raises(hr.SampleError, match="over the limit of 1000000 pixels a side"):
        hr.decode(beyond)


def test_damage_is_found_even_if_the_crop_is_all_padding():
    data = wrap(compress(b"\5\0"), 1, 1)
    with pytest.raises(hr.SampleError, match="damaged"):
        transform([data], [hr.Pad((0, 9, 0, 0)), hr.CenterCrop(1)])


def test_a_file_cut_off_anywhere(with_every_chunk, rng):
    for length in range(len(with_every_chunk)):
        assert_pillow_decides(with_every_chunk[:length], f"{length} bytes", rng)


def test_missing_and_repeated_chunks(with_every_chunk):
    data = with_every_chunk
    for kind, start, end in chunks(data):
        assert_pillow_decides(data[:start] + data[end:], f"without {kind}")
        assert_pillow_decides(data[:end] + data[start:], f"{kind} twice")
    assert assert_pillow_decides(data + b"more", "bytes after the end")


def test_headers_that_dont_fit_the_data(rng):
    good = plain_png(rng, 20, 9, "RGB", filters=[0]).data
    for size in [(0, 20), (9, 0), (9, 19), (9, 21), (8, 20), (2**31, 1), (2**32 - 1, 2**32 - 1)]:
        assert_pillow_decides(claim_size(good, *size), f"size {size}")
    for at in range(24, 29):  # depth, colour type, compression, filter method and interlacing
        for value in (*range(9), 16, 32, 255):
            changed = with_repaired_crcs(good[:at] + bytes([value]) + good[at + 1 :])
            assert_pillow_decides(changed, f"{value} at byte {at}")


@pytest.mark.parametrize("compression", [0, 6])
def test_damage_far_below_a_crop_is_noticed(compression, level, rng):
    options = {"compression": {"level": compression}, "sizes": [8192]}
    data = plain_png(rng, 400, 200, "RGB", 8, "photo", **options).data
    changed = data[:-999] + bytes([data[-999] ^ 4]) + data[-998:]
    assert not assert_pillow_decides(changed, "damage near the end", rng)


def mutate(data, rng, start=0):
    changed = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 8])):
        at = int(rng.integers(start, len(changed)))
        changed[at] = rng.choice([changed[at] ^ 1 << rng.integers(8), rng.integers(256), 0, 255])
    return bytes(changed)


def with_changed_stream(data, rng):
    """Changes the deflate data, and repairs every checksum, so that none gives the change away."""
    spans = [(start, end) for kind, start, end in chunks(data) if kind == b"IDAT"]
    stream = mutate(b"".join(data[start + 8 : end - 4] for start, end in spans), rng)
    with contextlib.suppress(zlib.error):
        raw = zlib.decompressobj(-15).decompress(stream[2:])
        stream = stream[:-4] + zlib.adler32(raw).to_bytes(4)
    return data[: spans[0][0]] + chunk(b"IDAT", stream) + data[spans[-1][1] :]


CHANGES = {
    "stale CRCs": lambda data, rng: mutate(data, rng, 8),
    "repaired CRCs": lambda data, rng: with_repaired_crcs(mutate(data, rng, 8)),
    "repaired CRCs and Adler-32": with_changed_stream,
}


@pytest.fixture(scope="module")
def originals():
    rng = np.random.default_rng(0)
    return [random_png(rng, 80).data for _ in range(150)]


@pytest.mark.parametrize("name", CHANGES)
def test_changed_bytes_give_pillows_pixels_or_an_error(name, originals, level):
    rng = np.random.default_rng(list(level.encode()))  # other changes at each instruction set
    # A crop needn't inflate the rows below it, so only a CRC can show damage there.
    for_regions = rng if name == "stale CRCs" else None
    outcomes = Counter()
    for number in range(MUTATIONS):
        data = CHANGES[name](originals[number % len(originals)], rng)
        outcomes[assert_pillow_decides(data, f"mutation {number}", for_regions)] += 1
    assert min(outcomes[False], outcomes[True]) > MUTATIONS // 10
