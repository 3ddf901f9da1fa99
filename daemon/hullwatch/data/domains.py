"""Who registered a name, by the public suffix list."""

from functools import cache, lru_cache

from publicsuffixlist import PublicSuffixList


@cache
def _suffixes() -> PublicSuffixList:
    return PublicSuffixList()


@lru_cache(maxsize=1 << 15)
def registered_domain(name: str) -> str:
    """Below a suffix that strangers share, each has a domain of their own. A suffix, or a bare label, stays as it is.

    >>> [registered_domain(name) for name in ("a.b.example.com", "www.example.com.br.", "me.github.io", "printer")]
    ['example.com', 'example.com.br', 'me.github.io', 'printer']
    """
    name = name.rstrip(".")
    return str(name and (_suffixes().privatesuffix(name) or name))
