"""The tables of what training, serving and each kind of work cost in time, memory and disk."""

from functools import partial

from tables.common import counted, duration, results_in, rounded, table, value

INDEXED = 5_000_000  # how many vectors benchmarks/index.py was given


def _time(run: str, task: str, model: str = "cutline") -> str:
    return duration(value(run, task, model, "seconds"))


def _gigabytes(number: float) -> str:
    return f"{rounded(number)} GB"


def waits() -> str:
    steps = [
        ("`make install`, with the wheels on disk", "Its end", "demo", "make", "install"),
        ("`make demo`", "Its end", "demo", "make", "demo"),
        ("`cutline train`", "Its end", "train_cost", "ww2photos"),
        ("`cutline train --serve`", "The first hits by words", "first_hits", "hits_by_words"),
        ("", "The first hits by the base", "first_hits", "hits_by_base"),
        ("", "The adapted model", "first_hits", "adapted"),
        ("The first `cutline serve` after `train`", "Being ready", "serve", "first_start"),
        ("A later `cutline serve`", "The first hits", "serve", "later_start"),
        ("`cutline search`", "Its end", "serve", "search_command"),
        ("Uploading a picture to the app", "The first hits", "first_hits", "upload"),
        (
            "`train` on 10,000 synthetic pictures, with a tiny base",
            "Its end",
            "train_again",
            "corrected",
            "first",
        ),
        (
            "The same, after one caption is corrected",
            "Its end",
            "train_again",
            "corrected",
            "again",
        ),
    ]
    rows = [[start, end, _time(*key), f"`{key[0]}.py`"] for start, end, *key in steps]
    return table(["From", "To", "Time", "Script"], rows)


def footprint() -> str:
    sizes = {
        "The most memory that `train`'s processes use together": ("train_cost", "ww2photos"),
        "The workspace and the cache, on disk": ("serve", "disk"),
    }
    rows = [[t, _gigabytes(value(*key, "cutline", "gigabytes"))] for t, key in sizes.items()]
    return table(["What", "Size"], rows)


def clients() -> str:
    rows = []
    for count in (1, 16):
        rate = value("first_hits", task := f"clients_{count}", "cutline", "rate")
        rows.append([str(count), rounded(rate), _time("first_hits", task)])
    return table(["Clients at once", "New text queries a second", "Median wait"], rows)


def large_collections() -> str:
    rows = []
    for count in (100_000, 1_000_000):
        of = partial(value, "serve", str(count), "cutline")
        queries = [f"{of(f'p95_ms/{share}'):.0f} ms" for share in ("none", "fifth", "hundredth")]
        times = [duration(of(f"seconds_{work}")) for work in ("sorting", "starting")]
        rows.append(
            [f"{count:,}", *queries, f"{of('recall'):.3f}", _gigabytes(of("gigabytes")), *times]
        )
    header = ["Pictures", "A query", "Filtered to a fifth", "Filtered to a hundredth", "Recall@20"]
    return table([*header, "Memory", "A mark sorts all again", "Start"], rows)


def index() -> str:
    filters = {
        "none": "No filter",
        "fifth": "A random fifth",
        "hundredth": "A random hundredth",
        "half_of_the_real": "Those made from half of the photos",
    }
    columns = []
    for kind in ("copies", "blends"):
        searched, built = (
            partial(value, "index", f"{kind}_{INDEXED}", part) for part in ("search", "build")
        )
        columns.append(
            [
                *(
                    f"{searched(f'p95_ms/{f}'):.0f} ms, {searched(f'recall/{f}'):.3f}"
                    for f in filters
                ),
                f"{min(searched(f'worst_recall/{f}') for f in filters):.2f}",
                duration(built("seconds")),
                _gigabytes(built("gigabytes_disk")),
                _gigabytes(max(built("gigabytes"), searched("gigabytes"))),
            ]
        )
    titles = [*filters.values(), "The worst query's recall", "Building", "Disk", "Memory, at most"]
    return table(["", "Copies", "Blends"], list(map(list, zip(titles, *columns, strict=True))))


def map_page() -> str:
    works = {
        "layout": "Laying out, once",
        "opening": "Opening",
        "frame": "A frame while zooming",
        "lasso": "Opening a lasso",
    }
    return table(list(works.values()), [[_time("map_page", "1000000", work) for work in works]])


