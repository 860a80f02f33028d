"""Label maps and overlays for pictures, folders and videos."""

import os
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from ..datasets.pictures import is_picture, walk
from ..errors import UserError, listing
from ..files import atomic
from ..inference.segmenter import Segmenter, load
from ..visualization.drawing import legend, overlay, save_mask

VIDEOS = ('.avi', '.m4v', '.mkv', '.mov', '.mp4', '.mpeg', '.mpg', '.webm', '.wmv')
_MARKER = '.mmseg-consensus-results'  # tells results, which may be replaced, from a user's masks
_LARGE = 2**24  # pixels; such a picture is not kept in memory beside the next


def _is_video(path: str | Path) -> bool:
    return str(path).lower().endswith(VIDEOS)


def _plan(inputs: Sequence[str | Path], out: Path) -> dict[Path, str]:
    """Each input file, with the name of its results: its path below the inputs' common folder."""
    given = [Path(os.path.abspath(path)) for path in inputs]
    results = [(out / part).resolve() for part in ('masks', 'overlays')]

    def is_result(path: Path) -> bool:
        return any(path.resolve().is_relative_to(folder) for folder in results)

    if not (out / _MARKER).exists():
        for folder in results:
            if folder.exists() and any(walk(folder)):
                raise UserError(f'{folder} holds files that are not results: choose another --out.')
    files = []
    for path in given:
        if is_result(path):
            raise UserError(f'{path} is where the results go: choose another --out.')
        found = [path / name for name in walk(path)] if path.is_dir() else []
        found = [f for f in found if (is_picture(f.name) or _is_video(f)) and not is_result(f)]
        if path.is_dir() and not found:
            raise UserError(f'{path} holds no pictures or videos.')
        files += found or [path]
    root = os.path.commonpath([path if path.is_dir() else path.parent for path in given])
    names = {file: file.relative_to(root).with_suffix('').as_posix() for file in files}
    while True:  # a.jpg and a.png keep their suffixes, and a video keeps out of a folder's way
        uses = Counter(name.casefold() for name in names.values())
        folders = {p.as_posix().casefold() for name in names.values() for p in Path(name).parents}
        clashes = [
            file
            for file, name in names.items()
            if uses[name.casefold()] > 1 or (_is_video(file) and name.casefold() in folders)
        ]
        if not clashes:
            return names
        for number, file in enumerate(clashes):
            whole = file.relative_to(root).as_posix()
            names[file] = whole if names[file] != whole else f'{whole}-{number}'


def _painted(
    model: Segmenter, bgr: np.ndarray, labels: np.ndarray, shown: Sequence[int]
) -> np.ndarray:
    palette = [colour[::-1] for colour in model.palette]
    strip = legend(shown, model.classes, palette, bgr.shape[1])
    return np.vstack([overlay(bgr, labels, palette), strip])


def _save(model: Segmenter, bgr: np.ndarray, labels: np.ndarray, out: Path, name: str) -> None:
    save_mask(labels, model.palette, out / 'masks' / f'{name}.png')
    present = cv2.calcHist([labels], [0], None, [256], [0, 256]).ravel().nonzero()[0].tolist()
    painted = _painted(model, bgr, labels, present)
    suffix = '.jpg' if max(painted.shape) <= 65500 else '.png'  # JPEG's limit
    with atomic(out / 'overlays' / (name + suffix), durable=False) as file:
        file.write(cv2.imencode(suffix, painted)[1].data)


def _frames(capture: cv2.VideoCapture) -> Iterator[np.ndarray]:
    while (frame := capture.read()[1]) is not None:
        yield frame


def _video(model: Segmenter, path: Path, out: Path, name: str) -> None:
    """A mask for each frame, and one overlay video."""
    capture = cv2.VideoCapture(str(path))
    expected = max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
    target = out / 'overlays' / f'{name}.mp4'
    for old in (out / 'masks' / name).glob('[0-9]' * 6 + '.png'):
        old.unlink()
    writer, count = None, 0
    for bgr in tqdm(
        _frames(capture), path.name, expected or None, False, unit='frame', disable=None
    ):
        labels = model.label_bgr(bgr)
        save_mask(labels, model.palette, out / 'masks' / name / f'{count:06}.png')
        painted = _painted(model, bgr, labels, range(len(model.classes)))
        if writer is None:
            target.parent.mkdir(parents=True, exist_ok=True)
            rate = capture.get(cv2.CAP_PROP_FPS) or 25
            writer = cv2.VideoWriter(
                str(target), cv2.VideoWriter.fourcc(*'mp4v'), rate, painted.shape[1::-1]
            )
            if not writer.isOpened():
                raise UserError(f'{target} cannot be written.')
        writer.write(painted)
        count += 1
    if writer is None:
        raise UserError(f'{path} cannot be read as a video.')
    writer.release()
    if count < 0.95 * expected - 2:  # some containers only estimate their length
        raise UserError(f'{path} is damaged: only {count} of its {expected} frames could be read.')


def predict(
    model: str | Path,
    inputs: Sequence[str | Path],
    *,
    out: str | Path = 'results',
    imports: Sequence[str] = (),
    config: str | Path | None = None,
    device: str | None = None,
    amp: bool = False,
    compile: bool = False,
    bits: int | None = None,
) -> str:
    """Writes `masks/` and `overlays/` into `out`. Files that fail are raised at the end."""
    out = Path(out)
    names = _plan([inputs] if isinstance(inputs, str | Path) else inputs, out)
    segmenter = load(
        model, imports=imports, config=config, device=device, amp=amp, compile=compile, bits=bits
    )
    if len(segmenter.classes) > 256:
        raise UserError(f'{model} has more than 256 classes, which a palette PNG cannot hold.')
    out.mkdir(parents=True, exist_ok=True)
    (out / _MARKER).touch()
    failures = []
    saving: Future | None = None
    with ThreadPoolExecutor(1) as pool:
        for path, name in tqdm(
            names.items(),
            'Predicting',
            unit='file',
            mininterval=0.5,
            leave=False,
            disable=len(names) == 1,
        ):
            try:
                if _is_video(path):
                    _video(segmenter, path, out, name)
                    continue
                bgr = segmenter.read(path)
                labels = segmenter.label_bgr(bgr)
            except UserError as error:
                failures.append(str(error))
                tqdm.write(f'skipped: {error}', sys.stderr)
                continue
            if saving is not None:
                saving.result()
            saving = pool.submit(_save, segmenter, bgr, labels, out, name)
            if labels.size > _LARGE:
                saving.result()
        if saving is not None:
            saving.result()
    summary = f'Labelled {len(names) - len(failures)} of {len(names)} files, into {out}'
    if failures:
        raise UserError(f'{summary}. These failed:{listing(failures, most=20)}')
    return f'{summary}/masks and {out}/overlays'
