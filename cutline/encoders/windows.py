"""Texts as token ids, in windows of the length that a text tower reads.

A window is one input of the text tower: a fixed number of tokens, its context length. A longer text
is cut into consecutive windows that do not overlap.
"""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Windows:
    """Cuts texts into windows, each with the tokenizer's special tokens, padded to `length`.

    SigLIP reads its vector off the last place, so even a single word is padded in full.
    """

    ids: Callable[[list[str]], list[list[int]]]  # tokenizes texts, without special tokens
    length: int
    before: list[int]  # the special tokens that start each window
    after: list[int]  # and those that end it
    pad: int

    @classmethod
    def of_tokenizer(cls, tokenizer: Any, length: int) -> "Windows":
        """Wrap a tokenizer, finding its special tokens by encoding "a" with and without them."""
        marked, bare = (
            tokenizer("a", add_special_tokens=add)["input_ids"] for add in (True, False)
        )
        start = marked.index(bare[0])
        options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        return cls(
            lambda texts: tokenizer(texts, **options)["input_ids"],
            length,
            marked[:start],
            marked[start + len(bare) :],
            tokenizer.pad_token_id or 0,
        )

    @property
    def room(self) -> int:
        """How many of a text's own tokens fit in one window."""
        return self.length - len(self.before) - len(self.after)

    def tokens(self, texts: Sequence[str]) -> list[list[int]]:
        """Tokenize texts, without special tokens.

        They are lower-cased first, because SigLIP 2 was trained on lower case and its tokenizer
        does not do that.
        """
        plain = [unicodedata.normalize("NFC", text).lower() for text in texts]
        return self.ids(plain) if plain else []

    def cut(self, tokens: Sequence[int]) -> np.ndarray:
        """Cut tokens into (W, 2, T) windows: the ids, and a mask that is 0 on the padding."""
        starts = range(0, max(1, len(tokens)), self.room)
        windows = np.zeros((len(starts), 2, self.length), np.int64)
        windows[:, 0] = self.pad
        for window, start in zip(windows, starts, strict=True):
            ids = [*self.before, *tokens[start : start + self.room], *self.after]
            window[0, : len(ids)], window[1, : len(ids)] = ids, 1
        return windows

    def of(self, texts: Sequence[str]) -> list[np.ndarray]:
        """Return the (W, 2, T) windows of each text. Even an empty text has one."""
        return [self.cut(tokens) for tokens in self.tokens(texts)]
