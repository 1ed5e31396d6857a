"""The tables of the two papers' experiments, of the trial of dynamic contexts, and of the demo."""

from cutline.core.results import Result
from tables.common import gain, results_in, score, table

MEASURES = {"order": "Order of two", "next_photo": "Next photo", "index_terms": "Index terms"}
ENCODERS = {"use": "USE", "siglip": "SigLIP"}


def small(task: str, model: str, metric: str) -> Result:
    return results_in("small")[task, model, metric]


def trial(split: str, model: str, metric: str) -> Result:
    return results_in("dce_trial")[split, model, metric]


def verdict(is_above: bool, is_below: bool) -> str:
    return "Yes" if is_above else "No, the reverse" if is_below else "No clear difference"


def compared(question: str, first: Result, second: Result) -> list[str]:
    """A difference is clear only if the two intervals do not overlap."""
    measured = f"{first.value:.3f} against {second.value:.3f}"
    return [question, measured, verdict(first.low > second.high, first.high < second.low)]


def gained(question: str, difference: Result) -> list[str]:
    return [question, gain(difference), verdict(difference.low > 0, difference.high < 0)]


def small_table(columns: dict[str, tuple[str, str]], models: dict[str, str], show=score) -> str:
    """Tabulate the models' results for each (task, metric). One that was not run stays empty."""
    found = results_in("small")
    rows = []
    for model, about in models.items():
        cells = [found.get((task, model, metric)) for task, metric in columns.values()]
        assert any(cells), f"{model} has no result"
        rows.append([f"`{model}`{about}", *(show(cell) if cell else "" for cell in cells)])
    return table(["Model", *columns], rows)


def kern_claims() -> str:
    questions = [
        ("Do captions teach a backbone its field?", "ucm", "ucm_bicaption", "random"),
        ("The same, with editors' captions?", "military", "ww2_bicaption", "random"),
        (
            "Do the field's captions beat as many generic ones?",
            "ucm",
            "ucm_bicaption",
            "flickr_bicaption",
        ),
        ("Does captioning beat masked language modelling?", "ucm", "ucm_bicaption", "ucm_mlm"),
        ("Does it beat token classification?", "ucm", "ucm_bicaption", "ucm_tokens"),
        ("Do ImageNet's labels beat the field's captions?", "ucm", "imagenet", "ucm_bicaption"),
        ("Does SimCLR beat them?", "military", "ww2_simclr", "ww2_bicaption"),
        ("Does a larger head help?", "military", "ww2_h256", "ww2_bicaption"),
        ("Does a larger vocabulary help? (Kern: no)", "military", "ww2_vocab3k", "ww2_bicaption"),
        ("Does cleaning the captions help? (Kern: no)", "military", "ww2_cleaned", "ww2_bicaption"),
    ]
    rows = [
        compared(question, *(small(f"probe_{data}", model, "top1") for model in models))
        for question, data, *models in questions
    ]
    return table(["Kern's question", "`top1` here", "Answer at this size"], rows)


def ucm_probes() -> str:
    models = {
        "random": ", timm's smallest ResNet",
        "flickr_bicaption": "",
        "ucm_mlm": "",
        "ucm_bicaption": "",
        "ucm_tokens": "",
        "imagenet": ", a ResNet-18",
        "ucm_best": ", that finetuned on the captions",
        "dinov2": "",
        "ucm_dinov2": ", its adapter",
    }
    metrics = ("top1", "top1_5shot", "zero_shot")
    return small_table({f"`{metric}`": ("probe_ucm", metric) for metric in metrics}, models)


def military_probes() -> str:
    names = ("random", "ww2_bicaption", "ww2_cleaned", "ww2_vocab3k", "ww2_h256", "ww2_simclr")
    models = dict.fromkeys(names, "") | {"imagenet": ", which was trained on these pictures"}
    return small_table({f"`{m}`": ("probe_military", m) for m in ("top1", "top1_5shot")}, models)


