"""Who may do what. Pure rules over the command line's choices."""

import hmac
import ipaddress
import re
from dataclasses import dataclass, field
from enum import IntEnum

_HOST = re.compile(r"(?:\[(?P<six>[\da-f:.]+)\]|(?P<name>[\w.-]+))(?::\d{1,5})?")


class Rank(IntEnum):
    STRANGER = 0
    CLIENT = 1
    OWNER = 2


@dataclass(frozen=True)
class Access:
    """`logins` are `user:password`. `hosts` are the names, beside loopback's, that it answers to.

    On a `network` it answers to any IP address too, since no foreign page can have one of ours.
    """

    api_key: str = field(default="", repr=False)
    admin_key: str = field(default="", repr=False)
    logins: tuple[str, ...] = field(default=(), repr=False)
    salt: str = field(default="", repr=False)
    network: bool = False
    hosts: set[str] = field(default_factory=set)
    origins: frozenset[str] = frozenset()
    subpath: str = ""

    @property
    def has_secret(self) -> bool:
        return bool(self.api_key or self.admin_key or self.logins)

    @property
    def ticket(self) -> str:
        """What a browser keeps once it has signed in. It changes with any of the secrets."""
        secrets = repr((self.api_key, self.admin_key, self.logins))
        return hmac.new(_bytes(self.salt), _bytes(secrets), "sha256").hexdigest()

    def rank(self, secret: str) -> Rank:
        """Where there is an admin key or a login, the API key is for the API alone."""
        owners = (
            (self.admin_key, *self.logins) if self.admin_key or self.logins else (self.api_key,)
        )
        is_owner = sum(same(secret, each) for each in owners)  # Not any(), which would stop early.
        return Rank(max(2 * bool(is_owner), same(secret, self.api_key)))

    def knows_host(self, host: str) -> bool:
        if not (found := _HOST.fullmatch(host.lower())):
            return False
        name = found["six"] or found["name"]
        return (
            is_loopback(name) or name in self.hosts or (self.network and _address(name) is not None)
        )


def is_own_origin(origin: str, host: str) -> bool:
    """By either scheme, since a proxy may have ended TLS."""
    return origin.lower() in (f"http://{host.lower()}", f"https://{host.lower()}")


def is_loopback(name: str) -> bool:
    address = _address(name)
    return address.is_loopback if address else name == "localhost"


def same(given: str, secret: str) -> bool:
    """In constant time. The hashes hide the lengths too."""
    digests = (hmac.digest(b"", _bytes(each), "sha256") for each in (given, secret))
    return hmac.compare_digest(*digests) and bool(secret)


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
