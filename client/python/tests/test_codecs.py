"""What the comparisons with Go cannot reach: Python's own values, and which states are current."""

import copy
import decimal
import unittest
from decimal import Decimal

from tickbus import Codec, CodecMismatchError, InvalidError, Kind, Message, Reason, Status, jsonfeed
from tickbus.market import Book, Books, Delta, Level, Trade


class Market(unittest.TestCase):
    def test_what_does_not_fit_is_refused(self):
        for price in (
            0.1,
            "1",
            True,
            *map(Decimal, ["NaN", "Inf", "1E-129", "1E+146", "9223372036854775808", "1." + "1" * 19]),
        ):
            with self.subTest(price):
                self.assertRaises(InvalidError, lambda p=price: bytes(Trade(p, 1)))
                self.assertRaises(InvalidError, lambda p=price: bytes(Book([Level(p, 1)])))

    def test_any_spelling_of_what_fits_is_taken(self):
        for price in map(
            Decimal, ["1." + "0" * 40, "1E+145", "10E-129", "0E-999", "-9223372036854775807", "95" + "0" * 17]
        ):
            with self.subTest(price):
                self.assertEqual(Trade.decode(bytes(Trade(price, None))).price, price)

    def test_the_context_rounds_nothing(self):
        prices = [Decimal("1234567.891"), Decimal("1234567.892")]
        with decimal.localcontext(decimal.Context(prec=2)):
            book = Book.decode(bytes(Book([Level(prices[0], 1)])))
            before = copy.copy(book)
            book.apply(Delta([Level(prices[1], 1)]))
        self.assertEqual([level.price for level in book.bids], prices[::-1])
        self.assertEqual(before, Book([Level(prices[0], 1)]))

    def test_bad_levels(self):
        for levels in [(1, 0)], [(1, -1)], [(1, 1), (Decimal("1.0"), 2)], [(1, 1, -1)], [(None, 1)]:
            with self.subTest(levels):
                self.assertRaises(InvalidError, Book, levels)


class Json(unittest.TestCase):
    def test_bad_bodies(self):
        for body in b"{", b"NaN", b'{"a":1,"a":2}', b'"\xff"', b'{"\\ud800":1}', b"1e99999999999999999999", b"[" * 9999:
            with self.subTest(body[:30]):
                self.assertRaises(InvalidError, jsonfeed.loads, body)
        jsonfeed.loads(b"[" * 128 + b"]" * 128)
        self.assertRaises(InvalidError, jsonfeed.loads, b"[" * 129 + b"]" * 129)

    def test_bad_values(self):
        (loop := []).append(loop)
        for value in float("nan"), Decimal("Inf"), {1: 2}, b"", loop, 10**5000:
            self.assertRaises(InvalidError, jsonfeed.dumps, value)

    def test_numbers_keep_their_digits(self):
        text = b'[1.10,0.00000001,1E+400,123456789012345678901234567890.1,true,"\\ud800"]'
        self.assertEqual(jsonfeed.dumps(jsonfeed.loads(text)), text)


class States(unittest.TestCase):
    def setUp(self):
        self.values = jsonfeed.Values()

    def apply(self, kind, data=b"", **fields):
        fields = {"topic": "A", "source": 1, "codec": Codec.JSON} | fields
        return self.values.apply(Message(feed="F", kind=kind, data=data, **fields))

    def test_nothing_shows_between_a_gap_and_synced(self):
        self.apply(Kind.IMAGE, b"1")
        self.apply(Kind.IMAGE, b"2", topic="B", source=2)
        self.apply(Kind.GAP, topic="")
        self.assertEqual(dict(self.values), {"B": 2})
        self.assertIsNone(self.apply(Kind.IMAGE, b"3"))
        self.apply(Kind.SYNCED, topic="", source=0)
        self.assertEqual(dict(self.values), {"A": 3, "B": 2})

    def test_a_stale_state_is_hidden_and_kept_up(self):
        stale = {"status": Status.STALE, "reason": Reason.DISCONNECTED}
        self.apply(Kind.IMAGE, b'{"a":1}')
        self.assertIsNone(self.apply(Kind.STATUS, **stale))
        self.assertIsNone(self.apply(Kind.DELTA, b'{"b":2}', **stale))
        self.assertEqual(len(self.values), 0)
        self.assertEqual(self.apply(Kind.STATUS), {"a": 1, "b": 2})

    def test_a_delta_needs_its_own_sources_image(self):
        self.apply(Kind.IMAGE, b'{"a":1}')
        self.assertIsNone(self.apply(Kind.DELTA, b'{"a":2}', source=2))
        self.assertEqual(self.values["A"], {"a": 1})
        self.apply(Kind.STATUS, status=Status.DELETED)
        self.assertIsNone(self.apply(Kind.DELTA, b"{}"))

    def test_the_latest_of_several_sources_shows(self):
        self.apply(Kind.IMAGE, b'"new"', source=1, time=20, snapshot=True)
        self.assertIsNone(self.apply(Kind.IMAGE, b'"old"', source=2, time=10, snapshot=True))
        self.assertEqual(self.values["A"], "new")
        self.assertEqual(self.apply(Kind.DELTA, b'"newer"', source=2, time=20), "newer")
        for status in Status.STALE, Status.LIVE:  # a cut
            for source in 2, 1:
                self.apply(Kind.STATUS, source=source, status=status)
        self.assertEqual(self.values["A"], "newer")
        self.apply(Kind.STATUS, source=2, status=Status.STALE, reason=Reason.DIED)
        self.assertEqual(self.values["A"], "new")

    def test_a_send_that_could_never_go_stale_is_not_kept(self):
        self.assertIsNone(self.apply(Kind.IMAGE, b"1", source=0, sent=True, codec=Codec.RAW))
        self.assertNotIn("A", self.values)

    def test_a_bad_body_drops_the_state(self):
        self.apply(Kind.IMAGE, b"{}")
        self.assertRaisesRegex(InvalidError, "topic 'A'", self.apply, Kind.DELTA, b"{")
        self.assertIsNone(self.apply(Kind.DELTA, b"{}"))
        self.assertNotIn("A", self.values)
        self.values = Books()
        self.assertRaises(CodecMismatchError, self.apply, Kind.IMAGE, b"{}")