def ma_claims() -> str:
    def dce(task: str, model: str = "uniter_dce", rival: str = "uniter_abl") -> Result:
        metric = "image_recall@10" if task == "retrieval_flickr" else "accuracy"
        return small(task, model, f"{metric}/vs_{rival}")

    def recall(question: str, task: str, model: str) -> list[str]:
        return compared(question, *(small(task, m, "recall@10") for m in (model, "identity")))

    cosines = (small("dce_pairs", "uniter_dce", f"{kind}_cosine") for kind in ("paired", "random"))
    rows = [
        recall(
            "Does W find later events better than the identity? (`recall@10`, ROCStories)",
            "rocstories",
            "causality",
        ),
        recall("The same, on storybooks?", "storybooks", "books"),
        gained(
            "Do DCS pairs share more context than caption pairs? (ROCStories)",
            small("rocstories", "causality", "context_gain"),
        ),
        gained("The same, on storybooks?", small("storybooks", "books", "context_gain")),
        compared("After DCE, are mined pairs closer than random ones? (cosine)", *cosines),
        gained("Does DCE help UNITER on VQA?", dce("vqa_daquar")),
        gained("On zero-shot retrieval?", dce("retrieval_flickr")),
    ]
    for task in ("event_order", "image_order"):
        rows += [
            gained(f"On {task.replace('_', ' ')}ing?", dce(task)),
            gained(
                "There, does it beat the same loss on caption pairs?",
                dce(task, rival="uniter_caption"),
            ),
            gained("There, does it help with W from other data?", dce(task, "uniter_ood")),
            gained("There, does it help VL-BERT?", dce(task, "vlbert_dce", "vlbert_abl")),
        ]
    return table(["Ma et al.'s question", "Measured here", "Answer at this size"], rows)


def vl_scores() -> str:
    columns = {
        "Event order": ("event_order", "accuracy"),
        "Image order": ("image_order", "accuracy"),
        "DAQUAR": ("vqa_daquar", "accuracy"),
        "`image_recall@10` of 100": ("retrieval_flickr", "image_recall@10"),
    }
    models = {
        "uniter_dce": "",
        "uniter_abl": ", without DCE",
        "uniter_caption": ", the control",
        "uniter_ood": ", with W from ROCStories",
        "vlbert_dce": "",
        "vlbert_abl": "",
        "uniter_dce_shuffled": ", with the pictures swapped",
        "frozen_linear": "",
        "bag_of_words": "",
    }
    return small_table(columns, models, lambda result: f"{result.value:.3f}")


def trial_metric() -> str:
    rows = [
        [
            name,
            *(score(trial("test", f"{matrix}_{key}", "recall@10")) for matrix in ("w", "identity")),
            score(trial("test", f"w_{key}", "order_accuracy")),
            f"{trial('train', f'w_{key}', 'same_match').value:.0%}",
        ]
        for key, name in ENCODERS.items()
    ]
    header = ["Captions by", "W's `recall@10`", "The identity's", "W's `order_accuracy`"]
    return table([*header, "DCS matches that are the caption's match"], rows)


def trial_heads() -> str:
    def row(title: str, split: str, model: str, rival: str) -> list[str]:
        return [title, *(gain(trial(split, model, f"{each}/vs_{rival}")) for each in MEASURES)]

    least = (results_in("dce_pilot")["val", "detectable", each].value for each in MEASURES)
    rows = [
        ["The smallest gain that the trial was sure to detect", *(f"{each:.3f}" for each in least)],
        ["No pairs: the default model", *(score(trial("test", "no_pairs", m)) for m in MEASURES)],
    ]
    for key, name in ENCODERS.items():
        rows += [
            row(f"Gain from caption pairs, by {name}", "test", f"caption_{key}", "no_pairs"),
            row(f"Gain from DCS pairs, by {name}", "test", f"dcs_{key}", "no_pairs"),
            row(f"DCS less caption pairs, by {name}", "test", f"dcs_{key}", f"caption_{key}"),
        ]
    rows += [
        row("Gain from true neighbours", "test", "neighbours", "no_pairs"),
        row("*On validation:* gain from DCS pairs, by USE", "val", "dcs_use", "no_pairs"),
        row("*On validation:* DCS less caption pairs, by USE", "val", "dcs_use", "caption_use"),
    ]
    return table(["", *MEASURES.values()], rows)


def tutorial_sequences() -> str:
    found = results_in("tutorial_sequences")
    tasks = {"Event order": "event_order", "Image order": "image_order"}
    models = ("plain", "dce", "control", "text_only", "frozen_linear", "bag_of_words")
    rows = [
        [f"`{model}`", *(score(found[task, model, "accuracy"]) for task in tasks.values())]
        for model in models
    ]
    return table(["Model", *tasks], rows)


def demo() -> str:
    found = results_in("demo")
    tasks = {
        "probe_synthetic": ("top1", "bicaption", "tokens", "mlm", "random"),
        **dict.fromkeys(
            ("vqa", "vcr", "event_order", "image_order"),
            ("accuracy", "uniter_dce", "vlbert_dce", "text_only"),
        ),
    }
    rows = [
        [f"`{task}`", ", ".join(f"`{m}` {found[task, m, metric].value:.3f}" for m in models)]
        for task, (metric, *models) in tasks.items()
    ]
    return table(["Task", "Accuracy"], rows)
