"""Runs a command, and writes its peak memory in KiB to a file.

A child's peak starts at that of its parent, so the parent must be as small as this.
"""

import os
import signal
import sys

report, *command = sys.argv[1:]
child = os.posix_spawnp(command[0], command, os.environ)
signal.signal(signal.SIGTERM, lambda *_: os.kill(child, signal.SIGTERM))
_, status, usage = os.wait4(child, 0)
with open(report, "w") as file:
    file.write(str(usage.ru_maxrss))
sys.exit(os.waitstatus_to_exitcode(status) % 256)
