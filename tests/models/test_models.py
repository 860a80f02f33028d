"""The heads and units against stock MMSeg, and their shared contract."""

import copy

import pytest
import torch
from mmseg.models import FCNHead, ResNet
from mmseg.models.decode_heads.decode_head import BaseDecodeHead

from mmseg_consensus import UserError
from mmseg_consensus.inference.folding import inference_copy
from mmseg_consensus.models import CCT, ICT, CFHead, ConsensusResNet, NAHead

from ..helpers import assert_identical, randomise, samples, segmentor

NETWORKS = ['nanet', 'cfnet']


def test_cf_head_without_units_is_stock_fcn():
    options = dict(in_channels=6, channels=8, num_classes=3, norm_cfg=dict(type='BN'))
    ours, stock = (
        randomise(CFHead(**options)).eval(),
        FCNHead(num_convs=1, concat_input=False, **options).eval(),
    )
    stock.load_state_dict(
        {k.replace('bottleneck', 'convs.0'): v for k, v in ours.state_dict().items()}
    )
    x = [torch.randn(2, 6, 9, 11)]
    torch.testing.assert_close(ours(x), stock(x))


@pytest.mark.parametrize('depth', [18, 50])
def test_fresh_units_leave_a_trained_backbone_unchanged(depth):
    narrow = dict(depth=depth, stem_channels=8, base_channels=8)
    trained = randomise(ResNet(**narrow))
    trained.eval()
    plugins = {f'ict{stage}': dict(type='ICT', stage=stage) for stage in range(5)}
    plugins |= dict(cct=dict(type='CCT', stage=4, hidden_channels=4), removed=None)
    plugins |= dict(non_local=dict(type='NonLocal2d', stage=2))
    grown = ConsensusResNet(stage_plugins=plugins, **narrow)
    grown.init_weights()
    assert not grown.load_state_dict(trained.state_dict(), strict=False).unexpected_keys
    grown.eval()
    x = torch.randn(1, 3, 65, 47)
    torch.testing.assert_close(grown(x), trained(x), rtol=1e-5, atol=1e-5)
    assert len(grown.units) == 7


@pytest.mark.parametrize('kind', [ICT, CCT])
def test_units_are_stock_plugins(kind):
    plugin = dict(
        cfg=dict(type=kind.__name__), stages=(False, False, True, False), position='after_conv3'
    )
    backbone = ResNet(50, stem_channels=8, base_channels=4, plugins=[plugin])
    backbone.init_weights()
    units = [m for m in backbone.modules() if isinstance(m, kind)]
    x = torch.randn(2, 64, 5, 5)
    assert len(units) == 6 and all(torch.equal(unit(x), x) for unit in units)
    assert backbone(torch.randn(2, 3, 40, 40))[2].shape == (2, 64, 3, 3)


def train_step(model, classes=5):
    labels = torch.randint(classes, (1, 2, 2)).repeat_interleave(32, 1).repeat_interleave(32, 2)
    losses = model(torch.randn(1, 3, 64, 64) + labels, samples(labels), 'loss')
    loss = model.parse_losses(losses)[0]
    loss.backward()
    return loss


@pytest.mark.parametrize('network', NETWORKS)
def test_every_parameter_moves_at_batch_size_one(network):
    model = segmentor(network, head=dict(dropout_ratio=0), backbone=dict(zero_init_residual=False))
    model.init_weights()
    model.train()
    before = copy.deepcopy(dict(model.named_parameters()))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)  # no decay to move them
    for _ in range(30):
        optimizer.zero_grad()
        train_step(model)
        optimizer.step()
    moved = {name: (p - before[name]).norm() for name, p in model.named_parameters()}
    assert [name for name, distance in moved.items() if not distance > 0] == []
    if network == 'cfnet':
        table = 'decode_head.units.cct.table'
        assert moved[table] > 0.01 * before[table].norm()


def test_cct_starts_well_above_the_epsilon_of_its_norm():
    unit = CCT(256, grid=(49, 49), hidden_channels=256)
    with torch.no_grad():
        out = unit.expand.conv(unit.transform(unit.reduce(torch.randn(1, 256, 49, 49))))
    assert out.var((0, 2, 3)).median() > 10 * unit.expand.norm.eps


@pytest.mark.parametrize('network', NETWORKS)
def test_with_cp_changes_nothing(network):
    results = []
    for with_cp in (False, True):
        torch.manual_seed(0)
        model = randomise(
            segmentor(network, backbone=dict(with_cp=with_cp), head=dict(with_cp=with_cp))
        )
        model.train()
        train_step(model)
        results.append(
            ({k: p.grad for k, p in model.named_parameters()}, model.decode_head.state_dict())
        )
    torch.testing.assert_close(results[0][0], results[1][0])
    assert_identical(results[0][1], results[1][1])


