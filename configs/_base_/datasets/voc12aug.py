_base_ = ['../mmseg.py', 'mmseg::_base_/datasets/pascal_voc12_aug.py']
train_dataloader = dict(batch_size=None)  # a share of total_batch_size, unless you set it