def stores() -> str:
    names = {
        "usearch-exact": "usearch, scanning 8-bit vectors, with SQLite",
        "usearch-hnsw": "usearch's HNSW graph",
        "lance-exact": "LanceDB, scanning",
        "lance-ivf-sq": "LanceDB, IVF with scalar quantization",
        "lance-ivf-rq": "LanceDB, IVF with RaBitQ",
    }
    rows = []
    for name, title in names.items():
        of = partial(value, "stores", "100000", name)
        queries = (
            f"{of(f'p95_ms/{f}'):.0f} ms, {of(f'recall/{f}'):.3f}" for f in ("none", "tenth")
        )
        rows.append(
            [title, *queries, *(duration(of(f"seconds_{w}")) for w in ("building", "importing"))]
        )
    return table(["Store", "A query", "Filtered to a tenth", "Build", "Import"], rows)


def recovery() -> str:
    runners = {"dvc repro": "`dvc repro`", "the flow": "The Prefect flow"}
    rows = [[t, counted(results_in("kill")[r, "cutline", "unchanged"])] for r, t in runners.items()]
    return table(["Run by", "Kills that changed no byte"], rows)


def speed() -> str:
    works = [
        ("encode", "photos_avx512", "{n} small photos to vectors", "transformers, in float32"),
        ("encode", "camera_avx512", "Synthetic 12-megapixel JPEGs", "The same"),
        ("encode", "photos_avx2", "{n} small photos, with both held to AVX2", "The same"),
        ("encode", "camera_avx2", "The large JPEGs, likewise", "The same"),
        ("mine", "real", "{n} texts", "FAISS's flat search"),
        ("mine", "random-8000", "{n} random vectors", "The same"),
        ("mine", "crowded-8000", "The same, with half of them nearly equal", "The same"),
        ("mine", "random-4000", "{n} random vectors", "The same"),
        ("mine", "random-1000", "{n} random vectors", "The same"),
        ("ingest", "photos", "Synthetic 2-megapixel JPEGs", "A Pillow loop"),
        ("clean", "captions", "Captions", "spaCy's pipeline"),
        ("loader", "photos", "Augmented 224 px pictures", "torchvision, on the originals"),
        ("steps", "captioning", "A captioning step of 64", "`TransformerDecoder`"),
        ("steps", "uniter", "A UNITER step of 16", "Hugging Face's BERT"),
    ]
    rows = []
    for run, task, work, baseline in works:
        if ours := results_in(run).get((task, "cutline", "rate")):
            cell, ratio = (
                f"{rounded(ours.value)}/s",
                ours.value / value(run, task, "baseline", "rate"),
            )
        else:
            ours = results_in(run)[task, "cutline", "seconds"]
            cell, ratio = duration(ours.value), value(run, task, "baseline", "seconds") / ours.value
        rows.append([f"`{run}.py`", work.format(n=f"{ours.n:,}"), cell, baseline, f"{ratio:.1f}"])
    return table(["Script", "Work", "cutline", "Baseline", "Times as fast"], rows)


def precision() -> str:
    processors = {"avx512": "VNNI and bfloat16", "avx2": "AVX2 alone"}
    rows = []
    for key, title in processors.items():
        of = partial(value, "encode", f"photos_{key}")
        mrrs = (f"{of(model, 'mrr'):.3f}" for model in ("cutline", "baseline"))
        count = results_in("encode")[f"photos_{key}", "cutline", "mrr"].n
        rows.append([title, str(count), f"{of('cutline', 'cosine'):.4f}", *mrrs])
    return table(["Instructions", "Photos", "Mean cosine with float32", "MRR", "In float32"], rows)


def cluster() -> str:
    works = {
        "ingest": "Ingesting {n:,} small JPEGs from S3",
        "ingest again": "The same again, from the cache",
        "encoding": "Encoding {n:,} pictures with SigLIP 2",
    }
    rows = []
    for task, title in works.items():
        driver = results_in("cluster")[task, "cluster", "driver_ms"]
        times = (_time("cluster", task, way) for way in ("one machine", "cluster"))
        rows.append([title.format(n=driver.n), *times, f"{rounded(driver.value)} ms a picture"])
    header = ["Work", "One machine", "Two nodes", "The driver's processor time on the cluster"]
    return table(header, rows)


def projected_costs() -> str:
    """Scale the measured costs in proportion to the number of pictures."""
    rate = value("encode", "photos_avx512", "cutline", "rate")
    searched, built = (partial(value, "index", f"blends_{INDEXED}", p) for p in ("search", "build"))
    rows = []
    for count in (INDEXED, 100_000_000):
        times = count / INDEXED
        rows.append(
            [
                f"{count // 10**6} million",
                f"{rounded(count / rate / 3600)} hours",
                duration(times * built("seconds")),
                _gigabytes(times * built("gigabytes_disk")),
                _gigabytes(times * searched("gigabytes")),
                duration(times * searched("p95_ms/none") / 1000),
            ]
        )
    header = ["Pictures", "Encoding", "Indexing the vectors", "Vectors on disk"]
    return table([*header, "The index's memory", "A query of the index"], rows)
