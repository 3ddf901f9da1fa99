"""Values from records and labels, as people read them. Their text stays text."""


def printable(text: str) -> str:
    r"""Spell out what a terminal would act on, and what would hide or reorder text.

    >>> printable("caf\xe9\x1b[2J\n")
    'café\\x1b[2J\\n'
    """
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def feature(value: float | str, longest: int, unset: str) -> str:
    """
    >>> [feature(value, 4, "unset") for value in (1234567.0, 0.03125, float("nan"), "https", "")]
    ['1,234,567', '0.0312', 'unset', 'http…', 'unset']
    """
    if isinstance(value, str):
        return f"{value[:longest]}…" if len(value) > longest else value or unset
    if value != value:
        return unset
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value + 0:.3g}"
