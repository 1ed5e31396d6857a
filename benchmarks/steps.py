"""Training steps against plain baselines, and training fed from a corpus against one batch.

    python benchmarks/steps.py DATA [captioning] [uniter] [feeding]

Run it on idle cores. The two sides take turns, and each figure is the median of the turns.
"""

import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import timm
import torch
import torch.nn.functional as F
from recipe import profile
from record import record
from torch import nn
from transformers import BertConfig, BertForMaskedLM

import cutline
from cutline.backbones.batches import CaptionBatches
from cutline.backbones.inputs import build_model
from cutline.backbones.objectives.bicaption import reverse
from cutline.backbones.settings import BackboneSettings
from cutline.backbones.tokenizer import Tokenizer
from cutline.core.settings import merge, validate
from cutline.core.vector_file import VectorFile
from cutline.corpus.artifact import Corpus
from cutline.corpus.captions import CaptionsByImage
from cutline.corpus.shards import ImageFile
from cutline.learn.hardware import fit_hardware, hardware_for
from cutline.learn.loop import Callback, train
from cutline.learn.optimizer import Group, Recipe
from cutline.vl.folder import build
from cutline.vl.networks.bert import Checkpoint
from cutline.vl.networks.encoder import JointSpec, set_dropout
from cutline.vl.regions.artifact import WHOLE, PictureRegions
from cutline.vl.settings import TASKS, VlSettings
from cutline.vl.training.batches import PretrainingBatches
from cutline.vl.training.collate import Collator
from cutline.vl.training.pictures import VisualInput
from cutline.vl.training.sources import Source, TextExamples
from cutline.vl.wordpieces import WordPieces

CAPTIONING = {
    "architecture": "resnet18",
    "image_size": 64,
    "head": {"width": 512},
    "train": {"batch_size": 64},
}


class Clock(Callback):
    def __init__(self):
        self.times = []

    def step(self, *_):
        self.times.append(time.perf_counter())

    def mean(self):
        """Of every step but the first, which also sets the optimiser up."""
        return (self.times[-1] - self.times[0]) / (len(self.times) - 1)


def our_loop(model, batches, steps, hardware):
    clock, parameters = Clock(), [p for p in model.parameters() if p.requires_grad]
    recipe = Recipe(steps, "adamw", clip=10)
    train(model, [Group(parameters, 1e-4)], batches, recipe, hardware, callbacks=[clock])
    return clock.mean()


def plain_loop(model, batches):
    clock, optimizer = Clock(), torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
    for batch in batches:
        optimizer.zero_grad()
        model(batch).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 10)
        optimizer.step()
        clock.step()
    return clock.mean()


def compare(name, ours, baseline, turns=3):
    times = [(ours(), baseline()) for _ in range(turns)]
    for model, seconds in zip(("cutline", "baseline"), zip(*times, strict=True), strict=True):
        record(name, model, "seconds", statistics.median(seconds), n=turns)


def corpus_batches(corpus, settings, scratch):
    captions = CaptionsByImage(corpus.split("train"))
    images = ImageFile(corpus.path, captions.ids.to_pylist(), scratch / "images")
    if settings.reads_tokens:
        tokenizer = Tokenizer.train(corpus.captions["text"].to_pylist(), settings.vocab_size)
        return CaptionBatches(images, captions, tokenizer, settings)
    vectors = np.random.default_rng(0).normal(size=(len(captions), 384)) / 384**0.5
    texts = VectorFile(scratch / "texts", len(captions), [(np.arange(len(captions)), vectors)])
    return CaptionBatches(images, captions, None, settings, texts=texts)


class PlainCaptioner(nn.Module):
    def __init__(self, width=512, words=10_000):
        super().__init__()
        self.backbone = timm.create_model("resnet18", num_classes=0)
        self.backbone.to(memory_format=torch.channels_last)
        self.visual, self.norm = nn.Linear(512, width), nn.LayerNorm(width)
        self.words, self.positions = nn.Embedding(words, width), nn.Embedding(30, width)
        nn.init.normal_(self.words.weight, std=0.02)
        layer = nn.TransformerDecoderLayer(width, 8, 4 * width, 0.1, "gelu", batch_first=True)
        self.decoders = nn.ModuleList(nn.TransformerDecoder(layer, 1) for _ in range(2))
        self.output = nn.Linear(width, words)
        self.output.weight = self.words.weight

    def forward(self, batch):
        grid = self.backbone.forward_features(batch["images"].permute(0, 3, 1, 2) / 255)
        cells, loss = self.visual(grid.flatten(2).transpose(1, 2)), 0
        future = nn.Transformer.generate_square_subsequent_mask(30)
        padded = F.pad(batch["tokens"], (0, 30 - batch["tokens"].shape[1]))
        for decoder, tokens in zip(self.decoders, (padded, reverse(padded)), strict=True):
            x = F.dropout(self.norm(self.words(tokens) + self.positions.weight), 0.1)
            logits = self.output(decoder(x, cells, tgt_mask=future, tgt_is_causal=True))
            targets = F.pad(tokens[:, 1:], (0, 1))
            loss += F.cross_entropy(logits.flatten(0, 1), targets.flatten(), ignore_index=0)
        return loss


