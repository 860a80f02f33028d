"""What a folder recipe prints: each choice, and the reason for it."""

from mmengine import Config

from ..datasets.configs import nodes
from .networks import backbone_name


def _choices(cfg: Config) -> dict[str, str]:
    """What a config does, read back from it, since options may have changed the plan's."""

    def step(loader: str, kind: str) -> dict:
        return next((node for node in nodes(cfg[loader].dataset) if node.get('type') == kind), {})

    window, head = step('train_dataloader', 'RandomWindow'), cfg.model.decode_head
    height, width = window.get('crop_size', cfg.model.data_preprocessor.size)
    batch = cfg.train_dataloader.get('batch_size') or cfg.total_batch_size
    frozen = cfg.model.backbone.get('frozen_stages', 0)
    loss = 'loss_decode' if 'loss_decode' in head else 'cross-entropy'
    precision = 'mixed precision' if cfg.amp else 'float32'
    changes = dict(
        scale=window,
        turns=window.get('turn'),
        flips=step('train_dataloader', 'RandomFlip').get('prob'),
        colour=step('train_dataloader', 'PhotoMetricDistortion'),
    )
    return dict(
        Backbone=backbone_name(cfg.model) + (f', frozen to stage {frozen}' if frozen > 0 else ''),
        Scale=f'{step("val_dataloader", "Resize").get("scale_factor", 1):.0%}',
        Crops=f'{batch} of {height}x{width} a step',
        Sampling=f'{window.get("focus", 0):.0%} of crops lie on a class, the rare ones more often',
        Loss=f'{loss} and Dice' if head.get('dice_weight') else loss,
        Augment=', '.join(name for name, used in changes.items() if used) or 'none',
        Length=f'{cfg.train_cfg.get("max_iters")} steps in {precision}',
    )


def describe(planned: Config, cfg: Config, reasons: dict[str, str]) -> list[str]:
    """Two lines a choice. `planned` is the config before the user's options."""
    before, lines = _choices(planned), []
    for topic, choice in _choices(cfg).items():
        reason = reasons[topic] if choice == before[topic] else 'you set it'
        lines += [f'{topic + ":":<10}{choice}', f'{"":<10}({reason})']
    return lines
