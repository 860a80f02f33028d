"""From a folder to a deployed model: train, predict, export and explain."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from mmseg.apis import inference_model, init_model
from PIL import Image

from mmseg_consensus import UserError, load
from mmseg_consensus.apis.explain import explain
from mmseg_consensus.apis.export import export
from mmseg_consensus.apis.predict import predict
from mmseg_consensus.apis.test import test as score
from mmseg_consensus.apis.train import train
from mmseg_consensus.checkpoints.sources import locate
from mmseg_consensus.config.recipe import folder_config
from mmseg_consensus.datasets import pictures

from ..helpers import TINY, TINY_CFNET, assert_identical, weights

NETWORKS = ['nanet', 'cfnet']


def files(folder):
    return sorted(
        p.relative_to(folder).as_posix() for p in Path(folder).rglob('[!.]*') if p.is_file()
    )


def test_a_run_ends_with_its_report(runs):
    run = runs['nanet']
    assert {'config.py', 'confusion.png', 'curves.png', 'worst.png'} < set(files(run))
    written = json.loads((run / 'metrics.json').read_text())
    assert list(written['IoU']) == ['sky', 'ground', 'disc', 'box', 'triangle']
    assert written['mIoU'] == score(run, split='val')['mIoU'] > 20


def test_the_saved_config_trains_the_same_model(runs):
    train(runs['cfnet'] / 'config.py', work_dir='again')
    assert_identical(weights('again/iter_40.pth'), weights(runs['cfnet'] / 'iter_40.pth'))


@pytest.mark.parametrize(('network', 'classes'), [('nanet', 255), ('cfnet', 2)])
def test_an_unsplit_folder_of_mixed_sizes(network, classes):
    rng = np.random.default_rng(0)
    for folder in ('img_dir', 'ann_dir'):
        Path('data', folder).mkdir(parents=True)
    Path('data/classes.txt').write_text(''.join(f'${i}^{{\n' for i in range(classes)))
    for i, size in enumerate([(70, 90), (33, 200), (128, 64), (9, 7), (64, 64), (90, 70), (1, 50)]):
        Image.fromarray(rng.integers(256, size=(*size, 3), dtype=np.uint8)).save(
            f'data/img_dir/{i}.jpg'
        )
        Image.fromarray(rng.integers(classes, size=size, dtype=np.uint8)).save(
            f'data/ann_dir/{i}.png'
        )
    train(
        network, data='data', work_dir='run', cfg_options=TINY if network == 'nanet' else TINY_CFNET
    )
    names = [Path(f'run/splits/{split}.txt').read_text().split() for split in ('train', 'val')]
    assert sorted(names[0] + names[1]) == list('0123456') and len(names[1]) == 2
    assert len(load('run').classes) == classes


def test_tensorboard(config):
    events = pytest.importorskip('tensorboard.backend.event_processing.event_accumulator')
    backends = {'visualizer.vis_backends': [dict(type='TensorboardVisBackend')]}
    train(
        config(), work_dir='run', cfg_options=backends | {'default_hooks.logger.interval': 2}
    ).visualizer.close()
    log = events.EventAccumulator(str(next(Path('run').rglob('events.*')))).Reload()
    assert [event.step for event in log.Scalars('mIoU')] == [4, 8] and len(log.Scalars('loss')) == 4


def test_predicted_masks_are_those_that_test_scores(config, scenes):
    resize = dict(type='Resize', scale_factor=1.3, keep_ratio=True)
    steps = [
        dict(type='LoadImageFromFile'),
        resize,
        dict(type='LoadAnnotations'),
        dict(type='PackSegInputs'),
    ]
    policy = {
        'test_dataloader.dataset.pipeline': steps,
        'model.test_cfg': dict(mode='slide', crop_size=(64, 64), stride=(40, 40)),
    }
    train(
        config('cfnet', policy | {'train_cfg': dict(max_iters=30, val_interval=30)}), work_dir='run'
    )
    score('run', out='scored', show_dir='painted')
    predict('run', [scenes / 'images/val'], out='results')
    assert (
        files('scored') == files('results/masks') and len(files('painted/vis_data/vis_image')) == 5
    )
    for name in files('scored'):
        mask = Image.open(f'results/masks/{name}')
        assert np.array_equal(mask, Image.open(f'scored/{name}')) and len(np.unique(mask)) > 1
        assert mask.getpalette()[:3] == [0x87, 0xBD, 0xE8]


def test_python_inputs_agree(runs, scenes):
    model, path = load(runs['nanet']), scenes / 'images/val/0000.png'
    rgb = np.asarray(Image.open(path))
    assert np.array_equal(model(path), model(rgb)) and np.array_equal(
        model(path), model(Image.open(path))
    )
    assert not np.array_equal(model(rgb), model(rgb[..., ::-1]))
    with pytest.raises(UserError, match='uint8 RGB'):
        model(rgb / 255)


def test_predict_mirrors_folders_and_goes_on_past_a_bad_file(runs, scenes):
    picture = Image.open(scenes / 'images/val/0000.png')
    Path('photos/day 2').mkdir(parents=True)
    for name in ('a.png', 'a.JPG', 'day 2/a.png', 'cut.jpg'):
        picture.save(f'photos/{name}')
    Path('photos/cut.jpg').write_bytes(Path('photos/cut.jpg').read_bytes()[:900])
    video = cv2.VideoWriter('photos/clip.mp4', cv2.VideoWriter.fourcc(*'mp4v'), 5, picture.size)
    for _ in range(3):
        video.write(np.asarray(picture))
    video.release()
    for _ in range(2):  # the second time, its own results are not inputs
        with pytest.raises(UserError, match=r'(?s)4 of 5.*cut\.jpg'):
            predict(runs['nanet'], ['photos'], out='photos/results')
    frames = [f'clip/00000{i}.png' for i in range(3)]
    assert files('photos/results/masks') == ['a.JPG.png', 'a.png.png', *frames, 'day 2/a.png']
    assert cv2.VideoCapture('photos/results/overlays/clip.mp4').get(cv2.CAP_PROP_FRAME_COUNT) == 3
    assert Image.open('photos/results/overlays/day 2/a.jpg').height > picture.height  # the legend


def test_predict_overwrites_no_input(runs, scenes):
    shutil.copytree(scenes, 'data')
    with pytest.raises(UserError, match='not results'):
        predict(runs['nanet'], ['data/images'], out='data')
    predict(runs['nanet'], ['data/images/val'], out='results')
    with pytest.raises(UserError, match='where the results go'):
        predict(runs['nanet'], ['results/overlays'], out='results')


def test_the_pixel_limit(runs):
    Image.new('1', (pictures.MAX_PIXELS // 10_000 + 1, 10_000)).save('huge.png')
    with pytest.raises(UserError, match=r'huge\.png has more than 170,000,000 pixels'):
        load(runs['nanet'])('huge.png')


@pytest.mark.parametrize('network', NETWORKS)
def test_export_agrees_with_stock_inference(network, runs, scenes):
    onnxruntime = pytest.importorskip('onnxruntime')
    export(runs[network], out='model.onnx', logits=True)
    session = onnxruntime.InferenceSession('model.onnx')
    stock = init_model(runs[network] / 'config.py', str(locate(runs[network])), device='cpu')
    for size in ((96, 64), (411, 290), (41, 67)):
        rgb = np.asarray(Image.open(scenes / 'images/val/0001.png').resize(size))
        labels, logits = session.run(None, dict(image=np.stack([rgb, rgb])))
        expected = inference_model(stock, rgb[..., ::-1].copy())
        torch.testing.assert_close(
            torch.tensor(logits[1]), expected.seg_logits.data, rtol=1e-3, atol=1e-3
        )
        assert (labels[1] == expected.pred_sem_seg.data[0].numpy()).mean() > 0.999


@pytest.mark.parametrize('network', NETWORKS)
def test_explain(network, runs, scenes):
    picture = scenes / 'images/val/0000.png'
    explain(runs[network], picture, point=(95, 63), out='explain.svg')
    titles = ['FCA: ', 'CRA: '] if network == 'nanet' else ['ICT: ', 'CCT: ']
    assert all(title in Path('explain.svg').read_text() for title in titles)
    with pytest.raises(UserError, match='outside'):
        explain(runs[network], picture, point=(96, 0))


def test_the_recipe_reads_the_paper_as_the_study_found_best_or_as_its_start_was_trained(
    runs, scenes
):
    def readings(**options):
        head = folder_config('nanet', scenes, Path('run'), options=options).model.decode_head
        return head.get('cra', True), head.get('softmax_axis', 'pixels')

    assert readings() == readings(load_from=str(runs['nanet'])) == ('residual', 'classes')
    assert readings(load_from='nanet-r18-camvid') == (True, 'pixels')
