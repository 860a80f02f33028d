"""Decoding every file of a dataset once: in threads, shared among processes, and cached."""

import contextlib
import hashlib
import json
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from mmengine import dist
from tqdm import tqdm

from ..files import cache_folder, write_text
from .depth import bulk
from .masks import decode
from .pictures import checked_picture, open_picture

_CACHE_VERSION = 3  # raise it when the facts below change


def _digest(pixels: np.ndarray) -> str:
    return hashlib.sha1(pixels.tobytes(), usedforsecurity=False).hexdigest()


def picture_facts(path: str) -> dict:
    pixels, orientation = checked_picture(path)
    facts = dict(size=list(pixels.shape[1::-1]), orientation=orientation, digest=_digest(pixels))
    return facts if pixels.itemsize == 1 else dict(facts, peak=int(pixels.max()), bulk=bulk(pixels))


def header_facts(path: str) -> dict:
    """For a pipeline that chooses its own decoder."""
    _, size, orientation = open_picture(path, draft=True)
    return dict(size=size, orientation=orientation)


def mask_facts(path: str) -> dict:
    mask = decode(path)
    facts = dict(size=list(mask.pixels.shape[::-1]), orientation=mask.orientation)
    return dict(facts, codes=mask.codes, counts=mask.counts, digest=_digest(mask.pixels))


def _stamp(path: str) -> list[int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def scan(paths: Sequence[str], facts: Callable[[str], dict]) -> list[dict]:
    """`facts(path)` for each file, or its `problem`. Every process of a job must call this."""
    paths = [os.path.abspath(path) for path in paths]
    key = f'{_CACHE_VERSION} {facts.__name__} {os.path.commonpath(paths)}'
    cache = cache_folder() / f'{hashlib.sha256(os.fsencode(key)).hexdigest()[:32]}.json'
    known: dict[str, dict] = {}
    with contextlib.suppress(OSError, ValueError):
        known = json.loads(cache.read_bytes())

    def examine(path: str) -> dict:
        try:
            return dict(facts(path), stamp=stamps[path])
        except ValueError as error:  # with no stamp, so that it is tried again
            return dict(problem=str(error) if stamps[path] else 'is missing')

    rank, processes = dist.get_dist_info()
    stamps = {path: _stamp(path) for path in paths[rank::processes]}
    stale = [path for path, stamp in stamps.items() if known.get(path, {}).get('stamp', 0) != stamp]
    mine = {path: known.get(path, {}) for path in stamps}
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 16)) as pool:
        results = pool.map(examine, stale)
        bar = tqdm(
            results, 'Checking files', len(stale), False, delay=2, disable=bool(rank) or None
        )
        mine.update(zip(stale, bar))
    shares = dist.all_gather_object((mine, bool(stale)))
    for share, _ in shares:
        known.update(share)
    if rank == 0 and any(changed for _, changed in shares):
        with contextlib.suppress(OSError):  # a read-only home costs only time
            write_text(cache, json.dumps(known))
    return [known[path] for path in paths]
