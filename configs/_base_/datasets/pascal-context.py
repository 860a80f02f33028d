_base_ = ['../mmseg.py', 'mmseg::_base_/datasets/pascal_context.py', '../tta.py']
train_pipeline = _base_.train_pipeline
train_pipeline[3].crop_size = (521, 521)  # CFNet's crop
train_dataloader = dict(batch_size=None, dataset=dict(pipeline=train_pipeline))
