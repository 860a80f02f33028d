# The short schedule that the CamVid sweeps share: stages 2 to 4, on pictures of their own size.
_train = 'train_dataloader.dataset.pipeline'
common = {
    'model.data_preprocessor.size': (192, 256),
    f'{_train}.2': dict(scale=(480, 360), ratio_range=(0.75, 1.25)),
    f'{_train}.3.crop_size': (192, 256),
    'val_dataloader.dataset.pipeline.1.scale': (480, 360),
    'model.decode_head.in_channels': [128, 256, 512],
    'model.decode_head.in_index': (1, 2, 3),
    'train_cfg': dict(max_iters=500, val_interval=500),
}
seeds = [0, 1, 2]
