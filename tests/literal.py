"""The papers' equations, written as they are printed. The tests' oracle, and the benchmark's peer.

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


def na_head(head, maps):
    """The prediction and f_cate."""
    x = concat(maps, head.align_corners)
    batch, _, height, width = x.shape
    f_pix = head.pixel(x)  # Eq. 1
    f_cate = head.conv_cate(x if head.lite else head.category(x))
    pix_ms = ppm(f_pix if head.pyconv is None else head.pyconv(f_pix), head.pool_sizes)  # Eq. 2
    f_cnt = ppm(f_cate, head.pool_sizes).softmax(-1) @ pix_ms.transpose(1, 2)  # Eq. 3
    f_cnt = f_cnt.transpose(1, 2)[..., None]
    f0, f1, f2 = head.pc0(f_pix).flatten(2), head.pc1(f_cnt)[..., 0], head.pc2(f_cnt)[..., 0]
    f_sa = f0.transpose(1, 2) @ f1 / f0.shape[1] ** 0.5  # Eq. 5
    pixels, classes = f_sa.shape[1:]
    f_sa = f_sa.softmax(2 if head.softmax_axis == 'classes' else 1)  # Eq. 6
    if head.softmax_axis == 'pixels':
        f_sa = f_sa * pixels / classes
    out = f_sa @ f2.transpose(1, 2)  # Eq. 7
    if head.pc3 is not None:
        f3, f4 = head.pc3(f_cnt)[..., 0], head.pc4(f_cnt)[..., 0]
        out = out @ (f3 @ f4.transpose(1, 2) / classes**0.5).softmax(2)  # Eq. 8 to 10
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


def ict(unit, x):
    p = unit.reduce(x)
    return x + unit.expand(instance_transform(p, unit.local_net(p)))


def cct(unit, x):
    e = unit.reduce(x)
    f = category_transform(e, unit.global_net(e), unit.table, unit.table_bias, gain=unit.gain)
    return x + unit.expand(f)


def cf_head(head, maps):
    *finer, last = maps
    for name, unit in head.units.items():
        last = dict(ict=ict, cct=cct)[name](unit, last)
    return (classify(head, head.bottleneck(concat([*finer, last], head.align_corners))),)
