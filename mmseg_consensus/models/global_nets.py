"""The five global networks of CFNet's Table 3, each up to CCT's last 1x1 convolution.

The paper gives no widths. The convolutional ones are narrow, since at C / 4 two of them would hold
about 300 M parameters.
"""

import torch
from mmcv.cnn import ConvModule
from mmseg.registry import MODELS
from torch import Tensor, nn

from ..ops.bands import capturing
from .forms import stock
from .recompute import recompute

_CHUNK = 2560  # positions


class BiLSTMs(nn.Module):
    """Eq. 3 to 8: one BiLSTM down the columns, then one along the rows."""

    def __init__(self, in_channels: int, units: int) -> None:
        super().__init__()
        self.vertical = nn.LSTM(in_channels, units, bidirectional=True)
        self.horizontal = nn.LSTM(2 * units, units, bidirectional=True)

    def forward(self, x: Tensor) -> Tensor:
        batch, _, height, width = x.shape
        x = self._scan(self.vertical, x.permute(2, 0, 3, 1).flatten(1, 2))  # (H, B * W, 2 * units)
        x = x.view(height, batch, width, -1).permute(2, 1, 0, 3).flatten(1, 2)
        x = self._scan(self.horizontal, x)  # (W, B * H, 2 * units)
        return x.view(width, batch, height, -1).permute(1, 2, 0, 3).contiguous().permute(0, 3, 1, 2)

    @staticmethod
    def _scan(lstm: nn.LSTM, x: Tensor) -> Tensor:
        def run(sequences: Tensor) -> Tensor:
            # A cell state sums over the whole scan, which is too long for half precision.
            with torch.autocast(x.device.type, enabled=False):
                return lstm(sequences.to(next(lstm.parameters()).dtype))[0]

        if (
            capturing()
            or not stock(lstm, nn.LSTM)
            or x.device.type != 'cpu'
            or not x.requires_grad
            or x[..., 0].numel() <= _CHUNK
        ):
            return run(x)
        # For training, oneDNN keeps over 20 times its output. So it runs again, a part at a time.
        parts = x.split(max(_CHUNK // len(x), 1), dim=1)
        return torch.cat([recompute(lstm, run, part) for part in parts], dim=1)


class LargeKernel(nn.Module):
    """A column kernel then a row kernel, plus the two in the other order. They span the grid."""

    def __init__(self, in_channels: int, width: int, grid: tuple[int, int], norm_cfg: dict) -> None:
        super().__init__()

        def halves(kernel: tuple[int, int]) -> tuple[int, int]:
            return kernel[0] // 2, kernel[1] // 2

        def path(first: tuple[int, int], second: tuple[int, int]) -> nn.Sequential:
            return nn.Sequential(
                ConvModule(in_channels, width, first, 1, halves(first), act_cfg=None),
                ConvModule(width, width, second, 1, halves(second), norm_cfg=norm_cfg),
            )

        column, row = (grid[0] | 1, 1), (1, grid[1] | 1)
        self.column_first, self.row_first = path(column, row), path(row, column)

    def forward(self, x: Tensor) -> Tensor:
        return self.column_first(x) + self.row_first(x)


def build_global_net(
    kind: str | dict, in_channels: int, width: int | None, grid: tuple[int, int], norm_cfg: dict
) -> tuple[nn.Module, int]:
    """The network of that kind, and the width of its output.

    A `dict(type=...)` is built with `in_channels`. The module keeps the map's size, and has an
    `out_channels` attribute if it changes the width.
    """
    if isinstance(kind, dict):
        if width is not None:
            raise ValueError('A global_net of your own sets its width: set hidden_channels=None.')
        net = MODELS.build({**kind, 'in_channels': in_channels})
        return net, getattr(net, 'out_channels', in_channels)
    if kind == 'bilstm':
        units = width or 256
        return BiLSTMs(in_channels, units), 2 * units
    if kind == 'conv1x1':
        return nn.Identity(), in_channels
    width = width or 32

    def conv(inputs: int, kernel: int, dilation: int) -> ConvModule:
        padding = (kernel - 1) * dilation // 2
        return ConvModule(inputs, width, kernel, 1, padding, dilation, norm_cfg=norm_cfg)

    if kind == 'global_conv':
        return nn.Sequential(conv(in_channels, 1, 1), conv(width, 33, 3)), width
    if kind == 'stacked_conv':
        return nn.Sequential(conv(in_channels, 1, 1), conv(width, 24, 2), conv(width, 24, 2)), width
    if kind == 'large_kernel':
        return LargeKernel(in_channels, width, grid, norm_cfg), width
    raise ValueError(
        f'global_net is {kind!r}, not bilstm, conv1x1, global_conv, large_kernel, stacked_conv '
        'or a dict(type=...).'
    )
