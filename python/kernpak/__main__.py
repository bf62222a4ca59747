"""`kpk` and `python -m kernpak`: the same program as the binary that cargo builds."""

import os
import signal
import sys

from ._native import kpk


def main() -> int:
    # Python's handler would only set a flag, which nothing reads until the command has ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # A file that took the number of a closed standard stream would get the messages for that stream.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)
    return kpk(["kpk", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
