"""The same as ``aerial train``; see ``--help``."""

import sys

from aerial_cli.main import main

if __name__ == '__main__':
    sys.exit(main(['train', *sys.argv[1:]]))
