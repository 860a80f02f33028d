"""What the fast forms choose by device. No choice changes a result by more than rounding.

A CPU is short of arithmetic and cache. A GPU is short of memory and its bandwidth, and pays for
each launch. The GPU's values come from counts, and not from timings: see docs/gpu.md.
"""

from typing import NamedTuple

import torch


class Tuning(NamedTuple):
    move_cost: int  # the multiply-adds that projecting must save for each value that it moves
    band_pixels: int  # in one band of a head's map, in inference
    tile_values: int  # in one tile of full-size logits
    tile_side: int
    stock_kernels: bool  # torch's resize and softmax, in place of our several smaller steps
    keep_category: bool  # keep the convolution behind f_cate for the backward pass
    merge_biases: bool  # add a bias in a smaller product, where it would take a pass of its own


CPU = Tuning(
    move_cost=120,
    band_pixels=2**12,
    tile_values=5 * 2**18,
    tile_side=128,
    stock_kernels=False,
    keep_category=True,
    merge_biases=False,
)
GPU = Tuning(
    move_cost=1000,
    band_pixels=2**19,
    tile_values=2**26,
    tile_side=1024,
    stock_kernels=True,
    keep_category=False,
    merge_biases=True,
)


def tuning(device: torch.device) -> Tuning:
    """Every device but the CPU counts as a GPU, and so does the meta device."""
    if device.type == 'cpu':
        return CPU
    if torch.are_deterministic_algorithms_enabled():  # the gradient of torch's resize is not
        return GPU._replace(stock_kernels=False)
    return GPU
