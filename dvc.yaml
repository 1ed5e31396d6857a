# Generated from params.yaml by `cutline check`. Edit that file, not this one.
stages:
  plan:
    cmd: python -m stages.plan --graph 3adc0be3
    deps:
    - params.yaml
    - hub.lock
    - changes.jsonl
    - .lib
    - stages
    outs:
    - data/plan
  demo:
    cmd: python -m stages.run data/plan/demo.json
    deps:
    - data/plan/demo.json
    outs:
    - data/demo
  scrape-review:
    cmd: python -m stages.run data/plan/scrape-review.json
    deps:
    - data/plan/scrape-review.json
    - data/demo
    outs:
    - data/sites/review
  ingest-scenes:
    cmd: python -m stages.run data/plan/ingest-scenes.json
    deps:
    - data/plan/ingest-scenes.json
    - data/demo
    outs:
    - data/corpora/scenes
  ingest-magazine:
    cmd: python -m stages.run data/plan/ingest-magazine.json
    deps:
    - data/plan/ingest-magazine.json
    - data/sites/review
    outs:
    - data/corpora/magazine
  ingest_labelled-vehicles:
    cmd: python -m stages.run data/plan/ingest_labelled-vehicles.json
    deps:
    - data/plan/ingest_labelled-vehicles.json
    - data/demo
    outs:
    - data/labelled/vehicles
  leaks-scenes:
    cmd: python -m stages.run data/plan/leaks-scenes.json
    deps:
    - data/plan/leaks-scenes.json
    - data/corpora/scenes
    - data/labelled/vehicles
    - data/questions/vqa
    - data/questions/vcr
    - data/sequences/clips
    outs:
    - data/captions/scenes
  lookup-magazine:
    cmd: python -m stages.run data/plan/lookup-magazine.json
    deps:
    - data/plan/lookup-magazine.json
    - data/corpora/magazine
    - data/demo
    outs:
    - data/lookups/magazine
  clean-magazine:
    cmd: python -m stages.run data/plan/clean-magazine.json
    deps:
    - data/plan/clean-magazine.json
    - data/corpora/magazine
    - data/lookups/magazine
    outs:
    - data/cleaned/magazine
  leaks-magazine:
    cmd: python -m stages.run data/plan/leaks-magazine.json
    deps:
    - data/plan/leaks-magazine.json
    - data/corpora/magazine
    - data/cleaned/magazine
    - data/labelled/vehicles
    - data/corpora/scenes
    - data/questions/vqa
    - data/questions/vcr
    - data/sequences/clips
    outs:
    - data/captions/magazine
  events-stories:
    cmd: python -m stages.run data/plan/events-stories.json
    deps:
    - data/plan/events-stories.json
    - data/demo
    outs:
    - data/events/stories
  embed_events-stories-minilm:
    cmd: python -m stages.run data/plan/embed_events-stories-minilm.json
    deps:
    - data/plan/embed_events-stories-minilm.json
    - data/events/stories
    outs:
    - data/embeddings/events/stories/minilm
  embed-scenes-minilm:
    cmd: python -m stages.run data/plan/embed-scenes-minilm.json
    deps:
    - data/plan/embed-scenes-minilm.json
    - data/captions/scenes
    outs:
    - data/embeddings/corpora/scenes/minilm
  causality-causality:
    cmd: python -m stages.run data/plan/causality-causality.json
    deps:
    - data/plan/causality-causality.json
    - data/events/stories
    - data/embeddings/events/stories/minilm
    outs:
    - data/metrics/causality
  mine-scenes:
    cmd: python -m stages.run data/plan/mine-scenes.json
    deps:
    - data/plan/mine-scenes.json
    - data/embeddings/corpora/scenes/minilm
    - data/metrics/causality
    outs:
    - data/pairs/scenes
  neighbours-scenes:
    cmd: python -m stages.run data/plan/neighbours-scenes.json
    deps:
    - data/plan/neighbours-scenes.json
    - data/corpora/scenes
    - data/captions/scenes
    - data/embeddings/corpora/scenes/minilm
    - data/metrics/causality
    outs:
    - data/neighbours/scenes
  tokenize-bicaption:
    cmd: python -m stages.run data/plan/tokenize-bicaption.json
    deps:
    - data/plan/tokenize-bicaption.json
    - data/corpora/scenes
    - data/captions/scenes
    outs:
    - data/tokenizers/bicaption
  pretrain_backbone-bicaption:
    cmd: python -m stages.run data/plan/pretrain_backbone-bicaption.json
    deps:
    - data/plan/pretrain_backbone-bicaption.json
    - data/corpora/scenes
    - data/captions/scenes
    - data/tokenizers/bicaption
    outs:
    - data/backbones/bicaption
    - data/curves/bicaption
  tokenize-mlm:
    cmd: python -m stages.run data/plan/tokenize-mlm.json
    deps:
    - data/plan/tokenize-mlm.json
    - data/corpora/scenes
    - data/captions/scenes
    outs:
    - data/tokenizers/mlm
  pretrain_backbone-mlm:
    cmd: python -m stages.run data/plan/pretrain_backbone-mlm.json
    deps:
    - data/plan/pretrain_backbone-mlm.json
    - data/corpora/scenes
    - data/captions/scenes
    - data/tokenizers/mlm
    outs:
    - data/backbones/mlm
    - data/curves/mlm
  tokenize-tokens:
    cmd: python -m stages.run data/plan/tokenize-tokens.json
    deps:
    - data/plan/tokenize-tokens.json
    - data/corpora/scenes
    - data/captions/scenes
    outs:
    - data/tokenizers/tokens
  pretrain_backbone-tokens:
    cmd: python -m stages.run data/plan/pretrain_backbone-tokens.json
    deps:
    - data/plan/pretrain_backbone-tokens.json
    - data/corpora/scenes
    - data/captions/scenes
    - data/tokenizers/tokens
    outs:
    - data/backbones/tokens
    - data/curves/tokens
  tokenize-magazine:
    cmd: python -m stages.run data/plan/tokenize-magazine.json
    deps:
    - data/plan/tokenize-magazine.json
    - data/corpora/magazine
    - data/captions/magazine
    outs:
    - data/tokenizers/magazine
  pretrain_backbone-magazine:
    cmd: python -m stages.run data/plan/pretrain_backbone-magazine.json
    deps:
    - data/plan/pretrain_backbone-magazine.json
    - data/corpora/magazine
    - data/captions/magazine
    - data/tokenizers/magazine
    outs:
    - data/backbones/magazine
    - data/curves/magazine
  load_backbone-random:
    cmd: python -m stages.run data/plan/load_backbone-random.json
    deps:
    - data/plan/load_backbone-random.json
    outs:
    - data/backbones/random
  examples:
    cmd: python -m stages.run data/plan/examples.json
    deps:
    - data/plan/examples.json
    - data/backbones/bicaption
    - data/corpora/scenes
    - data/corpora/magazine
    - data/labelled/vehicles
    outs:
    - data/examples
  ingest_questions-vqa:
    cmd: python -m stages.run data/plan/ingest_questions-vqa.json
    deps:
    - data/plan/ingest_questions-vqa.json
    - data/demo
    outs:
    - data/questions/vqa
  ingest_questions-vcr:
    cmd: python -m stages.run data/plan/ingest_questions-vcr.json
    deps:
    - data/plan/ingest_questions-vcr.json
    - data/demo
    outs:
    - data/questions/vcr
  ingest_sequences-clips:
    cmd: python -m stages.run data/plan/ingest_sequences-clips.json
    deps:
    - data/plan/ingest_sequences-clips.json
    - data/demo
    outs:
    - data/sequences/clips
  extractor-grid:
    cmd: python -m stages.run data/plan/extractor-grid.json
    deps:
    - data/plan/extractor-grid.json
    - data/backbones/tokens
    - data/corpora/scenes
    outs:
    - data/extractors/grid
  regions-grid-scenes:
    cmd: python -m stages.run data/plan/regions-grid-scenes.json
    deps:
    - data/plan/regions-grid-scenes.json
    - data/corpora/scenes
    - data/extractors/grid
    outs:
    - data/regions/grid/scenes
  regions-grid-vqa:
    cmd: python -m stages.run data/plan/regions-grid-vqa.json
    deps:
    - data/plan/regions-grid-vqa.json
    - data/questions/vqa
    - data/extractors/grid
    outs:
    - data/regions/grid/vqa
  regions-grid-vcr:
    cmd: python -m stages.run data/plan/regions-grid-vcr.json
    deps:
    - data/plan/regions-grid-vcr.json
    - data/questions/vcr
    - data/extractors/grid
    outs:
    - data/regions/grid/vcr
  regions-grid-clips:
    cmd: python -m stages.run data/plan/regions-grid-clips.json
    deps:
    - data/plan/regions-grid-clips.json
    - data/sequences/clips
    - data/extractors/grid
    outs:
    - data/regions/grid/clips
  pretrain_vl-uniter_dce:
    cmd: python -m stages.run data/plan/pretrain_vl-uniter_dce.json
    deps:
    - data/plan/pretrain_vl-uniter_dce.json
    - data/corpora/scenes
    - data/regions/grid/scenes
    - data/captions/scenes
    - data/pairs/scenes
    - data/extractors/grid
    outs:
    - data/vl/uniter_dce
    - data/vl_curves/uniter_dce
  pretrain_vl-vlbert_dce:
    cmd: python -m stages.run data/plan/pretrain_vl-vlbert_dce.json
    deps:
    - data/plan/pretrain_vl-vlbert_dce.json
    - data/corpora/scenes
    - data/regions/grid/scenes
    - data/captions/scenes
    - data/pairs/scenes
    - data/extractors/grid
    outs:
    - data/vl/vlbert_dce
    - data/vl_curves/vlbert_dce
  retrieve-uniter_dce-retrieval:
    cmd: python -m stages.run data/plan/retrieve-uniter_dce-retrieval.json
    deps:
    - data/plan/retrieve-uniter_dce-retrieval.json
    - data/vl/uniter_dce
    - data/corpora/scenes
    - data/regions/grid/scenes
    - data/captions/scenes
    outs:
    - data/scores/retrieval/uniter_dce
  linear_retrieval-retrieval:
    cmd: python -m stages.run data/plan/linear_retrieval-retrieval.json
    deps:
    - data/plan/linear_retrieval-retrieval.json
    - data/corpora/scenes
    - data/regions/grid/scenes
    - data/captions/scenes
    outs:
    - data/scores/retrieval/frozen_linear
  cosines-uniter_dce-dce_pairs:
    cmd: python -m stages.run data/plan/cosines-uniter_dce-dce_pairs.json
    deps:
    - data/plan/cosines-uniter_dce-dce_pairs.json
    - data/vl/uniter_dce
    - data/corpora/scenes
    - data/regions/grid/scenes
    - data/captions/scenes
    - data/pairs/scenes
    outs:
    - data/scores/dce_pairs/uniter_dce
  cosines-vlbert_dce-dce_pairs:
    cmd: python -m stages.run data/plan/cosines-vlbert_dce-dce_pairs.json
    deps:
    - data/plan/cosines-vlbert_dce-dce_pairs.json
    - data/vl/vlbert_dce
    - data/corpora/scenes
    - data/regions/grid/scenes
    - data/captions/scenes
    - data/pairs/scenes
    outs:
    - data/scores/dce_pairs/vlbert_dce
  finetune-uniter_dce-vqa:
    cmd: python -m stages.run data/plan/finetune-uniter_dce-vqa.json
    deps:
    - data/plan/finetune-uniter_dce-vqa.json
    - data/vl/uniter_dce
    - data/questions/vqa
    - data/regions/grid/vqa
    outs:
    - data/scores/vqa/uniter_dce
    - data/finetuned/vqa/uniter_dce
  finetune-text_only-vqa:
    cmd: python -m stages.run data/plan/finetune-text_only-vqa.json
    deps:
    - data/plan/finetune-text_only-vqa.json
    - data/vl/uniter_dce
    - data/questions/vqa
    - data/regions/grid/vqa
    outs:
    - data/scores/vqa/text_only
  linear_baselines-vqa:
    cmd: python -m stages.run data/plan/linear_baselines-vqa.json
    deps:
    - data/plan/linear_baselines-vqa.json
    - data/questions/vqa
    - data/regions/grid/vqa
    outs:
    - data/scores/vqa/bag_of_words
    - data/scores/vqa/frozen_linear
  finetune-vlbert_dce-vqa:
    cmd: python -m stages.run data/plan/finetune-vlbert_dce-vqa.json
    deps:
    - data/plan/finetune-vlbert_dce-vqa.json
    - data/vl/vlbert_dce
    - data/questions/vqa
    - data/regions/grid/vqa
    outs:
    - data/scores/vqa/vlbert_dce
    - data/finetuned/vqa/vlbert_dce
  finetune-uniter_dce-vcr:
    cmd: python -m stages.run data/plan/finetune-uniter_dce-vcr.json
    deps:
    - data/plan/finetune-uniter_dce-vcr.json
    - data/vl/uniter_dce
    - data/questions/vcr
    - data/regions/grid/vcr
    outs:
    - data/scores/vcr/uniter_dce
    - data/finetuned/vcr/uniter_dce
  finetune-text_only-vcr:
    cmd: python -m stages.run data/plan/finetune-text_only-vcr.json
    deps:
    - data/plan/finetune-text_only-vcr.json
    - data/vl/uniter_dce
    - data/questions/vcr
    - data/regions/grid/vcr
    outs:
    - data/scores/vcr/text_only
  finetune-vlbert_dce-vcr:
    cmd: python -m stages.run data/plan/finetune-vlbert_dce-vcr.json
    deps:
    - data/plan/finetune-vlbert_dce-vcr.json
    - data/vl/vlbert_dce
    - data/questions/vcr
    - data/regions/grid/vcr
    outs:
    - data/scores/vcr/vlbert_dce
    - data/finetuned/vcr/vlbert_dce
  finetune-uniter_dce-event_order:
    cmd: python -m stages.run data/plan/finetune-uniter_dce-event_order.json
    deps:
    - data/plan/finetune-uniter_dce-event_order.json
    - data/vl/uniter_dce
    - data/sequences/clips
    - data/regions/grid/clips
    outs:
    - data/scores/event_order/uniter_dce
    - data/finetuned/event_order/uniter_dce
  finetune-text_only-event_order:
    cmd: python -m stages.run data/plan/finetune-text_only-event_order.json
    deps:
    - data/plan/finetune-text_only-event_order.json
    - data/vl/uniter_dce
    - data/sequences/clips
    - data/regions/grid/clips
    outs:
    - data/scores/event_order/text_only
  linear_baselines-event_order:
    cmd: python -m stages.run data/plan/linear_baselines-event_order.json
    deps:
    - data/plan/linear_baselines-event_order.json
    - data/sequences/clips
    - data/regions/grid/clips
    outs:
    - data/scores/event_order/bag_of_words
    - data/scores/event_order/frozen_linear
  finetune-vlbert_dce-event_order:
    cmd: python -m stages.run data/plan/finetune-vlbert_dce-event_order.json
    deps:
    - data/plan/finetune-vlbert_dce-event_order.json
    - data/vl/vlbert_dce
    - data/sequences/clips
    - data/regions/grid/clips
    outs:
    - data/scores/event_order/vlbert_dce
    - data/finetuned/event_order/vlbert_dce
  finetune-uniter_dce-image_order:
    cmd: python -m stages.run data/plan/finetune-uniter_dce-image_order.json
    deps:
    - data/plan/finetune-uniter_dce-image_order.json
    - data/vl/uniter_dce
    - data/sequences/clips
    - data/regions/grid/clips
    outs:
    - data/scores/image_order/uniter_dce
    - data/finetuned/image_order/uniter_dce
  finetune-text_only-image_order:
    cmd: python -m stages.run data/plan/finetune-text_only-image_order.json
    deps:
    - data/plan/finetune-text_only-image_order.json
    - data/vl/uniter_dce
    - data/sequences/clips
    - data/regions/grid/clips
    outs:
    - data/scores/image_order/text_only
  linear_baselines-image_order:
    cmd: python -m stages.run data/plan/linear_baselines-image_order.json
    deps:
    - data/plan/linear_baselines-image_order.json
    - data/sequences/clips
    - data/regions/grid/clips
    outs:
    - data/scores/image_order/bag_of_words
    - data/scores/image_order/frozen_linear
  finetune-vlbert_dce-image_order:
    cmd: python -m stages.run data/plan/finetune-vlbert_dce-image_order.json
    deps:
    - data/plan/finetune-vlbert_dce-image_order.json
    - data/vl/vlbert_dce
    - data/sequences/clips
    - data/regions/grid/clips
    outs:
    - data/scores/image_order/vlbert_dce
    - data/finetuned/image_order/vlbert_dce
  features-bicaption-vehicles:
    cmd: python -m stages.run data/plan/features-bicaption-vehicles.json
    deps:
    - data/plan/features-bicaption-vehicles.json
    - data/backbones/bicaption
    - data/labelled/vehicles
    outs:
    - data/features/vehicles/bicaption
  features-mlm-vehicles:
    cmd: python -m stages.run data/plan/features-mlm-vehicles.json
    deps:
    - data/plan/features-mlm-vehicles.json
    - data/backbones/mlm
    - data/labelled/vehicles
    outs:
    - data/features/vehicles/mlm
  features-tokens-vehicles:
    cmd: python -m stages.run data/plan/features-tokens-vehicles.json
    deps:
    - data/plan/features-tokens-vehicles.json
    - data/backbones/tokens
    - data/labelled/vehicles
    outs:
    - data/features/vehicles/tokens
  features-magazine-vehicles:
    cmd: python -m stages.run data/plan/features-magazine-vehicles.json
    deps:
    - data/plan/features-magazine-vehicles.json
    - data/backbones/magazine
    - data/labelled/vehicles
    outs:
    - data/features/vehicles/magazine
  features-random-vehicles:
    cmd: python -m stages.run data/plan/features-random-vehicles.json
    deps:
    - data/plan/features-random-vehicles.json
    - data/backbones/random
    - data/labelled/vehicles
    outs:
    - data/features/vehicles/random
  probe-bicaption-probe_synthetic:
    cmd: python -m stages.run data/plan/probe-bicaption-probe_synthetic.json
    deps:
    - data/plan/probe-bicaption-probe_synthetic.json
    - data/labelled/vehicles
    - data/features/vehicles/bicaption
    outs:
    - data/scores/probe_synthetic/bicaption
  probe-mlm-probe_synthetic:
    cmd: python -m stages.run data/plan/probe-mlm-probe_synthetic.json
    deps:
    - data/plan/probe-mlm-probe_synthetic.json
    - data/labelled/vehicles
    - data/features/vehicles/mlm
    outs:
    - data/scores/probe_synthetic/mlm
  probe-tokens-probe_synthetic:
    cmd: python -m stages.run data/plan/probe-tokens-probe_synthetic.json
    deps:
    - data/plan/probe-tokens-probe_synthetic.json
    - data/labelled/vehicles
    - data/features/vehicles/tokens
    outs:
    - data/scores/probe_synthetic/tokens
  probe-magazine-probe_synthetic:
    cmd: python -m stages.run data/plan/probe-magazine-probe_synthetic.json
    deps:
    - data/plan/probe-magazine-probe_synthetic.json
    - data/labelled/vehicles
    - data/features/vehicles/magazine
    outs:
    - data/scores/probe_synthetic/magazine
  probe-random-probe_synthetic:
    cmd: python -m stages.run data/plan/probe-random-probe_synthetic.json
    deps:
    - data/plan/probe-random-probe_synthetic.json
    - data/labelled/vehicles
    - data/features/vehicles/random
    outs:
    - data/scores/probe_synthetic/random
  umap:
    cmd: python -m stages.run data/plan/umap.json
    deps:
    - data/plan/umap.json
    - data/features/vehicles/bicaption
    - data/features/vehicles/mlm
    - data/features/vehicles/tokens
    - data/features/vehicles/magazine
    - data/features/vehicles/random
    - data/labelled/vehicles
    outs:
    - data/umap
  report:
    cmd: python -m stages.run data/plan/report.json
    deps:
    - data/plan/report.json
    - data/sites/review
    - data/corpora/scenes
    - data/corpora/magazine
    - data/labelled/vehicles
    - data/events/stories
    - data/questions/vqa
    - data/questions/vcr
    - data/sequences/clips
    - data/cleaned/magazine
    - data/captions/scenes
    - data/captions/magazine
    - data/metrics/causality
    - data/pairs/scenes
    - data/neighbours/scenes
    - data/backbones/bicaption
    - data/backbones/mlm
    - data/backbones/tokens
    - data/backbones/magazine
    - data/backbones/random
    - data/examples
    - data/vl/uniter_dce
    - data/vl/vlbert_dce
    - data/scores/retrieval/uniter_dce
    - data/scores/retrieval/frozen_linear
    - data/scores/dce_pairs/uniter_dce
    - data/scores/dce_pairs/vlbert_dce
    - data/scores/vqa/uniter_dce
    - data/scores/vqa/vlbert_dce
    - data/scores/vqa/text_only
    - data/scores/vqa/bag_of_words
    - data/scores/vqa/frozen_linear
    - data/scores/vcr/uniter_dce
    - data/scores/vcr/vlbert_dce
    - data/scores/vcr/text_only
    - data/scores/event_order/uniter_dce
    - data/scores/event_order/vlbert_dce
    - data/scores/event_order/text_only
    - data/scores/event_order/bag_of_words
    - data/scores/event_order/frozen_linear
    - data/scores/image_order/uniter_dce
    - data/scores/image_order/vlbert_dce
    - data/scores/image_order/text_only
    - data/scores/image_order/bag_of_words
    - data/scores/image_order/frozen_linear
    - data/scores/probe_synthetic/bicaption
    - data/scores/probe_synthetic/mlm
    - data/scores/probe_synthetic/tokens
    - data/scores/probe_synthetic/magazine
    - data/scores/probe_synthetic/random
    - data/umap
    outs:
    - data/report
