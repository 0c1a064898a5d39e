"""The state of a subscription's topics, shown only while it is current."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import TypeVar

from ._errors import CodecMismatchError, InvalidError
from ._message import WITHOUT_STATE, Codec, Kind, Message, Reason, Status

T = TypeVar("T")

# A topic's sources that are stale and have not ended may go on, and nothing says when they never will.
_MAX_STALE_SOURCES = 8


class States(Mapping[str, T]):
    """Maps each topic that is live, and not between a gap and synced, to its state.

    Where several sources have a topic, that is the state from the one that changed it last.
    """

    _codec: Codec

    def __init__(self) -> None:
        self._topics: dict[str, dict[int, tuple[T, bool]]] = {}  # by source: a state, and whether it is live
        self._gaps: set[int] = set()  # their sources, or 0 for any

    @abstractmethod
    def _image(self, data: bytes) -> T: ...

    @abstractmethod
    def _delta(self, state: T, data: bytes) -> T: ...

    def apply(self, message: Message) -> T | None:
        """Takes each of one subscription's messages, in order.

        After an image, a delta or a status, it returns the topic's state from that source, if that is current.
        A bad body raises an error, and leaves the topic with no state until its next image.
        """
        kind, source = message.kind, message.source
        if kind is Kind.GAP:
            self._gaps.add(source)
        elif kind is Kind.SYNCED:
            self._gaps.clear()
        elif kind is not Kind.EVENT:
            sources = self._topics.setdefault(message.topic, {})
            try:
                self._change(sources, message)
            except InvalidError as error:
                raise InvalidError(f"feed {message.feed!r}, topic {message.topic!r}: {error}") from None
            finally:
                if not sources:
                    del self._topics[message.topic]
            if source in sources and self._is_current(source, sources[source][1]):
                return sources[source][0]
        return None

    def _change(self, sources: dict[int, tuple[T, bool]], m: Message) -> None:
        held = sources.pop(m.source, None)  # so that no exception leaves it there, outdated or half changed
        if m.kind is Kind.STATUS:
            if held and m.status not in WITHOUT_STATE and m.reason not in (Reason.ENDED, Reason.DIED):
                sources[m.source] = held[0], m.status is Status.LIVE
            return
        if m.codec is not self._codec and m.source:  # a send from no publisher has no codec
            raise CodecMismatchError(f"feed {m.feed!r} has the codec {m.codec.name}, not {self._codec.name}")
        if m.kind is Kind.IMAGE:
            for source in [source for source, (_, live) in sources.items() if not live][:-_MAX_STALE_SOURCES]:
                del sources[source]
            sources[m.source] = self._image(m.data), m.status is Status.LIVE
        elif held and m.status is not Status.NO_IMAGE:
            sources[m.source] = self._delta(held[0], m.data), m.status is Status.LIVE

    def _is_current(self, source: int, live: bool) -> bool:
        return live and source not in self._gaps and 0 not in self._gaps

    def __getitem__(self, topic: str) -> T:
        for source, (state, live) in reversed(self._topics[topic].items()):
            if self._is_current(source, live):
                return state
        raise KeyError(topic)

    def __iter__(self) -> Iterator[str]:
        return (topic for topic in self._topics if topic in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)
