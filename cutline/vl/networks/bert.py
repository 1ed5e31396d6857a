"""Start from a BERT-style checkpoint: its sizes, its tokenizer and its weights."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from cutline.core.errors import CutlineError, fetching, listing
from cutline.core.hub import TOKENIZER_FILES, load_pretrained
from cutline.encoders.quiet import quiet_transformers
from cutline.vl.networks.pretraining import Pretraining

# Post-norm stacks with learned positions. The second group counts positions from after padding.
_BERT_TYPES, _ROBERTA_TYPES = (
    ("bert", "distilbert", "electra"),
    ("roberta", "xlm-roberta", "camembert"),
)
_NON_LAYER_KEYS = {
    "net.words": r"embeddings\.word_embeddings",
    "net.positions": r"embeddings\.position_embeddings",
    "net.segments": r"embeddings\.token_type_embeddings",
    "net.norm": r"embeddings\.LayerNorm",
    "net.pooler": r"pooler\.dense",
    "word_block.0": r"predictions\.transform\.dense|lm_head\.dense|vocab_transform",
    "word_block.2": r"predictions\.transform\.LayerNorm|lm_head\.layer_norm|vocab_layer_norm",
}
_WORD_BIAS = r"(predictions|lm_head|vocab_projector)\.bias"
_ATTENTION = [rf"attention\.(self\.{n}|{n[0]}_lin)" for n in ("query", "key", "value")]
_LAYER_KEYS = {
    "merge": r"attention\.(output\.dense|out_lin)",
    "first_norm": r"attention\.output\.LayerNorm|sa_layer_norm",
    "widen": r"intermediate\.dense|ffn\.lin1",
    "narrow": r"output\.dense|ffn\.lin2",
    "second_norm": r"output\.LayerNorm|output_layer_norm",
}


@dataclass(frozen=True)
class Checkpoint:
    """A BERT-style checkpoint, whose `name` is a repository on the hub or a folder."""

    name: str
    config: Any

    @classmethod
    def open(cls, name: str) -> "Checkpoint":
        from transformers import AutoConfig

        with fetching(f"the text model '{name}'"), quiet_transformers():
            config = load_pretrained(name, _loader(AutoConfig))
        activation = getattr(config, "hidden_act", None) or getattr(config, "activation", None)
        narrowed = getattr(config, "embedding_size", None) not in (None, config.hidden_size)
        if (
            config.model_type not in _BERT_TYPES + _ROBERTA_TYPES
            or activation != "gelu"
            or narrowed
        ):
            raise CutlineError(
                f"'{name}' is not built as BERT is; choose a model with GELU and full-width "
                f"embeddings, of a type among: {listing(_BERT_TYPES + _ROBERTA_TYPES)}"
            )
        return cls(name, config)

    @property
    def _offset(self) -> int:
        return self.config.pad_token_id + 1 if self.config.model_type in _ROBERTA_TYPES else 0

    def sizes(self, layers: int | None, width: int | None) -> dict[str, Any]:
        """Return the size fields of a `JointSpec`. With a `width`, only the vocabulary is kept."""
        config = self.config
        if not width and (layers or 0) > config.num_hidden_layers:
            raise CutlineError(
                f"layers is {layers}, but '{self.name}' has {config.num_hidden_layers}"
            )
        inner = getattr(config, "intermediate_size", None) or config.hidden_dim
        return {
            "vocab_size": config.vocab_size,
            "positions": config.max_position_embeddings - self._offset,
            "width": width or config.hidden_size,
            "layers": layers or config.num_hidden_layers,
            "heads": max(2, width // 64) if width else config.num_attention_heads,
            "inner": 4 * width if width else inner,
            "epsilon": getattr(config, "layer_norm_eps", 1e-12),
        }

    def readout(self, layers: int | None, width: int | None) -> str:
        """Choose how a sequence is pooled: by its `first` token, or by the `mean` of its tokens.

        [CLS] is informative only after all of BERT's layers and next-sentence prediction. In a
        truncated model, or one tuned for mean pooling as sentence encoders are, it is nearly the
        same for every text. Random weights can learn either.
        """
        is_whole = layers in (None, self.config.num_hidden_layers)
        is_bert = self.config.model_type == "bert" and self.config.architectures != ["BertModel"]
        return "first" if width or (is_whole and is_bert) else "mean"

    def tokenizer(self) -> tuple[str, dict[str, int]]:
        """Return the text of its tokenizer.json, and the ids of [CLS], [SEP] and [MASK]."""
        from transformers import AutoTokenizer

        with fetching(f"the tokenizer of '{self.name}'"), quiet_transformers():
            loaded = load_pretrained(self.name, _loader(AutoTokenizer), needs=TOKENIZER_FILES)
            ids = {
                name: int(getattr(loaded, f"{name}_token_id")) for name in ("cls", "sep", "mask")
            }
        return loaded.backend_tokenizer.to_str(), ids

    @torch.no_grad()
    def load_into(self, model: Pretraining) -> None:
        """Copy the embeddings and first layers into `model`, and any pooler and MLM head."""
        tensors, state = self._tensors(), model.state_dict()

        def find(pattern: str) -> Tensor | None:
            matches = re.compile(rf"(^|\.)({pattern})$").search
            return next((tensor for key, tensor in tensors.items() if matches(key)), None)

        def need(pattern: str) -> Tensor:
            if (tensor := find(pattern)) is None:
                raise CutlineError(f"'{self.name}' lacks weights that its config promises")
            return tensor

        need(rf"{_NON_LAYER_KEYS['net.words']}\.weight")
        state["net.segments.weight"][0] = 0  # for a model with no segments
        for part in ("weight", "bias"):
            for name, pattern in _NON_LAYER_KEYS.items():
                if (tensor := find(rf"({pattern})\.{part}")) is not None:
                    target = state[f"{name}.{part}"]
                    tensor = tensor[self._offset if name == "net.positions" else 0 :][: len(target)]
                    target[: len(tensor)] = tensor
            for index in range(model.net.spec.layers):
                at = rf"layer\.{index}\.(%s)\.{part}"
                state[f"net.layers.{index}.attend.{part}"].copy_(
                    torch.cat([need(at % pattern) for pattern in _ATTENTION])
                )
                for name, pattern in _LAYER_KEYS.items():
                    state[f"net.layers.{index}.{name}.{part}"].copy_(need(at % pattern))
        if (bias := find(_WORD_BIAS)) is not None:
            state["word_bias"].copy_(bias)

    def _tensors(self) -> dict[str, Tensor]:
        from transformers import AutoModelForPreTraining

        with fetching(f"the text model '{self.name}'"), quiet_transformers():
            pretrained, report = load_pretrained(
                self.name, _loader(AutoModelForPreTraining, output_loading_info=True)
            )
        return {k: t for k, t in pretrained.state_dict().items() if k not in report["missing_keys"]}


def _loader(kind: Any, **options: bool) -> Callable[[str, str | None], Any]:
    return lambda source, commit: kind.from_pretrained(source, revision=commit, **options)