params:
- params.yaml
metrics:
- data/metrics/causality/metrics.json
- data/scores/retrieval/uniter_dce/metrics.json
- data/scores/retrieval/frozen_linear/metrics.json
- data/scores/dce_pairs/uniter_dce/metrics.json
- data/scores/dce_pairs/vlbert_dce/metrics.json
- data/scores/vqa/uniter_dce/metrics.json
- data/scores/vqa/text_only/metrics.json
- data/scores/vqa/bag_of_words/metrics.json
- data/scores/vqa/vlbert_dce/metrics.json
- data/scores/vcr/uniter_dce/metrics.json
- data/scores/vcr/text_only/metrics.json
- data/scores/vcr/vlbert_dce/metrics.json
- data/scores/event_order/uniter_dce/metrics.json
- data/scores/event_order/text_only/metrics.json
- data/scores/event_order/bag_of_words/metrics.json
- data/scores/event_order/vlbert_dce/metrics.json
- data/scores/image_order/uniter_dce/metrics.json
- data/scores/image_order/text_only/metrics.json
- data/scores/image_order/bag_of_words/metrics.json
- data/scores/image_order/vlbert_dce/metrics.json
- data/scores/probe_synthetic/bicaption/metrics.json
- data/scores/probe_synthetic/mlm/metrics.json
- data/scores/probe_synthetic/tokens/metrics.json
- data/scores/probe_synthetic/magazine/metrics.json
- data/scores/probe_synthetic/random/metrics.json
plots:
- Training loss:
    x: step
    y:
      data/curves/bicaption/plots/metrics/train/loss.tsv: loss
      data/curves/mlm/plots/metrics/train/loss.tsv: loss
      data/curves/tokens/plots/metrics/train/loss.tsv: loss
      data/curves/magazine/plots/metrics/train/loss.tsv: loss
      data/vl_curves/uniter_dce/plots/metrics/train/loss.tsv: loss
      data/vl_curves/vlbert_dce/plots/metrics/train/loss.tsv: loss
- data/curves/bicaption/plots/metrics:
    x: step
- data/curves/mlm/plots/metrics:
    x: step
- data/curves/tokens/plots/metrics:
    x: step
- data/curves/magazine/plots/metrics:
    x: step
- data/vl_curves/uniter_dce/plots/metrics:
    x: step
- data/vl_curves/vlbert_dce/plots/metrics:
    x: step
