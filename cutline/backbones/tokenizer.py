"""SentencePiece BPE over lower-cased, unaccented captions (Kern, section 2.4.2)."""

import io
import logging
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import sentencepiece

from cutline.backbones.vocabulary import EOS, MASK, PAD, SOS, TOKENIZER_FILE, UNK
from cutline.core.errors import CutlineError
from cutline.core.folders import write_artifact
from cutline.corpus.artifact import Corpus

log = logging.getLogger(__name__)

MAX_TRAINING_CAPTIONS = 2_000_000


def normalise(text: str) -> str:
    decomposed = unicodedata.normalize("NFKD", text).lower()
    if decomposed.isascii():
        return decomposed
    return "".join(char for char in decomposed if not unicodedata.combining(char))


class Tokenizer:
    """A SentencePiece tokenizer that normalises captions and adds the start and end tokens."""

    def __init__(self, model: bytes) -> None:
        self.model = model
        self._pieces = sentencepiece.SentencePieceProcessor(model_proto=model)

    @classmethod
    def train(cls, captions: Iterable[str], vocab_size: int) -> "Tokenizer":
        """Learn up to `vocab_size` pieces; a small corpus yields fewer."""
        model = io.BytesIO()
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=map(normalise, captions),
                model_writer=model,
                model_type="bpe",
                vocab_size=vocab_size,
                hard_vocab_limit=False,
                character_coverage=1.0,
                max_sentence_length=1 << 17,
                pad_id=PAD,
                unk_id=UNK,
                bos_id=SOS,
                eos_id=EOS,
                control_symbols=["<mask>"],
                minloglevel=2,
            )
        except (RuntimeError, ValueError) as error:
            if needed := re.search(r"required_chars\. \d+ vs (\d+)", str(error)):
                raise CutlineError(
                    f"vocab_size {vocab_size} cannot hold the captions' distinct characters; "
                    f"raise it to {needed[1]} or more"
                ) from None
            raise CutlineError(
                f"no vocabulary could be learned from the captions: {error}"
            ) from None
        tokenizer = cls(model.getvalue())
        assert tokenizer._pieces.piece_to_id("<mask>") == MASK
        return tokenizer

    @classmethod
    def read(cls, folder: Path) -> "Tokenizer":
        """Load from a tokenizer folder or a model folder."""
        try:
            return cls((folder / TOKENIZER_FILE).read_bytes())
        except (OSError, RuntimeError):
            raise CutlineError(f"{folder / TOKENIZER_FILE}: missing or damaged") from None

    def __len__(self) -> int:
        return int(self._pieces.get_piece_size())

    def encode(self, caption: str, max_tokens: int) -> list[int]:
        """Encode a caption between start and end tokens. Truncation keeps the end token."""
        return [SOS, *self._pieces.encode(normalise(caption))[: max_tokens - 2], EOS]

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self._pieces.decode(list(tokens)))


def train_tokenizer(corpus: Corpus, vocab_size: int, out: Path) -> Tokenizer:
    """Learn a vocabulary from the train split and write it as an artifact."""
    texts = corpus.split("train")["text"]
    if not len(texts):
        raise CutlineError(
            f"{corpus.path}: has no train captions; set keep_splits: false to split it anew"
        )
    if len(texts) > MAX_TRAINING_CAPTIONS:
        texts = texts.take(np.linspace(0, len(texts) - 1, MAX_TRAINING_CAPTIONS, dtype=int))
    tokenizer = Tokenizer.train(texts.to_pylist(), vocab_size)
    log.info(
        "learned a vocabulary of %d tokens from %d captions (vocab_size is %d)",
        len(tokenizer),
        len(texts),
        vocab_size,
    )
    with write_artifact(out, "tokenizer") as (folder, facts):
        (folder / TOKENIZER_FILE).write_bytes(tokenizer.model)
        facts["pieces"] = len(tokenizer)
    return tokenizer
