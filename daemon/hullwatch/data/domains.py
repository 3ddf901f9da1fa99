"""Who registered a name, by the public suffix list."""

from functools import cache, lru_cache

from publicsuffixlist import PublicSuffixList

PRIVATE_SUFFIXES = (".local", ".localdomain", ".lan", ".home", ".corp", ".internal", ".intranet", ".invalid", ".box")


@cache
def _suffixes(*, only_icann: bool = False) -> PublicSuffixList:
    return PublicSuffixList(only_icann=only_icann)


@lru_cache(maxsize=1 << 15)
def registered_domain(name: str) -> str:
    """Below a suffix that strangers share, each has a domain of their own. A suffix, or a bare label, stays as it is.

    >>> [registered_domain(name) for name in ("a.b.example.com", "www.example.com.br.", "me.github.io", "printer")]
    ['example.com', 'example.com.br', 'me.github.io', 'printer']
    """
    name = name.rstrip(".")
    return str(name and (_suffixes().privatesuffix(name) or name))


@lru_cache(maxsize=1 << 15)
def is_registrable(domain: str) -> bool:
    """Whether anyone could register it on the Internet. The names that are kept for examples count as such.

    >>> [is_registrable(domain) for domain in ("example.com", "quiet.example", "pc.local", "wpad", "in-addr.arpa")]
    [True, True, False, False, False]
    """
    return "." in domain and not domain.endswith((".arpa", *PRIVATE_SUFFIXES))


@lru_cache(maxsize=1 << 15)
def is_hosted(name: str) -> bool:
    """Whether it lies below a domain whose owner hands out names to anyone, as dynamic DNS services do.

    >>> is_hosted("me.duckdns.org"), is_hosted("www.example.co.uk")
    (True, False)
    """
    return bool(name) and _suffixes().publicsuffix(name) != _suffixes(only_icann=True).publicsuffix(name)


def has_public_suffix(name: str) -> bool:
    """The suffixes that are kept for examples and tests count too.

    >>> [has_public_suffix(name) for name in ("a.example.org", "a.example", "win.emotet", "setup.exe")]
    [True, True, False, False]
    """
    return name.endswith((".example", ".test", ".invalid")) or bool(
        _suffixes().publicsuffix(name, accept_unknown=False)
    )
