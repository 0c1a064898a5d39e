"""Ctrl-C, exit and fork."""

import signal

from fixture import PATIENCE, OnABus

from tickbus import Kind, Reason, Status


class Process(OnABus):
    def interrupt(self, child):
        child.send_signal(signal.SIGINT)
        self.assertEqual(child.wait(PATIENCE), -signal.SIGINT)
        log = child.stderr.read()
        self.assertTrue(log.endswith("KeyboardInterrupt\n") and "Error:" not in log, log)

    def test_ctrl_c_ends_a_waiting_subscriber_and_its_publisher(self):
        sub = self.bus.subscribe(self.name)
        child = self.spawn("""
with tickbus.connect() as bus:
    quiet = bus.subscribe(name, "quiet")
    bus.publisher(name).image("A", b"1")
    list(quiet)
""")
        self.until(sub, data=b"1")
        self.interrupt(child)
        self.until(sub, topic="A", reason=Reason.ENDED)

    def test_ctrl_c_ends_a_lossless_publisher_that_is_held_back(self):
        _unread = self.bus.subscribe(self.name)
        watcher = self.bus.subscribe(self.name, conflate=0.01)
        child = self.spawn("""
with tickbus.connect() as bus, bus.publisher(name, lossless=True, ring_size=1 << 18) as pub:
    while True:
        pub.image("A", bytes(60000))
""")
        self.until(watcher, kind=Kind.IMAGE)
        while watcher.get(0.1):
            pass
        self.interrupt(child)
        self.until(watcher, topic="A", status=Status.STALE)

    def test_ctrl_c_in_a_handler_gives_its_entry_back(self):
        queue = self.bus.queue(self.name)
        queue.declare()
        queue.group().declare(timeout=3600)
        queue.produce(b"job")
        child = self.spawn("""
def handle(entry):
    print("handling", flush=True)
    while True:
        time.sleep(0.01)

with tickbus.connect() as bus:
    bus.queue(name).group().consumer(handle).run()
""")
        child.stdout.readline()
        self.interrupt(child)
        self.assertEqual([entry.body for entry in queue.group().take(1, PATIENCE)], [b"job"])

    def test_a_signal_handler_may_close_in_the_middle_of_a_message(self):
        for closed in "pub", "bus":
            with self.subTest(closed), self.bus.subscribe(self.name, closed) as sub:
                child = self.spawn(f"""
def handle(*_):
    try:
        pub.event("{closed}", b"")
    except tickbus.Error as error:
        print(error)
    {closed}.close()

signal.signal(signal.SIGTERM, handle)
image = tickbus._topic.Topic.image
tickbus._topic.Topic.image = lambda *args: (signal.raise_signal(signal.SIGTERM), image(*args))
bus = tickbus.connect()
pub = bus.publisher(name)
pub.image("{closed}", b"last")
""")
                self.until(sub, data=b"last")
                self.until(sub, reason=Reason.ENDED)
                self.assertEqual((child.wait(PATIENCE), child.stderr.read()), (0, ""))
                self.assertIn("signal handler", child.stdout.read())

    def test_exit_without_closing_loses_nothing(self):
        sub = self.bus.subscribe(self.name)
        child = self.spawn("""
pub = tickbus.connect().publisher(name)
for n in range(1000):
    pub.event("A", b"%d" % n)
""")
        self.assertEqual([int(self.until(sub, kind=Kind.EVENT).data) for _ in range(1000)], list(range(1000)))
        self.assertEqual((child.wait(PATIENCE), child.stderr.read()), (0, ""))

    def test_a_forked_child_does_not_keep_a_dead_publisher_live(self):
        sub = self.bus.subscribe(self.name)
        child = self.spawn("""
pub = tickbus.connect().publisher(name)
pub.image("A", b"parent")
if os.fork() == 0:
    try:
        pub.image("A", b"child")
    except tickbus.ClosedError as error:
        print(error, flush=True)
sys.stdin.read()
""")
        self.until(sub, data=b"parent")
        self.assertIn("fork", child.stdout.readline())
        child.kill()
        self.until(sub, topic="A", reason=Reason.DISCONNECTED)
