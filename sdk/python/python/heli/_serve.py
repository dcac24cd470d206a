"""One service of a local cluster: `python -m heli._serve serve ROLE --config FILE`."""

import signal
import sys

from heli import _native

if __name__ == "__main__":
    # The service stops on SIGINT by itself.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _native.serve(sys.argv[2:])
