# CCT's global network.
base = 'cfnet_r101-d8_769x769_80k_cityscapes'
common = {'model.backbone.stage_plugins.ict': None}
variants = {
    'FCN': {'model.decode_head.cct': None},
    **{
        f'CCT {net}': {'model.decode_head.cct': dict(global_net=net, hidden_channels=None)}
        for net in ('conv1x1', 'global_conv', 'large_kernel', 'stacked_conv')
    },
    'CCT bilstm': {},
}
paper = dict(zip(variants, [74.9, 75.7, 76.9, 75.3, 76.7, 77.5]))
