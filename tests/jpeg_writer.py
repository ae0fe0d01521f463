"""A JPEG encoder for any sampling and any scan script, sequential or progressive.

It follows ITU-T T.81, annexes F and G. It doesn't check a script, so it writes illegal ones too.
"""

import heapq
import itertools
import math
import re
import struct
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
from PIL import Image

from crafted import SIXTEEN_ZEROS, table, value
from support import picture, segment

LONGEST_EOB_RUN = 32767
ZIGZAG = sorted(range(64), key=lambda n: (d := n // 8 + n % 8, n // 8 if d % 2 else n % 8))
DCT = np.cos(np.outer(range(8), np.arange(0.5, 8)) * np.pi / 8) / 2
DCT[0] /= np.sqrt(2)


@dataclass(frozen=True)
class Scan:
    components: tuple[int, ...]
    first: int = 0  # Ss
    last: int = 63  # Se
    previous_shift: int = 0  # Ah, which is 0 in a band's first scan
    shift: int = 0  # Al


@dataclass(frozen=True)
class Frame:
    """An image's quantized coefficients. The lists have an entry for each component."""

    height: int
    width: int
    sampling: list  # (horizontal, vertical)
    quantizers: list  # (64,) in zigzag order
    coefficients: list  # (rows, columns, 64) in zigzag order, padded to whole MCUs
    is_rgb: bool = False


def parse_script(text):
    """Reads scans as jpegtran's -scans does, but shorter: "012:0-0:0,1 0:1-63:0,0", or "0 12"."""
    scans = [re.findall(r"\d+", scan) for scan in text.split()]
    return [Scan(tuple(map(int, components)), *map(int, rest)) for components, *rest in scans]


def parse_sampling(text):
    return [tuple(map(int, factors.split("x"))) for factors in text.split(",")]


def make_frame(pixels, sampling="2x2,1x1,1x1", coarseness=8, is_rgb=False, padding="wrap"):
    """Transforms and quantizes RGB pixels. With one sampling factor, the frame is grey.

    Real encoders fill the last MCUs as `padding="edge"` does. With "wrap", a decoder that reads
    beyond the image's edge gives clearly wrong pixels.
    """
    factors = parse_sampling(sampling)
    height, width, _ = pixels.shape
    planes = pixels if is_rgb else np.asarray(Image.fromarray(pixels).convert("YCbCr"))
    widest, tallest = np.max(factors, 0)
    mcu_rows, mcu_columns = -(-height // (8 * tallest)), -(-width // (8 * widest))
    planes = np.pad(planes, [(0, 8 * tallest), (0, 8 * widest), (0, 0)], padding)
    quantizers, coefficients = [], []
    for component, (horizontal, vertical) in enumerate(factors):
        rows, columns = mcu_rows * vertical, mcu_columns * horizontal
        ys = np.arange(8 * rows) * tallest // vertical
        xs = np.arange(8 * columns) * widest // horizontal
        samples = planes[..., component][np.ix_(ys, xs)] - 128.0
        blocks = DCT @ samples.reshape(rows, 8, columns, 8).swapaxes(1, 2) @ DCT.T
        quantizers.append(1 + coarseness * (np.arange(64) + 16 + 8 * component) // 64)
        in_zigzag = blocks.reshape(rows, columns, 64)[..., ZIGZAG]
        coefficients.append(np.rint(in_zigzag / quantizers[-1]).astype(int))
    return Frame(height, width, factors, quantizers, coefficients, is_rgb)


def write_frame(
    frame, scans=None, *, restarts=0, long_codes=False, late_quantizers=False, orientation=None
):
    """The file's bytes. It is progressive if any scan has only a part of the coefficients.

    Args:
        scans: a list of `Scan`, or text for `parse_script`. None is one interleaved scan.
        restarts: the restart interval in MCUs, or a list of them that the scans take in turn.
        long_codes: stretches each scan's Huffman codes to lengths of up to 16 bits.
        late_quantizers: defines a quantization table just before its component's first scan, and
            overwrites it afterwards, which a decoder must ignore.
    """
    components = tuple(range(len(frame.sampling)))
    scans = parse_script(scans) if isinstance(scans, str) else scans or [Scan(components)]
    is_progressive = any(scan != Scan(scan.components) for scan in scans)
    ids = b"RGB" if frame.is_rgb else bytes([1, 2, 3, 4])
    slots = dict(enumerate(components))
    if late_quantizers:  # components that start in different scans share a slot
        slots |= {c: n for scan in reversed(scans) for n, c in enumerate(scan.components)}

    header = struct.pack(">BHHB", 8, frame.height, frame.width, len(components))
    for c, (horizontal, vertical) in enumerate(frame.sampling):
        header += bytes([ids[c], horizontal << 4 | vertical, slots[c]])
    parts = [b"\xff\xd8", *_metadata(frame, orientation)]
    if not late_quantizers:
        parts += [_quantizer(c, frame.quantizers[c]) for c in components]
    parts.append(segment(0xC2 if is_progressive else 0xC0, header))

    started, interval = set(), 0
    for scan, wanted in zip(scans, itertools.cycle(np.ravel(restarts).tolist())):
        if late_quantizers:
            parts += [_quantizer(slots[c], [99] * 64) for c in started]
            new = set(scan.components) - started
            parts += [_quantizer(slots[c], frame.quantizers[c]) for c in new]
            started |= new
        if wanted != interval:
            interval = wanted
            parts.append(segment(0xDD, interval.to_bytes(2)))
        parts += _scan(frame, scan, ids, interval, is_progressive, long_codes)
    return b"".join([*parts, b"\xff\xd9"])


def _metadata(frame, orientation):
    if frame.is_rgb:
        yield segment(0xEE, b"Adobe\0d\0\0\0\0\0")
    else:
        yield segment(0xE0, b"JFIF\0\1\1\0\0\1\0\1\0\0")
    if orientation is not None:
        exif = Image.Exif()
        exif[0x112] = orientation
        yield segment(0xE1, exif.tobytes())


def _quantizer(slot, values):
    return segment(0xDB, bytes([slot, *values]))


def _scan(frame, scan, ids, interval, is_progressive, long_codes):
    """Yields a scan's Huffman tables, its header, and its data."""
    # A baseline file may use only slots 0 and 1.
    slots = {c: c + 1 & 3 if is_progressive else min(c, 1) for c in scan.components}
    mcus = _mcus(frame, scan)
    step = interval or len(mcus)
    intervals = [
        list(_symbols(itertools.chain(*mcus[at : at + step]), scan, slots, is_progressive))
        for at in range(0, len(mcus), step)
    ]
    counts, codes = defaultdict(Counter), {None: {None: ""}}
    for table_id, symbol, _ in itertools.chain(*intervals):
        if table_id is not None:
            counts[table_id][symbol] += 1
    for table_id, counted in counts.items():
        payload, codes[table_id] = table(_code_lengths(counted, long_codes))
        yield segment(0xC4, bytes([table_id]) + payload)

    selectors = [byte for c in scan.components for byte in (ids[c], slots[c] * 0x11)]
    band = [scan.first, scan.last, scan.previous_shift << 4 | scan.shift]
    yield segment(0xDA, bytes([len(scan.components), *selectors, *band]))
    for number, symbols in enumerate(intervals):
        if number:
            yield bytes([0xFF, 0xD0 + (number - 1) % 8])
        bits = "".join(codes[table_id][symbol] + extra for table_id, symbol, extra in symbols)
        bits += "1" * (-len(bits) % 8)
        yield int(bits, 2).to_bytes(len(bits) // 8).replace(b"\xff", b"\xff\0")


def _mcus(frame, scan):
    """The scan's MCUs, each a list of (component, the block's coefficients up to `scan.last`)."""
    by_component = []
    for c in scan.components:
        blocks, (horizontal, vertical) = frame.coefficients[c], frame.sampling[c]
        if len(scan.components) == 1:  # an MCU is then one block, and none is only padding
            widest, tallest = map(max, zip(*frame.sampling, strict=True))
            rows = math.ceil(frame.height * vertical / tallest / 8)
            columns = math.ceil(frame.width * horizontal / widest / 8)
            blocks, horizontal, vertical = blocks[:rows, :columns], 1, 1
        grouped = blocks.reshape(len(blocks) // vertical, vertical, -1, horizontal, 64)
        grouped = grouped.swapaxes(1, 2).reshape(-1, vertical * horizontal, 64)
        mcus = grouped[..., : scan.last + 1].tolist()
        by_component.append([[(c, block) for block in mcu] for mcu in mcus])
    return [list(itertools.chain(*mcu)) for mcu in zip(*by_component, strict=True)]


def _symbols(blocks, scan, slots, is_progressive):
    """Yields one restart interval as (Huffman table, symbol, bits). Bare bits have no table."""
    predictions = Counter()
    eob_run, corrections = 0, ""
    for component, block in blocks:
        dc_table, ac_table = slots[component], 0x10 | slots[component]
        if scan.first == 0 and scan.previous_shift:
            yield None, None, str(block[0] >> scan.shift & 1)
        elif scan.first == 0:
            yield dc_table, *value(0, (block[0] >> scan.shift) - predictions[component])
            predictions[component] = block[0] >> scan.shift
        symbols, tail = _ac_symbols(block[max(scan.first, 1) :], scan)
        if symbols and eob_run:
            yield ac_table, *_end_of_band(eob_run, corrections)
            eob_run, corrections = 0, ""
        yield from ((ac_table, *symbol) for symbol in symbols)
        if tail is not None:
            eob_run, corrections = eob_run + 1, corrections + tail
        if eob_run == (LONGEST_EOB_RUN if is_progressive else 1):
            yield ac_table, *_end_of_band(eob_run, corrections)
            eob_run, corrections = 0, ""
    if eob_run:
        yield ac_table, *_end_of_band(eob_run, corrections)


def _ac_symbols(band, scan):
    """A block's (symbol, bits), and the correction bits that follow its EOB, or None without EOB.

    A refinement sends a correction bit for each value that an earlier scan made nonzero, after the
    symbol that passes over it. Runs don't count those values.
    """
    if not any(band):
        return [], "" if band else None
    sizes = [abs(number) >> scan.shift for number in band]
    is_old = [size > 1 and scan.previous_shift > 0 for size in sizes]
    end = max((n + 1 for n, size in enumerate(sizes) if size and not is_old[n]), default=0)
    symbols, run, corrections = [], 0, ""
    for n, size in enumerate(sizes):
        if is_old[n]:
            corrections += str(size & 1)
        elif size:
            symbol, bits = value(run, size if band[n] > 0 else -size)
            symbols.append((symbol, bits + corrections))
            run, corrections = 0, ""
        elif n < end and (run := run + 1) == 16:
            symbols.append((SIXTEEN_ZEROS, corrections))
            run, corrections = 0, ""
    return symbols, corrections if end < len(band) else None


def _end_of_band(run, corrections):
    return (run.bit_length() - 1) << 4, format(run, "b")[1:] + corrections


def _code_lengths(counts, long_codes):
    """Huffman's lengths. An unused symbol keeps the code of all ones free."""
    floor = counts.total() >> 10  # rarer symbols could get more than 16 bits
    trees = [(count + floor, [symbol]) for symbol, count in counts.items()] + [(floor, [-1])]
    heapq.heapify(trees)
    lengths = Counter()
    while len(trees) > 1:
        (weight, symbols), (other_weight, others) = heapq.heappop(trees), heapq.heappop(trees)
        lengths.update(symbols + others)
        heapq.heappush(trees, (weight + other_weight, symbols + others))
    assert max(lengths.values()) <= 16
    stretches = itertools.cycle([15, 0, 7, 0, 11, 9, 0, 4] if long_codes else [0])
    return {symbol: min(lengths[symbol] + next(stretches), 16) for symbol in counts}


def random_sampling(rng):
    """Text for `make_frame`: grey, a usual sampling, or any with whole-number ratios."""
    if rng.random() < 0.15:
        return str(rng.choice(["1x1", "1x1", "2x2", "1x3", "4x2"]))
    if rng.random() < 0.4:
        return rng.choice(["1x1", "2x1", "2x2", "2x2", "1x2", "4x1"]) + ",1x1,1x1"
    while True:
        factors = rng.choice([1, 2, 3, 4], (3, 2), p=[0.5, 0.3, 0.1, 0.1])
        if not (factors.max(0) % factors).any():
            return ",".join(f"{horizontal}x{vertical}" for horizontal, vertical in factors)


def random_frame(rng, longest=100):
    height, width = (int(longest ** rng.uniform(0, 1) + rng.uniform(0, 1)) for _ in range(2))
    pixels = picture(rng, height, width, rng.choice(["photo", "photo", "noise", "flat"]))
    sampling = random_sampling(rng)
    is_rgb = "," in sampling and rng.random() < 0.2
    return make_frame(pixels, sampling, int(rng.choice([0, 4, 16, 60])), is_rgb)


def _random_groups(rng, frame, components, most_blocks):
    """Splits components into groups that one scan can interleave."""
    while True:
        labels = dict(zip(components, rng.integers(rng.integers(1, 5), size=4), strict=False))
        groups = [tuple(c for c in components if labels[c] == n) for n in set(labels.values())]
        blocks = [sum(math.prod(frame.sampling[c]) for c in g) for g in groups if len(g) > 1]
        if max(blocks, default=0) <= most_blocks:
            return groups


def _random_bands(rng, first, last):
    cuts = sorted({first, last + 1, *rng.integers(first, last + 1, rng.integers(3)).tolist()})
    return [(start, end - 1) for start, end in itertools.pairwise(cuts)]


def random_sequential_script(rng, frame):
    """Each component once, with at most 8 blocks in an interleaved MCU."""
    return [Scan(group) for group in _random_groups(rng, frame, range(len(frame.sampling)), 8)]


def random_progressive_script(rng, frame):
    """A legal and complete progression. A refinement may split or join earlier bands."""
    components = range(len(frame.sampling))
    shifts = np.full((len(components), 64), -1)  # of each coefficient's latest scan
    scans = []
    while shifts.any():
        c, at = rng.choice(np.argwhere(shifts)).tolist()
        if shifts[c, 0] < 0 or (shifts[c, 0] and rng.random() < 0.2):
            at = 0
        state = int(shifts[c, at])
        if at == 0:
            alike = [other for other in components if shifts[other, 0] == state]
            group = next(g for g in _random_groups(rng, frame, alike, 10) if c in g)
            first = last = 0
        else:
            group = (c,)
            first = max(n for n in range(at) if n == 0 or shifts[c, n] != state) + 1
            last = min(n for n in range(at, 65) if n == 64 or shifts[c, n] != state) - 1
            if rng.random() < 0.5:
                first, last = next(b for b in _random_bands(rng, first, last) if b[1] >= at)
        shift = state - 1 if state > 0 else int(rng.choice([0, 0, 0, 1, 1, 2, 3, 5]))
        scans.append(Scan(group, first, last, max(state, 0), shift))
        shifts[list(group), first : last + 1] = shift
    return scans


def random_file(rng, longest=100, progressive=None):
    """A JPEG of a kind that our decoder takes, with its sampling and its scans drawn at random."""
    frame = random_frame(rng, longest)
    if progressive is None:
        progressive = rng.random() < 0.6
    script = random_progressive_script if progressive else random_sequential_script
    return write_frame(
        frame,
        script(rng, frame),
        restarts=rng.choice([0, 0, 0, 1, 2, 3, 7, 40], rng.choice([1, 1, 5])),
        long_codes=rng.random() < 0.3 and progressive,
        late_quantizers=rng.random() < 0.2,
        orientation=int(rng.integers(1, 9)) if rng.random() < 0.5 else None,
    )
