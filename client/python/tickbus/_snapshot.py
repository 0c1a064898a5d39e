"""A feed's current state, from a subscription's join."""

from collections.abc import Iterable

from ._message import WITHOUT_STATE, Kind, Message, Status


def gather(join: Iterable[Message]) -> list[Message]:
    found: dict[tuple[str, int], list[Message]] = {}
    behind: set[tuple[str, int]] = set()  # passed by a live delta, so no later status can make them live
    for m in join:
        if m.sent:
            continue
        key = m.topic, m.source
        kept = found.get(key, [])
        has_image = bool(kept) and kept[0].kind is Kind.IMAGE
        if m.kind is Kind.IMAGE:
            m.snapshot = True
            behind.discard(key)
            found[key] = [m]
        elif m.kind is Kind.DELTA and m.snapshot:
            found.setdefault(key, []).append(m)
        elif m.kind is Kind.DELTA:
            behind.add(key)
        elif m.kind is not Kind.STATUS:
            continue
        elif has_image and (m.status is Status.STALE or (m.status is Status.LIVE and key not in behind)):
            for part in kept:
                part.status, part.reason = m.status, m.reason
        elif not kept or m.status in WITHOUT_STATE:
            found[key] = [m]
    return [m for key in sorted(found) for m in found[key]]
