# The demo profile. Its pictures and captions are synthetic: the `demo` stage draws them.
# docs/params.md in the cutline repository lists every key.

demo:
  captioned: 2000
  labelled: 800
  magazine: 1000
  stories: 600
  questions: 400
  choices: 600
  clips: 200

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
      steps: 300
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
  retrieval:
    kind: retrieval
    corpus: scenes
    gallery: 50
  dce_pairs:
    kind: dce
    pairs: scenes
    sample: 300
  vqa:
    kind: vqa
    questions: vqa
    loss: softmax
    train: {steps: 80, batch_size: 32, lr: 0.001, dropout: 0.0, freeze_words: true, validations: 1}
  vcr:
    kind: vcr
    questions: vcr
    separate: false
    train: {steps: 200, batch_size: 8, lr: 0.0006, dropout: 0.0, freeze_words: true, validations: 1}
  event_order:
    kind: event_order
    sequences: clips
    train: {steps: 180, batch_size: 32, lr: 0.0006, dropout: 0.0, freeze_words: true, validations: 1}
  image_order:
    extends: event_order
    kind: image_order
    train: {steps: 50, batch_size: 16}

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

questions:
  vqa:
    source: data/demo/vqa/questions.csv
    images: data/demo/vqa/images.zip
  vcr:  # in VCR's own layout
    source: [data/demo/vcr/train.jsonl, data/demo/vcr/val.jsonl]
    images: data/demo/vcr/vcr1images.zip

sequences:
  clips:  # in VisualCOMET's
    source: [data/demo/clips/train_annots.json, data/demo/clips/val_annots.json]
    images: data/demo/clips/vcr1images.zip

regions:
  grid:  # over a backbone that this pipeline pretrains, which joins the two methods
    backbone: tokens
    grid: 2
    clusters: 16
    sample: 500

vl:
  uniter_dce:
    family: uniter
    bert: google/bert_uncased_L-2_H-128_A-2
    regions: grid
    corpora: [scenes]
    dce: [scenes]
    objectives: {itm: 6, mlm: 6, mrfr: 1, mrc_kl: 1, dce: 2}
    mask_share: 0.25
    train: {steps: 500, batch_size: 32, lr: 0.0006, dropout: 0.0, freeze_words: true, validations: 2}
  vlbert_dce:
    family: vlbert
    bert: google/bert_uncased_L-2_H-128_A-2
    regions: grid
    corpora: [scenes]
    dce: [scenes]
    train: {steps: 200, batch_size: 32, lr: 0.001, dropout: 0.0, freeze_words: true, validations: 2}

report:
  title: cutline demo, on synthetic pictures
