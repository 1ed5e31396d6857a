"""What is served: a workspace's model and corpus, or any model and any pictures."""

import os
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from cutline.core.cache import short_hash, stamp_of
from cutline.core.errors import CutlineError
from cutline.core.folders import MANIFEST, read_json
from cutline.corpus.listing import Images, Pathlike, is_corpus, sources_of
from cutline.search.catalogue import workspace_of
from cutline.search.indexing import places_of
from cutline.search.loading import is_on_hub

MARKS = "marks.sqlite"
_OTHER_FORM = "or name a model and pictures: cutline serve MODEL IMAGES..."


@dataclass(frozen=True)
class Subject:
    model: str
    sources: list[Path]

    @classmethod
    def of(cls, first: Pathlike, images: Images) -> "Subject":
        if sources := sources_of(images):
            if not is_on_hub(model := os.fspath(first)) and not Path(model).is_dir():
                raise CutlineError(f"{model}: no such folder; expected a model")
            model = model if is_on_hub(model) else str(Path(model).resolve())
            return cls(model, [path.absolute() for path in sources])
        if not ((root := Path(first).resolve()) / "params.yaml").is_file():
            raise CutlineError(f"{first}: is no workspace; give one, {_OTHER_FORM}")
        configs = {
            path.parent: read_json(path)
            for path in sorted(root.glob("data/backbones/[!.]*/config.json"))
        }
        corpora = list(filter(is_corpus, sorted(root.glob("data/corpora/[!.]*"))))
        if not (configs and corpora):
            raise CutlineError(f"{first}: has no model or no corpus yet; train it, {_OTHER_FORM}")
        merits = {
            path: (_is_adapted(path), bool(config.get("text_map")), path.name == "model")
            for path, config in configs.items()
        }
        best = max(merits, key=merits.__getitem__)
        own = [c for c in corpora if c.name == configs[best].get("settings", {}).get("corpus")]
        return cls(str(best), own if own and _is_adapted(best) else corpora)

    @property
    def workspace(self) -> Path | None:
        """The one that all the pictures are in."""
        roots = set(map(workspace_of, self.sources))
        return roots.pop() if len(roots) == 1 else None

    @property
    def name(self) -> str:
        return (self.workspace or self.sources[0]).resolve().name

    @property
    def marks(self) -> Path:
        if self.workspace:
            return self.workspace / MARKS
        return platformdirs.user_data_path("cutline") / short_hash(*places_of(self.sources)) / MARKS

    @property
    def report(self) -> Path | None:
        file = (
            Path(self.model).parent.with_name("report") / "index.html" if self._is_trained else None
        )
        return file if file and file.is_file() else None

    @property
    def encodings(self) -> Path | None:
        """What adapting the model has kept of the pictures."""
        if not (self._is_trained and _is_adapted(model := Path(self.model))):
            return None
        file = model.parents[2] / ".state/encoded" / f"{model.name}.sqlite"
        return file if file.is_file() else None

    def stamps(self) -> list[str]:
        """They change when a stage writes the model or a corpus anew, and are empty meanwhile."""
        return [stamp_of(path / MANIFEST) for path in (Path(self.model), *self.sources)]

    @property
    def _is_trained(self) -> bool:
        return Path(self.model).parent.match("data/backbones")


def _is_adapted(model: Path) -> bool:
    return (model / "base").is_dir()
