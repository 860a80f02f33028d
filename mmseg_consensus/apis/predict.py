"""Label maps, overlays and areas for pictures, folders and videos."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from ..datasets.pictures import is_picture, walk
from ..errors import UserError, listing
from ..inference.segmenter import load
from ..inference.video import Video, is_video
from ..visualization.results import RECORD, Results

_LARGE = 2**24  # pixels; such a picture is not kept in memory beside the next

# From a BGR picture and its file to its labels and, if it was asked for, its confidence.
_Label = Callable[[np.ndarray, Path], tuple[np.ndarray, np.ndarray | None]]


def _plan(inputs: Sequence[str | Path], out: Path) -> tuple[str, dict[Path, str]]:
    """The inputs' common folder, and each file's path below that, which names its results."""
    given = [Path(os.path.abspath(path)) for path in inputs]
    results = [(out / part).resolve() for part in ('masks', 'overlays', 'confidence')]

    def is_result(path: Path) -> bool:
        return any(path.resolve().is_relative_to(folder) for folder in results)

    if not (out / RECORD).exists():
        for folder in results:
            if folder.exists() and any(walk(folder)):
                raise UserError(f'{folder} holds files that are not results: choose another --out.')
    files = []
    for path in given:
        if is_result(path):
            raise UserError(f'{path} is where the results go: choose another --out.')
        found = [path / name for name in walk(path)] if path.is_dir() else []
        found = [f for f in found if (is_picture(f.name) or is_video(f)) and not is_result(f)]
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
            if uses[name.casefold()] > 1 or (is_video(file) and name.casefold() in folders)
        ]
        if not clashes:
            return root, names
        for number, file in enumerate(clashes):
            whole = file.relative_to(root).as_posix()
            names[file] = whole if names[file] != whole else f'{whole}-{number}'


def _video(label: _Label, path: Path, results: Results, name: str) -> None:
    """A mask for each frame, and one overlay video. A damaged file keeps what could be read."""
    video, writer, count, damage = Video(path), None, 0, None
    with results.overlay_video(name) as target:
        try:
            for bgr in tqdm(
                video, path.name, video.estimate or None, False, unit='frame', disable=None
            ):
                labels, confidence = label(bgr, path)
                frame = f'{name}/{count:06}'
                results.save_maps(frame, f'{frame}.png', labels, confidence)
                painted = results.painted(bgr, labels, range(len(results.classes)))
                if writer is None:
                    codec, size = cv2.VideoWriter.fourcc(*'mp4v'), painted.shape[1::-1]
                    writer = cv2.VideoWriter(str(target), codec, video.rate, size)
                    if not writer.isOpened():
                        raise UserError(f'The overlay of {path} cannot be written as a video.')
                writer.write(painted)
                count += 1
        except UserError as error:
            damage = error
        if writer is not None:
            writer.release()
    if damage:
        raise damage
    results.remove_frames(name, count)


def _label_files(
    read: Callable[[Path], np.ndarray],
    label: _Label,
    root: str,
    names: dict[Path, str],
    results: Results,
) -> list[str]:
    """Saves each picture while the next is labelled. Returns why any files failed."""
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
                if is_video(path):
                    _video(label, path, results, name)
                    continue
                bgr = read(path)
                maps = label(bgr, path)
            except UserError as error:
                failures.append(str(error))
                tqdm.write(f'skipped: {error}', sys.stderr)
                continue
            if saving is not None:
                saving.result()
            row = path.relative_to(root).as_posix()
            saving = pool.submit(results.save_picture, name, row, bgr, *maps)
            if maps[0].size > _LARGE:
                saving.result()
        if saving is not None:
            saving.result()
    return failures


def predict(
    model: str | Path,
    inputs: Sequence[str | Path],
    *,
    out: str | Path = 'results',
    confidence: bool = False,
    scale: float | None = None,
    imports: Sequence[str] = (),
    config: str | Path | None = None,
    device: str | None = None,
    amp: bool = False,
    compile: bool = False,
    bits: int | None = None,
) -> str:
    """Writes `masks/`, `overlays/` and `areas.csv` into `out`. Failures are raised at the end.

    Args:
        confidence: Also write `confidence/`, with the probability of each pixel's class.
        scale: Resize every picture by this factor, in place of the model's own rule.
    """
    out = Path(out)
    root, names = _plan([inputs] if isinstance(inputs, str | Path) else inputs, out)
    segmenter = load(
        model,
        imports=imports,
        config=config,
        device=device,
        amp=amp,
        compile=compile,
        bits=bits,
        scale=scale,
    )
    if len(segmenter.classes) > 256:
        raise UserError(f'{model} has more than 256 classes, which a palette PNG cannot hold.')
    copies: dict[str, None] = {}

    def label(bgr: np.ndarray, path: Path) -> tuple[np.ndarray, np.ndarray | None]:
        if segmenter.sizing.is_copy(bgr.shape[:2]):
            copies[str(path)] = None
        if confidence:
            return segmenter.label_with_confidence(bgr, path)
        return segmenter.label_bgr(bgr, path), None

    results = Results(out, segmenter.classes, segmenter.palette)
    try:
        failures = _label_files(segmenter.read, label, root, names, results)
    finally:
        results.save_areas()

    lines = [f'Labelled {len(names) - len(failures)} of {len(names)} files, into {out}.']
    if copies:
        lines.append(segmenter.sizing.copy_note('Each of these is') + listing(list(copies)))
    if spared := [str(out / name) for name in results.spared]:
        lines.append(
            'These were spared, since they are not as `predict` wrote them. The other results show '
            "the model's own labels. Delete a file to have it made again."
            + listing(spared, most=len(spared))
        )
    if failures:
        raise UserError('\n'.join([*lines, f'These failed:{listing(failures, most=20)}']))
    return '\n'.join(lines)
