_base_ = ['../mmseg.py', 'mmseg::_base_/datasets/coco-stuff10k.py']
train_pipeline = _base_.train_pipeline
train_pipeline[3].crop_size = (521, 641)  # CFNet's crop
train_dataloader = dict(batch_size=None, dataset=dict(pipeline=train_pipeline))
