"""Writes deflate streams bit by bit: valid ones that zlib never writes, and invalid ones."""

import bisect
import itertools
import zlib
from typing import NamedTuple

import numpy as np

from png_writer import wrap

END_OF_BLOCK = 256
FIXED_LITERALS = dict(enumerate([8] * 144 + [9] * 112 + [7] * 24 + [8] * 8))
FIXED_DISTANCES = dict.fromkeys(range(32), 5)

_LENGTH_BITS = [0] * 4 + [n // 4 for n in range(24)] + [0]
_LENGTHS = [*itertools.accumulate((2**bits for bits in _LENGTH_BITS[:27]), initial=3), 258]
_DISTANCE_BITS = [0] * 2 + [n // 2 for n in range(28)]
_DISTANCES = list(itertools.accumulate((2**bits for bits in _DISTANCE_BITS[:29]), initial=1))
_HEADER_ORDER = [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15]


class Match(NamedTuple):
    """A token is a Match or a literal symbol. Extra bits are (value, count)."""

    symbol: int
    length_extra: tuple[int, int]
    distance_symbol: int
    distance_extra: tuple[int, int]


def match(length, distance, long_258=False):
    """With `long_258`, the length 258 is symbol 284 with every extra bit set, and not 285."""
    n = bisect.bisect(_LENGTHS, length) - 1 - (long_258 and length == 258)
    d = bisect.bisect(_DISTANCES, distance) - 1
    length_extra = length - _LENGTHS[n], _LENGTH_BITS[n]
    return Match(257 + n, length_extra, d, (distance - _DISTANCES[d], _DISTANCE_BITS[d]))


def _codes(lengths):
    """Each symbol's Huffman code, as text. `lengths` maps the symbols to their codes' lengths."""
    codes, code, last = {}, 0, 0
    for length, symbol in sorted((length, symbol) for symbol, length in lengths.items()):
        code <<= length - last
        codes[symbol], code, last = f"{code:0{length}b}"[-length:], code + 1, length
    return codes


def random_lengths(rng, symbols, longest=15):
    """The lengths of a complete code, which reach `longest` if there are enough symbols.

    A single symbol gets one bit.
    """
    symbols = sorted(symbols)
    lengths = [*range(1, min(len(symbols), longest + 1)), min(max(len(symbols) - 1, 1), longest)]
    while len(lengths) < len(symbols):
        if lengths[n := int(rng.integers(len(lengths)))] < longest:
            lengths[n] += 1
            lengths.append(lengths[n])
    return dict(zip(symbols, rng.permutation(lengths).tolist(), strict=False))


def _runs(lengths):
    """A dynamic header's symbols. Unlike zlib's, a run may go on into the distance lengths."""
    for length, run in itertools.groupby(lengths):
        count = len(list(run))
        if length:
            yield length, (0, 0)
            count -= 1
        while count >= 3:
            symbol, least, bits = (
                (16, 3, 2) if length else (17, 3, 3) if count < 11 else (18, 11, 7)
            )
            taken = min(count, least + 2**bits - 1)
            yield symbol, (taken - least, bits)
            count -= taken
        yield from [(length, (0, 0))] * count


class Deflate:
    """Each method adds to the stream, and returns the writer. Nothing is checked."""

    def __init__(self, rng):
        self._rng, self._bits = rng, []

    def put(self, value, count):
        self._bits.append(f"{value:0{count}b}"[::-1][:count])
        return self

    def stored(self, content, last=False, check=None):
        self.put(last, 3)
        self._bits = ["".join(self._bits)]
        self.put(0xFF, -len(self._bits[0]) % 8)  # padding, which may have any value
        self.put(len(content), 16).put(len(content) ^ 0xFFFF if check is None else check, 16)
        return self.put(int.from_bytes(content, "little"), 8 * len(content))

    def fixed(self, tokens, last=False):
        return self.put(2 + last, 3)._tokens(tokens, FIXED_LITERALS, FIXED_DISTANCES)

    def dynamic(self, tokens, last=False, literals=None, distances=None, runs=None, header=None):
        """`literals`, `distances` and `header` are code lengths, and are random unless given.

        `runs` replaces the header's symbols.
        """
        matches = [token for token in tokens if isinstance(token, Match)]
        if literals is None:
            used = {getattr(token, "symbol", token) for token in tokens}
            literals = random_lengths(self._rng, {*used, 0, END_OF_BLOCK})
        if distances is None:
            distances = random_lengths(self._rng, {token.distance_symbol for token in matches})
        counts = max([END_OF_BLOCK, *literals]) + 1, max([0, *distances]) + 1
        lengths = [literals.get(n, 0) for n in range(counts[0])]
        runs = runs or list(_runs(lengths + [distances.get(n, 0) for n in range(counts[1])]))
        header = header or random_lengths(self._rng, {0, 18, *(symbol for symbol, _ in runs)}, 7)
        order = _HEADER_ORDER[: max(3, *map(_HEADER_ORDER.index, header)) + 1]
        self.put(4 + last, 3).put(counts[0] - 257, 5).put(counts[1] - 1, 5).put(len(order) - 4, 4)
        for symbol in order:
            self.put(header.get(symbol, 0), 3)
        codes = _codes(header)
        for symbol, extra in runs:
            self._bits.append(codes[symbol])
            self.put(*extra)
        return self._tokens(tokens, literals, distances)

    def _tokens(self, tokens, literals, distances):
        literals, distances = _codes(literals), _codes(distances)
        for token in tokens:
            if isinstance(token, Match):
                self._bits.append(literals[token.symbol])
                self.put(*token.length_extra)
                self._bits.append(distances.get(token.distance_symbol, "1"))
                self.put(*token.distance_extra)
            else:
                self._bits.append(literals[token])
        self._bits.append(literals.get(END_OF_BLOCK, ""))
        return self

    def stream(self, raw):
        """The zlib stream, with the Adler-32 of `raw`."""
        bits = np.frombuffer("".join(self._bits).encode(), np.uint8) & 1
        body = np.packbits(bits, bitorder="little").tobytes()
        return b"\x78\x01" + body + zlib.adler32(raw).to_bytes(4)


def random_tokens(rng, height, width, lengths=(), distances=(), long_258=False):
    """Tokens for an 8-bit grey image, and the bytes that they stand for.

    Matches take the `distances` in turn, as soon as there are enough bytes to reach back to.
    """
    stride, size = width + 1, height * (width + 1)
    tokens, raw, distances = [], bytearray(), itertools.cycle(distances or [size])
    while len(raw) < size:
        for value in rng.bytes(rng.integers(4) if lengths else 99)[: size - len(raw)]:
            tokens.append(value if len(raw) % stride else value % 5)
            raw.append(tokens[-1])
        if lengths and (distance := next(distances)) <= len(raw):
            length = min(lengths[rng.integers(len(lengths))], size - len(raw))
            copied = (raw[-distance:][:length] * (length // distance + 1))[:length]
            if length >= 3 and max(copied[-len(raw) % stride :: stride], default=0) < 5:
                tokens.append(match(length, distance, long_258))
                raw += copied
    return tokens, bytes(raw)


def unusual_pngs(seed=0):
    """Valid files by name, whose streams zlib reads but never writes."""
    rng, files = np.random.default_rng(seed), {}
    any_length = range(3, 259)
    edges = sorted({*_DISTANCES, *(distance - 1 for distance in _DISTANCES[1:]), 32768})

    def add(name, size, lengths=(), distances=(), per_block=10**9, kinds=("dynamic",), **options):
        tokens, raw = random_tokens(rng, *size, lengths, distances, **options)
        writer = Deflate(rng)
        for at, kind in zip(range(0, len(tokens), per_block), itertools.cycle(kinds)):
            if kind == "stored":
                writer.stored(b"").fixed([]).dynamic([])
            write = writer.dynamic if kind == "dynamic" else writer.fixed
            write(tokens[at : at + per_block], at + per_block >= len(tokens))
        stream = writer.stream(raw)
        assert zlib.decompress(stream) == raw
        files[name] = wrap(stream, *size)

    add("15-bit codes", (100, 999), any_length, edges, per_block=900)
    add("48-bit matches", (100, 999), range(131, 258), [1, *edges[-4:], *edges[::2]])
    add("every distance up to 70", (100, 999), any_length, range(1, 71))
    add("short matches", (40, 200), range(3, 20), range(1, 40), kinds=["fixed"])
    add("a single distance code", (30, 200), any_length, [7])
    add("no distance codes", (30, 200))
    add("distance 32768", (600, 127), any_length, [32768])
    add("length 258 as symbol 285", (60, 999), [258], edges)
    add("length 258 as symbol 284", (60, 999), [258], edges, long_258=True)
    add("length 258 as fixed symbol 284", (60, 999), [258], edges, kinds=["fixed"], long_258=True)
    add("thousands of tiny blocks", (60, 200), range(3, 9), edges[:20], per_block=2)
    add("empty blocks of each type", (30, 200), range(3, 40), edges[:20], 9, ["dynamic", "stored"])

    raw = b"\0" + rng.bytes(70_000)
    writer = Deflate(rng).stored(raw[:65535]).stored(raw[65535:])
    writer.fixed([match(258, 32768)] * 2).stored(b"", last=True)
    raw += raw[-32768:][:516]
    files["matches into the longest stored block"] = wrap(writer.stream(raw), 1, len(raw) - 1)

    # Symbols 257 and 258, and the first four distances, are one run of two-bit codes.
    literals, distances = dict.fromkeys([0, 256, 257, 258], 2), dict.fromkeys(range(4), 2)
    writer = Deflate(rng).dynamic([0, match(4, 1), match(3, 4)], True, literals, distances)
    files["a run of lengths across both codes"] = wrap(writer.stream(bytes(8)), 2, 3)
    return files


def invalid_pngs(seed=0):
    """Files by name, with right CRCs around a wrong stream. Pillow still accepts some of them."""
    rng = np.random.default_rng(seed)
    height, width = 40, 30
    rows = rng.integers(0, 5, (height, width + 1), np.uint8)
    raw, size = rows.tobytes(), rows.size
    used = [*range(5), END_OF_BLOCK, 257, 258]
    complete, short = dict.fromkeys(used, 3), match(3, 1)
    blocks = {
        "over-subscribed literals": {"literals": complete | {9: 3}},
        "over-subscribed by one long code": {"literals": complete | {9: 15}},
        "incomplete literals": {"literals": complete | {258: 4}},
        "over-subscribed distances": {"distances": {0: 1, 1: 1, 2: 1}},
        "incomplete distances": {"distances": {0: 2, 1: 2, 2: 2}},
        "a single distance code of two bits": {"distances": {0: 2}},
        "no end-of-block code": {"literals": dict.fromkeys(range(8), 3)},
        "287 literal codes": {"literals": dict.fromkeys([*used[:-1], 286], 3)},
        "288 literal codes": {"literals": dict.fromkeys([*used[:-1], 287], 3)},
        "31 distance codes": {"distances": {0: 1, 30: 1}},
        "32 distance codes": {"distances": {0: 1, 31: 1}},
        "an over-subscribed header": {"header": dict.fromkeys(range(19), 4)},
        "an incomplete header": {"header": dict.fromkeys(range(19), 5)},
        "a repeat of no length": {"runs": [(16, (0, 2)), (18, (127, 7)), (18, (106, 7))]},
        "a run past the last length": {"runs": [(1, (0, 0))] * 2 + [(18, (127, 7))] * 2},
    }
    writers = {name: Deflate(rng).dynamic(raw, True, **codes) for name, codes in blocks.items()}
    bad_tokens = {
        "symbol 286": short._replace(symbol=286),
        "symbol 287": short._replace(symbol=287),
        "distance symbol 30": short._replace(distance_symbol=30),
        "distance symbol 31": short._replace(distance_symbol=31),
        "a distance of 32768 before the start": match(3, 32768),
    }
    # A decoder's fast loop and its careful one for the last bytes must both notice.
    for place, at in {"first": 0, "midway": size // 2, "last": size - 3}.items():
        for name, token in (
            bad_tokens | {"a distance just before the start": match(3, at + 1)}
        ).items():
            writers[f"{name}, {place}"] = Deflate(rng).fixed(
                [*raw[:at], token, *raw[at + 3 :]], True
            )
    tokens = [*raw[:99], short._replace(distance_symbol=1), *raw[102:]]
    writers |= {
        "a match without distance codes": Deflate(rng).dynamic(tokens, True, distances={}),
        "the unused half of a distance code": Deflate(rng).dynamic(tokens, True, distances={0: 1}),
        "only an end-of-block code": Deflate(rng).dynamic([], False, {256: 1}).fixed(raw, True),
        "block type 3": Deflate(rng).fixed(raw[:99]).put(7, 3).fixed(raw[99:], True),
        "block type 3 after the last row": Deflate(rng).fixed(raw).put(7, 3),
        "no last block": Deflate(rng).fixed(raw),
        "a wrong stored length": Deflate(rng).stored(raw, True, check=size),
        "a stored length past the end": Deflate(rng).put(1, 8).put(0xFFFF, 32),
        "a match past the last row": Deflate(rng).fixed([*raw[:-1], match(258, 1)], True),
    }
    streams = {name: writer.stream(raw) for name, writer in writers.items()}

    def with_filter(row, type):
        return raw[: row * (width + 1)] + bytes([type]) + raw[row * (width + 1) + 1 :]

    contents = {
        "no data": b"",
        "a byte too few": raw[:-1],
        "a row too few": raw[: -width - 1],
        "a byte too many": raw + b"\0",
        "a megabyte too many": raw + bytes(2**20),
        "filter type 255": with_filter(7, 255),
        **{f"filter type 5 in row {row}": with_filter(row, 5) for row in (0, 15, 16, height - 1)},
    }
    streams |= {name: zlib.compress(content) for name, content in contents.items()}
    good = zlib.compress(raw)
    far = Deflate(rng).fixed([*raw[:-3], match(3, 1000)], True).stream(raw[:-3] + raw[-1003:-1000])
    streams |= {
        "an empty stream": b"",
        "a wrong Adler-32": good[:-1] + bytes([good[-1] ^ 1]),
        "no Adler-32": good[:-4],
        "half a stream": good[: len(good) // 2],
        "bytes after the stream": good + b"more",
        "two streams": zlib.compress(raw[: size // 2]) + zlib.compress(raw[size // 2 :]),
        "a wrong header check": b"\x78\x02" + good[2:],
        "another method": b"\x79\x18" + good[2:],
        "a window of 64 KB": b"\x88\x1c" + good[2:],
        "a preset dictionary": b"\x78\x20" + good[2:],
        "a distance beyond the stated window": b"\x08\x1d" + far[2:],
    }
    return {name: wrap(stream, height, width) for name, stream in streams.items()}
