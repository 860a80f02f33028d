"""What the classes that a config names take as arguments."""

import inspect
from typing import Any

from mmseg import registry

# These take any keyword, and read only those that they name.
_SWALLOWERS = ('CheckpointHook', 'CityscapesMetric', 'IoUMetric')
_STAND_INS = {'ValLoop': 'ConsensusValLoop', 'TestLoop': 'ConsensusTestLoop'}
_TABLES = [table for table in vars(registry).values() if isinstance(table, type(registry.MODELS))]


def readers(path: list[str], node: dict) -> list[Any] | None:
    """The registered classes that may read the dict at `path`, or `None` if it has no type."""
    kind = node.get('type', {'ict': 'ICT', 'cct': 'CCT'}.get(path[-1]))
    if not isinstance(kind, str):
        return None
    kind = _STAND_INS.get(kind, kind)
    tables = [t for table in _TABLES for t in (table, table.root)]
    return [table.module_dict[kind] for table in tables if kind in table.module_dict]


def _parameters(target: Any) -> tuple[dict[str, inspect.Parameter], bool]:
    """A callable's parameters, with those that it passes to its bases, and whether that is all."""
    found: dict[str, inspect.Parameter] = {}
    owners = (
        [vars(c)['__init__'] for c in target.__mro__[:-1] if '__init__' in vars(c)]
        if inspect.isclass(target)
        else [target]
    )
    for function in owners:
        parameters = inspect.signature(function).parameters.values()
        for p in parameters:
            if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL) and p.name != 'self':
                found.setdefault(p.name, p)
        if target.__name__ in _SWALLOWERS or not any(p.kind is p.VAR_KEYWORD for p in parameters):
            return found, True
    return found, False


def arguments(target: Any) -> set[str] | None:
    """A callable's argument names, or `None` if it may take others."""
    found, complete = _parameters(target)
    return set(found) if complete else None


def defaults(path: list[str], node: dict) -> dict[str, Any]:
    """The default arguments of the class that reads the dict at `path`."""
    classes = readers(path, node)
    parameters = _parameters(classes[0])[0] if classes else {}
    return {name: p.default for name, p in parameters.items() if p.default is not p.empty}
