"""Fill a corpus's search index from what adapting has encoded, so that no search repeats that."""

from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from cutline.adapt.model import AdaptedEmbedder, AdaptedFolder
from cutline.adapt.pairs import CHUNK, Encoded
from cutline.adapt.states import StateCache
from cutline.core.chunks import in_chunks
from cutline.core.errors import CutlineError
from cutline.corpus.artifact import Corpus
from cutline.corpus.listing import Listed, prepared
from cutline.encoders.hub import HubEmbedder
from cutline.search.caption_vectors import CaptionVectors
from cutline.search.indexing import default_folder, kept_index


def preindex(model: Path, corpus: Path, cache_file: Path) -> None:
    """The first search adds any picture that the cache lacks."""
    folder = AdaptedFolder.read(model)
    if folder.blocks or not cache_file.exists():  # tuned blocks would have to run for each
        return
    embedder = folder.load()
    adapted = embedder if isinstance(embedder, AdaptedEmbedder) else None
    base = adapted.base if adapted else embedder
    assert isinstance(base, HubEmbedder)

    def encode(pictures: Iterable[Listed]) -> Iterator[tuple[list[Listed], np.ndarray]]:
        keyed = ((p, cache.key(pixels)) for p, pixels in prepared(pictures, base.file_pixels))
        for chunk in in_chunks(keyed, CHUNK):
            keys = {picture.name: key for picture, key in chunk}
            if known := [picture for picture, key in chunk if key in cache]:
                found = Encoded(cache, keys).pictures([picture.name for picture in known])
                mix = adapted.network.mix if adapted else None
                vectors = mix.pictures(mix.picture_parts(found)) if mix else found.vectors
                yield known, vectors.numpy()

    def remember_captions() -> None:
        """Test captions are kept apart, unless all are in float32."""
        for chunk in in_chunks(Corpus.read(corpus).captions["text"].unique().to_pylist(), CHUNK):
            cut = list(zip(chunk, base.windows.of(chunk), strict=True))
            for exact in (False,) if cache.precision == "float32" else (False, True):
                remember(
                    [t for t, own in cut if all(cache.key(w, exact) in cache for w in own)], exact
                )

    def remember(texts: list[str], exact: bool) -> None:
        if texts:
            found = Encoded(cache, {}, exact)
            mixed = adapted.network.mix.texts(found.texts(texts)).numpy() if adapted else None
            captions.put(texts, found.base_texts(texts) if mixed is None else mixed)

    # It only saves time, and the search says what is wrong if anything is.
    with suppress(CutlineError, OSError), closing(StateCache(base, 0, cache_file, corpus)) as cache:
        embedder.network.cpu()
        kept_index(default_folder(embedder.digest, [corpus]), embedder.digest, [corpus], encode)
        with closing(CaptionVectors(embedder)) as captions:
            remember_captions()
