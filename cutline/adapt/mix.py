"""The adapted model's head, which mixes the base model's features into its embeddings.

The base is the pretrained SigLIP or CLIP. The mix is this head: it scores a picture for a text by a
weighted sum of cosines, less a penalty on the picture:

    score = w0 * base + w1 * CCA + w2 * tuned blocks - w3 * hubness

Each cosine compares one part (a slice) of the two vectors: the base's own embedding, a projection
fitted by canonical correlation analysis (CCA), and the embedding from the LoRA-tuned last blocks,
which may be empty. Hubness is a picture's mean score for its nearest captions in the bank, a sample
of train captions (nearest neighbour normalisation, after Chowdhury et al.).

The penalty helps long captions and hurts short queries, as does subtracting the mean caption from a
text. So there is one row of weights and one mean for each kind of text (phrase, caption, class
name), and a query moves from the phrase row to the caption row as it grows longer. The weights are
applied to the text's vector alone, and the penalty is one more coordinate of the picture's, so the
score is still one inner product of unit vectors.

The captions teach nothing about pictures or words that are unlike their own. So a picture and a
text each have a *gate* from 0 to 1, and all that the mix adds to the base's score is multiplied by
both. With either gate at 0, pictures are ranked exactly as the base ranks them.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

SHORT, LONG, NAMES = range(3)  # the rows of the weights: for phrases, captions and class names
SHORT_TOKENS = 6  # up to here, a text is wholly a phrase
NEIGHBOURS = 16  # the nearest bank captions, over which hubness is averaged
# The share of the mean that is subtracted from the base's vectors. Subtracting all of it would also
# remove the subject that they have in common.
CENTRING = 0.5
NO_TOKEN = -1  # pads a row of token ids
# The length of each part of a picture's vector, before scaling. The base's is the longest, so
# that pictures from outside the field are still compared with each other much as it compares them.
_LENGTHS = (0.9, 0.4, 0.4)
_SPARE = 0.1  # scales the first three coordinates that `Mix.pictures` appends
# Scales the last three in a picture's vector, and divides them in a text's. They would otherwise
# be most of the norm of a text whose gate is open, and so shrink its scores beside those of a text
# whose gate is closed. One search threshold could not serve both. With a larger factor, a picture's
# three could outgrow the norm that its closed gate frees.
UNCENTRING_SCALE = 3.0
_KNOWN_SHARES = 0.5, 0.8  # the shares of known tokens at which a text's gate is 0 and 1


class PictureFeatures(NamedTuple):
    vectors: Tensor  # (B, D) the base's
    means: Tensor  # (B, 2H) of its inner blocks
    tuned: Tensor  # (B, D) from the tuned blocks, or (B, 0)


class TextFeatures(NamedTuple):
    vectors: Tensor  # (B, D) the base's, over all windows
    tuned: Tensor
    tokens: Tensor  # (B, T) ids, among which NO_TOKEN may stand anywhere


@dataclass(frozen=True)
class MixSpec:
    """The sizes from which a `Mix` is built."""

    width: int  # of the base's vectors
    means: int  # the width of `PictureFeatures.means`
    components: int  # of CCA
    vocabulary: int  # of the tokenizer
    words: int  # the tokens among those that CCA reads
    bank: int  # how many captions the bank holds
    long_tokens: int  # from here, a text is wholly a caption
    tuned: bool
    gated: bool = False  # A model that was stored without gates has both at 1.
    uncentring_scale: float = 1.0  # the `UNCENTRING_SCALE` that its thresholds were fitted with

    @property
    def appended(self) -> int:
        """How many coordinates follow the parts in a vector."""
        return 6 if self.gated else 3

    @property
    def parts(self) -> list[int]:
        """The widths of the base, CCA and tuned parts. The last is 0 if no block is tuned."""
        return [self.width, self.components, self.width * self.tuned]


def window_weights(counts: Tensor) -> Tensor:
    """Weigh (B, W) windows of text by their token counts. Those after the first count half."""
    return torch.cat([counts[:, :1].clamp(min=1), counts[:, 1:] / 2], 1)


def pool_windows(vectors: Tensor, counts: Tensor) -> Tensor:
    """Pool (B, W, D) vectors of windows into one (B, D) unit vector for each text."""
    return F.normalize((vectors * window_weights(counts)[..., None]).sum(1))


class Mix(nn.Module):
    """The head that turns the base's features into embeddings. All its tensors are buffers.

    `maps.fit_maps` fits the CCA projections, and `choose.WeightSearch` sets the weights.
    """

    picture_mean: Tensor
    picture_scale: Tensor
    picture_map: Tensor
    picture_offset: Tensor
    slots: Tensor  # each token's column in the bag of tokens, from 1, or 0 if it has none
    idf: Tensor
    text_mean: Tensor
    text_map: Tensor
    centres: Tensor  # for each row, what is taken from a text's base and CCA vectors
    weights: Tensor  # for each row, of the base, CCA, the tuned blocks and hubness
    bank: Tensor  # train captions' weighted parts
    hubness: Tensor  # its mean, and the distance from the mean at which it is clipped
    class_centre: Tensor  # what is taken from a picture's parts, when classes are compared
    known: Tensor  # for each token, whether it spells a word of the train captions
    gate_cosines: Tensor  # a picture's cosines with the mean picture at which its gate is 0 and 1

    def __init__(self, spec: MixSpec) -> None:
        super().__init__()
        self.spec = spec
        shapes = {
            "picture_mean": [spec.width + spec.means],
            "picture_scale": [spec.width + spec.means],
            "picture_map": [spec.width + spec.means, spec.components],
            "picture_offset": [spec.components],
            "idf": [spec.words],
            "text_mean": [spec.width],
            "text_map": [spec.width + spec.words, spec.components],
            "centres": [3, spec.width + spec.components],
            "weights": [3, 4],
            "bank": [spec.bank, sum(spec.parts)],
            "hubness": [2],
            "class_centre": [sum(spec.parts)],
        }
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape))
        self.register_buffer("slots", torch.zeros(spec.vocabulary, dtype=torch.int32))
        # Both gates are 1 until `gates.fit_gates` sets these.
        self.register_buffer("known", torch.ones(spec.vocabulary, dtype=torch.uint8), spec.gated)
        self.register_buffer("gate_cosines", torch.tensor([-3.0, -2.0]), spec.gated)

    def picture_inputs(self, pictures: PictureFeatures) -> Tensor:
        """Build CCA's input, in which the base's vector weighs as much as both inner blocks."""
        joined = torch.cat([pictures.vectors, pictures.means], 1)
        half = self.spec.means // 2
        final, *inner = ((joined - self.picture_mean) / self.picture_scale).split(
            [self.spec.width, half, half], 1
        )
        return torch.cat([F.normalize(final), *(F.normalize(each) / 2**0.5 for each in inner)], 1)

    def text_inputs(self, texts: TextFeatures) -> Tensor:
        """Build CCA's input: the base's vector, and a bag of tokens weighted by IDF."""
        slots = (self.slots[texts.tokens.clamp(min=0)] * (texts.tokens != NO_TOKEN)).long()
        empty = texts.vectors.new_zeros(slots.shape[0], self.spec.words + 1)
        bag = empty.scatter(1, slots, torch.ones_like(slots, dtype=empty.dtype))[:, 1:] * self.idf
        return torch.cat([F.normalize(texts.vectors - self.text_mean), F.normalize(bag)], 1)

    def picture_parts(self, pictures: PictureFeatures) -> Tensor:
        """Concatenate each picture's base, CCA and tuned parts, each of unit length."""
        mapped = self.picture_inputs(pictures) @ self.picture_map - self.picture_offset
        return torch.cat([pictures.vectors, F.normalize(mapped), pictures.tuned], 1)

    def uncentred(self, texts: TextFeatures) -> Tensor:
        """Concatenate each text's base vector and CCA projection, before `centres` is taken off."""
        return torch.cat([texts.vectors, self.text_inputs(texts) @ self.text_map], 1)

    def length(self, tokens: Tensor) -> Tensor:
        """Map a token count to a share, from 0 for a short phrase to 1 for a full caption."""
        return ((tokens - SHORT_TOKENS) / (self.spec.long_tokens - SHORT_TOKENS)).clamp(0, 1)

    def rows(self, texts: TextFeatures, names: bool = False) -> Tensor:
        """Return (B, 3) shares, by which each text blends the phrase, caption and class weights."""
        long = self.length((texts.tokens != NO_TOKEN).sum(1))
        none = torch.zeros_like(long)
        return torch.stack([none, none, none + 1] if names else [1 - long, long, none], 1)

    def typicality(self, vectors: Tensor) -> Tensor:
        """Return the cosine of each of the base's picture vectors with the mean train picture."""
        return vectors @ F.normalize(self.picture_mean[: self.spec.width], dim=0)

    def text_gates(self, texts: TextFeatures, rows: Tensor) -> Tensor:
        """Return (B, 1) gates, which grow with the share of a text's tokens that captions have.

        A class name's is always 1, so that the scores of all classes can be compared.
        """
        is_token = texts.tokens != NO_TOKEN
        is_known = (self.known[texts.tokens.clamp(min=0)] > 0) & is_token
        share = (is_known.sum(1) + 1e-6) / (is_token.sum(1) + 1e-6)
        low, high = _KNOWN_SHARES
        return ((share - low) / (high - low)).clamp(0, 1).maximum(rows[:, NAMES])[:, None]

    def weighted_parts(self, texts: TextFeatures, rows: Tensor) -> Tensor:
        """Centre, normalise and weight each text's parts, by its (B, 3) shares of the `rows`."""
        gates, weights = self.text_gates(texts, rows), rows @ self.weights
        centred = self.uncentred(texts) - (gates * rows) @ self.centres
        base, cca = map(F.normalize, centred.split(self.spec.parts[:2], 1))
        weighted = base * weights[:, :1], gates * cca * weights[:, 1:2]
        return torch.cat([*weighted, gates * texts.tuned * weights[:, 2:3]], 1)

    def hubness_of(self, parts: Tensor) -> Tensor:
        """Return each picture's mean score for its nearest captions in the bank."""
        return (parts @ self.bank.T).topk(min(NEIGHBOURS, self.spec.bank)).values.mean(1)

    def pictures(self, parts: Tensor) -> Tensor:
        """Turn pictures' parts into unit embeddings.

        Three coordinates are appended: the hubness h, a filler that gives every vector the same
        norm, and the constant 1. So the penalty and the class offset are terms of an inner product.
        The gate scales h, the constant, and all parts but the base's. Three more coordinates hold
        the picture's product with each row's centre, by which a closed gate undoes the centring.
        """
        usual, reach = self.hubness.unbind()
        hubness = ((self.hubness_of(parts) - usual) / reach).clamp(-1, 1)[:, None]
        width, (closed, opened) = self.spec.width, self.gate_cosines.unbind()
        gates = ((self.typicality(parts[:, :width]) - closed) / (opened - closed)).clamp(0, 1)
        gates, scaled = gates[:, None], parts * self._lengths()
        base, learned = scaled[:, :width], scaled[:, width:]
        # Taking off the mean picture keeps gated and ungated pictures' scores level.
        deviations = parts[:, :width] - self.picture_mean[:width]
        uncentring = (1 - gates) * (deviations @ self.centres[:, :width].T)  # (B, 3)
        uncentring = uncentring * self.spec.uncentring_scale
        # The filler makes up for the squared norm that the gate removes and the uncentring adds.
        removed = (1 - gates**2) * ((learned**2).sum(1, keepdim=True) + _SPARE**2)
        balance = (removed - (uncentring**2).sum(1, keepdim=True)) / _SPARE**2
        filler = (1 - (gates * hubness) ** 2 + balance).clamp(min=0).sqrt()
        appended = torch.cat(
            [_SPARE * torch.cat([gates * hubness, filler, gates], 1), uncentring], 1
        )
        return F.normalize(torch.cat([base, gates * learned, appended[:, : self.spec.appended]], 1))

    def texts(self, texts: TextFeatures, names: bool = False) -> Tensor:
        """Turn texts into unit embeddings.

        With `names` they are class names, and part of each one's score for the mean picture is
        subtracted from its scores, so that no class is favoured for all pictures.
        """
        rows = self.rows(texts, names)
        parts, gated_rows = self.weighted_parts(texts, rows), self.text_gates(texts, rows) * rows
        # Column 3 is the weight of hubness. `hubness[1]` undoes the scaling in `pictures`.
        penalty = -(gated_rows @ self.weights)[:, 3] * self.hubness[1]
        offset = -rows[:, NAMES] * (parts @ self.class_centre)
        centred = texts.vectors - gated_rows @ self.centres[:, : self.spec.width]
        uncentring = gated_rows * (rows @ self.weights)[:, :1] / centred.norm(dim=1, keepdim=True)
        first_three = torch.stack([penalty, torch.zeros_like(penalty), offset], 1) / _SPARE
        uncentring = uncentring / self.spec.uncentring_scale
        appended = torch.cat([first_three, uncentring], 1)[:, : self.spec.appended]
        return F.normalize(torch.cat([parts / self._lengths(), appended], 1))

    def base_texts(self, vectors: Tensor) -> Tensor:
        """Pad the base's text vectors, so that adapted pictures give the base's cosines."""
        parts = zip(_LENGTHS, self.spec.parts, strict=True)
        whole = (sum(length**2 for length, size in parts if size) + 2 * _SPARE**2) ** 0.5
        padding = sum(self.spec.parts[1:]) + self.spec.appended
        return F.pad(vectors * whole / _LENGTHS[0], (0, padding))

    def _lengths(self) -> Tensor:
        """Repeat each of `_LENGTHS` over the coordinates of its part."""
        sizes = zip(_LENGTHS, self.spec.parts, strict=True)
        return torch.cat([self.idf.new_full([size], length) for length, size in sizes])
