"""docs/order.md, followed to the letter. The daemon is compared with this."""

import math

MASK = 2**64 - 1


def mix(x):
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & MASK
    x = (x ^ x >> 27) * 0x94D049BB133111EB & MASK
    return x ^ x >> 31


def extend(h, v):
    return mix(h + v + 0x9E3779B97F4A7C15 & MASK)


def permute(n, key, i):
    bits = max(8, (n - 1).bit_length())
    low_bits = bits // 2
    while True:
        high, low = divmod(i, 2**low_bits)
        for r in (0, 2, 4, 6):
            high ^= mix(extend(key, r) + low & MASK) % 2 ** (bits - low_bits)
            low ^= mix(extend(key, r + 1) + high & MASK) % 2**low_bits
        i = high * 2**low_bits + low
        if i < n:
            return i


def shuffled(items, key):
    return [items[permute(len(items), key, i)] for i in range(len(items))]


def ceil(a, b):
    return -(-a // b)


def block_widths(origins, spans, fields):
    """For evenly spaced origins. `fields` are shared ones' chunk shapes, with the lead's first."""

    def decodes(starts, span, c, width):
        pitch, first, last = starts[1] - starts[0], starts[0], starts[-1]
        if not any((a + span - 1) // c >= (a + pitch) // c for a in starts[:-1]):
            return 1000
        unit = math.gcd(pitch, width)
        overhang = max(0, span - unit + first % unit)
        again = min(ceil(overhang, c) + (width % c > 0), ceil(max(0, span - pitch), c) + 1)
        reached = (last + span - 1) // c - first // c + 1
        return 1000 + ceil(1000 * (last // width - first // width) * again, reached)

    widths = [ceil(s[1] - s[0], c) * c for s, c in zip(origins, fields[0], strict=True)]
    while True:
        too_often = []
        for chunks in fields:
            each, total = list(map(decodes, origins, spans, chunks, widths)), 1000
            for factor in each:
                total = ceil(total * factor, 1000)
            too_often += [(factor, d) for d, factor in enumerate(each) if total > 1250]
        if not too_often:
            return widths
        d = max(too_often)[1]
        widths[d] += ceil(widths[d] // fields[0][d], 8) * fields[0][d]


def epoch_order(samples, seed, epoch, block_samples=0, buffer_blocks=1, block_of=None):
    key = extend(extend(0, seed), epoch)
    if block_samples == 0 and block_of is None:
        return shuffled(samples, extend(key, 0))
    by_run = {}
    for sample in sorted(samples):
        by_run.setdefault(block_of(sample) if block_of else sample // block_samples, []).append(
            sample
        )
    blocks = shuffled([by_run[block] for block in sorted(by_run)], extend(key, 1))
    count = len(blocks)
    groups = max(1, min(ceil(count, min(buffer_blocks, 65536)), count // 8))
    order = []
    for g in range(groups):
        members = blocks[g * count // groups : (g + 1) * count // groups]
        order += shuffled([s for block in members for s in block], extend(extend(key, 2), g))
    return order
