# The recipes and runs of Ma et al., "Boosting Generic Visual-Linguistic Representation with
# Dynamic Contexts". They train UNITER and VL-BERT as their authors did, so most values are from
# those models' own configs. Batches are global: the published size times accumulation and GPUs.
# docs/vision-language.md in the cutline repository lists what still differs.
#
# To switch an entry on, correct its paths and delete its `enabled: false`.

corpora:
  coco:
    source:
      - input/coco/annotations/captions_train2014.json
      - input/coco/annotations/captions_val2014.json
    images: [input/coco/train2014, input/coco/val2014]
    short_side: 600
    long_side: 1000
  genome:
    extends: coco
    source: input/visual_genome/region_descriptions.json
    images: [input/visual_genome/VG_100K, input/visual_genome/VG_100K_2]
    val_share: 0.01
    test_share: 0.0
  conceptual:  # as img2dataset downloads it
    extends: genome
    source: input/cc3m
    images: []
  sbu:
    extends: conceptual
    source: input/sbu
  visualcomet:  # each picture with its now events
    extends: coco
    source: [input/visualcomet/train_annots.json, input/visualcomet/val_annots.json]
    images: [input/vcr/vcr1images]
  flickr30k:  # only scored
    extends: coco
    source: input/flickr30k/dataset_flickr30k.json
    images: [input/flickr30k/flickr30k-images]

texts:
  books:  # VL-BERT's authors add English Wikipedia
    source: input/bookcorpus

questions:
  vqa:
    source:
      - input/vqa/v2_OpenEnded_mscoco_train2014_questions.json
      - input/vqa/v2_mscoco_train2014_annotations.json
      - input/vqa/v2_OpenEnded_mscoco_val2014_questions.json
      - input/vqa/v2_mscoco_val2014_annotations.json
      - input/vqa/v2_OpenEnded_mscoco_test2015_questions.json
    images: [input/coco/train2014, input/coco/val2014, input/coco/test2015]
    short_side: 600
    long_side: 1000
  genome_qa:
    extends: vqa
    source: input/visual_genome/question_answers.json
    images: [input/visual_genome/VG_100K, input/visual_genome/VG_100K_2]
    val_share: 0.0
    test_share: 0.0
  vcr:
    extends: vqa
    source: [input/vcr/train.jsonl, input/vcr/val.jsonl, input/vcr/test.jsonl]
    images: [input/vcr/vcr1images]

sequences:
  clips:
    source: [input/visualcomet/train_annots.json, input/visualcomet/val_annots.json]
    images: [input/vcr/vcr1images]
    short_side: 600
    long_side: 1000

# The causality matrix (section III.B)
encoders:
  use:  # the Universal Sentence Encoder, in its sentence-transformers form
    model: sentence-transformers/distiluse-base-multilingual-cased-v2

events:
  visualcomet:
    source: [input/visualcomet/train_annots.json, input/visualcomet/val_annots.json]

metrics:
  causality:
    events: visualcomet
    encoder: use
    epochs: 400
    batch_size: 512
    lr: 0.00001
    decay_epochs: 100
    temperature: 0.07
    reversed_negative: false
    delta: mean_of_ratios

pairs:
  visualcomet:
    corpus: visualcomet
    metric: causality
  conceptual:  # for ood
    corpus: conceptual
    metric: causality
  by_caption:  # for the control that the paper lacks
    corpus: visualcomet
    similarity: caption
    encoder: use

regions:
  # The authors use a Faster R-CNN trained on Visual Genome. To use its features, set kind: imported
  # and list their files, set detector to null, and give VL-BERT pixels: false.
  detected:
    detector: facebook/detr-resnet-50
    backbone: resnet101
    threshold: 0.2
    min_regions: 10
    max_regions: 100
    short_side: 600
    long_side: 1000

backbones:
  resnet101:
    architecture: resnet101
    weights: timm/resnet101.a1_in1k

