"""Compute unit-length sentence embeddings, or read them from the user's own files."""

import hashlib
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cutline.core import ranks
from cutline.core.errors import CutlineError
from cutline.core.folders import file_digest
from cutline.core.progress import ProgressMeter
from cutline.corpus.readers.files import open_folder
from cutline.encoders.embeddings import OF_TEXTS, Embeddings, write_embeddings
from cutline.encoders.sentences import load_encoder
from cutline.encoders.settings import EncoderSettings

_CHUNK = 512


def embed(keys: pa.Table, texts: pa.ChunkedArray, encoder: EncoderSettings, out: Path) -> None:
    """Write `keys` with a vector for each row's text. Each distinct text is encoded once."""
    if encoder.vectors:
        distinct, vectors = _read_precomputed(encoder)
    else:
        distinct = pc.unique(texts)
        out.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryFile(dir=out.parent) as scratch:  # the map outlives it
            vectors = _encode(distinct, encoder.model, scratch)
    rows = pc.index_in(texts, distinct)
    if rows.null_count:
        lacking = texts.filter(rows.is_null())
        raise CutlineError(
            f"{', '.join(encoder.vectors)}: has no vector for {len(pc.unique(lacking)):,} texts, "
            f"such as '{lacking[0].as_py():.200}'"
        )
    if ranks.is_first():
        write_embeddings(out, keys, vectors, rows.to_numpy(), _encoder_identity(encoder))


def _encoder_identity(encoder: EncoderSettings) -> str:
    """Name the encoder. A folder is named by its hash, since many are called final or best."""
    if not encoder.folder:
        return encoder.name
    files = (file for file in open_folder(Path(encoder.folder)).walk() if file.suffix != ".md")
    digests = " ".join(file_digest(Path(encoder.folder, file.path)) for file in files)
    return f"the folder with hash {hashlib.sha256(digests.encode()).hexdigest()[:12]}"


def _read_precomputed(encoder: EncoderSettings) -> tuple[pa.Array, np.ndarray]:
    files = [Embeddings.read(Path(path), OF_TEXTS) for path in encoder.vectors]
    for path, file in zip(encoder.vectors, files, strict=True):
        if file.encoder not in (None, encoder.name):
            raise CutlineError(f"{path}: its vectors are from {file.encoder}; set model to that")
    if len({file.vectors.shape[1] for file in files}) > 1:
        raise CutlineError(f"{', '.join(encoder.vectors)}: their vectors differ in width")
    texts = pa.concat_tables(file.keys for file in files)["text"].to_pylist()
    tidied = pa.array(" ".join(text.split()) for text in texts)  # as captions and events are
    return tidied, _unit(np.concatenate([file.vectors for file in files]))


def _encode(texts: pa.Array, name: str, scratch: BinaryIO) -> np.ndarray:
    """Encode the texts.

    The first rank gets the unit vectors, in a memory-mapped file because they may not fit in
    memory.
    """
    model = load_encoder(name)

    def encode(rows: np.ndarray) -> ranks.Arrays:
        chosen = texts.take(rows).to_pylist()
        embeddings = model.encode(chosen, batch_size=64, show_progress_bar=False)
        if (faulty := ~(np.isfinite(embeddings).all(1) & embeddings.any(1))).any():
            text = chosen[faulty.argmax()]
            raise CutlineError(f"the encoder '{name}' gives no usable vector for '{text:.200}'")
        return {"vectors": _unit(embeddings)}

    # Sorting by length keeps padding small.
    order = np.argsort(pc.utf8_length(texts).to_numpy(), kind="stable")
    chunks = (order[start : start + _CHUNK] for start in range(0, len(texts), _CHUNK))
    vectors, meter = np.empty((0, 0), np.float32), ProgressMeter("distinct text", len(texts))
    for rows, outputs in ranks.in_turns(chunks, encode):
        if not ranks.is_first():
            continue
        if not len(vectors):  # the first batch tells the width
            shape = len(texts), outputs["vectors"].shape[1]
            vectors = np.memmap(scratch, np.float32, "w+", shape=shape)
        vectors[rows] = outputs["vectors"]
        meter.advance(len(rows))
    return vectors


def _unit(vectors: np.ndarray) -> np.ndarray:
    vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))[:, None]
    return vectors
