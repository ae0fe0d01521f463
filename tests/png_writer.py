"""Writes PNG files of every kind, and remembers the values that they store."""

import itertools
import struct
import zlib
from dataclasses import dataclass

import numpy as np

from support import picture

SIGNATURE = b"\x89PNG\r\n\x1a\n"
# Each colour type's number in the header, its channels, and its bit depths.
COLOURS = {
    "grey": (0, 1, (1, 2, 4, 8, 16)),
    "RGB": (2, 3, (8, 16)),
    "palette": (3, 1, (1, 2, 4, 8)),
    "grey+alpha": (4, 2, (8, 16)),
    "RGBA": (6, 4, (8, 16)),
}
KINDS = [(colour, depth) for colour, (*_, depths) in COLOURS.items() for depth in depths]
FILTERS = {"none": 0, "sub": 1, "up": 2, "average": 3, "Paeth": 4}
CONTENTS = ("noise", "photo", "blobs", "flat")
STRATEGIES = (
    zlib.Z_DEFAULT_STRATEGY,
    zlib.Z_FILTERED,
    zlib.Z_HUFFMAN_ONLY,
    zlib.Z_RLE,
    zlib.Z_FIXED,
)
# Each pass of an interlaced image: first row, first column, row step, column step.
ADAM7 = [
    (0, 0, 8, 8),
    (0, 4, 8, 8),
    (4, 0, 8, 4),
    (0, 2, 4, 4),
    (2, 0, 4, 2),
    (0, 1, 2, 2),
    (1, 0, 2, 1),
]


@dataclass(frozen=True)
class Png:
    """A file, and what it stores. `values` is (H, W, C), unscaled and not yet upright."""

    data: bytes
    values: np.ndarray
    colour: str
    depth: int
    palette: bytes = b""
    transparency: bytes | None = None  # the content of tRNS
    orientation: int = 1

    def __repr__(self):
        return f"{self.depth}-bit {self.colour} {self.values.shape}, orientation {self.orientation}"

    @property
    def has_colour_key(self):
        return self.transparency is not None and self.colour != "palette"


def chunk(kind, content=b""):
    return len(content).to_bytes(4) + kind + content + zlib.crc32(kind + content).to_bytes(4)


def chunks(data):
    """(kind, start, end) of each whole chunk. Its content is data[start + 8 : end - 4]."""
    start = len(SIGNATURE)
    while (end := start + 12 + int.from_bytes(data[start : start + 4])) <= len(data):
        yield data[start + 4 : start + 8], start, end
        start = end


def with_repaired_crcs(data):
    repaired = bytearray(data)
    for kind, start, end in chunks(data):
        repaired[start:end] = chunk(kind, data[start + 8 : end - 4])
    return bytes(repaired)


def exif(orientation, order=">"):
    """The content of an eXIf chunk."""
    start = b"MM\0*" if order == ">" else b"II*\0"
    return start + struct.pack(f"{order}IHHHIHxxI", 8, 1, 0x112, 3, 1, orientation, 0)


def xmp(orientation, as_element=False):
    """The content of an iTXt chunk."""
    tag = (
        b"><tiff:Orientation>%d</tiff:Orientation></x>"
        if as_element
        else b' tiff:Orientation="%d"/>'
    )
    return b"XML:com.adobe.xmp\0\0\0\0\0<x" + tag % orientation


ANCILLARY = [
    chunk(b"gAMA", (100_000).to_bytes(4)),
    chunk(b"iCCP", b"profile\0\0" + zlib.compress(bytes(200))),
    chunk(b"sRGB", b"\0"),
    chunk(b"cHRM", bytes(range(32))),
    chunk(b"pHYs", struct.pack(">IIB", 2835, 2835, 1)),
    chunk(b"tIME", struct.pack(">H5B", 2000, 1, 2, 3, 4, 5)),
    chunk(b"tEXt", b"Comment\0IDAT IEND"),
    chunk(b"zTXt", b"Description\0\0" + zlib.compress(b"text " * 99)),
    chunk(b"iTXt", b"Title\0\0\0en\0\0text"),
    chunk(b"prVt", bytes(range(256))),
    chunk(b"emPt"),
]


