# The demo profile. Its pictures and captions are synthetic: the `demo` stage draws them.
# docs/params.md in the cutline repository lists every key.

demo:
  captioned: 2000
  labelled: 800
  magazine: 1000
  stories: 1500

sites:
  review:
    source: http://review.example/
    serve: data/demo/magazine  # served on loopback in that site's place, for the real spider

corpora:
  scenes:
    source: data/demo/captioned/pairs.csv
    images: data/demo/captioned/images.zip
  magazine:
    site: review
    clean:
      wikidata: data/demo/names.csv

labelled:
  vehicles:
    source: data/demo/labelled.zip
    center_crop: 1.0

backbones:
  bicaption:
    corpus: scenes
    objective: bicaption
    architecture: test_resnet  # timm's smallest ResNet
    image_size: 64
    vocab_size: 200
    head:
      width: 64
      layers: 1
      dropout: 0.0
      init_std: 0.12  # about 1 / sqrt(width); at 0.02 so narrow a head ignores the picture
    augment:
      crop_area: [0.7, 1.0]
      jitter: 0.0  # the captions name colours
    train:
      steps: 400
      batch_size: 32
      optimizer: adamw
      backbone_lr: 0.004
      head_lr: 0.001
      weight_decay: 0.01
      warmup_share: 0.05
      lookahead_steps: 0
      validations: 8
      snapshots: 3
  mlm:
    extends: bicaption
    objective: mlm
    head:
      mask_share: 0.5
  tokens:
    extends: bicaption
    objective: tokens
  magazine:
    extends: tokens
    corpus: magazine
  random:  # with no corpus, a backbone is a baseline
    extends: bicaption
    corpus: null

tasks:
  probe_synthetic:
    labelled: vehicles
    draws: 20
    snapshots: true

events:
  stories:
    source: data/demo/stories.csv

metrics:
  causality:
    events: stories

pairs:
  scenes:
    corpus: scenes
    metric: causality

report:
  title: cutline demo, on synthetic pictures
