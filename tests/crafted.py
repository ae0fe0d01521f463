"""A small JPEG writer, for streams that ordinary encoders don't make, and a way to damage any."""

import struct

import numpy as np

from support import segment, segments

END, SIXTEEN_ZEROS = 0x00, 0xF0
AC_SYMBOLS = [END, SIXTEEN_ZEROS, *(run << 4 | size for size in range(1, 11) for run in range(16))]


def table(lengths):
    """From {symbol: code length} to its segment's payload and {symbol: code}."""
    ordered = sorted(lengths, key=lengths.get)
    codes, code, length = {}, 0, 0
    for symbol in ordered:
        code, length = code << lengths[symbol] - length, lengths[symbol]
        codes[symbol] = format(code, f"0{length}b")
        code += 1
    counts = [list(lengths.values()).count(n) for n in range(1, 17)]
    return bytes(counts + ordered), codes


def value(run, number):
    """The symbol and the bits of a value that follows `run` zeros."""
    size = abs(number).bit_length()
    bits = format(number if number > 0 else number + (1 << size) - 1, f"0{size}b")
    return run << 4 | size, bits if size else ""


def write_jpeg(side, block, dc=None, ac=None, sampling=0x11, quantizer=1):
    """Three components that share their tables.

    `block(n)` gives block n as (symbol, bits) pairs, DC first. A symbol of None has no code.
    """
    dc_payload, dc_codes = table(dc or dict.fromkeys(range(12), 4))
    ac_payload, ac_codes = table(ac or dict.fromkeys(AC_SYMBOLS, 8))
    across, down = sampling >> 4, sampling & 15
    blocks = -(-side // (8 * across)) * -(-side // (8 * down)) * (across * down + 2)
    bits = "".join(
        ("" if symbol is None else (ac_codes if place else dc_codes)[symbol]) + extra
        for number in range(blocks)
        for place, (symbol, extra) in enumerate(block(number))
    )
    bits += "1" * (-len(bits) % 8)
    frame = struct.pack(">BHHB", 8, side, side, 3) + bytes([1, sampling, 0, 2, 0x11, 0, 3, 0x11, 0])
    return b"".join(
        [
            b"\xff\xd8",
            segment(0xDB, b"\x10" + quantizer.to_bytes(2) * 64),
            segment(0xC1, frame),
            segment(0xC4, b"\x00" + dc_payload + b"\x10" + ac_payload),
            segment(0xDA, bytes([3, 1, 0, 2, 0, 3, 0, 0, 63, 0])),
            int(bits, 2).to_bytes(len(bits) // 8).replace(b"\xff", b"\xff\0"),
            b"\xff\xd9",
        ]
    )


def random_lengths(rng, symbols):
    """Of a complete code that gives the common symbols no shorter codes than the rare."""
    leaves, skew = [1, 1], rng.uniform(0.7, 2)
    while len(leaves) <= len(symbols):
        odds = np.array([skew**length * (length < 16) for length in leaves])
        leaves += [leaves.pop(rng.choice(len(leaves), p=odds / odds.sum())) + 1] * 2
    return dict(zip(rng.permutation(symbols).tolist(), sorted(leaves)[:-1], strict=True))


def random_blocks(rng, density=0.3, going_on=0.93):
    def block(number):
        symbols, place = [value(0, int(rng.integers(-3, 4)))], 1
        while place < 64 and rng.random() < going_on:
            run = min(int(rng.geometric(density)) - 1, 63 - place)
            size = int(rng.integers(1, 9 if rng.random() < 0.1 else 5))
            level = int(rng.integers(1 << size - 1, 1 << size) * rng.choice([-1, 1]))
            symbols += [(SIXTEEN_ZEROS, "")] * (run // 16) + [value(run % 16, level)]
            place += run + 1
        return symbols + [(END, "")] * (place < 64)

    return block


def with_random_codes(side, rng):
    blocks = random_blocks(rng, rng.uniform(0.1, 1), rng.choice([0.5, 0.93, 1]))
    dc, ac = random_lengths(rng, range(12)), random_lengths(rng, AC_SYMBOLS)
    return write_jpeg(side, blocks, dc, ac, sampling=rng.choice([0x11, 0x21, 0x22]))


def crafted_jpegs(side):
    """Legal streams that are hard for the walkers, by name."""
    blocks = random_blocks(np.random.default_rng(0))
    # Complete codes whose rare symbols are 12 to 16 bits long.
    long_ac = {symbol: 16 - n % 3 for n, symbol in enumerate(AC_SYMBOLS)}
    long_ac |= {END: 1, 0x01: 2, 0x02: 3, 0x03: 4, 0x11: 5, 0x04: 11, 0x12: 12}
    long_dc = {size: 12 - size for size in range(12)} | {0: 16, 1: 13}
    return {
        "shared tables": write_jpeg(side, blocks),
        "shared tables, 4:2:0": write_jpeg(side, blocks, sampling=0x22),
        "long codes": write_jpeg(side, blocks, long_dc, long_ac),
        # Every bit is 0 and every symbol two bits long, so only counting finds a block's end.
        "never in step": write_jpeg(side, lambda n: [(0, "")] + [(1, "0")] * 63, {0: 2}, {1: 1}),
        "two bits a block": write_jpeg(side, lambda n: [(0, ""), (END, "")], {0: 1}, {END: 1}),
        "largest values": write_jpeg(
            side, lambda n: [value(0, (-1) ** (n // 3) * 1024), value(n % 16, -1023), (END, "")]
        ),
    }


def with_block(*symbols, **options):
    """A stream whose block 1000 is as given."""
    plain = [value(0, 0), value(2, 5), (END, "")]
    return write_jpeg(200, lambda n: symbols if n == 1000 else plain, **options)


def mutate(data, rng):
    scan = list(segments(data))[-1][2]
    low, high = (2, scan) if rng.random() < 0.5 else (scan, len(data))
    changed = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 8])):
        at = int(rng.integers(low, high)) % len(changed)
        changed[at : at + 1] = [
            [changed[at] ^ 1 << int(rng.integers(8))],
            [changed[at] ^ 1 << int(rng.integers(8))],
            [int(rng.integers(256))],
            [int(rng.choice([0, 1, 0xFF]))],
            [],
            [changed[at], int(rng.integers(256))],
            [0xFF, int(rng.integers(0xC0, 0x100))],
        ][rng.integers(7)]
    return bytes(changed)
