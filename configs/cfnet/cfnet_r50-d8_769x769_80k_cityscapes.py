_base_ = './cfnet_r101-d8_769x769_80k_cityscapes.py'
model = dict(pretrained='open-mmlab://resnet50_v1c', backbone=dict(depth=50))
