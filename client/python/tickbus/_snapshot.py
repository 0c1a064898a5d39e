"""A feed's current state, from a subscription's join."""

from collections.abc import Iterable

from ._message import WITHOUT_STATE, Kind, Message, Status


def gather(join: Iterable[Message]) -> list[Message]:
    found: dict[tuple[str, int], list[Message]] = {}
    for m in join:
        key = m.topic, m.source
        kept = found.get(key, [])
        has_image = bool(kept) and kept[0].kind is Kind.IMAGE
        if m.kind is Kind.IMAGE and (m.snapshot or not has_image):
            m.snapshot = True
            found[key] = [m]
        elif m.kind is Kind.DELTA and m.snapshot:
            found.setdefault(key, []).append(m)
        elif m.kind is not Kind.STATUS:
            continue
        elif has_image and m.status in (Status.STALE, Status.LIVE):
            for part in kept:
                part.status, part.reason = m.status, m.reason
        elif not kept or m.status in WITHOUT_STATE:
            found[key] = [m]
    return [m for key in sorted(found) for m in found[key]]
