_base_ = ['./nanet_hr48_512x1024_160k_cityscapes.py', '../_base_/models/hrnet_w18.py']
model = _base_.pop('hrnet_w18')
