"""Settings of the extractors that turn pictures into regions."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from cutline.core.settings import (
    FILES,
    Count,
    Location,
    Seed,
    Settings,
    Share,
    Text,
    Texts,
    is_folder,
)

IMAGENET_WEIGHTS = "timm/resnet50.a1_in1k"  # of the backbone, if none is named

Side = Annotated[int, Field(ge=32, le=4096)]


class SelectionSettings(Settings):
    """The limits on which detected boxes are kept. The whole picture is always added."""

    threshold: Share = 0.2
    min_regions: Annotated[int, Field(ge=0)] = 0
    max_regions: Annotated[int, Field(ge=1, le=1000)] = 100

    @model_validator(mode="after")
    def _a_range(self) -> Self:
        if self.min_regions > self.max_regions:
            raise ValueError("min_regions is more than max_regions")
        return self


class ExtractorSettings(SelectionSettings):
    """The settings of a region extractor: where its boxes, features and classes come from."""

    #: Or `detector`, if one is named, or `boxes` or `imported`
    kind: Literal["grid", "detector", "boxes", "imported"] = "grid"
    #: A hub name, a folder or `torchvision/NAME`
    detector: Annotated[Text | None, Location("detector_folder", "./")] = None
    #: SigLIP, CLIP or an adapted model, by hub name or folder, in place of a backbone
    embedder: Annotated[Text | None, Location("embedder_folder", "./")] = None
    grid: Annotated[int, Field(ge=1, le=16)] = 3  #: Cells a side
    short_side: Side | None = None  #: The network's own size, if unset
    long_side: Side | None = None  #: Twice that, if unset
    #: Or `kmeans`, `classifier` or `none`
    classes: Literal["auto", "kmeans", "classifier", "none"] = "auto"
    clusters: Annotated[int, Field(ge=2, le=10_000)] = 256
    sample: Count = 2000
    seed: Seed = 0

    @model_validator(mode="before")
    @classmethod
    def _detector_says_its_kind(cls, given: object) -> object:
        if isinstance(given, dict) and given.get("detector"):
            return {"kind": "detector"} | given
        return given

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        if (self.kind == "detector") != bool(self.detector):
            raise ValueError("detector is required for the kind detector, and null for the others")
        if self.kind == "imported" and self.classes not in ("auto", "none"):
            raise ValueError("imported regions have their files' classes; leave classes out")
        if self.embedder and (self.kind == "imported" or self.classes == "classifier"):
            raise ValueError("an embedder has no classifier, and imported regions need no embedder")
        if self.embedder and self.long_side:
            raise ValueError("an embedder sees a square of short_side; leave long_side out")
        return self

    @property
    def class_source(self) -> str:
        """kmeans, classifier, none, detector or imported."""
        if self.classes != "auto":
            return self.classes
        return self.kind if self.kind in ("detector", "imported") else "kmeans"

    @property
    def repository(self) -> str | None:
        elsewhere = self.detector_folder or (self.detector or "").startswith("torchvision/")
        return None if elsewhere else self.detector

    def repositories(self) -> set[str]:
        on_hub = self.embedder and not self.embedder_folder
        return super().repositories() | ({str(self.embedder)} if on_hub else set())

    @property
    def embedder_folder(self) -> str | None:
        return self.embedder if self.embedder and is_folder(self.embedder) else None

    @property
    def detector_folder(self) -> str | None:
        return self.detector if self.detector and is_folder(self.detector) else None


class RegionsEntry(ExtractorSettings):
    """An entry of `regions`. It runs on each set of pictures that a model or task needs."""

    backbone: Text | None = None  #: An entry of `backbones`. If unset, an ImageNet ResNet-50.
    #: The set for k-means. If unset, the first that needs these regions.
    fit_on: Text | None = None
    #: Boxes or features, by set
    files: Annotated[dict[str, Texts], FILES] = Field(default_factory=dict)
    sets: Texts = Field(default_factory=list)  #: Further sets to run on

    @model_validator(mode="after")
    def _all_is_used(self) -> Self:
        if self.backbone and self.embedder:
            raise ValueError("give backbone or embedder, not both")
        if self.files and self.kind not in ("boxes", "imported"):
            raise ValueError("files are read only by the kinds boxes and imported; set kind")
        return self
