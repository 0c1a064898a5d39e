"""Names and patterns."""

import re

from ._errors import InvalidError

MAX_NAME_BYTES = 255
_SPECIAL = re.compile(r"\\([*\\])|\*")


def check_name(what: str, name: str) -> str:
    try:
        if 0 < len(name.encode()) <= MAX_NAME_BYTES:
            return name
    except (AttributeError, UnicodeError):
        pass
    raise InvalidError(f"the {what} {name!r:.60} must be a str of 1 to {MAX_NAME_BYTES} bytes in UTF-8")


def escape(topic: str) -> str:
    """Returns the pattern that matches only this topic, even if it has a star."""
    return topic.replace("\\", "\\\\").replace("*", "\\*")


def exact_topic(pattern: str) -> str | None:
    """Returns the one topic that a pattern matches, or None if it has a wildcard."""
    if any(found[0] == "*" for found in _SPECIAL.finditer(pattern)):
        return None
    return _SPECIAL.sub(r"\1", pattern)
