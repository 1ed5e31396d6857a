"""Collections under a model that needs no torch, and that notes what it encodes."""

from contextlib import chdir
from pathlib import Path

import numpy as np

from cutline.collection.collection import Collection
from cutline.collection.places import Places
from cutline.corpus.corrections import read_corrections
from cutline.corpus.ingest import ingest_corpus
from cutline.corpus.settings import CorpusSettings
from cutline.encoders.embedder import Embedder, unit
from tests.helpers import write


class Colours(Embedder):
    """A picture's vector is its 2 x 2 pixels, and every text's is the same."""

    digest = "colours"

    def __init__(self):
        self.encoded = 0

    def pixels(self, image, crop=1.0):
        return np.array(image.resize((2, 2)))

    def texts(self, texts):
        return unit(np.ones((len(texts), 12), np.float32))

    def pictures(self, items, pixels, total=None):
        for item in items:
            self.encoded += 1
            yield [item], {"embedding": unit(pixels(item).reshape(1, -1) + np.float32(1))}


def opened(*sources, model=None, index=None):
    folder = write(Path("model/config.json"), "{}").parent.resolve()
    model = model or Colours()
    return Collection(
        Places(str(folder), list(map(Path, sources))), lambda: model, index
    ).refreshed()


def ingested(workspace, *sources, **settings):
    """Do as a workspace's ingest stage does, and return the corpus. Sources are relative to it."""
    write(Path(workspace, "params.yaml"), "")
    with chdir(workspace):
        given, out = CorpusSettings(source=list(sources), **settings), Path("data/corpora/photos")
        ingest_corpus(given, out, None, read_corrections(Path()), read_with=given.model_dump())
    return Path(workspace) / out


def by_name(collection):
    """Every picture, even if it is left out."""
    rows = np.flatnonzero(collection.store.present())
    return {each.stored["name"]: each for each in collection.pictures(rows)}
