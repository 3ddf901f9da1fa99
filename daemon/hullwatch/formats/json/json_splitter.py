"""JSON that is not one object a line, such as an array or what `jq` prints, cut into one object a line."""

import json
import re

from hullwatch.formats.limits import MAX_LINE

FOLDED = re.compile(rb"\s*+(?:\[\s*+(?:[{\]]|\Z)|\{(?:[^\n]*[,{\[])?[ \t\r]*+\n|\{\Z)")
"""How such JSON starts."""
BETWEEN = re.compile(r"[\s,\[\]]*+")
NEXT_OBJECT = re.compile(r"(?<=\}),\s*(?=\{)")


class JsonSplitter:
    r"""
    >>> splitter = JsonSplitter()
    >>> splitter.feed('[{"a": 1},\n{\n"b"'), splitter.feed(': 2}]', last=True)
    ([(0, b'{"a": 1}')], [(-1, b'{ "b": 2}')])
    """

    def __init__(self) -> None:
        self._rest, self._skips = "", False
        self._scan = json.JSONDecoder(parse_float=len, parse_int=len).raw_decode

    def feed(self, more: str, *, last: bool = False) -> list[tuple[int, bytes]]:
        """The objects that are now complete, each with its line as counted from the start of `more`."""
        text, line, at, objects = self._rest + more, -self._rest.count("\n"), 0, []
        while (start := BETWEEN.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            end, is_whole = self._object_end(text, start)
            if end is None and not (last or self._skips or len(text) - start > MAX_LINE):
                break
            end = end if end and is_whole else _resumption(text, start, end or start)
            line += text.count("\n", at, start)
            # What follows a piece past the limit is more of the same record, until an object can be read again.
            if is_whole or not self._skips:
                piece = text[start:end].replace("\n", " ").replace("\r", " ")
                objects.append((line, piece.encode(errors="surrogateescape")))
            self._skips = not is_whole and end == len(text)
            line, at = line + text.count("\n", start, end), end
        self._rest = text[start:]
        return objects

    def _object_end(self, text: str, start: int) -> tuple[int | None, bool]:
        """Where the object ends or goes wrong, and which. None if the text or the limit ends first.

        It is scanned in a window that grows, because an error costs as much as the text before it.
        """
        for size in (1 << 12, 1 << 16, MAX_LINE):
            try:
                return start + self._scan(window := text[start : start + size])[1], True
            except RecursionError:
                return start + 1, False
            except json.JSONDecodeError as error:
                if error.pos < len(window) - len("-Infinity") and not error.msg.startswith("Unterminated"):
                    return start + error.pos, False
        return None, False


def _resumption(text: str, start: int, fault: int) -> int:
    """Where the object after a broken one starts: at the same indentation, or else after the next `},`."""
    before = text[max(start - 100, 0) : start].rpartition("\n")[2]
    if not before.strip() and (found := text.find(f"\n{before}{{", start)) >= 0:
        return found
    return after.end() if (after := NEXT_OBJECT.search(text, max(fault, start + 1))) else len(text)
