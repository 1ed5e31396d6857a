# The profile custom of the first release, which its workspaces still hold.

corpora:
  photos:
    source: input  # any format that `cutline ingest` reads
    keep_splits: false  # so that there are always held-out captions to judge by
    val_share: 0.05
    test_share: 0.1
    filter: false  # true drops the captions that SigLIP finds at odds with their pictures

backbones:
  model:
    corpus: photos
    architecture: vit_small_patch14_dinov2
    weights: facebook/dinov2-small
    image_size: 168  # a multiple of 14
    objective: contrastive
    contrastive: {temperature: 0.1, softness: 0.1}
    adapter: {views: auto, dropout: 0.5}
    augment:
      crop_area: [0.6, 1.0]
      jitter: 0.0
      turn: false  # true for pictures taken from above
    train:
      steps: auto
      batch_size: auto
      optimizer: adamw
      head_lr: 0.001
      weight_decay: 0.05
      warmup_share: 0.05
      lookahead_steps: 0
  linear:  # the same frozen backbone, with a fitted linear map to the text
    extends: model
    adapter: {ridge: true}

tasks:
  retrieval:
    kind: match
    corpus: photos
    baseline: linear
    reference: false  # true also scores SigLIP, off the shelf

report:
  title: A model of your own pictures
