"""Rows for heads, units, the loss and the metric."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from mmcv.cnn import NonLocal2d
from mmseg.evaluation import IoUMetric
from mmseg.models import FCNHead
from mmseg.structures import SegDataSample
from torch import Tensor, nn

from mmseg_consensus.engine import ExactIoUMetric
from mmseg_consensus.inference.folding import inference_copy
from mmseg_consensus.inference.labeller import Labeller
from mmseg_consensus.inference.optimise import channels_last, use_channels_last
from mmseg_consensus.models import CCT, ICT, CFHead
from mmseg_consensus.ops import consensus
from tests.helpers import plain, randomise, samples, segmentor

from .common import NANET, OCRNET, Row, Setting, agree, backward


def _features(
    setting: Setting, batch: int, size: tuple[int, int], grad: bool = False
) -> list[Tensor]:
    sides = [[-(-side // (4 << i)) for side in size] for i in range(4)]
    return [setting.randn(batch, 48 << i, *sides[i], grad=grad) for i in range(4)]


def _heads(setting: Setting, classes: int) -> tuple[Any, Any]:
    ours = setting.network(NANET, {'model.decode_head.num_classes': classes})[0]
    peer = setting.network(OCRNET, {f'model.decode_head.{i}.num_classes': classes for i in (0, 1)})[
        0
    ]
    return ours, peer


def _cascade(heads: Any, maps: list[Tensor]) -> Tensor:
    first, second = heads
    return second(maps, first(maps))


def head_inference(setting: Setting) -> Iterator[Row]:
    ours, peer = (model.decode_head for model in _heads(setting, 19))
    fast, tuned = inference_copy(ours), channels_last(inference_copy(peer))
    for size in (setting.size(512, 1024), setting.size(1024, 2048), setting.size(64, 64)):
        maps = _features(setting, 1, size)
        laid_out = [x.contiguous(memory_format=torch.channels_last) for x in maps]
        works = partial(_cascade, peer, maps), partial(_cascade, tuned, laid_out)
        with torch.no_grad():
            agree(fast(maps), plain(ours)(maps))
            agree(works[1](), works[0]())
        yield Row({'`NAHead` inference, {}x{}'.format(*size): partial(fast, laid_out)}, *works)


def head_training(setting: Setting) -> Iterator[Row]:
    def step(model: Any, maps: list[Tensor], truth: list) -> None:
        loss = model.parse_losses(model._decode_head_forward_train(maps, truth))[0]
        backward(loss, model.decode_head, *maps)

    for classes, size in ((19, (512, 1024)), (150, (512, 512)), (19, (64, 64))):
        size = setting.size(*size)
        ours, peer = _heads(setting, classes)
        use_channels_last(ours)
        maps = _features(setting, 2, size, grad=True)
        laid_out = [x.contiguous(memory_format=torch.channels_last) for x in maps]
        laid_out = [x.detach().requires_grad_() for x in laid_out]
        truth = samples(setting.labels(2, size, classes))
        agree(ours.decode_head(maps), plain(ours.decode_head)(maps))
        name = '`NAHead` training step, 2x{}x{}, {} classes'.format(*size, classes)
        yield Row(
            {name: partial(step, ours.train(), laid_out, truth)},
            partial(step, peer.train(), maps, truth),
            partial(step, channels_last(copy.deepcopy(peer)), laid_out, truth),
            training=True,
        )


def _both_modes(name: str, ours: Callable, peer: Callable, *inputs: Tensor) -> Iterator[Row]:
    with torch.no_grad():
        agree(ours(*inputs), peer(*inputs))
    yield Row({f'{name}, inference': partial(ours, *inputs)}, partial(peer, *inputs))
    steps = [partial(lambda f: backward(f(*inputs), *inputs), f) for f in (ours, peer)]
    yield Row({f'{name}, training': steps[0]}, steps[1], training=True)


def transforms(setting: Setting) -> Iterator[Row]:
    size = setting.size(97, 97)

    def leaf(channels: int) -> Tensor:  # laid out as the units' convolutions leave it
        return setting.randn(1, *size, channels).permute(0, 3, 1, 2).requires_grad_()

    name = 'transform, {}x{}'.format(*size)
    ict, cct = ICT(1024), CCT(2048, grid=size).to(setting.device)
    yield from _both_modes(
        f'ICT {name}', consensus.instance_transform, ict.aggregate, leaf(256), leaf(25)
    )

    def ours(e: Tensor, h_2: Tensor, *tables: Tensor) -> Tensor:
        return consensus.category_transform(e, h_2, *tables, gain=cct.gain)

    def peer(e: Tensor, h_2: Tensor, *_: Tensor) -> Tensor:
        return cct.aggregate(e, cct.phi(h_2, size))

    inputs = leaf(512), leaf(512), cct.table, cct.table_bias
    yield from _both_modes(f'CCT {name}', ours, peer, *inputs)


def _deployed(unit: nn.Module) -> nn.Module:
    return inference_copy(unit).to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def units(setting: Setting) -> Iterator[Row]:
    size = setting.size(97, 97)
    for unit in (ICT(1024), CCT(2048, grid=size)):
        unit = randomise(unit).to(setting.device, memory_format=torch.channels_last).eval()
        x = setting.randn(1, *size, unit.reduce.in_channels).permute(0, 3, 1, 2).requires_grad_()
        name, fast, peer = (
            '{} unit, {}x{}'.format(type(unit).__name__, *size),
            _deployed(unit),
            plain(unit),
        )
        with torch.no_grad():
            agree(fast(x), peer(x))
        yield Row({f'{name}, inference': partial(fast, x)}, partial(peer, x))
        unit.train()
        peer.train()
        steps = [
            partial(lambda f, x, unit: backward(f(x), x, unit), f, x, unit) for f in (unit, peer)
        ]
        yield Row({f'{name}, training': steps[0]}, steps[1], training=True)


def non_local(setting: Setting) -> Iterator[Row]:
    ours = _deployed(CCT(2048, grid=(97, 97))).to(setting.device)
    peer = NonLocal2d(2048, reduction=4, norm_cfg=dict(type='BN')).to(setting.device).eval()
    for size in (setting.size(97, 97), setting.size(129, 257)):
        x = setting.randn(1, *size, 2048).permute(0, 3, 1, 2)
        name = 'CCT unit against non-local, {}x{}'.format(*size)
        yield Row({name: partial(ours, x)}, partial(peer, x), partial(_deployed(peer), x))


def loss(setting: Setting) -> Iterator[Row]:
    for classes, size, stride in (
        (19, (512, 1024), 4),
        (150, (512, 512), 4),
        (171, (521, 641), 8),
        (19, (64, 64), 4),
    ):
        size = setting.size(*size)
        heads = [kind(in_channels=1, channels=1, num_classes=classes) for kind in (CFHead, FCNHead)]
        logits = setting.randn(2, classes, *(-(-side // stride) for side in size), grad=True)
        truth = samples(setting.labels(2, size, classes))
        works = [partial(head.loss_by_feat, logits, truth) for head in heads]
        agree(*(work()['loss_ce'] for work in works))
        steps = [partial(lambda f, x: backward(f()['loss_ce'], x), work, logits) for work in works]
        name = 'Loss and accuracy, 2x{}x{}, {} classes'.format(*size, classes)
        yield Row({name: steps[0]}, steps[1], training=True)


def metric(setting: Setting) -> Iterator[Row]:
    for classes, seen, original in (
        (19, (1024, 2048), (1024, 2048)),
        (150, (512, 683), (768, 1024)),
        (19, (64, 64), (64, 64)),
    ):
        yield _metric_row(setting, classes, setting.size(*seen), setting.size(*original))


def _metric_row(
    setting: Setting, classes: int, seen: tuple[int, int], original: tuple[int, int]
) -> Row:
    model = segmentor('nanet', classes=classes).to(setting.device)
    logits = setting.randn(1, classes, *(-(-side // 4) for side in seen))
    truth, meta = setting.labels(1, original, classes), dict(img_shape=seen, ori_shape=original)
    labeller = Labeller(model)
    labeller.window_logits = lambda *_: logits  # type: ignore[method-assign]
    picture = torch.empty(3, *seen, dtype=torch.uint8)

    def score(kind: Any, labels: Tensor) -> Tensor:
        counter = kind(prefix='')
        counter.dataset_meta = dict(classes=range(classes))
        counter.process({}, [dict(pred_sem_seg=dict(data=labels), gt_sem_seg=dict(data=truth))])
        return labels

    def ours() -> Tensor:
        return score(ExactIoUMetric, labeller([picture], [meta])[None].long())

    def peer() -> Tensor:
        full = model.decode_head.predict_by_feat(logits, [meta])
        sample = model.postprocess_result(full, [SegDataSample(metainfo=meta)])[0]
        return score(IoUMetric, sample.pred_sem_seg.data)

    agree(ours(), peer())
    return Row({'Logits to mIoU counts, {}x{}, {} classes'.format(*original, classes): ours}, peer)
