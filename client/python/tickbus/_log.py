"""Where the client reports what no call raises, such as a lost connection."""

import logging

log = logging.getLogger("tickbus")
