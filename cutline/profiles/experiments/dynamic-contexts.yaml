# The experiment of Ma et al., "Boosting Generic Visual-Linguistic Representation with Dynamic
# Contexts", on your own pictures. docs/tutorial-dynamic-contexts.md in the cutline repository
# explains it, and docs/params.md lists every key.

corpora:
  photos:
    source: input

sequences:
  stories:
    corpus: photos
    order: auto  # pages, or time
    length: 12
    val_share: 0.15
    test_share: 0.2

metrics:
  causality:  # the matrix W, which learns which caption follows which
    events: stories
    epochs: 30
    shares: []

pairs:
  dcs:  # pictures whose likely past and future agree
    corpus: stories
    metric: causality
  by_caption:  # pictures whose captions agree
    corpus: stories
    similarity: caption

regions:
  grid:
    embedder: google/siglip2-base-patch16-224
    grid: 2
    short_side: 160
    clusters: 32
    sample: 250

vl:
  shared:  # the UNITER that all three conditions continue from
    family: uniter
    bert: sentence-transformers/all-MiniLM-L6-v2
    layers: 2
    regions: grid
    corpora: [stories]
    max_tokens: 32
    # Matching stays at chance for its first 300 to 400 steps, so it gets most of them.
    objectives: {itm: 12, mlm: 2, mrfr: 1, mrc_kl: 1, dce: 4}
    seeds: [0]
    train:
      steps: 900
      batch_size: 32
      lr: 0.0003
      dropout: 0.0
      feature_dropout: 0.3
      freeze_words: true
      validations: 2
  plain:  # without DCE
    extends: shared
    start: shared
    objectives: {itm: 6}
    train: {steps: 200, lr: 0.0001}
  dce:  # the paper's method
    extends: plain
    dce: [dcs]
  control:  # the same loss, on pairs that know nothing of order
    extends: plain
    dce: [by_caption]

tasks:
  event_order:
    kind: event_order
    models: [plain, dce, control]
    sequences: stories
    max_tokens: 32
    train:
      epochs: 2
      batch_size: 40
      lr: 0.0001
      head_rate: 5
      dropout: 0.0
      feature_dropout: 0.3
      freeze_words: true
      validations: 4
  image_order:
    extends: event_order
    kind: image_order
    train: {epochs: 1, head_rate: 1}

report:
  title: Dynamic contexts on your own pictures
