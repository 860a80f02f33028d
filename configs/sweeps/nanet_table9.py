# FCA with and without CRA, and with and without pooling.
base = 'nanet_hr48_512x1024_160k_cityscapes'
variants = {
    'FCA': {'model.decode_head.cra': False},
    'FCA + CRA': {},
    'FCA, no pooling': {'model.decode_head': dict(cra=False, pool_sizes=None)},
    'FCA + CRA, no pooling': {'model.decode_head.pool_sizes': None},
}
paper = dict(zip(variants, [81.92, 82.47, 82.15, 82.52]))
