"""docs/order.md, followed to the letter. The daemon is compared with this."""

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


def epoch_order(samples, seed, epoch, block_samples=0, buffer_blocks=1):
    key = extend(extend(0, seed), epoch)
    if block_samples == 0:
        return shuffled(samples, extend(key, 0))
    by_run = {}
    for sample in sorted(samples):
        by_run.setdefault(sample // block_samples, []).append(sample)
    blocks = shuffled(list(by_run.values()), extend(key, 1))
    count = len(blocks)
    groups = max(1, min(-(-count // min(buffer_blocks, 65536)), count // 8))
    order = []
    for g in range(groups):
        members = blocks[g * count // groups : (g + 1) * count // groups]
        order += shuffled([s for block in members for s in block], extend(extend(key, 2), g))
    return order
