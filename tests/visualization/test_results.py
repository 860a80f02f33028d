"""What `predict` writes, and what it leaves alone."""

import csv
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from mmseg_consensus import UserError
from mmseg_consensus.apis.predict import predict
from mmseg_consensus.visualization.drawing import overlay
from mmseg_consensus.visualization.results import RECORD, Results


def contents():
    files = filter(Path.is_file, Path('results').rglob('[!.]*'))
    return {path.relative_to('results').as_posix(): path.read_bytes() for path in files}


def correct(name):
    mask = Image.open(f'results/{name}')
    mask.putpixel((0, 0), (mask.getpixel((0, 0)) + 1) % 5)
    mask.save(f'results/{name}')


def areas():
    with open('results/areas.csv', encoding='utf-8-sig', newline='') as file:
        return list(csv.reader(file))


def write_clip(scenes, frames):
    writer = cv2.VideoWriter('clip.avi', cv2.VideoWriter.fourcc(*'MJPG'), 5, (96, 64))
    for i in range(frames):
        writer.write(cv2.imread(str(scenes / f'images/train/{i:04}.png')))
    writer.release()


def test_only_untouched_results_are_replaced(runs, scenes):
    photos = sorted((scenes / 'images/val').iterdir())
    predict(runs['nanet'], photos[:3])
    correct('masks/0000.png')
    shutil.copy(scenes / 'masks/val/0003.png', 'results/masks')  # drawn before any prediction
    before = contents()
    for _ in range(2):
        said = predict(runs['cfnet'], photos)
        after = contents()
        kept = [name for name in sorted(before) if before[name] == after[name]]
        assert kept == ['masks/0000.png', 'masks/0003.png']
        assert said.split()[-2:] == [str(Path('results', name)) for name in kept]
    Path('results/masks/0000.png').unlink()
    assert '0000' not in predict(runs['cfnet'], photos) and 'masks/0000.png' in contents()


def test_results_with_no_checksums_are_spared(runs, scenes):
    predict(runs['nanet'], [scenes / 'images/val'])
    Path('results', RECORD).write_text('')  # as release 0.1.0 left it
    before = contents()
    assert 'spared' in predict(runs['cfnet'], [scenes / 'images/val'])
    assert contents() == before


def test_a_shorter_video_removes_only_untouched_frames(runs, scenes):
    write_clip(scenes, 4)
    predict(runs['nanet'], ['clip.avi'], confidence=True)
    correct('masks/clip/000003.png')
    write_clip(scenes, 2)
    assert '000003.png' in predict(runs['nanet'], ['clip.avi'])
    frames = [f'masks/clip/00000{i}.png' for i in (0, 1, 3)]
    assert sorted(contents()) == ['areas.csv', *frames, 'overlays/clip.mp4']
    assert [row[0] for row in areas()[1:]] == ['clip/000000.png', 'clip/000001.png']


def test_a_cut_video_fails_and_keeps_its_frames(runs, scenes):
    write_clip(scenes, 12)
    Path('clip.avi').write_bytes(Path('clip.avi').read_bytes()[:-3000])
    with pytest.raises(UserError, match=r'clip\.avi is damaged'):
        predict(runs['nanet'], ['clip.avi'])
    assert {'masks/clip/000003.png', 'overlays/clip.mp4'} < set(contents())


def test_areas_count_each_mask_of_every_run(runs, scenes):
    for name in ('0001.png', '0000.png'):
        predict(runs['nanet'], [scenes / 'images/val' / name])
    heading, *rows = areas()
    assert heading == ['file', 'sky', 'ground', 'disc', 'box', 'triangle']
    assert [row[0] for row in rows] == ['0000.png', '0001.png']
    for name, *counts in rows:
        assert list(map(int, counts)) == Image.open(f'results/masks/{name}').histogram()[:5]


def test_areas_are_exact_and_names_stay_text():
    names = ['=1+1', '007', 'TRUE', 'Mar-1', '1.e5', 'a, "b"', 'é']
    results = Results(Path('results'), names, [(1, 2, 3)] * len(names))
    results.save_maps('a', '-a.png', np.zeros((4097, 4097), np.uint8), None)
    results.save_areas()
    assert areas() == [
        ['file', "'=1+1", "'007", "'TRUE", "'Mar-1", "'1.e5", 'a, "b"', 'é'],
        ["'-a.png", str(4097**2), *'000000'],
    ]


def test_an_overlay_leaves_a_black_class_as_it_is():
    rgb, labels = np.full((1, 2, 3), 200, np.uint8), np.array([[0, 1]], np.uint8)
    painted = overlay(rgb, labels, [(0, 0, 0), (100, 0, 0)])
    assert painted.tolist() == [[[200, 200, 200], [150, 100, 100]]]
