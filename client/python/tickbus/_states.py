"""The state of a subscription's topics, shown only while it is current."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from ._errors import CodecMismatchError, InvalidError
from ._message import WITHOUT_STATE, Codec, Kind, Message, Reason, Status

T = TypeVar("T")

# A topic's sources that are stale and have not ended may go on, and nothing says when they never will.
_MAX_STALE_SOURCES = 8


@dataclass(slots=True)
class _Held(Generic[T]):
    state: T
    live: bool
    changed: tuple[int, int]  # the time of its last change, and that message's place in the subscription


class States(Mapping[str, T]):
    """Maps each topic that is live, and not between a gap and synced, to its state.

    Where several sources have a topic, that is the state whose last change has the latest time.
    """

    _codec: Codec

    def __init__(self) -> None:
        self._topics: dict[str, dict[int, _Held[T]]] = {}  # by source
        self._changes = 0
        self._gaps: set[int] = set()  # their sources, or 0 for any

    @abstractmethod
    def _image(self, data: bytes) -> T: ...

    @abstractmethod
    def _delta(self, state: T, data: bytes) -> T: ...

    def apply(self, message: Message) -> T | None:
        """Takes each of one subscription's messages, in order.

        After an image, a delta or a status, it returns the topic's state, if that is current and from the same source.
        A bad body raises an error, and leaves the topic with no state until its next image.
        """
        kind, source = message.kind, message.source
        if kind is Kind.GAP:
            self._gaps.add(source)
        elif kind is Kind.SYNCED:
            self._gaps.clear()
        elif kind is not Kind.EVENT and source:  # nothing would ever say that a state with no source was stale
            sources = self._topics.setdefault(message.topic, {})
            try:
                self._change(sources, message)
            except InvalidError as error:
                raise InvalidError(f"feed {message.feed!r}, topic {message.topic!r}: {error}") from None
            finally:
                if not sources:
                    del self._topics[message.topic]
            if (held := self._current(sources)) and held is sources.get(source):
                return held.state
        return None

    def _change(self, sources: dict[int, _Held[T]], m: Message) -> None:
        held = sources.pop(m.source, None)  # so that no exception leaves it there, outdated or half changed
        if m.kind is Kind.STATUS:
            if held and m.status not in WITHOUT_STATE and m.reason not in (Reason.ENDED, Reason.DIED):
                sources[m.source] = _Held(held.state, m.status is Status.LIVE, held.changed)
            return
        if m.codec is not self._codec:
            raise CodecMismatchError(f"feed {m.feed!r} has the codec {m.codec.name}, not {self._codec.name}")
        self._changes += 1
        live, changed = m.status is Status.LIVE, (m.time, self._changes)
        if m.kind is Kind.IMAGE:
            for source in [source for source, other in sources.items() if not other.live][:-_MAX_STALE_SOURCES]:
                del sources[source]
            sources[m.source] = _Held(self._image(m.data), live, changed)
        elif held and m.status is not Status.NO_IMAGE:
            sources[m.source] = _Held(self._delta(held.state, m.data), live, changed)

    def _current(self, sources: dict[int, _Held[T]]) -> _Held[T] | None:
        """Neither snapshots nor statuses come in order of age, so the last to come may be the oldest."""
        latest = None
        for source, held in sources.items():
            if held.live and (latest is None or held.changed > sources[latest].changed):
                latest = source
        return None if latest is None or latest in self._gaps or 0 in self._gaps else sources[latest]

    def __getitem__(self, topic: str) -> T:
        if held := self._current(self._topics[topic]):
            return held.state
        raise KeyError(topic)

    def __iter__(self) -> Iterator[str]:
        return (topic for topic in self._topics if topic in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({dict(self)})"
