"""The token of a string, and the integer that it spells.

No ONNX operator gives a string's bytes, so they are found by asking questions about it. Short ASCII
text answers regular expressions, a bit at a time. Any other text is compared with guesses, which
is about ten times slower.
"""

from itertools import pairwise

import numpy as np

from ._bits import choose, mix
from ._graph import Tensor, text

ASCII_STOPS = 0, 8, 16, 24, 40, 64, 128  # a call reads only the stretches that some string reaches
NO_BYTE = 256


def _up_to(limit: str) -> str:
    """A pattern for the positive integers up to a limit."""
    choices = [f"[1-9][0-9]{{0,{len(limit) - 2}}}", limit]
    for i, digit in enumerate(map(int, limit)):
        if digit > (lowest := int(i == 0)):
            choices.append(f"{limit[:i]}[{lowest}-{digit - 1}][0-9]{{{len(limit) - i - 1}}}")
    return f"({'|'.join(choices)})"


def integers_in(texts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For a vector: whether each text spells an integer, whether that is negative, and its size."""
    is_integer = texts.matches(f"0|-?{_up_to(str(2**64 - 1))}")
    spelled = is_integer.where(texts, text("0"))
    parts, n_parts = texts.graph.add_with_outputs(2, "StringSplit", spelled, delimiter="-")
    digits = parts.apply("GatherElements", n_parts.with_axes(1) - 1, axis=1).reshape([-1])
    return is_integer, n_parts.equals(2), digits.cast(np.uint64)


def tokens_of(texts: Tensor, is_wanted: Tensor) -> Tensor:
    """`text(s)` of doc/hashing.md, for those of a vector that are wanted."""
    is_plain = texts.matches(rf"[\x01-\x7f]{{0,{ASCII_STOPS[-1]}}}")
    tokens = texts.filled_with(np.uint64(0))
    tokens = tokens.replace_any(
        is_wanted & is_plain, lambda chosen: _token(*_ascii_bytes(chosen.rows_of(texts)))
    )
    return tokens.replace_any(
        is_wanted & ~is_plain, lambda chosen: _token(*_any_bytes(chosen.rows_of(texts)))
    )


def _token(octets: Tensor, lengths: Tensor) -> Tensor:
    """`octets` has a row for each text, padded with zeros to a multiple of 8 columns."""
    units = np.uint64(256) ** np.arange(8, dtype=np.uint64)
    words = octets.cast(np.uint64).reshape([0, -1, 8]) @ units

    def absorb(i: Tensor, token: Tensor) -> list[Tensor]:
        mixed = mix(token ^ words.apply("Gather", i, axis=1))
        return [octets.graph.constant(True), choose(i * 8 < lengths, mixed, token)]

    n_words = words.length(1).apply("Squeeze")
    return octets.graph.loop(absorb, mix(lengths.cast(np.uint64)), n_words)[0]


def _ascii_bytes(texts: Tensor) -> tuple[Tensor, Tensor]:
    """For texts that are not empty, and hold no byte 0."""
    octets = _ascii_stretch(texts, *ASCII_STOPS[:2])
    for start, stop in pairwise(ASCII_STOPS[1:]):
        octets = _extended(octets, texts, start, stop)
    return octets, octets.apply("Sign").sum(1).cast(np.int64)


def _extended(octets: Tensor, texts: Tensor, start: int, stop: int) -> Tensor:
    is_longer = texts.matches(f".{{{start}}}.+")

    def extend() -> Tensor:
        zeros = texts.with_axes(1).filled_with(np.zeros(stop - start, np.float32))
        more = zeros.replace(
            is_longer, lambda rows: _ascii_stretch(rows.rows_of(texts), start, stop)
        )
        return texts.graph.side_by_side([octets, more])

    return texts.graph.if_any(is_longer, extend, octets)


def _ascii_stretch(texts: Tensor, start: int, stop: int) -> Tensor:
    """Blanks in front move each position in turn to the one place that the patterns look at."""
    blanks = np.array([[" " * (stop - 1 - position)] for position in range(start, stop)], object)
    moved = texts.graph.add("StringConcat", blanks, texts.with_axes(1, 2))
    bits = []
    for bit in range(7):
        having = "".join(rf"\x{code:02x}" for code in range(128) if code >> bit & 1)
        bits.append(moved.matches(f".{{{stop - 1}}}[{having}].*"))
    units = 2 ** np.arange(7, dtype=np.float32)
    return texts.graph.add("Concat", *bits, axis=2).cast(np.float32) @ units


def _any_bytes(texts: Tensor) -> tuple[Tensor, Tensor]:
    """Prefixes grow by a byte a round, until they equal the texts, which are not empty."""
    graph = texts.graph
    spelled = graph.constant(np.array([*(bytes([code]) for code in range(NO_BYTE)), b""], object))

    def grow(_: Tensor, prefixes: Tensor) -> list[Tensor]:
        codes = texts.filled_with(NO_BYTE).replace(
            ~prefixes.equals(texts),
            lambda rows: _next_byte(rows.rows_of(texts), rows.rows_of(prefixes), spelled),
        )
        prefixes = prefixes.apply("StringConcat", codes.rows_of(spelled))
        return [(~prefixes.equals(texts)).any(), prefixes, codes]

    codes = graph.loop(grow, texts.filled_with(text("")))[1].apply("Transpose")
    n_spare = (codes.length(1) * -1).apply("Mod", 8)
    octets = codes.apply("Mod", NO_BYTE).apply(
        "Pad", graph.add("Concat", [0, 0, 0], n_spare, axis=0)
    )
    return octets, (codes < NO_BYTE).cast(np.int64).sum(1)


def _next_byte(texts: Tensor, prefixes: Tensor, spelled: Tensor) -> Tensor:
    """The largest byte that leaves the prefix no later than the text, by its two hex digits.

    Strings have no operator for "less", but Unique sorts them.
    """
    texts, prefixes = texts.with_axes(1), prefixes.with_axes(1)
    code = texts.filled_with(0)
    for unit in 16, 1:
        guesses = prefixes.apply("StringConcat", (code + unit * np.arange(1, 16)).rows_of(spelled))
        ranks = texts.graph.side_by_side([texts, guesses]).distinct()[1]
        n_reached = (ranks.columns([0]) >= ranks).cast(np.int64).sum(1).with_axes(1) - 1
        code += n_reached * unit
    return code.reshape([-1])