def captioning(corpora, scratch):
    settings = validate(BackboneSettings, CAPTIONING)
    source = corpus_batches(corpora["flickr"], settings, scratch)
    batches = [source[step] for step in range(5)]
    ours, plain = build_model(settings, 10_000), PlainCaptioner()
    compare(
        "captioning",
        lambda: our_loop(ours, batches, len(batches), fit_hardware(64)),
        lambda: plain_loop(plain, batches),
    )


class PlainUniter(nn.Module):
    """Hugging Face's BERT-base, with projected regions after the text."""

    def __init__(self):
        super().__init__()
        self.bert, self.regions = BertForMaskedLM(BertConfig()), nn.Linear(2048 + 4, 768)

    def forward(self, batch):
        def padded(key, value=0):
            return F.pad(batch[key], (0, 62 - batch[key].shape[1]), value=value)

        regions = self.regions(torch.cat([batch["features"].float(), batch["boxes"]], 2))
        inputs = torch.cat([self.bert.get_input_embeddings()(padded("tokens")), regions], 1)
        real = torch.cat([padded("is_token"), batch["is_region"]], 1)
        labels = F.pad(padded("mlm", -1), (0, regions.shape[1]), value=-1)
        labels = labels.masked_fill(labels < 0, -100)
        return self.bert(inputs_embeds=inputs, attention_mask=real, labels=labels).loss


def uniter(corpora, scratch):
    """Every picture has 36 regions, so that only the text is padded: to UNITER's 60 tokens."""
    pieces = WordPieces(*Checkpoint.open("google/bert_uncased_L-2_H-128_A-2").tokenizer())
    features = np.random.default_rng(0).normal(size=(37, 2048)).astype(np.float16)
    seen = VisualInput(
        PictureRegions(np.repeat(WHOLE, 37, 0).astype("f"), features, features[:, :0]), None
    )
    texts = corpora["flickr"].captions["text"]
    source = Source(
        Collator(pieces, {"0": seen}, 60, 36),
        TextExamples(texts, pa.chunked_array([["0"] * len(texts)])),
        np.array(pieces.lengths(texts.to_pylist())) + 2 + 37,
        np.zeros(len(texts), int),
    )
    mlm = dict.fromkeys(TASKS["uniter"], 0) | {"mlm": 1}
    only = {"corpora": ["c"], "objectives": mlm, "train": {"batch_size": 16}}
    drawn = PretrainingBatches([source], [1], None, validate(VlSettings, only), 0)
    batches = [drawn[step][0] for step in range(3)]
    ours = build(JointSpec("uniter", pieces.size, 512, 768, 12, 12, 3072, 1e-12, 2048))
    set_dropout(ours, 0.1)
    plain = PlainUniter()
    compare(
        "uniter",
        lambda: our_loop(ours, batches, len(batches), hardware_for(16)),
        lambda: plain_loop(plain, batches),
    )


def feeding(corpora, scratch):
    small = profile("small")["backbones"]
    best = merge(small["imagenet"], small["ucm_best"])
    del best["extends"]
    for name, given, steps, turns in (("flickr", CAPTIONING, 6, 15), ("ucm", best, 20, 60)):
        settings = validate(BackboneSettings, given)
        batches = corpus_batches(corpora[name], settings, scratch)
        model, hardware = build_model(settings, 10_000, batches), fit_hardware(64)
        fed, held = (
            partial(our_loop, model, each, steps, hardware)
            for each in (batches, [batches[0]] * steps)
        )
        compare(f"feeding_{name}", fed, held, turns)


def main():
    data, works = Path(sys.argv[1]), {f.__name__: f for f in (captioning, uniter, feeding)}
    with tempfile.TemporaryDirectory() as name:
        scratch, corpora = Path(name), {}
        for corpus, file in (
            ("flickr", "flickr8k/Flickr8k.token.txt"),
            ("ucm", "ucm/dataset.json"),
        ):
            source = data / file
            cutline.ingest(source, scratch / corpus, images=source.with_name("images.zip"))
            corpora[corpus] = Corpus.read(scratch / corpus)
        for work in sys.argv[2:] or works:
            works[work](corpora, scratch)


if __name__ == "__main__":
    main()
