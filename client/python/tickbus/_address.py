"""Where a distributor may be."""

import os
import re
import stat
import sys
from dataclasses import dataclass

from ._errors import DeniedError, InvalidError, UnsupportedError

_MAX_PATH_BYTES = 107
_REMOTE = re.compile(r"(tcp|tls)://(?:\[([^\]]+)\]|([^:/\[\]]+)):([0-9]{1,5})")


@dataclass(frozen=True)
class Endpoint:
    address: str  # as it was written; for the Unix socket, its path
    scheme: str = "unix"
    host: str = ""
    port: int = 0


def endpoints(address: str) -> list[Endpoint]:
    """Returns what an address names, in the order to try them."""
    address = address or os.environ.get("TICKBUS_ADDR", "")
    if address.startswith("any:"):
        raise UnsupportedError(
            f"bus address {address!r}: this client does not choose among nodes; list them, with commas"
        )
    return [_endpoint(part) for part in (address.split(",") if address else [_default_socket()])]


def _endpoint(address: str) -> Endpoint:
    if (remote := _REMOTE.fullmatch(address)) and 0 < int(remote[4]) < 65536:
        return Endpoint(address, remote[1], remote[2] or remote[3], int(remote[4]))
    if re.fullmatch(r"[^/\\]*:[0-9]+", address):
        raise InvalidError(f"bus address {address!r}: put tcp:// or tls:// before a host and port")
    # An abstract socket has no permissions, so anyone could be listening on it.
    if "://" in address or address[:1] in ("", "@", "\0") or sys.platform == "win32":
        raise InvalidError(
            f"bus address {address!r}: it must be tcp://HOST:PORT, tls://HOST:PORT or the path of a Unix socket"
        )
    if len(os.fsencode(address)) > _MAX_PATH_BYTES:
        raise InvalidError(
            f"bus address {address!r}: it is over the limit of {_MAX_PATH_BYTES} bytes for a Unix socket"
        )
    return Endpoint(address)


def _default_socket() -> str:
    if sys.platform != "linux":
        raise InvalidError("there is no default bus on this system; give an address, or set TICKBUS_ADDR")
    runtime = os.environ.get("XDG_RUNTIME_DIR", "")
    if _is_private(runtime):
        directory = os.path.join(runtime, "tickbus")
    else:
        directory = os.path.join(os.environ.get("TMPDIR") or "/tmp", f"tickbus-{os.geteuid()}")
    try:
        os.mkdir(directory, 0o700)
    except FileExistsError:
        pass
    except OSError as error:
        raise InvalidError(f"making the default socket's directory: {error}") from None
    # In a shared /tmp, someone else could have put a bus of their own there.
    if not _is_private(directory):
        raise DeniedError(f"{directory} must be a directory of your own with mode 0700; mend it, or give an address")
    return os.path.join(directory, "bus.sock")


def _is_private(directory: str) -> bool:
    try:
        info = os.lstat(directory)
    except OSError:
        return False
    return stat.S_ISDIR(info.st_mode) and not info.st_mode & 0o077 and info.st_uid == os.geteuid()
