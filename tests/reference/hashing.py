"""The hash as doc/hashing.md specifies it."""

import itertools
import math
import re
import struct
import unicodedata
from collections import defaultdict

MASK = 2**64 - 1


def mix(x):
    x = (x + 0x9E3779B97F4A7C15) & MASK
    x = ((x ^ (x >> 30)) * 0xBF58476D1CE4E5B9) & MASK
    x = ((x ^ (x >> 27)) * 0x94D049BB133111EB) & MASK
    return x ^ (x >> 31)


def text(string):
    data = string.encode()
    token = mix(len(data))
    for start in range(0, len(data), 8):
        token = mix(token ^ int.from_bytes(data[start : start + 8], "little"))
    return token


def tagged(tag, bits):
    return mix(mix(~tag & MASK) ^ (bits & MASK))


def bin_of(number, per_octave):
    if number == 0:
        return 0
    mantissa, exponent = (0.5, 2000) if math.isinf(number) else math.frexp(abs(number))
    index = (exponent + 2000) * per_octave + int((2 * mantissa - 1) * per_octave)
    return index if number > 0 else -index


def gram_tokens(string, ngram_range):
    folded = unicodedata.normalize("NFKC", string).casefold()
    words = "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in folded).split()
    for n in range(ngram_range[0], ngram_range[1] + 1):
        for start in range(len(words) - n + 1):
            token = text(words[start])
            for word in words[start + 1 : start + n]:
                token = mix(mix(token) ^ text(word))
            yield token, 1


def tokens(value, kind, per_octave, ngram_range=(1, 1)):
    if value is None:
        return []
    if kind == "text":
        return list(gram_tokens(value, ngram_range))
    if kind == "weighted":
        return [(t, w) for tag, w in value.items() if w for t, _ in tokens(tag, "categorical", 0)]
    if kind == "vector":
        return [(tagged(7, i), number) for i, number in enumerate(value) if number]
    if kind == "time":
        return [(tagged(8, value.hour), 1), (tagged(9, value.weekday()), 1)]
    if isinstance(value, list):
        return [pair for item in value for pair in tokens(item, kind, per_octave)]
    if value != value or value == "":
        return []
    if isinstance(value, str):
        if not (re.fullmatch("0|-?[1-9][0-9]*", value) and abs(int(value)) <= MASK):
            return [(text(value), 1)]
        value = int(value)
    if kind == "raw":
        return [(tagged(5, 0), value)]
    result = [] if kind == "categorical" else [(tagged(4, bin_of(value, per_octave)), 1)]
    if kind != "binned" and abs(value) <= MASK and value == int(value):
        result.append((tagged(2 if value < 0 else 1, abs(int(value))), 1))
    elif kind == "categorical":
        (single,) = struct.unpack("f", struct.pack("f", value))
        result.append((tagged(3, int.from_bytes(struct.pack("<d", single), "little")), 1))
    return result


def hash_record(record, n_features, kinds, crosses, per_octave, ngram_range=(1, 1)):
    """A dict from column to value."""
    keys = {
        name: [
            (mix(mix(text(name)) ^ token), amount)
            for token, amount in tokens(value, kinds.get(name), per_octave, ngram_range)
        ]
        for name, value in record.items()
    }
    features = [feature for found in keys.values() for feature in found]
    for cross in crosses:
        for parts in itertools.product(*(keys.get(name, []) for name in sorted(cross))):
            key = 0
            for part, _ in parts:
                key = mix(key ^ part)
            features.append((key, math.prod(amount for _, amount in parts)))
    row = defaultdict(float)
    for key, amount in features:
        row[(key >> 32) * n_features >> 32] += amount
    return {column: amount for column, amount in row.items() if amount}
