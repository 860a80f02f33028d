# Not in the paper: CFNet's recipe.
_base_ = ['../_base_/models/nanet_hr48.py', '../_base_/datasets/camvid.py', '../_base_/runtime.py']
model = dict(data_preprocessor=dict(size=(360, 480)), decode_head=dict(num_classes=11))
total_batch_size = 8
optim_wrapper = dict(optimizer=dict(lr=0.025, weight_decay=0.0001))
train_cfg = dict(max_iters=4590, val_interval=459)
