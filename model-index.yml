Models:
- Name: nanet-r18-camvid
  Config: configs/nanet/nanet_r18_320x384_4k_camvid.py
  Weights: zoo/nanet-r18-camvid.pth
  Metadata:
    SHA256: c5e93d2692ed91d37f56893e71b10288fc9439d66b304915f672966146b910b9
    License: CC BY-NC 4.0
    Training Data: CamVid
    Iterations: 4000
    Batch Size: 4
    Crop Size:
    - 320
    - 384
    Optimizer: AdamW, learning rate 0.01
    Mixed Precision: true
    Seed: 0
  Results:
  - Task: Semantic Segmentation
    Dataset: CamVid val
    Metrics:
      aAcc: 93.86
      mIoU: 73.48
      mAcc: 86.12
  - Task: Semantic Segmentation
    Dataset: CamVid test
    Metrics:
      aAcc: 89.61
      mIoU: 64.92
      mAcc: 81.38
      mDice: 76.72
- Name: cfnet-r18-camvid
  Config: configs/cfnet/cfnet_r18_320x384_4k_camvid.py
  Weights: zoo/cfnet-r18-camvid.pth
  Metadata:
    SHA256: bf9931b5373c61f89f38c7228f2c6246d3e2bf607df218fb6560b1e8fd0dbcde
    License: CC BY-NC 4.0
    Training Data: CamVid
    Iterations: 4000
    Batch Size: 4
    Crop Size:
    - 320
    - 384
    Optimizer: AdamW, learning rate 0.01
    Mixed Precision: true
    Seed: 0
  Results:
  - Task: Semantic Segmentation
    Dataset: CamVid val
    Metrics:
      aAcc: 93.62
      mIoU: 73.63
      mAcc: 87.17
  - Task: Semantic Segmentation
    Dataset: CamVid test
    Metrics:
      aAcc: 90.24
      mIoU: 66.06
      mAcc: 82.26
      mDice: 77.55
- Name: nanet-convnext-t-camvid
  Config: configs/nanet/nanet_convnext-t_256x320_5k_camvid.py
  Weights: zoo/nanet-convnext-t-camvid.pth
  Metadata:
    SHA256: e74ea8e75351b1b1523ed6d12ce2390458e7a8a93fd52a23085b107992a819ee
    License: CC BY-NC 4.0
    Training Data: CamVid
    Iterations: 5000
    Batch Size: 4
    Crop Size:
    - 256
    - 320
    Optimizer: AdamW, learning rate 0.004
    Mixed Precision: true
    Seed: 0
  Results:
  - Task: Semantic Segmentation
    Dataset: CamVid val
    Metrics:
      aAcc: 96.22
      mIoU: 81.62
      mAcc: 87.55
      mDice: 88.31
  - Task: Semantic Segmentation
    Dataset: CamVid test
    Metrics:
      aAcc: 93.4
      mIoU: 73.3
      mAcc: 81.78
      mDice: 83.15
