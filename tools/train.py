"""`mmseg-consensus train`, under the name that MMSeg's users know."""

import sys

from mmseg_consensus.cli import main

if __name__ == '__main__':
    main(['train', *sys.argv[1:]])