HRNET = {
    f'stage{n}': dict(
        num_modules=1,
        num_branches=n,
        block='BASIC' if n > 1 else 'BOTTLENECK',
        num_blocks=(1,) * n,
        num_channels=(8, 16, 32, 64)[:n],
    )
    for n in (1, 2, 3, 4)
}
BACKBONES = [
    dict(type='HRNet', extra=HRNET),
    dict(type='SwinTransformer', embed_dims=8, depths=(1, 1, 1, 1), num_heads=(1, 1, 1, 1)),
    dict(
        type='MixVisionTransformer', embed_dims=8, num_layers=[1, 1, 1, 1], num_heads=[1, 2, 4, 8]
    ),
]


@pytest.mark.parametrize('backbone', BACKBONES, ids=lambda cfg: cfg['type'])
@pytest.mark.parametrize('network', NETWORKS)
def test_other_backbones(network, backbone):
    model = randomise(segmentor(network, backbone=backbone))
    x = torch.randn(1, 3, 67, 93)
    with torch.no_grad():
        torch.testing.assert_close(inference_copy(model)(x), model(x), rtol=1e-3, atol=1e-3)
    model.train()
    train_step(model)
    assert [name for name, p in model.named_parameters() if p.grad is None] == []


LOSSES = [
    {},
    dict(loss_decode=dict(type='CrossEntropyLoss', avg_non_ignore=True, loss_weight=0.3)),
    dict(sampler=dict(type='OHEMPixelSampler', thresh=0.7, min_kept=100)),
    dict(loss_decode=[dict(type='CrossEntropyLoss'), dict(type='DiceLoss', loss_name='loss_dice')]),
    dict(loss_decode=dict(type='LovaszLoss', reduction='none')),
    dict(loss_decode=dict(type='TverskyLoss')),
    dict(
        loss_decode=dict(type='CrossEntropyLoss', use_sigmoid=True), num_classes=2, out_channels=1
    ),
]


@pytest.mark.parametrize('options', LOSSES)
@pytest.mark.parametrize('network', NETWORKS)
def test_losses_are_stock_losses(network, options):
    model = randomise(segmentor(network, head=options | dict(dropout_ratio=0)))
    model.train()
    head, features = model.decode_head, model.extract_feat(torch.randn(1, 3, 64, 70))
    labels = torch.randint(head.num_classes, (1, 64, 70))
    labels[:, :9] = 255
    expected = {}
    for logits, prefix, weight in zip(head.outputs(features), ('', 'cate.'), (1, 0.4)):
        for name, value in BaseDecodeHead.loss_by_feat(
            head, logits.contiguous(), samples(labels)
        ).items():
            expected[prefix + name] = value * (weight if 'loss' in name else 1)
    torch.testing.assert_close(head.loss(features, samples(labels), None), expected)


@pytest.mark.parametrize('avg_non_ignore', [False, True])
def test_class_weights_give_the_weighted_mean(avg_non_ignore):
    weight = [0.5, 2.0, 1.0]
    loss = dict(type='CrossEntropyLoss', class_weight=weight, avg_non_ignore=avg_non_ignore)
    head = CFHead(4, 4, num_classes=3, loss_decode=loss)
    logits, labels = torch.randn(2, 3, 9, 9), torch.randint(3, (2, 9, 9))
    labels[0] = 255
    expected = torch.nn.functional.cross_entropy(
        logits, labels, torch.tensor(weight), ignore_index=255
    )
    torch.testing.assert_close(head.loss_by_feat(logits, samples(labels))['loss_ce'], expected)
    assert head.loss_by_feat(logits[:1], samples(labels[:1]))['loss_ce'] == 0


@pytest.mark.parametrize(
    'build',
    [
        lambda: ICT(8, window=4),
        lambda: CCT(8, global_net='lstm'),
        lambda: CCT(8, global_net=dict(type='NonLocal2d'), hidden_channels=4),
        lambda: NAHead(8, num_classes=3, cra='residul'),
        lambda: NAHead(8, num_classes=3, softmax_axis='pixel'),
        lambda: NAHead(8, num_classes=3, lite=True, dropout_ratio=0.1),
        lambda: ConsensusResNet(18, stage_plugins=dict(ict=dict(type='ICT', stage=5))),
    ],
)
def test_bad_settings_are_refused(build):
    with pytest.raises(ValueError):
        build()


@pytest.mark.parametrize('in_channels', [[8, 16, 32, 60], [8, 16, 32, 64, 128], 32])
@pytest.mark.parametrize('network', NETWORKS)
def test_wrong_in_channels_are_told_the_backbones_widths(network, in_channels):
    with pytest.raises(UserError, match=r"backbone's maps have the widths \[8, 16, 32, 64\]"):
        segmentor(network, head=dict(in_channels=in_channels))(torch.randn(1, 3, 64, 64))


def test_stock_plugins_on_resnet_18_point_to_ours():
    plugins = [dict(cfg=dict(type='ICT'), position='after_conv2')]
    with pytest.raises(UserError, match='ConsensusResNet'):
        segmentor('nanet', backbone=dict(type='ResNet', depth=18, plugins=plugins))
