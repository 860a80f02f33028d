"""Lets torch's own `SyncBatchNorm` run on a CPU, with reference kernels for its five operators.

Torch has them only for GPUs. These take (B, C, H, W) maps.
"""

import torch
from torch.nn.parallel import DistributedDataParallel

_PIXELS = (0, 2, 3)


def _columns(*vectors):
    return (vector[:, None, None] for vector in vectors)


def batch_norm_stats(x, eps):
    variance, mean = torch.var_mean(x, _PIXELS, correction=0)
    return mean, (variance + eps).rsqrt()


def batch_norm_gather_stats_with_counts(
    x, means, invstds, running_mean, running_var, momentum, eps, counts
):
    total = counts.sum()
    mean = counts @ means / total
    variance = counts @ (invstds**-2 - eps + (means - mean) ** 2) / total
    # Through `data`, since the real operator does not count as a change to these.
    running_mean.data.lerp_(mean, momentum)
    running_var.data.lerp_(variance * total / (total - 1), momentum)
    return mean, (variance + eps).rsqrt()


def batch_norm_elemt(x, weight, bias, mean, invstd, eps):
    weight, bias, mean, invstd = _columns(weight, bias, mean, invstd)
    return (x - mean) * invstd * weight + bias


def batch_norm_backward_reduce(grad, x, mean, invstd, weight, *wanted):
    sum_dy, sum_dy_xmu = grad.sum(_PIXELS), (grad * (x - mean[:, None, None])).sum(_PIXELS)
    return sum_dy, sum_dy_xmu, sum_dy_xmu * invstd, sum_dy.clone()


def batch_norm_backward_elemt(grad, x, mean, invstd, weight, sum_dy, sum_dy_xmu, counts):
    mean, invstd, weight, dy, dy_xmu = _columns(
        mean, invstd, weight, sum_dy / counts.sum(), sum_dy_xmu / counts.sum()
    )
    return (grad - dy - (x - mean) * invstd**2 * dy_xmu) * invstd * weight


def allow_on_cpu():
    """Changes torch for good, so call it in a process of its own, and keep what it returns."""
    library = torch.library.Library('aten', 'IMPL')
    for name, kernel in globals().items():
        if name.startswith('batch_norm_'):
            library.impl(name, kernel, 'CPU')
    # SyncBN's `forward` lists the devices that it allows, and DDP has a check of its own.
    forward = torch.nn.SyncBatchNorm.forward
    constants = tuple('cpu' if c == 'cuda' else c for c in forward.__code__.co_consts)
    forward.__code__ = forward.__code__.replace(co_consts=constants)
    DistributedDataParallel._passing_sync_batchnorm_handle = lambda *_: None
    return library
