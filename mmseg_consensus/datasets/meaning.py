"""What the codes in masks mean: ids, colours, or black and white. It is decided for all files."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping

from .masks import IGNORE, WHITE, Code, pack

Table = dict[Code, int]


def void_map(metainfo: dict) -> dict[int, int]:
    """Ids to ignore, and the ids after them, which move down."""
    void = metainfo.get('void_ids', ())
    return {
        place: IGNORE if place in void else place - sum(other < place for other in void)
        for place in range(
            min(void, default=IGNORE), min(len(metainfo['classes']) + len(void), IGNORE)
        )
    } | dict.fromkeys(void, IGNORE)


def _listed(metainfo: dict) -> dict[int | None, int]:
    """The label of each colour that names only one."""
    colours = pack(metainfo['palette']).tolist()
    uses = Counter(colours)
    listed = {colour: label for label, colour in enumerate(colours) if uses[colour] == 1}
    return listed | {int(pack(colour)): IGNORE for colour in metainfo.get('void_colours', ())}


def in_palettes(codes: Collection[Code]) -> list[Code]:
    """The codes of palette files, less index 255, which is ignored whatever its colour."""
    return [code for code in codes if None not in code and code.number != IGNORE]


def reordered(indexed: Collection[Code]) -> bool:
    """Whether an index has one colour in one file and another in the next."""
    return len({code.number for code in indexed}) < len(indexed)


def _numbers(
    codes: Collection[Code], listed: dict, as_id: Callable[[int], int | None], *, binary: bool
) -> dict[Code, int]:
    """The number of each code that stands for one. The other codes stand for their colours."""
    numbers = {code: code.number for code in codes if code.number is not None}
    rgb = [code for code in codes if code.number is None]
    if all(code.grey is not None for code in rgb) and any(c.colour not in listed for c in rgb):
        numbers.update({code: code.grey or 0 for code in rgb})

    # Editors and optimisers renumber a palette, so colours that explain it outrank its numbers.
    indexed = in_palettes(codes)
    greys = {code: code.grey for code in indexed if code.grey is not None}
    blank = len({code.colour for code in indexed}) == 1 < len(indexed)
    if blank or all(code.grey == code.number for code in indexed):
        return numbers
    if not all(code.colour in listed for code in indexed):
        grey_ids = len(greys) == len(indexed) and None not in map(as_id, greys.values())
        if grey_ids and (binary or set(greys.values()) - {0, IGNORE}):
            return numbers | greys
        agree = (listed.get(c.colour) in (None, IGNORE, as_id(numbers[c])) for c in indexed)
        if all(agree) and not reordered(indexed):
            return numbers
    return {code: numbers[code] for code in numbers.keys() - set(indexed)}


def interpret(codes: Collection[Code], metainfo: dict, *, label_map: dict[int, int]) -> Table:
    """The label of each code that has one, given all the codes of a dataset.

    Args:
        codes: Every code in the dataset's masks.
        metainfo: The dataset's `classes`, `palette`, `reduce_zero_label` and `void_colours`.
        label_map: Stored ids that stand for other ids.
    """
    classes, reduce_zero = len(metainfo['classes']), metainfo.get('reduce_zero_label')
    listed = _listed(metainfo)

    def as_id(number: int) -> int | None:
        if reduce_zero and number != IGNORE:
            number = IGNORE if number == 0 else number - 1
        number = label_map.get(number, number)
        return number if number == IGNORE or 0 <= number < classes else None

    numbers = _numbers(codes, listed, as_id, binary=classes == 2)
    ids = {code: as_id(number) for code, number in numbers.items()}
    named = {code: listed.get(code.look) for code in codes}
    # Greys are colours too, if the list has them all, or gives a class one that is no id.
    if not reduce_zero and all(c.colour is None or c.grey == n for c, n in numbers.items()):
        beyond = any(ids[code] is None and named[code] not in (None, IGNORE) for code in ids)
        if beyond or all(named[code] is not None for code in ids):
            ids = {}
    labels = named | {
        code: IGNORE if label is None and named[code] == IGNORE else label
        for code, label in ids.items()
    }
    if _may_be_binary(metainfo) and IGNORE not in label_map and 1 not in labels.values():
        # With no 1 anywhere, 255 is the foreground, unless the list's colours say the opposite.
        first, second = pack(metainfo['palette']).tolist()
        foreground = None if first == WHITE or second == 0 else 1
        labels.update({code: foreground for code in ids if numbers[code] == IGNORE})
    return {code: label for code, label in labels.items() if label is not None}


def _may_be_binary(metainfo: dict) -> bool:
    remapped = metainfo.get('reduce_zero_label') or metainfo.get('label_map')
    return len(metainfo['classes']) == 2 and not remapped and _listed(metainfo).get(WHITE) != IGNORE


def settled(codes: Collection[Code], metainfo: dict) -> bool:
    """Whether some masks show how to read the rest. Black, white, 1 and listed greys do not."""
    listed = _listed(metainfo)
    return any(
        code.colour is None and code.number not in (0, 1, IGNORE) and code.look not in listed
        for code in codes
    )


def mixed_binary(masks: Mapping[str, Collection[Code]], table: Table, metainfo: dict) -> str | None:
    """The fault, if two classes seem to be saved as 0/255 in some masks and 0/1 in others."""
    if not _may_be_binary(metainfo):
        return None
    kinds: dict[str, list[str]] = dict(white=[], one=[], both=[])
    for path, codes in masks.items():
        labels = {table.get(code) for code in codes}
        white = any(code.look == WHITE and table.get(code) == IGNORE for code in codes)
        if 1 in labels or (white and 0 in labels):
            kinds['white' if 1 not in labels else 'both' if white else 'one'].append(path)
    ones, whites = kinds['one'] + kinds['both'], kinds['white']
    if not ones or len(whites) <= len(kinds['both']):
        return None
    return (
        f'255 may be the foreground or a label to ignore: {len(whites)} masks hold only 0 and 255 '
        f'(such as {whites[0]}), and {len(ones)} hold 1 (such as {ones[0]})'
    )
