# The recipe and experiments of Kern, "Domain-Specific Visual Representation Learning Using
# Natural Language Supervision". Where the thesis is silent, the values are VirTex's, whose
# protocol it follows. Kern trained on two GPUs.
#
# To switch an entry on, correct its paths and delete its `enabled: false`.

sites:
  # Janes is by subscription, and cutline was tested on other publications, not on Janes. Name the
  # pages that your subscription lets you collect, or a folder of its PDFs, and give your session
  # in CUTLINE_COOKIES. docs/harvest.md in the cutline repository says how.
  janes:
    source: https://www.janes.com/
    max_depth: 4
    max_pages: 50000
    short_side: 480
    long_side: 800

corpora:
  janes:  # for an export of your own, in any format that ingest reads, set source in place of site
    site: janes
    short_side: 480
    long_side: 800
  janes_clean:  # section 2.8.3
    extends: janes
    clean:
      # A dump or a table. https://www.wikidata.org/w/api.php works too, and is then sent the
      # names in your captions.
      wikidata: input/wikidata.json.gz
  coco:
    source:
      - input/coco/annotations/captions_train2017.json
      - input/coco/annotations/captions_val2017.json
    images:
      - input/coco/train2017
      - input/coco/val2017
    short_side: 480
    long_side: 800
  coco20:
    extends: coco
    max_images: 24657  # a fifth of train2017 and of val2017
    max_captions: 1

labelled:
  military:
    source: input/imagenet
    center_crop: 0.875  # 224 out of 256
    classes:
      n02687172: aircraft carrier
      n02692877: airship
      n02704792: amphibian
      n02749479: assault rifle
      n02916936: bulletproof vest
      n02950826: cannon
      n03424325: gasmask
      n03478589: half-track
      n03527444: holster
      n03594945: jeep
      n03763968: military uniform
      n03773504: missile
      n03888257: parachute
      n03977966: police van
      n04008634: projectile
      n04086273: revolver
      n04090263: rifle
      n04347754: submarine
      n04389033: tank
      n04552348: warplane
      n04606251: wreck

backbones:
  janes_bicaption:
    corpus: janes
    objective: bicaption
    architecture: torchvision/resnet50
    image_size: 224
    vocab_size: 10000
    max_tokens: 30
    head:
      width: 1024
      layers: 1
      dropout: 0.1
      mask_share: 0.15
    augment:
      crop_area: [0.2, 1.0]
      crop_aspect: [0.75, 1.333]
      flip: 0.5
      jitter: 0.8
      brightness: 0.4
      contrast: 0.4
      saturation: 0.4
      hue: 0.1
    train:
      steps: 200000
      batch_size: 256
      optimizer: sgd
      backbone_lr: 0.2
      head_lr: 0.001
      momentum: 0.9
      weight_decay: 0.0001
      warmup_share: 0.02  # 4,000 steps
      clip: 10.0
      lookahead_steps: 5
      lookahead_alpha: 0.5
      validations: 100
      snapshots: 9  # for accuracy against steps (section 2.8.2)

  # Experiment 1: corpora
  coco_bicaption:
    extends: janes_bicaption
    corpus: coco
  coco20_bicaption:
    extends: janes_bicaption
    corpus: coco20
  virtex:  # VirTex's released model, which stood in for COCO in the thesis
    architecture: torchvision/resnet50
    weights: input/virtex.pth

  # Experiment 2: objectives
  janes_mlm:
    extends: janes_bicaption
    objective: mlm
  janes_tokens:
    extends: janes_bicaption
    objective: tokens
    head: {multi_label: true}

  # Head sizes (section 2.8.1)
  janes_h512:
    extends: janes_bicaption
    head: {width: 512}
  janes_h2048:
    extends: janes_bicaption
    head: {width: 2048}
  janes_l2:
    extends: janes_bicaption
    head: {layers: 2}

  # Cleaned captions (section 2.8.3)
  janes_cleaned:
    extends: janes_bicaption
    corpus: janes_clean

  # A larger vocabulary (figure 21). The thesis's text gives no size, so this one is ours.
  janes_vocab20k:
    extends: janes_bicaption
    vocab_size: 20000

  # Baselines (section 2.6)
  imagenet:  # the thesis names no checkpoint; timm/resnet50.tv_in1k is an older, weaker one
    architecture: torchvision/resnet50
    weights: timm/resnet50.a1_in1k
  simclr:  # if yours was trained on plain 0-1 pixels, add mean: [0, 0, 0] and std: [1, 1, 1]
    architecture: torchvision/resnet50
    weights: input/simclr.pth

tasks:
  probe_military:
    labelled: military
    score_on: [val]
    snapshots: true
    protocol: sgd
    sgd:
      epochs: 100
      batch_size: 256
      lr: 0.3
      momentum: 0.9
      weight_decay: 0.0

report:
  title: Caption pretraining for military pictures
  notes:
    - The imagenet and simclr baselines were trained on ImageNet, which holds the probe's own
      train pictures.
  published:
    - source: Kern, "Domain-Specific Visual Representation Learning Using Natural Language
        Supervision" (2022)
      note: Top-1 on 21 ImageNet classes, with augmented test pictures and no intervals. The
        thesis's Table 2 puts its first three figures in the wrong rows; these follow its
        figure captions. Its COCO model is VirTex's, trained for 500,000 steps.
      top1:
        Janes, captioning: 0.589
        Janes, masked language modelling: 0.552
        Janes, token classification: 0.526
        Janes, captioning, larger vocabulary: 0.571
        Janes, captioning, cleaned captions: 0.568
        COCO, captioning: 0.716
        COCO-20%, captioning: 0.550
        ImageNet, supervised: 0.805
        ImageNet, SimCLR: 0.760
