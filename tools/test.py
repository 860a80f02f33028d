"""`mmseg-consensus test`, under the name that MMSeg's users know."""

import sys

from mmseg_consensus.cli import main

if __name__ == '__main__':
    main(['test', *sys.argv[1:]])