vl:
  uniter:
    family: uniter
    bert: google-bert/bert-large-cased
    regions: detected
    standardise: false
    corpora: {coco: 2, genome: 3, conceptual: 3, sbu: 2}
    max_tokens: 60
    objectives: {itm: 3, mlm: 4, mrfr: 2, mrc_kl: 2, dce: 2}
    wra: 0.1
    contrast: {temperature: 0.07, denominator: literal}  # the paper gives no temperature
    train:
      steps: 500000
      batch_tokens: 393216  # 6,144 x 4 x 16
      lr: 0.00005
      betas: [0.9, 0.98]
      epsilon: 0.000001
      weight_decay: 0.01
      warmup_steps: 10000
      clip: 5.0
      validations: 100
  uniter_abl:  # DCE's data without its loss
    extends: uniter
    corpora: {visualcomet: 2}  # the paper gives no weight
  uniter_dce:
    extends: uniter_abl
    dce: [visualcomet]
    seeds: [0, 1, 2, 3]

  vlbert:
    family: vlbert
    bert: google-bert/bert-large-uncased
    regions: detected
    pixels: true
    standardise: false
    corpora: [conceptual]
    text: books
    max_tokens: 62
    max_length: 64
    contrast: {temperature: 0.07, denominator: literal}
    train:
      epochs: 10
      batch_size: 128  # and as many passages of text
      lr: 0.0000256  # 1e-7 x 256
      betas: [0.9, 0.999]
      epsilon: 0.000001
      weight_decay: 0.0001
      warmup_steps: 16000
      clip: 10.0
      validations: 100
  vlbert_abl:
    extends: vlbert
    corpora: [conceptual, visualcomet]
  vlbert_dce:
    extends: vlbert_abl
    dce: [visualcomet]
  vlbert_ood:  # W from VisualCOMET, and DCE on Conceptual Captions
    extends: vlbert
    dce: [conceptual]
  vlbert_caption:  # not in the paper: DCE on pairs by plain caption similarity
    extends: vlbert_abl
    dce: [by_caption]

tasks:
  # Tables I and IV. VQA's test answers are hidden, so these two write submissions for its server.
  vqa_uniter:
    kind: vqa
    models: [uniter, uniter_abl, uniter_dce]
    questions: vqa
    extra: [genome_qa]
    train_on: [train, val]
    tune_share: 0.01
    answers: 3129
    train:
      steps: 5000
      batch_tokens: 98304  # 3,072 x 4 x 8
      lr: 0.00005
      head_rate: 10
      warmup_steps: 500
      clip: 2.0
  vqa_vlbert:
    kind: vqa
    models: [vlbert, vlbert_abl, vlbert_dce, vlbert_ood, vlbert_caption]
    questions: vqa
    train_on: [train, val]
    tune_share: 0.01
    answers: 3129
    train:
      epochs: 5
      batch_size: 256
      lr: 0.00016  # 6.25e-7 x 256
      betas: [0.9, 0.999]
      weight_decay: 0.0001
      warmup_steps: 500
      clip: 1.0
  vcr_uniter:
    kind: vcr
    models: [uniter, uniter_abl, uniter_dce]
    questions: vcr
    tune_share: 0.02
    max_tokens: 220
    second_stage:
      steps: 45000
      batch_tokens: 98304  # 6,144 x 4 x 4
      lr: 0.00003
      warmup_steps: 4500
      clip: null
    train:
      steps: 8000
      batch_tokens: 80000  # 4,000 x 5 x 4
      lr: 0.00006
      warmup_steps: 800
      clip: 2.0
  vcr_vlbert:
    kind: vcr
    models: [vlbert, vlbert_abl, vlbert_dce, vlbert_ood, vlbert_caption]
    questions: vcr
    tune_share: 0.02
    train:
      epochs: 20
      batch_size: 64
      optimizer: sgd
      lr: 0.00448  # 7e-5 x 64
      weight_decay: 0.0001
      milestones: [0.7, 0.9]  # epochs 14 and 18
      warmup_steps: 1000
      clip: 10.0

  retrieval_flickr:  # Table II
    kind: retrieval
    models: [uniter, uniter_abl, uniter_dce]
    corpus: flickr30k
    gallery: 1000

  # Table V. The paper gives the rates and the batch, and not the length.
  event_order:
    kind: event_order
    sequences: clips
    tune_share: 0.02
    train: {epochs: 5, batch_size: 40, lr: 0.000001}
  image_order:
    kind: image_order
    sequences: clips
    split_by: pair  # as published, with one clip on both sides
    drop_captions: 0.0
    train: {epochs: 5, batch_size: 40, lr: 0.00001}
  image_order_unseen:  # not in the paper: clips that were never trained on
    extends: image_order
    split_by: sequence

  dce_pairs:  # Figs. 7 and 11
    kind: dce
    pairs: visualcomet
    nearest_in: vcr

report:
  title: Dynamic contexts in UNITER and VL-BERT