def scanlines(values, depth, filters=(0,), interlaced=False):
    """The bytes that get compressed. Rows take the filter types in `filters` in turn."""
    filters, lines = itertools.cycle(filters), []
    pixel_bytes = max(1, values.shape[-1] * depth // 8)
    for top, left, row_step, column_step in ADAM7 if interlaced else [(0, 0, 1, 1)]:
        if (part := values[top::row_step, left::column_step]).size:
            types = np.fromiter(filters, np.uint8, len(part))
            lines.append(_filtered(_packed(part, depth), pixel_bytes, types).tobytes())
    return b"".join(lines)


def _packed(values, depth):
    rows = values.reshape(len(values), -1)
    if depth >= 8:
        return np.ascontiguousarray(rows, f">u{depth // 8}").view(np.uint8)
    bits = np.unpackbits(rows.astype(np.uint8)[..., None], axis=-1)[..., -depth:]
    bits = bits.reshape(len(rows), -1)
    # A row's spare bits may have any value, and zeros would hide a decoder that reads them.
    return np.packbits(np.pad(bits, ((0, 0), (0, -bits.shape[1] % 8)), constant_values=1), axis=-1)


def _filtered(rows, pixel_bytes, types):
    padded = np.pad(rows.astype(np.int16), ((1, 0), (pixel_bytes, 0)))
    left, above = padded[1:, :-pixel_bytes], padded[:-1, pixel_bytes:]
    corner = padded[:-1, :-pixel_bytes]
    to_left, to_above, to_corner = (abs(left + above - corner - n) for n in (left, above, corner))
    paeth = np.where(to_above <= to_corner, above, corner)
    paeth = np.where((to_left <= to_above) & (to_left <= to_corner), left, paeth)
    predicted = np.choose(types[:, None], [0, left, above, (left + above) // 2, paeth])
    return np.column_stack([types, (rows - predicted).astype(np.uint8)])


def compress(raw, level=1, strategy=0, window_bits=15, memory=8, flush_every=None):
    """A zlib stream. Each flush ends a block and adds an empty stored one."""
    compressor = zlib.compressobj(level, zlib.DEFLATED, window_bits, memory, strategy)
    if not flush_every:
        return compressor.compress(raw) + compressor.flush()
    parts = (raw[at : at + flush_every] for at in range(0, len(raw), flush_every))
    flushed = [compressor.compress(part) + compressor.flush(zlib.Z_SYNC_FLUSH) for part in parts]
    return b"".join(flushed) + compressor.flush()


def wrap(
    stream,
    height,
    width,
    colour="grey",
    depth=8,
    *,
    interlaced=False,
    sizes=(),
    before=b"",
    after=b"",
):
    """A file around a zlib stream. Its IDAT chunks take `sizes` in turn; none means one chunk."""
    header = struct.pack(">IIBBBBB", width, height, depth, COLOURS[colour][0], 0, 0, interlaced)
    parts, at = [SIGNATURE, chunk(b"IHDR", header), before], 0
    for size in itertools.cycle(sizes or [len(stream)]):
        parts.append(chunk(b"IDAT", stream[at : at + size]))
        if (at := at + size) >= len(stream):
            break
    return b"".join([*parts, after, chunk(b"IEND")])


def write_png(
    values,
    colour,
    depth=8,
    *,
    palette=b"",
    transparency=None,
    orientation=1,
    filters=range(5),
    interlaced=False,
    compression=(),
    sizes=(),
    before=b"",
    after=b"",
):
    """`compression` has the arguments of `compress`. `before` and `after` are whole chunks, and
    `orientation` only records what they say."""
    values = np.atleast_3d(values).astype(np.uint16 if depth == 16 else np.uint8)
    stream = compress(scanlines(values, depth, filters, interlaced), **dict(compression))
    before += chunk(b"PLTE", palette) if palette else b""
    before += b"" if transparency is None else chunk(b"tRNS", transparency)
    layout = {"interlaced": interlaced, "sizes": sizes, "before": before, "after": after}
    data = wrap(stream, *values.shape[:2], colour, depth, **layout)
    return Png(data, values, colour, depth, palette, transparency, orientation)


def random_values(rng, height, width, channels, depth, content="noise"):
    """(H, W, C) values of `depth` bits. `content` is one of CONTENTS."""
    shape = height, width, channels
    if content == "photo":
        levels = picture(rng, height, width)[..., [0, 1, 2, 1][:channels]].astype(np.uint16)
        return (levels << 8 | rng.integers(0, 256, shape, np.uint16)) >> 16 - depth
    if content == "blobs":
        classes = picture(rng, height, width)[..., 0] // 52 if height * width > 1 else [[0]]
        return rng.integers(0, 2**depth, (5, channels), np.uint16)[np.asarray(classes)]
    drawn = rng.integers(0, 2**depth, shape if content == "noise" else channels, np.uint16)
    return np.broadcast_to(drawn, shape).copy()


def plain_png(rng, height, width, colour, depth=8, content="noise", **options):
    """Random values, with a full palette if they need one. The options are `write_png`'s."""
    values = random_values(rng, height, width, COLOURS[colour][1], depth, content)
    if colour == "palette":
        options.setdefault("palette", rng.bytes(3 * 2**depth))
    return write_png(values, colour, depth, **options)


def random_png(rng, longest=100, kind=None, values=None):
    """A valid file with every option drawn at random, unless `kind` or `values` is given.

    Some are dark 16-bit images or one colour with alpha, which `Decode` refuses.
    """
    colour, depth = kind or _pick(rng, KINDS)
    if values is None:
        height, width = (int(longest ** rng.uniform(0, 1) + rng.uniform(0, 1)) for _ in range(2))
        content = _pick(rng, ["noise", "noise", "photo", "photo", "blobs", "blobs", "flat"])
        values = random_values(rng, height, width, COLOURS[colour][1], depth, content)
        if values.shape[-1] % 2 == 0 and rng.random() < 0.08:
            values[..., :-1] = values[0, 0, :-1]
    options = _random_layout(rng) | _random_metadata(rng)
    if colour == "palette":
        count = _pick(rng, [2**depth, int(rng.integers(2**depth)) + 1])
        options["palette"] = rng.bytes(3 * count)
        if rng.random() < 0.5:
            alphas = rng.choice([0, 255, *rng.integers(256, size=2)], rng.integers(count) + 1)
            options["transparency"] = alphas.astype(np.uint8).tobytes()
    elif colour in ("grey", "RGB") and rng.random() < 0.15:
        options["transparency"] = values[0, 0].astype(">u2").tobytes()
    return write_png(values, colour, depth, **options)


def _pick(rng, choices):
    return choices[rng.integers(len(choices))]


def _random_layout(rng):
    some_filters = rng.choice(5, rng.integers(1, 6), replace=False)
    return {
        "filters": np.repeat(rng.choice(some_filters, 101), _pick(rng, [1, 1, 5, 16])).tolist(),
        "interlaced": bool(rng.random() < 0.3),
        "compression": {
            "level": int(rng.integers(10)),
            "strategy": _pick(rng, STRATEGIES),
            "window_bits": int(rng.integers(9, 16)),
            "memory": int(rng.integers(1, 10)),
            "flush_every": _pick(rng, [None, None, int(rng.integers(10, 2000))]),
        },
        "sizes": _pick(rng, [(), (), [8192], [*rng.integers(0, 9, 5).tolist(), 0, 1, 300]]),
    }


def _random_metadata(rng):
    extra = [ANCILLARY[n] for n in rng.permutation(len(ANCILLARY))[: _pick(rng, [0, 0, 1, 4])]]
    orientation = _pick(rng, [1, int(rng.integers(1, 9))])
    if orientation > 1:
        as_exif = chunk(b"eXIf", exif(orientation, _pick(rng, "<>")))
        as_xmp = chunk(b"iTXt", xmp(orientation, rng.random() < 0.5))
        extra.insert(rng.integers(len(extra) + 1), _pick(rng, [as_exif, as_exif, as_xmp]))
    split = rng.integers(len(extra) + 1)
    before, after = b"".join(extra[:split]), b"".join(extra[split:])
    return {"orientation": orientation, "before": before, "after": after}
