"""The bus that `go test ./client/python` starts for these tests."""

import logging
import os
import subprocess
import sys
import unittest

import tickbus

PATIENCE = 30  # only keeps a broken test from hanging

logging.getLogger("tickbus").addHandler(logging.NullHandler())


@unittest.skipUnless("TEST_TCP" in os.environ, "it needs a bus of its own; run `go test ./client/python`")
class OnABus(unittest.TestCase):
    def setUp(self):
        self.name = self.id()  # for a feed or a queue that no other test has
        self.bus = tickbus.connect()
        self.addCleanup(self.bus.close)

    def until(self, subscription, **wanted):
        """Returns the first message that has these attributes."""
        while message := subscription.get(PATIENCE):
            if all(getattr(message, name) == value for name, value in wanted.items()):
                return message
        return self.fail(f"no message has {wanted}")

    def spawn(self, program):
        """Runs a program in which `name` is this test's."""
        source = f"import os, signal, sys, time, tickbus\nname = {self.name!r}\n"
        source += "signal.signal(signal.SIGINT, signal.default_int_handler)\n" + program
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        child = subprocess.Popen([sys.executable, "-S", "-c", source], text=True, **pipes)
        self.addCleanup(child.__exit__, None, None, None)
        self.addCleanup(child.kill)
        return child
