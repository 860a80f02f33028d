_base_ = ['../mmseg.py', 'mmseg::_base_/models/ocrnet_hr18.py']
_base_.model.pretrained = 'open-mmlab://msra/hrnetv2_w48'
for _stage in (2, 3, 4):
    _base_.model.backbone.extra[f'stage{_stage}'].num_channels = (48, 96, 192, 384)[:_stage]
_base_.model.decode_head[0].update(in_channels=[48, 96, 192, 384], channels=720)
_base_.model.decode_head[1].update(in_channels=[48, 96, 192, 384])
del _stage
