"""Texts as token ids, in windows of the length that a text tower reads."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np


class Windows:
    """A window has the tokenizer's own start and end marks, and is padded to `length`.

    SigLIP reads its vector off the last place, so even a single word is padded in full.
    """

    def __init__(self, tokenizer: Any, length: int) -> None:
        self.tokenizer, self.length = tokenizer, length
        marked, bare = (
            tokenizer("a", add_special_tokens=add)["input_ids"] for add in (True, False)
        )
        start = marked.index(bare[0])
        self.before, self.after = marked[:start], marked[start + len(bare) :]
        self.pad = tokenizer.pad_token_id or 0
        self.room = length - len(self.before) - len(self.after)

    def tokens(self, texts: Sequence[str]) -> list[list[int]]:
        """With no marks. SigLIP 2 learned from lower case, which its tokenizer does not make."""
        plain = [unicodedata.normalize("NFC", text).lower() for text in texts]
        options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        return self.tokenizer(plain, **options)["input_ids"] if plain else []

    def cut(self, tokens: Sequence[int]) -> np.ndarray:
        """(W, 2, T): each window's ids, and a mask that is 0 on its padding."""
        starts = range(0, max(1, len(tokens)), self.room)
        windows = np.zeros((len(starts), 2, self.length), np.int64)
        windows[:, 0] = self.pad
        for window, start in zip(windows, starts, strict=True):
            ids = [*self.before, *tokens[start : start + self.room], *self.after]
            window[0, : len(ids)], window[1, : len(ids)] = ids, 1
        return windows

    def of(self, texts: Sequence[str]) -> list[np.ndarray]:
        return [self.cut(tokens) for tokens in self.tokens(texts)]
