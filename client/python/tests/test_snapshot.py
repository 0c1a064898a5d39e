"""What a snapshot makes of the messages that come while it is being taken."""

import dataclasses
import unittest

from tickbus import Kind, Message, Status
from tickbus._snapshot import gather


def message(kind, **fields):
    return Message(feed="F", kind=kind, **fields)


class Gathering(unittest.TestCase):
    def test_no_state_gets_the_status_of_a_later_one(self):
        first = message(Kind.IMAGE, seq=1, status=Status.STALE, snapshot=True)
        image, delta = message(Kind.IMAGE, seq=2), message(Kind.DELTA, seq=2, status=Status.STALE)
        live, stale = message(Kind.STATUS), message(Kind.STATUS, status=Status.STALE)
        for then, want in [
            ([live], (1, Status.LIVE)),
            ([image, live], (2, Status.LIVE)),
            ([delta, live], (1, Status.STALE)),
            ([live, delta, stale], (1, Status.STALE)),
            ([delta, image, stale, live], (2, Status.LIVE)),
            ([message(Kind.IMAGE, sent=True)], (1, Status.STALE)),
        ]:
            with self.subTest(then):
                found = gather(dataclasses.replace(m) for m in [first, *then])
                self.assertEqual([(m.seq, m.status) for m in found], [want])
