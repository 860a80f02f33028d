"""Bringing data in other layouts and formats into our folder layout."""

import os
import shlex
from pathlib import Path

from ..datasets.classes import read_entries
from ..datasets.importers import read_source
from ..datasets.importers.classify import of_masks, of_shapes
from ..datasets.importers.target import check_target, draft_for, install
from ..datasets.importers.writing import settle_splits, write_folder
from ..datasets.masks import MAX_CLASSES
from ..errors import UserError
from ..visualization.contact_sheet import draw_contact_sheet
from .check import checked, summary

SHEET = 'contact-sheet.png'


def import_(
    source: str | Path,
    *,
    out: str | Path,
    format: str | None = None,
    pictures: str | None = None,
    masks: str | None = None,
    classes: str | Path | None = None,
    threshold: float | None = None,
) -> str:
    """Writes pictures, index masks and `classes.txt` into `out`, and returns a report.

    Args:
        format: Which to read, where the source holds several.
        pictures: With `masks`, patterns that pair the files of a source in no known format.
        classes: A `classes.txt` for the source's masks, in place of its own list.
        threshold: Makes two classes of masks: values above it, and the rest.
    """
    source, out = Path(os.path.abspath(source)), Path(os.path.abspath(out))
    check_target(source, out)
    title, data = read_source(source, out, format=format, pictures=pictures, masks=masks)
    if not data.samples:
        raise UserError('\n  '.join([f'{source} has no labelled pictures.', *data.notes.lines()]))
    settle_splits(data)
    given = tuple(read_entries(Path(classes))) if classes else ()
    if data.samples[0].shapes is not None:
        if threshold is not None:
            raise UserError(f'--threshold is for masks, and {source} holds {title}.')
        chosen = of_shapes(data, given)
    else:
        own = data.root / 'classes.txt'
        fallback = tuple(read_entries(own)) if own.is_file() and not given else ()
        for sample in data.samples:
            sample.classes = given or sample.classes or fallback
        chosen = of_masks(data, threshold)
    if not 2 <= len(chosen.entries) <= MAX_CLASSES:
        count = f'{source} has {len(chosen.entries)} classes, and a dataset has 2 to {MAX_CLASSES}.'
        raise UserError('\n'.join([count, *chosen.said[1:]]))

    with draft_for(out) as draft:
        write_folder(data, chosen, draft, threshold)
        done = install(draft, source, out)
    lines = [
        f'Read {len(data.samples)} pictures with {title}.',
        *(f'warning: {line}' for line in data.notes.lines()),
        *chosen.said,
        done,
    ]
    try:
        splits, notes = checked(out)
    except UserError as error:
        raise UserError(
            '\n'.join(['The import does not pass the checks.', *lines, str(error)])
        ) from None
    draw_contact_sheet({name: split.dataset for name, split in splits.items()}, out / SHEET)
    train = shlex.join(['mmseg-consensus', 'train', 'nanet', '--data', str(out)])
    return '\n'.join(
        [*lines, summary(splits, notes), f'Look at {out / SHEET}, then run:\n  {train}']
    )
