# Pyramid pooling's output sizes.
base = 'nanet_hr48_512x1024_160k_cityscapes'
variants = {
    'No pooling': {'model.decode_head.pool_sizes': None},
    **{
        f'Pooling {sizes}': {'model.decode_head.pool_sizes': sizes}
        for sizes in [(1, 2, 3, 6), (1, 3, 6, 8), (1, 4, 8, 12)]
    },
}
paper = dict(zip(variants, [82.52, 82.41, 82.47, 82.49]))
