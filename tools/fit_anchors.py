"""Run ``aerial fit-anchors``; see ``--help``."""

import sys

from aerial_cli.main import main

if __name__ == '__main__':
    sys.exit(main(['fit-anchors', *sys.argv[1:]]))
