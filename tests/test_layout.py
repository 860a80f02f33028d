"""Imports run one way, and a wheel holds every folder."""

import ast
import configparser
import importlib.util

from .helpers import ROOT

PACKAGE = ROOT / 'mmseg_consensus'
# Each part may import those before it.
ORDER = """compat errors files console ops models datasets checkpoints config inference profiling
visualization engine sweeps apis cli""".split()  # noqa: SIM905


def test_imports_run_one_way():
    backwards = []
    for path in PACKAGE.rglob('*.py'):
        parts = path.relative_to(PACKAGE).with_suffix('').parts
        if parts[0].startswith('__'):
            continue
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level:
                name = importlib.util.resolve_name(
                    '.' * node.level + (node.module or node.names[0].name),
                    '.'.join(['root', *parts[:-1]]),
                )
                if ORDER.index(name.split('.')[1]) > ORDER.index(parts[0]):
                    backwards.append((parts, name))
    assert backwards == []


def test_every_folder_is_packaged():
    setup = configparser.ConfigParser()
    setup.read(ROOT / 'setup.cfg')
    folders = {'.'.join(p.parent.relative_to(ROOT).parts) for p in PACKAGE.rglob('__init__.py')}
    assert set(setup['options']['packages'].split()) == folders | {'mmseg_consensus.configs'}
