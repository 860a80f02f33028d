_base_ = [
    './mmseg.py',
    'mmseg::_base_/default_runtime.py',
    'mmseg::_base_/schedules/schedule_160k.py',
]
custom_imports = dict(imports=['mmseg_consensus'])
runner_type = 'ConsensusRunner'
test_cfg = dict(type='ConsensusTestLoop')  # named here because stock test.py ignores runner_type
# With no `end`, the schedule follows `train_cfg.max_iters`.
param_scheduler = [dict(type='PolyLR', power=0.9, eta_min=0, by_epoch=False)]
default_hooks = dict(checkpoint=dict(interval=2000, max_keep_ckpts=2, save_best='mIoU'))
