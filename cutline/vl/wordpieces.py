"""A BERT-style checkpoint's own tokenizer."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from tokenizers import Encoding, Tokenizer

from cutline.core.errors import CutlineError

FILE = "tokenizer.json"


class WordPieces:
    """A BERT-style tokenizer that can be pickled, and adds no special tokens by itself."""

    def __init__(self, definition: str, special_ids: Mapping[str, int]) -> None:
        self.definition, self.special_ids = definition, dict(special_ids)
        self.cls, self.sep, self.mask = (special_ids[name] for name in ("cls", "sep", "mask"))
        self._tokenizer = Tokenizer.from_str(definition)
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._tokenizer.encode_special_tokens = True  # "[MASK]" in a caption is only text
        self.size: int = self._tokenizer.get_vocab_size()

    def __reduce__(self) -> tuple[object, ...]:
        return WordPieces, (self.definition, self.special_ids)

    @classmethod
    def read(cls, folder: Path, special_ids: Mapping[str, int]) -> "WordPieces":
        try:
            return cls((folder / FILE).read_text("utf-8"), special_ids)
        except Exception as error:  # the library raises a bare Exception
            raise CutlineError(f"{folder / FILE}: missing or damaged ({error})") from None

    def write(self, folder: Path) -> None:
        (folder / FILE).write_text(self.definition, encoding="utf-8", newline="\n")

    def encode(self, text: str) -> Encoding:
        return self._tokenizer.encode(text, add_special_tokens=False)

    def lengths(self, texts: Sequence[str]) -> list[int]:
        return list(map(len, self._tokenizer.encode_batch(texts, add_special_tokens=False)))
