"""Unit-length sentence vectors, from sentence-transformers or from the user's own files."""

import hashlib
import logging
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cutline import ranks
from cutline.artifacts.embeddings import OF_TEXTS, Embeddings, write_embeddings
from cutline.artifacts.folder import file_digest
from cutline.config.dynamics import EncoderSettings
from cutline.config.machine import Machine
from cutline.errors import CutlineError, fetching
from cutline.sources.files import open_folder

log = logging.getLogger(__name__)

_CHUNK = 512


def embed(keys: pa.Table, texts: pa.ChunkedArray, encoder: EncoderSettings, out: Path) -> None:
    """Write `keys` with a vector for each row's text. Each distinct text is encoded once."""
    if encoder.vectors:
        distinct, vectors = _given(encoder)
    else:
        distinct = pc.unique(texts)
        vectors = _encode(distinct.to_pylist(), encoder.model)
    rows = pc.index_in(texts, distinct)
    if rows.null_count:
        lacking = texts.filter(rows.is_null())
        raise CutlineError(
            f"{', '.join(encoder.vectors)}: has no vector for {len(pc.unique(lacking)):,} texts, "
            f"such as '{lacking[0].as_py():.200}'"
        )
    vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))[:, None]
    if ranks.is_first():
        write_embeddings(out, keys, vectors, rows.to_numpy(), _identity(encoder))


def _identity(encoder: EncoderSettings) -> str:
    """A folder goes by its contents, as many are called final or best."""
    if not encoder.folder:
        return encoder.name
    files = (file for file in open_folder(Path(encoder.folder)).walk() if file.suffix != ".md")
    digests = " ".join(file_digest(Path(encoder.folder, file.path)) for file in files)
    return f"the folder with hash {hashlib.sha256(digests.encode()).hexdigest()[:12]}"


def _given(encoder: EncoderSettings) -> tuple[pa.Array, np.ndarray]:
    files = [Embeddings.read(Path(path), OF_TEXTS) for path in encoder.vectors]
    for path, file in zip(encoder.vectors, files, strict=True):
        if file.encoder not in (None, encoder.name):
            raise CutlineError(f"{path}: its vectors are from {file.encoder}; set model to that")
    if len({file.vectors.shape[1] for file in files}) > 1:
        raise CutlineError(f"{', '.join(encoder.vectors)}: their vectors differ in width")
    texts = pa.concat_tables(file.keys for file in files)["text"].to_pylist()
    tidied = pa.array(" ".join(text.split()) for text in texts)  # as captions and events are
    return tidied, np.concatenate([file.vectors for file in files])


def _encode(texts: list[str], name: str) -> np.ndarray:
    from sentence_transformers import SentenceTransformer  # slow to import
    from transformers.utils.logging import disable_progress_bar

    disable_progress_bar()
    device = Machine.from_environment().device
    with fetching(f"the encoder '{name}'", "give its folder"):
        model = SentenceTransformer(name, device=None if device == "auto" else device)

    def encode(rows: np.ndarray) -> ranks.Arrays:
        chosen = [texts[row] for row in rows]
        return {"vectors": model.encode(chosen, batch_size=64, show_progress_bar=False)}

    order = np.argsort(list(map(len, texts)), kind="stable")  # like lengths need little padding
    chunks = (order[start : start + _CHUNK] for start in range(0, len(texts), _CHUNK))
    vectors, done, logged_at = np.empty((0, 0), np.float32), 0, time.monotonic()
    for rows, found in ranks.in_turns(chunks, encode):
        if not done:
            vectors = np.empty((len(texts), found["vectors"].shape[1]), np.float32)
        vectors[rows] = found["vectors"]
        done += len(rows)
        if time.monotonic() - logged_at > 20:
            log.info("encoded %d of %d distinct texts", done, len(texts))
            logged_at = time.monotonic()
    if (faulty := ~(np.isfinite(vectors).all(1) & vectors.any(1))).any():
        raise CutlineError(
            f"the encoder '{name}' gives no usable vector for '{texts[faulty.argmax()]:.200}'"
        )
    return vectors
