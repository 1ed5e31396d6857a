"""The figures of Ma et al., "Boosting Generic Visual-Linguistic Representation with Dynamic
Contexts", as they print them. None was measured by cutline."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    """One of the paper's tables of results."""

    number: str
    title: str
    kinds: tuple[str, ...]  # of the tasks that stand for it in a run
    columns: tuple[str, ...]
    rows: dict[str, str]  # the figures, with spaces between


_VCR = ("VCR Q→A", "QA→R", "Q→AR")
_VQA = ("VQA test-std: other", "number", "yes/no", "overall")
TABLES = (
    Table(
        "I",
        "VQA and VCR",
        ("vqa", "vcr"),
        (*_VQA, *_VCR),
        {
            "VL-BERT": "61.37 53.93 87.46 71.38 75.8 78.4 59.7",
            "DCE VL-BERT": "62.37 53.21 88.45 72.18 76.94 79.48 61.30",
            "UNITER": "64.31 56.34 89.83 74.02 77.3 80.8 62.8",
            "DCE UNITER": "64.47 56.65 90.28 74.32 77.57 81.35 63.48",
        },
    ),
    Table(
        "II",
        "Zero-shot retrieval",
        ("retrieval",),
        ("Flickr30k, image R@1", "R@5", "R@10", "text R@1", "R@5", "R@10"),
        {
            "UNITER": "68.74 89.20 93.86 83.60 95.70 97.70",
            "DCE UNITER": "69.54 89.40 93.90 85.00 96.00 98.00",
        },
    ),
    Table(
        "IV",
        "Ablations",
        (),
        (*_VQA, *_VCR),
        {
            "VL-BERT": "61.4 53.9 87.5 71.4 75.8 78.4 59.7",
            "VL-BERT, abl": "61.8 53.5 87.3 71.4 75.7 78.9 60.1",
            "VL-BERT, ood": "61.85 53.83 87.75 71.71 76.56 78.84 60.70",
            "UNITER": "64.3 56.3 89.8 74.0 77.3 80.8 62.8",
            "UNITER, abl": "63.3 56.4 90.0 73.5 77.2 80.9 63.0",
        },
    ),
    Table(
        "V",
        "Event and image ordering",
        ("event_order", "image_order"),
        ("VisualCOMET, event accuracy", "image accuracy, split by pair", "edit distance"),
        {
            "VL-BERT": "82.27 87.35 0.34",
            "DCE VL-BERT": "83.64 89.38 0.29",
            "UNITER": "84.28 88.69 0.31",
            "DCE UNITER": "85.15 91.41 0.22",
        },
    ),
)
# What those figures were reached with, under the keys of a model's `about`.
SETTING = {
    "data": "VisualCOMET, with COCO, Visual Genome, Conceptual Captions and SBU for UNITER, or "
    "Conceptual Captions and BooksCorpus for VL-BERT",
    "size": "24 layers of width 1,024",
    "detector": "Faster R-CNN, trained on Visual Genome",
    "encoder": "Universal Sentence Encoder",
}
