"""Text from records and labels stays text."""


def printable(text: str) -> str:
    r"""Spell out what a terminal would act on, and what would hide or reorder text.

    >>> printable("caf\xe9\x1b[2J\n")
    'café\\x1b[2J\\n'
    """
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
