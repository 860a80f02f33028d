"""NANet's head: "Nested attention network", doi 10.1007/s40747-024-01520-1.

This file is the definition: change any line of it. `fast_heads.py` gives the same result sooner,
and steps aside once it would not. The paper leaves the layer list and the scale of Eq. 6 open;
docs/nanet.md gives our readings.

Shapes: B batch, C `channels`, K `attention_channels`, N classes, (H, W) the first map's size,
L = H * W pixels, S pooled samples.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from mmseg.registry import MODELS
from mmseg.utils import SampleList
from torch import Tensor, nn

from ..ops.attention import pyramid_pool
from ..ops.tensors import widen
from .fast_heads import na_obstacle, na_outputs
from .forms import overrides
from .head import ConsensusHead

SOFTMAX_AXES = ('pixels', 'pixels-unscaled', 'classes')


class PyConv(nn.ModuleList):
    """Table 8's stand-in for pyramid pooling: four kernel sizes side by side.

    It convolves the first `channels` channels and passes the rest on, which gives the cost that
    the paper reports.
    """

    def __init__(self, channels: int, block: Callable[..., nn.Module]) -> None:
        shapes = ((3, 1), (5, 4), (7, 8), (9, 16))
        super().__init__(
            block(channels, channels // 4, kernel, groups) for kernel, groups in shapes
        )
        self.channels = channels

    def forward(self, x: Tensor) -> Tensor:
        convolved = [branch(x[:, : self.channels]) for branch in self]
        return torch.cat([*convolved, x[:, self.channels :]], dim=1)


@MODELS.register_module()
class NAHead(ConsensusHead):
    """Category context ensemble (CCE), then nested attention (FCA and CRA).

    Args:
        in_channels: One width, or a list with one for each map.
        channels: The width of f_pix.
        lite: Only 1x1 layers, as in the paper's prose. The default layers have its reported size.
        attention_channels: The width of f_0 to f_4. Half of `channels`, or all of it if `lite`.
        category_channels: The hidden width of the f_cate branch. The input's width by default.
        pool_sizes: Eq. 2's output sizes. `None` or `()` uses every pixel.
        pyconv: Replace the pooling by a pyramid convolution (Table 8).
        context: `False` leaves out Eq. 2 to 10, and classifies f_pix alone: the head's baseline.
        cra: `True` is Eq. 10, which replaces FCA's output; 'residual' adds to that output;
            `False` leaves CRA out (Table 9).
        softmax_axis: Eq. 6. 'pixels' is the paper's axis times L / N, which keeps the output's
            scale at any picture size; 'pixels-unscaled' is as printed; 'classes' is as in OCR.
        category_loss_weight: Eq. 12's mu.
        **kwargs: `ConsensusHead`'s arguments. `dropout_ratio` defaults to 0 if `lite`.
    """

    def __init__(
        self,
        in_channels: int | Sequence[int],
        channels: int = 512,
        *,
        lite: bool = False,
        attention_channels: int | None = None,
        category_channels: int | None = None,
        pool_sizes: Sequence[int] | None = (1, 3, 6, 8),
        pyconv: bool = False,
        context: bool = True,
        cra: bool | str = True,
        softmax_axis: str = 'pixels',
        category_loss_weight: float = 0.4,
        **kwargs: Any,
    ) -> None:
        kwargs.setdefault('dropout_ratio', 0.0 if lite else 0.1)
        classifiers = [dict(name='conv_seg'), dict(name='conv_cate')]
        kwargs.setdefault('init_cfg', dict(type='Normal', std=0.01, override=classifiers))
        super().__init__(in_channels, channels, **kwargs)
        if softmax_axis not in SOFTMAX_AXES:
            raise ValueError(f'softmax_axis is {softmax_axis!r}, not one of {SOFTMAX_AXES}.')
        if cra and cra not in (True, 'residual'):
            raise ValueError(f"cra is {cra!r}, not True, False or 'residual'.")
        if lite and (self.dropout is not None or category_channels):
            raise ValueError('lite=True has no dropout and no hidden layer for category_channels.')
        if pyconv and channels % 128:
            raise ValueError(f'pyconv=True needs a multiple of 128 channels, not {channels}.')
        if pool_sizes and min(pool_sizes) < 1:
            raise ValueError(f'pool_sizes must be positive, not {pool_sizes}.')
        self.lite = lite
        self.with_context = context
        self.with_cra = bool(context and cra)
        self.residual_cra = self.with_cra and cra == 'residual'
        self.pool_sizes = () if pyconv else tuple(pool_sizes or ())
        self.softmax_axis = softmax_axis
        self.category_loss_weight = category_loss_weight
        width = attention_channels or (channels if lite else channels // 2)
        self.attention_channels = width
        hidden = category_channels or self.in_channels

        def project(depth: int) -> nn.Sequential:
            widths = [channels] if lite else [channels, width][:depth]
            return nn.Sequential(*(self.block(inputs, width) for inputs in widths))

        # A stored optimiser state follows the order in which these are made.
        self.pixel = self.block(self.in_channels, channels, 1 if lite else 3)
        self.conv_cate = nn.Conv2d(hidden, self.out_channels, 1)
        if self.with_context:
            self.pc0, self.pc1, self.pc2 = project(2), project(2), project(1)
        if self.with_cra:
            self.pc3, self.pc4 = project(2), project(1)
        self.pyconv = PyConv(channels // 2, self.block) if pyconv and context else None
        if lite:
            self.conv_seg = nn.Conv2d(channels + (width if context else 0), self.out_channels, 1)
        else:
            self.category = self.block(self.in_channels, hidden)
            if self.with_context:
                self.restore = self.block(width, channels)
            self.fuse = self.block(2 * channels if context else channels, channels)
        # These pass their input on. Hook one to read or replace that tensor, in either form.
        self.taps = nn.ModuleDict({name: nn.Identity() for name in ('f_cnt', 'f_sa', 'f_ca')})

    def plain_outputs(self, maps: list[Tensor]) -> tuple[Tensor, ...]:
        """The prediction and f_cate, both (B, N, H, W)."""
        f_pix, f_cate, f_cnt = self.cce(self.concat(maps))
        if f_cnt is None:
            return self.classify(None, f_pix), f_cate
        o_fca = self.fca(f_pix, f_cnt)
        o_cra = self.cra(o_fca, f_cnt) if self.with_cra else o_fca
        return self.classify(o_cra, f_pix), f_cate

    def cce(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """Category context ensemble: pixel features, coarse logits, and a vector for each class."""
        f_pix = self.pixel(x)  # Eq. 1: (B, C, H, W)
        f_cate = self.conv_cate(x if self.lite else self.category(x))  # Eq. 1: (B, N, H, W)
        return f_pix, f_cate, self.class_context(f_pix, f_cate) if self.with_context else None

    def class_context(self, f_pix: Tensor, f_cate: Tensor) -> Tensor:
        """f_cnt, (B, C, N, 1): each class's weighted mean of the pooled pixel features."""
        if self.out_channels == 1:  # one sigmoid channel stands for two classes
            f_cate = torch.cat([-f_cate, f_cate], dim=1)
        if self.pyconv is not None:
            f_pix = self.pyconv(f_pix)
        pix_ms = pyramid_pool(f_pix, self.pool_sizes)  # Eq. 2: (B, S, C)
        cate_ms = pyramid_pool(f_cate, self.pool_sizes)  # Eq. 2: (B, S, N)
        f_cnt = pix_ms.transpose(1, 2) @ widen(cate_ms).softmax(dim=1)  # Eq. 3: (B, C, N)
        return self.taps['f_cnt'](f_cnt[..., None])

    def fca(self, f_pix: Tensor, f_cnt: Tensor) -> Tensor:
        """Feature categorization attention: each pixel as a mix of class vectors, (B, K, H, W)."""
        f_0 = self.pc0(f_pix)  # Eq. 4: (B, K, H, W)
        f_1 = self.pc1(f_cnt)[..., 0]  # Eq. 4: (B, K, N)
        f_2 = self.pc2(f_cnt)[..., 0]  # Eq. 4: (B, K, N)
        batch, channels, height, width = f_0.shape
        f_sa = widen(f_1.transpose(1, 2) @ f_0.flatten(2)) / channels**0.5  # Eq. 5: (B, N, L)
        f_sa = f_sa.softmax(dim=1 if self.softmax_axis == 'classes' else 2)  # Eq. 6
        if self.softmax_axis == 'pixels':
            f_sa = f_sa * (height * width) / f_sa.shape[1]
        f_sa = self.taps['f_sa'](f_sa.view(batch, -1, height, width))  # (B, N, H, W)
        return (f_2 @ f_sa.flatten(2)).view(batch, -1, height, width)  # Eq. 7

    def cra(self, o_fca: Tensor, f_cnt: Tensor) -> Tensor:
        """Channel relation attention: FCA's output with its channels mixed, (B, K, H, W)."""
        f_3 = self.pc3(f_cnt)[..., 0]  # (B, K, N)
        f_4 = self.pc4(f_cnt)[..., 0]  # (B, K, N)
        f_ca = widen(f_3 @ f_4.transpose(1, 2)) / int(f_3.shape[2]) ** 0.5  # Eq. 8: (B, K, K)
        f_ca = self.taps['f_ca'](f_ca.softmax(dim=2))  # Eq. 9
        o_cra = (f_ca.transpose(1, 2) @ o_fca.flatten(2)).view_as(o_fca)  # Eq. 10
        return o_fca + o_cra if self.residual_cra else o_cra

    def classify(self, o_cra: Tensor | None, f_pix: Tensor) -> Tensor:
        """The logits, from the attention's output beside the pixel features."""
        y = f_pix
        if o_cra is not None:
            y = torch.cat([o_cra if self.lite else self.restore(o_cra), f_pix], dim=1)  # Eq. 11
        return self.cls_seg(y if self.lite else self.fuse(y))

    def loss(
        self, inputs: Sequence[Tensor], batch_data_samples: SampleList, train_cfg: dict | None
    ) -> dict[str, Tensor]:
        """Eq. 12: the same losses on the prediction and, weighted, on f_cate."""
        logits, f_cate = self.for_training(self.outputs, inputs)
        if overrides(self, NAHead, 'forward'):  # what predicts is what trains
            logits = self.for_training(self.forward, inputs)
        losses = self.prediction_losses(logits, batch_data_samples)
        for name, value in self.loss_by_feat(f_cate, batch_data_samples).items():
            losses[f'cate.{name}'] = (
                value if name == 'acc_seg' else self.category_loss_weight * value
            )
        return losses

    fast_outputs = na_outputs
    obstacle = na_obstacle
