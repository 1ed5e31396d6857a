"""UNITER (Chen et al.): its inputs, and its pretraining tasks, of which a batch has one."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cutline.learn.objective import Batch
from cutline.vl.networks.encoder import (
    JointEncoder,
    JointSpec,
    block,
    for_each_text,
    hidden_regions,
    initialise,
)
from cutline.vl.networks.pretraining import NO_TARGET, Pretraining, mean
from cutline.vl.networks.transport import transport_distance

REGION_SEGMENT = 1
TAGS = 81


class Uniter(JointEncoder):
    """UNITER's encoder, whose input is [CLS] text [SEP] regions.

    A region is located by its box, and has no position in the sequence.
    """

    def __init__(self, spec: JointSpec) -> None:
        super().__init__(spec)
        self.feature = nn.Linear(spec.feature_width, spec.width)
        self.box = nn.Linear(7, spec.width)
        self.feature_norm, self.box_norm, self.region_norm = (
            nn.LayerNorm(spec.width, spec.epsilon) for _ in range(3)
        )
        self.tags = nn.Embedding(TAGS, spec.width)
        initialise(self)

    def inputs(self, batch: Batch) -> tuple[Tensor, Tensor]:
        text = self.text(batch)
        if "boxes" not in batch:
            return self.dropout(self.norm(text)), batch["is_token"]
        boxes = batch["boxes"]
        sides = boxes[..., 2:] - boxes[..., :2]
        places = torch.cat([boxes, sides, sides.prod(-1, keepdim=True)], -1)  # (B, R, 7)
        features = self.stored_features(batch, averaged=hidden_regions(batch).any(1))
        regions = (
            self.feature_norm(self.feature(features))
            + self.box_norm(self.box(places))
            + self.segments.weight[REGION_SEGMENT]
        )
        regions = for_each_text(regions, batch)
        if "refers" in batch:
            # UNITER gives the words of a tag their own embedding. We add it to the box as well,
            # since nothing else would tell the model which box is meant.
            refers = batch["refers"]
            numbers = torch.arange(regions.shape[1], device=refers.device)
            is_named = (refers[:, :, None] == numbers).any(1) & (numbers > 0)  # (B, R)
            text = text + self.tags(refers % TAGS) * (refers > 0)[..., None]
            # A word's embedding is about as long as a tag's, and a region's is far longer.
            tags = F.layer_norm(self.tags(numbers % TAGS), [self.spec.width])
            regions = regions + tags * is_named[..., None]
        x = torch.cat([self.norm(text), self.region_norm(regions)], 1)
        real = torch.cat([batch["is_token"], for_each_text(batch["is_region"], batch)], 1)
        return self.dropout(x), real


class UniterPretraining(Pretraining):
    """UNITER with its heads for ITM, MLM and the masked region tasks."""

    net: Uniter

    def __init__(self, spec: JointSpec, wra: float = 0.1) -> None:
        super().__init__(Uniter(spec))
        self.wra = wra
        self.match = initialise(nn.Linear(spec.width, 2))
        self.feature_block = initialise(block(spec))
        self.feature_bias = nn.Parameter(torch.zeros(spec.feature_width))
        if spec.classes:
            self.classify = initialise(
                nn.Sequential(block(spec), nn.Linear(spec.width, spec.classes))
            )

    def pooled(self, summary: Tensor) -> Tensor:
        return self.net.pool(summary)

    def match_score(self, batch: Batch) -> Tensor:
        """Return the (B,) raw ITM logits for a match, by which UNITER ranks in retrieval."""
        return self.match(self.net.pool(self.net.summary(batch)))[:, 1]

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        if "itm" in batch:
            return self._matching(batch)
        if "mlm" in batch:
            states, _ = self.net.states_at(batch, batch["mlm"] != NO_TARGET)
            return {"mlm": self.word_loss(states, batch["mlm"])}
        task = next(name for name in ("mrfr", "mrc", "mrc_kl") if name in batch)
        _, states = self.net.states_at(batch, None, batch[task])
        if task == "mrfr":
            guess = self.feature_block(states) @ self.net.feature.weight + self.feature_bias
            truth = self.net.standardised(batch["features"][batch[task]])
            return {task: mean((guess - truth).square())}
        log_p = self.classify(states).float().log_softmax(1)  # (M, K)
        classes = batch["classes"][batch[task]].float()
        if task == "mrc_kl":  # a mean over the classes too, as published
            return {task: mean(F.kl_div(log_p, classes, reduction="none"))}
        skipped = int(self.net.spec.background)
        best = classes[:, skipped:].argmax(1) + skipped
        return {task: mean(F.nll_loss(log_p, best, reduction="none"))}

    def _matching(self, batch: Batch) -> dict[str, Tensor]:
        """Compute the image-text matching loss, and word-region alignment on the same batch."""
        matched, losses = batch["itm"], {}
        if self.wra:
            states, length = self.net(batch), batch["tokens"].shape[1]
            distance = transport_distance(
                states[:, :length], states[:, length:], batch["is_token"], batch["is_region"]
            )
            losses["wra"] = self.wra * torch.where(matched, distance, -distance).mean()
            summary = self.net.summary_of(states[:, :length][self.net.read(batch)], batch)
        else:
            summary = self.net.summary(batch)
        logits = self.match(self.net.pool(summary))
        return {"itm": F.cross_entropy(logits, matched.long())} | losses
