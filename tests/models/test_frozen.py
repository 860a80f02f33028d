"""`FrozenBackbone` gives its backbone's maps, and computes each once."""

from pathlib import Path

import pytest
import torch

from mmseg_consensus.models import FrozenBackbone

from ..helpers import assert_identical, randomise

RESNET = dict(type='ResNet', depth=18, stem_channels=8, base_channels=8, out_indices=(1, 3))


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv('XDG_CACHE_HOME', str(tmp_path))


def build(seed=0, **options):
    """The model, and a list that gains an entry for each picture that its backbone computes."""
    torch.manual_seed(seed)
    model, computed = randomise(FrozenBackbone(RESNET, **options)), []
    model.backbone.register_forward_pre_hook(lambda _, inputs: computed.extend(inputs[0]))
    return model.train(), computed


def files():
    return list(Path().rglob('*.safetensors'))


def test_runs_share_maps_until_the_weights_differ():
    x = torch.randn(3, 3, 40, 56)
    (first, _), (second, computed) = build(), build()
    before = {key: value.clone() for key, value in first.state_dict().items()}
    torch.testing.assert_close(first(x[:2]), first.backbone(x[:2]))
    torch.testing.assert_close(second(x), first.backbone(x))
    assert len(computed) == 1
    assert_identical(first.state_dict(), before)
    assert not any(p.requires_grad for p in first.parameters())

    other = build(seed=1)[0]
    second.load_state_dict(other.state_dict())
    torch.testing.assert_close(second(x), other.backbone(x))


def test_a_damaged_file_is_made_again():
    (model, _), x = build(), torch.randn(1, 3, 40, 56)
    expected = model(x)
    files()[0].write_bytes(files()[0].read_bytes()[:500])
    torch.testing.assert_close(model(x), expected)


def test_nothing_is_kept_past_the_limit_or_outside_training():
    x = torch.randn(9, 3, 40, 56)
    build()[0].eval()(x)
    assert files() == []
    model = build(limit_gb=1e-5)[0]
    torch.testing.assert_close(model(x), model.backbone(x))
    assert 0 < sum(file.stat().st_size for file in files()) <= 1e4
