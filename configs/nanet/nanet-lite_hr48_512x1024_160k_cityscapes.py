_base_ = './nanet_hr48_512x1024_160k_cityscapes.py'
model = dict(decode_head=dict(lite=True))
