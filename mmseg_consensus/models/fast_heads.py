"""The fast forms of `NAHead` and `CFHead`, and what they assume. The heads define the result.

Neither builds the concatenation of the backbone's maps, and in inference both work through the map
in bands of rows. Shapes are as in `na_head.py`.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmcv.cnn import ConvModule
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from ..ops.attention import spatial_weights
from ..ops.bands import WHOLE, map_bands, row_bands, take_rows
from ..ops.concat_conv import ConcatConv
from ..ops.tensors import per_picture_conv
from ..ops.tuning import tuning
from .forms import changed_layer, changed_method, ordinary_block, ordinary_conv, overrides, stock
from .recompute import recompute

# The plain methods that these forms were worked out from. If you change one and bring its fast
# form into line, put its new `forms.fingerprint` here.
_NA_METHODS = dict(
    concat='0b9877df',
    plain_outputs='d921b5ef',
    cce='f71b08c0',
    fca='4d59eacd',
    cra='4ed55a2a',
    classify='d2393018',
)
_CF_METHODS = dict(concat='0b9877df', plain_outputs='54619246')


def na_outputs(head: Any, maps: list[Tensor]) -> tuple[Tensor, ...]:
    """`NAHead.plain_outputs`."""
    bands = _bands(head, maps[0])
    f_cate = _category(head, maps, bands)
    conv = _concat_conv(head, head.pixel.conv, maps)
    f_pix = map_bands(lambda rows: _finish(head.pixel, conv(rows)), bands)
    if not head.with_context:
        return map_bands(lambda rows: head.classify(None, take_rows(f_pix, rows)), bands), f_cate

    f_cnt = head.class_context(f_pix, f_cate)
    keys = head.pc1(f_cnt)[..., 0].transpose(1, 2)  # (B, N, K)
    keys = keys * int(keys.shape[2]) ** -0.5
    f_sa = map_bands(lambda rows: per_picture_conv(head.pc0(take_rows(f_pix, rows)), keys), bands)
    f_sa = head.taps['f_sa'](spatial_weights(f_sa, head.softmax_axis))

    # Eq. 7, Eq. 10 and the next convolution are all linear. Applied to the N class vectors before
    # these are spread over the pixels, they cost next to nothing.
    values = head.pc2(f_cnt)
    values = (head.cra(values, f_cnt) if head.with_cra else values)[..., 0]  # (B, K, N)
    # Eq. 11's concatenation is split over the convolution that reads it.
    reader = head.conv_seg if head.lite else head.fuse.conv
    width = int(f_pix.shape[1])
    to_context, to_pixels = (
        part.contiguous()
        for part in reader.weight.split([int(reader.weight.shape[1]) - width, width], 1)
    )
    if head.lite:
        logits = F.conv2d(f_pix, to_pixels, reader.bias)
        return logits + per_picture_conv(f_sa, to_context.flatten(1) @ values), f_cate
    values = head.restore.conv.weight.flatten(1) @ values  # (B, C, N)

    def classify(rows: slice) -> Tensor:
        context = per_picture_conv(take_rows(f_sa, rows), values, head.restore.conv.bias)
        fused = F.conv2d(_finish(head.restore, context), to_context, reader.bias)
        del context  # before the next map of its size is made
        fused += F.conv2d(take_rows(f_pix, rows), to_pixels)
        return _classify(head, _finish(head.fuse, fused))

    return map_bands(classify, bands), f_cate


def _category(head: Any, maps: Sequence[Tensor], bands: list[slice]) -> Tensor:
    """f_cate."""
    if head.lite:
        return map_bands(_concat_conv(head, head.conv_cate, maps), bands)
    conv = _concat_conv(head, head.category.conv, maps)

    def classify(x: Tensor) -> Tensor:
        return head.conv_cate(_finish(head.category, x))

    def band(rows: slice) -> Tensor:
        # The widest activation of the head is cheaper to normalise twice than to keep.
        if tuning(maps[0].device).keep_category:
            return recompute(head.category, classify, conv(rows))
        # The argument tells the second pass which device's autocast to restore.
        return recompute(head.category, lambda _: classify(conv(rows)), maps[0])

    return map_bands(band, bands)


def na_obstacle(head: Any) -> str | None:
    return changed_method(head, _NA_METHODS) or changed_layer(_na_layers(head))


def _na_layers(head: Any) -> Iterator[tuple[str, bool]]:
    """The layers that `na_outputs` takes apart or runs in bands. It calls the rest whole."""
    yield 'pixel', ordinary_block(head.pixel, pointwise=False)
    yield 'conv_cate', ordinary_conv(head.conv_cate)
    if head.lite:
        yield 'dropout', head.dropout is None
    else:
        yield 'category', ordinary_block(head.category, pointwise=False)
        yield 'fuse', ordinary_block(head.fuse)
    if head.with_context:
        yield 'pc0', stock(head.pc0, nn.Sequential) and all(map(ordinary_block, head.pc0))
        yield 'restore', head.lite or ordinary_block(head.restore)
    yield from _classifier(head)


def cf_outputs(head: Any, maps: list[Tensor]) -> tuple[Tensor, ...]:
    """`CFHead.plain_outputs`."""
    maps = head.apply_units(maps)
    conv = _concat_conv(head, head.bottleneck.conv, maps)
    bands = _bands(head, maps[0])
    return (map_bands(lambda rows: _classify(head, _finish(head.bottleneck, conv(rows))), bands),)


def cf_obstacle(head: Any) -> str | None:
    layers = [('bottleneck', ordinary_block(head.bottleneck, pointwise=False)), *_classifier(head)]
    return changed_method(head, _CF_METHODS) or changed_layer(layers)


def _classifier(head: Any) -> Iterator[tuple[str, bool]]:
    yield 'cls_seg', not overrides(head, BaseDecodeHead, 'cls_seg')
    yield 'dropout', head.dropout is None or stock(head.dropout, nn.Dropout2d)
    yield 'conv_seg', ordinary_conv(head.conv_seg)


def _concat_conv(head: Any, conv: nn.Conv2d, maps: Sequence[Tensor]) -> Callable[[slice], Tensor]:
    return ConcatConv(maps, conv.weight, conv.bias, align_corners=head.align_corners).output


def _finish(block: ConvModule, x: Tensor) -> Tensor:
    """The norm and activation of a block whose convolution was computed in a faster way."""
    if block.with_norm:
        x = block.norm(x)
    return block.activate(x) if block.with_activation else x


def _classify(head: Any, x: Tensor) -> Tensor:
    """Dropout and the classifier. Channels are dropped from the weights, to spare a copy."""
    if head.dropout is None or not head.dropout.training:
        return head.conv_seg(x)
    kept = head.dropout(head.conv_seg.weight.new_ones(len(x), x.shape[1], 1, 1))
    weight = head.conv_seg.weight.flatten(1) * kept.view(len(x), 1, -1)  # (B, classes, C)
    return per_picture_conv(x, weight, head.conv_seg.bias)


def _bands(head: nn.Module, like: Tensor) -> list[slice]:
    """Bands of rows, or the whole map where a norm, dropout or autograd has to see all of it."""
    whole = torch.is_grad_enabled() or any(
        layer.training
        or isinstance(layer, nn.GroupNorm)
        or (isinstance(layer, _BatchNorm) and layer.running_mean is None)
        for layer in head.modules()
    )
    return [WHOLE] if whole else row_bands(like)
