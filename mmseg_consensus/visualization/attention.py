"""Pictures of what the papers' modules attend to."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from torch import Tensor, nn

from ..models import CCT, ICT, NAHead
from .drawing import plain


class Panel(NamedTuple):
    title: str
    values: np.ndarray
    on_picture: bool = True  # a map over the picture, or a matrix of its own
    signed: bool = False


def _cell(x: Tensor, where: tuple[float, float]) -> tuple[int, int]:
    return int(where[1] * x.shape[2]), int(where[0] * x.shape[3])


def watched(model: nn.Module) -> dict[nn.Module, str]:
    """The layers whose inputs `module_panels` draws, with the name of what each holds."""
    layers: dict[nn.Module, str] = {}
    for module in model.modules():
        if isinstance(module, CCT | ICT):
            layers[module] = 'x'
        elif isinstance(module, NAHead):
            layers.update({module.taps[name]: name for name in ('f_sa', 'f_ca')})
    return layers


def module_panels(
    module: nn.Module, name: str, x: Tensor, where: tuple[float, float], classes: dict[int, str]
) -> Iterator[Panel]:
    if isinstance(module, CCT):
        weights = module.weights_at(x, *_cell(x, where))[0]
        yield Panel("CCT: the point's weight on each position", weights.cpu().numpy(), signed=True)
    elif isinstance(module, ICT):
        row, column = _cell(x, where)
        theta = module.local_net(module.reduce(x))[0, :, row, column].view(module.window, -1)
        title = f"ICT: the point's window, on a {x.shape[2]}x{x.shape[3]} map"
        yield Panel(title, theta.cpu().numpy(), on_picture=False, signed=True)
    elif name == 'f_sa':
        for label, title in classes.items():
            yield Panel(f'FCA: {title}', x[0, label].cpu().numpy())
    else:
        yield Panel('CRA: channel relations', x[0].cpu().numpy(), on_picture=False)


def attention_figure(
    pictures: dict[str, np.ndarray],
    panels: list[Panel],
    strip: np.ndarray,
    where: tuple[float, float],
) -> Figure:
    rgb = next(iter(pictures.values()))
    rows = math.ceil((len(pictures) + len(panels)) / 4)
    aspect = min(max(rgb.shape[0] / rgb.shape[1], 0.4), 1.5)
    heights = [3.2 * aspect + 0.4] * rows + [16 * strip.shape[0] / strip.shape[1]]
    figure = Figure((16, sum(heights) + 0.2), layout='constrained')
    grid = figure.add_gridspec(rows + 1, 4, height_ratios=heights)
    extent = (0, rgb.shape[1], rgb.shape[0], 0)
    for i, panel in enumerate([*(Panel(*item) for item in pictures.items()), *panels]):
        axes = figure.add_subplot(grid[i // 4, i % 4])
        axes.set_title(plain(panel.title), fontsize=10)
        if i < len(pictures):
            axes.imshow(panel.values, extent=extent)
        else:
            top = float(np.abs(panel.values).max())
            image = axes.imshow(
                panel.values,
                'RdBu_r' if panel.signed else 'magma',
                vmin=-top if panel.signed else 0,
                vmax=top,
                extent=extent if panel.on_picture else None,
            )
            figure.colorbar(image, shrink=0.8)
            if panel.on_picture:
                axes.imshow(rgb.mean(2), 'gray', alpha=0.25, extent=extent)
        if panel.on_picture:
            axes.plot(where[0] * extent[1], where[1] * extent[2], '+', color='lime', ms=14, mew=2)
            axes.set_axis_off()
    axes = figure.add_subplot(grid[-1, :])
    axes.imshow(strip)
    axes.set_axis_off()
    return figure
