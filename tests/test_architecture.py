"""The direction of imports, as docs/architecture.md has it."""

import ast
from importlib.util import resolve_name

from helpers import ROOT

LAYERS = [
    ('utils',),
    ('ops',),
    ('structures',),
    ('fileio', 'visualization', 'tracking', 'predictors'),
    ('datasets', 'models'),
    ('evaluation',),
    ('engine',),
    ('inference',),
    ('apis',),
]
HEIGHTS = {name: height for height, names in enumerate(LAYERS) for name in names}


def test_packages_import_only_lower_layers():
    upward = []
    for path in (ROOT / 'aerial_plugin').glob('*/**/*.py'):
        parts = path.relative_to(ROOT).parent.parts
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.level:
                other = resolve_name('.' * node.level + (node.module or node.names[0].name), '.'.join(parts)).split(
                    '.'
                )[1]
                if other != parts[1] and HEIGHTS.get(other, -1) >= HEIGHTS[parts[1]]:
                    upward.append(f'{path.relative_to(ROOT)} imports {other}')
    assert not upward
