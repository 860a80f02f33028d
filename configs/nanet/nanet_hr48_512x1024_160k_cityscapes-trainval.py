# Trains on train and val. Testing writes the test split's label maps for the Cityscapes server.
_base_ = './nanet_hr48_512x1024_160k_cityscapes.py'
train_dataloader = dict(
    dataset=dict(
        _delete_=True,
        type='ConcatDataset',
        datasets=[
            _base_.train_dataloader.dataset,
            dict(
                _base_.train_dataloader.dataset,
                data_prefix=_base_.val_dataloader.dataset.data_prefix,
            ),
        ],
    )
)
default_hooks = dict(checkpoint=dict(save_best=None))  # val is no longer held out
test_dataloader = dict(
    dataset=dict(data_prefix=dict(img_path='leftImg8bit/test', seg_map_path='gtFine/test'))
)
test_evaluator = dict(
    _delete_=True,
    type='CityscapesMetric',
    format_only=True,
    keep_results=True,
    output_dir='work_dirs/nanet_cityscapes_submission',
)
