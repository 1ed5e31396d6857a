import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sentence_transformers import SentenceTransformer

from cutline import CutlineError
from cutline.dynamics.embed import embed
from cutline.encoders.embeddings import OF_TEXTS, Embeddings
from cutline.encoders.settings import MINILM, EncoderSettings

TEXTS = ["A frigate leaves port at dawn.", "A tank.", "A frigate leaves port at dawn."]
KEYS = pa.table({"text": TEXTS})


def test_each_distinct_text_is_encoded_once_as_the_library_does(tmp_path, monkeypatch):
    expected = SentenceTransformer(MINILM).encode(TEXTS, normalize_embeddings=True)
    seen, encode = [], SentenceTransformer.encode
    monkeypatch.setattr(
        SentenceTransformer,
        "encode",
        lambda m, texts, **k: (seen.extend(texts), encode(m, texts, **k))[1],
    )
    embed(KEYS, KEYS["text"], EncoderSettings(model=MINILM), tmp_path / "e")
    stored = Embeddings.read(tmp_path / "e", OF_TEXTS)
    assert sorted(seen) == sorted(set(TEXTS)) and stored.encoder == "all-MiniLM-L6-v2"
    assert np.allclose(stored.vectors, expected, atol=1e-5)


def test_a_users_own_vectors_are_found_by_text_and_scaled(tmp_path):
    encoder = EncoderSettings(model="mine", vectors=[str(tmp_path / "v.parquet")])
    pq.write_table(
        pa.table({"text": ["A  tank. ", TEXTS[0]], "vector": [[0, 2.0], [3, 4]]}),
        encoder.vectors[0],
    )
    embed(KEYS, KEYS["text"], encoder, tmp_path / "e")
    assert np.allclose(
        Embeddings.read(tmp_path / "e", OF_TEXTS).vectors, [[0.6, 0.8], [0, 1], [0.6, 0.8]]
    )
    with pytest.raises(CutlineError, match="no vector for 1 texts, such as 'A jet"):
        embed(KEYS[:1], pa.chunked_array([["A jet."]]), encoder, tmp_path / "e")


def test_an_encoder_stored_in_half_precision_runs_in_full(tmp_path):
    model = SentenceTransformer(MINILM, device="cpu").half()
    model.save(str(tmp_path / "half"))
    embed(KEYS, KEYS["text"], EncoderSettings(model=str(tmp_path / "half")), tmp_path / "e")
    expected = model.float().encode(KEYS["text"].to_pylist())
    assert np.allclose(Embeddings.read(tmp_path / "e", OF_TEXTS).vectors, expected, atol=1e-5)


def test_two_folders_of_one_name_are_two_encoders(tmp_path):
    model, names = SentenceTransformer(MINILM), set()
    for parent, length in (("a", 64), ("b", 32)):
        model.max_seq_length = length
        model.save(str(folder := tmp_path / parent / "final"))
        embed(KEYS, KEYS["text"], EncoderSettings(model=str(folder)), tmp_path / "e")
        names.add(Embeddings.read(tmp_path / "e", OF_TEXTS).encoder)
    assert len(names) == 2
    relabelled = EncoderSettings(model="mine", vectors=[str(tmp_path / "e")])
    with pytest.raises(CutlineError, match="its vectors are from"):
        embed(KEYS, KEYS["text"], relabelled, tmp_path / "again")
