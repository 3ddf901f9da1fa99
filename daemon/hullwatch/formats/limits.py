"""Limits of size, each well above real use. Input past them is refused, never cut."""

MAX_LINE = 1 << 20
"""Bytes in one record."""
MAX_TEXT = 256
"""Bytes in an id, a label, a category or an address."""
MAX_EVENT_TEXT = 2048
"""Characters that are kept of a text from traffic, such as a path. It alone is cut, so that length hides no record."""
MAX_COLUMNS = 4096
MAX_TITLES = 100
"""Lines above a table's header."""
MAX_CELL_LINES = 100
"""Lines that the quoted cells of one row may span."""
MAX_NESTING = 32
"""Levels of objects in a record whose field names have to be searched for."""
MAX_ENVELOPES = 4
"""Strings and lists around one record."""
MAX_MEMBERS = 100_000
"""Files in one archive."""
MAX_EXPANSION = 500
"""How many times its own size a file may unpack to, beyond `FREE_EXPANSION` bytes. Real logs reach about 20."""
FREE_EXPANSION = 1 << 28
