_base_ = './cfnet_r101-d8_512x512_160k_ade20k.py'
model = dict(pretrained='open-mmlab://resnet50_v1c', backbone=dict(depth=50))
