# What the size large changes: the paper's sentence encoder, a whole BERT, more regions, and seeds.

encoders:
  use: {model: sentence-transformers/distiluse-base-multilingual-cased-v2}
metrics:
  causality: {encoder: use}
pairs:
  by_caption: {encoder: use}
regions:
  grid: {grid: 4, short_side: 224, clusters: 256, sample: 2000}
vl:
  shared:
    bert: google-bert/bert-base-uncased
    layers: 12
    max_tokens: 60
    seeds: [0, 1, 2]
    train: {steps: 2000, batch_size: 128, lr: 0.00005, dropout: 0.1, feature_dropout: 0.1}
  plain:
    train: {steps: 500, lr: 0.00002}
tasks:
  event_order:
    max_tokens: 60
    train: {epochs: 5, lr: 0.00002, dropout: 0.1, feature_dropout: 0.1}
