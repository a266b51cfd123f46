"""The same as ``aerial test``; see ``--help``."""

import sys

from aerial_cli.main import main

if __name__ == '__main__':
    sys.exit(main(['test', *sys.argv[1:]]))
