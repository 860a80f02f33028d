"""The papers' equations, with our scales and gain, written apart from the package's plain forms.

Each function borrows a module's layers, and shares no other code with it.
"""

import torch
import torch.nn.functional as F


def concat(maps, align_corners):
    size = maps[0].shape[2:]
    return torch.cat(
        [F.interpolate(x, size, mode='bilinear', align_corners=align_corners) for x in maps], 1
    )


def ppm(x, sizes):
    if not sizes:
        return x.flatten(2)
    return torch.cat([F.adaptive_avg_pool2d(x, size).flatten(2) for size in sizes], dim=2)


def classify(head, x):
    return head.conv_seg(x if head.dropout is None else head.dropout(x))


def block(layer, x, *, norm=True, **geometry):
    """A convolution of the given geometry with a layer's weights, then its norm and a ReLU."""
    x = F.conv2d(x, layer.conv.weight, layer.conv.bias, **geometry)
    return layer.norm(x).relu() if norm else x


def kernel(layer):
    return tuple(layer.conv.weight.shape[2:])


def pyconv(layers, x):
    """Table 8: four kernel sizes on the first half of the channels."""
    first, rest = x.chunk(2, dim=1)
    assert [kernel(layer) for layer in layers] == [(3, 3), (5, 5), (7, 7), (9, 9)]
    groups = zip(layers, (1, 4, 8, 16), strict=True)
    return torch.cat([*(block(c, first, padding='same', groups=g) for c, g in groups), rest], 1)


def na_head(head, maps):
    """The prediction and f_cate."""
    x = concat(maps, head.align_corners)
    batch, _, height, width = x.shape
    f_pix = head.pixel(x)  # Eq. 1
    f_cate = head.conv_cate(x if head.lite else head.category(x))
    if not head.with_context:
        return classify(head, f_pix if head.lite else head.fuse(f_pix)), f_cate
    pix_ms = ppm(
        f_pix if head.pyconv is None else pyconv(head.pyconv, f_pix), head.pool_sizes
    )  # Eq. 2
    f_cnt = ppm(f_cate, head.pool_sizes).softmax(-1) @ pix_ms.transpose(1, 2)  # Eq. 3
    f_cnt = f_cnt.transpose(1, 2)[..., None]
    f0, f1, f2 = head.pc0(f_pix).flatten(2), head.pc1(f_cnt)[..., 0], head.pc2(f_cnt)[..., 0]
    f_sa = f0.transpose(1, 2) @ f1 / f0.shape[1] ** 0.5  # Eq. 5
    pixels, classes = f_sa.shape[1:]
    f_sa = f_sa.softmax(2 if head.softmax_axis == 'classes' else 1)  # Eq. 6
    if head.softmax_axis == 'pixels':
        f_sa = f_sa * pixels / classes
    out = f_sa @ f2.transpose(1, 2)  # Eq. 7
    if head.with_cra:
        f3, f4 = head.pc3(f_cnt)[..., 0], head.pc4(f_cnt)[..., 0]
        f_ca = (f3 @ f4.transpose(1, 2) / classes**0.5).softmax(2)  # Eq. 8 and 9
        out = out @ (f_ca + torch.eye(f_ca.shape[1]) if head.residual_cra else f_ca)  # Eq. 10
    out = out.transpose(1, 2).reshape(batch, -1, height, width)
    if head.lite:
        return head.conv_seg(torch.cat([out, f_pix], 1)), f_cate
    return classify(head, head.fuse(torch.cat([head.restore(out), f_pix], 1))), f_cate  # Eq. 11


def instance_transform(p, theta):
    batch, channels, height, width = p.shape
    window = round(theta.shape[1] ** 0.5)
    unfolded = F.unfold(p, window, padding=window // 2).view(batch, channels, window**2, -1)
    q = (unfolded * theta.flatten(2)[:, None]).sum(2) / window**2  # Eq. 1 and 2
    return q.view(batch, channels, height, width)


def category_transform(e, h2, table, bias, *, gain):
    height, width = e.shape[2:]
    table, bias = (F.interpolate(t, (height, width), mode='bilinear') for t in (table, bias))
    weight = table.flatten(2)[0].T[:, :, None, None]  # one output for each position
    phi = F.conv2d(h2, weight, bias.flatten()).flatten(2)  # (B, N, N)
    return (e.flatten(2) @ phi).view(e.shape) * gain / (height * width)  # Eq. 9 and 10


def lstm_scan(lstm, slices):
    """Eq. 3 to 8 over a list of (B, length, C) slices."""
    directions = []
    for suffix, step in (('', 1), ('_reverse', -1)):
        w_x, w_h, b_x, b_h = (
            getattr(lstm, f'{name}_l0{suffix}')
            for name in ('weight_ih', 'weight_hh', 'bias_ih', 'bias_hh')
        )
        h = c = slices[0].new_zeros(*slices[0].shape[:2], lstm.hidden_size)
        states = []
        for x in slices[::step]:
            i, f, u, o = (x @ w_x.T + b_x + h @ w_h.T + b_h).chunk(4, dim=-1)
            c = f.sigmoid() * c + i.sigmoid() * u.tanh()
            h = o.sigmoid() * c.tanh()
            states.append(h)
        directions.append(states[::step])
    return [torch.cat(pair, dim=-1) for pair in zip(*directions)]


def bilstms(net, e):
    h1 = torch.stack(lstm_scan(net.vertical, e.permute(0, 2, 3, 1).unbind(1)), dim=1)
    return torch.stack(lstm_scan(net.horizontal, h1.unbind(2)), dim=2).permute(0, 3, 1, 2)


def global_net(kind, net, e, grid):
    """Table 3's networks, with the kernels and dilations of section 4.3.3."""
    if kind == 'bilstm':
        return bilstms(net, e)
    if kind == 'conv1x1':
        return e
    if kind == 'large_kernel':
        column, row = (grid[0] // 2 * 2 + 1, 1), (1, grid[1] // 2 * 2 + 1)
        paths = net.column_first, net.row_first
        assert [list(map(kernel, path)) for path in paths] == [[column, row], [row, column]]
        return sum(
            block(b, block(a, e, norm=False, padding='same'), padding='same') for a, b in paths
        )
    side, dilation, count = dict(global_conv=(33, 3, 1), stacked_conv=(24, 2, 2))[kind]
    assert list(map(kernel, net)) == [(1, 1)] + [(side, side)] * count
    e = block(net[0], e)
    for layer in net[1:]:
        e = block(layer, e, padding='same', dilation=dilation)
    return e


def ict(unit, x):
    p = unit.reduce(x)
    return x + unit.expand(instance_transform(p, unit.local_net(p)))


def cct(unit, x, kind='bilstm'):
    e, grid = unit.reduce(x), unit.table.shape[2:]
    h2 = global_net(kind, unit.global_net, e, grid)
    f = category_transform(e, h2, unit.table, unit.table_bias, gain=10 * grid.numel() ** 0.5)
    return x + unit.expand(f)


def cf_head(head, maps, global_kind='bilstm'):
    *finer, last = maps
    for name, unit in head.units.items():
        last = ict(unit, last) if name == 'ict' else cct(unit, last, global_kind)
    return (classify(head, head.bottleneck(concat([*finer, last], head.align_corners))),)
