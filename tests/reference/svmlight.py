"""A slow reader of libsvm and libffm text, and random text to try it on."""

import re

REAL = rb"(?i:[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|nan|inf|infinity))"


class BadLine(Exception):
    """Its argument is the line's number."""


def read(text, n_features, first_index=0):
    """A label, a query id or None, and a dict from column to (field or None, value), by row."""
    rows, forms = [], set()
    for number, line in enumerate(text.splitlines(), 1):
        words = re.findall(rb"[^ \t]+", line.removeprefix(b"\xef\xbb\xbf").split(b"#")[0])
        if not words:
            continue
        label, query, entries = words.pop(0), None, {}
        if words and re.fullmatch(rb"qid:-?\d+", words[0]):
            query = int(words.pop(0)[4:])
        if not re.fullmatch(REAL, label) or not -(2**63) <= (query or 0) < 2**63:
            raise BadLine(number)
        for word in words:
            if not (match := re.fullmatch(rb"(?:(\d+):)?(\d+):(" + REAL + rb")", word)):
                raise BadLine(number)
            field, column = match[1] and int(match[1]), int(match[2]) - first_index
            forms.add(field is None)
            if len(forms) > 1 or not 0 <= column < n_features or (field or 0) >= 2**16:
                raise BadLine(number)
            field, earlier = entries.get(column, (field, 0.0))
            entries[column] = field, earlier + float(match[3])
        rows.append((float(label), query, entries))
    return rows


def random_number(random):
    digits = "".join(random.choices("0123456789", k=random.choice([1, 1, 2, 7, 16, 17, 19, 25])))
    point = random.randint(0, len(digits))
    number = random.choice([digits, f"{digits[:point]}.{digits[point:]}"])
    power = random.choice(
        ["", "", f"e{random.randint(-30, 30)}", f"E{random.randint(-340, 320):+}"]
    )
    return random.choice(["", "", "-", "+"]) + number + power


SCRAPS = [
    *(bytes([byte]) for byte in b":::  \t\r\n#.eE-+019,|\x00\xff"),
    *(b"qid:", b"nan", b"inf", b"\r\n", b"\xef\xbb\xbf", b"9" * 20, b"0" * 20, b"1 "),
]


def random_text(random, n_features):
    """Valid lines, which then suffer a few changes, or none."""
    lines, has_fields = [], random.random() < 0.4
    for _ in range(random.randint(0, 6)):
        words = [random_number(random)]
        if random.random() < 0.3:
            words.append(f"qid:{random.randint(-(2**63), 2**63) >> random.randrange(64)}")
        for _ in range(random.randint(0, 6)):
            field = f"{random.randrange(5)}:" if has_fields else ""
            index = random.randrange(n_features) >> random.randrange(32)
            words.append(f"{field}{index}:{random.choice(['1', random_number(random)])}")
        end = random.choice(["\n", "\n", "\r\n", "\r", " \n", "# 1:2 x\n", "\n\n"])
        lines.append(random.choice([" ", " ", "\t", "  "]).join(words) + end)
    text = bytearray("".join(lines).encode())
    for _ in range(random.choice([0, 0, 1, 1, 3])):
        at = random.randint(0, len(text))
        text[at : at + random.choice([0, 1, 1, 5, 1000])] = random.choice([b"", *SCRAPS])
    return bytes(text)
