"""Time and memory of `cutline train`, beside one float32 pass of its base in transformers.

    python benchmarks/train_cost.py SOURCE WORKSPACE [baseline]

WORKSPACE must be new, and cutline's cache empty. The base is fetched first, so that neither side
waits for it. The baseline is run only if it is asked for. Its time leaves out its imports and
loading, and it reads only the first 64 tokens of a caption.
"""

import io
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pyarrow.parquet as pq
from record import record

from cutline.adapt.settings import SIGLIP2


def command(*words):
    """Return its seconds, and the peak of the memory of all its processes together.

    A page that forked processes share counts once, as their proportional set sizes are added.
    """
    began, peak = time.perf_counter(), 0
    with psutil.Popen([Path(sys.executable).with_name("cutline"), *words]) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_full_info().pss for each in family))
            time.sleep(1)
    if process.returncode:
        sys.exit(process.returncode)
    return time.perf_counter() - began, peak


def one_pass(corpus):
    import torch
    from PIL import Image
    from transformers import AutoModel, AutoProcessor

    model, processor = AutoModel.from_pretrained(SIGLIP2), AutoProcessor.from_pretrained(SIGLIP2)
    files = pq.read_table(corpus / "images")["image"].to_pylist()
    texts = [
        text.lower() for text in pq.read_table(corpus / "captions.parquet")["text"].to_pylist()
    ]
    options = {"padding": "max_length", "truncation": True, "max_length": 64}
    began = time.perf_counter()
    with torch.inference_mode():
        for at in range(0, len(files), 8):
            images = [Image.open(io.BytesIO(file)) for file in files[at : at + 8]]
            model.get_image_features(**processor(images=images, return_tensors="pt"))
        for at in range(0, len(texts), 32):
            batch = processor(text=texts[at : at + 32], return_tensors="pt", **options)
            model.get_text_features(**batch)
    return time.perf_counter() - began


def main():
    source, workspace = sys.argv[1], Path(sys.argv[2])
    if workspace.exists():
        sys.exit(f"{workspace} exists")
    fetch = f"from cutline.encoders.hub import HubEmbedder; HubEmbedder({SIGLIP2!r})"
    subprocess.run([sys.executable, "-c", fetch], check=True)
    ours, peak = command("train", source, "--out", workspace)
    record(Path(source).name, "cutline", "seconds", ours)
    record(Path(source).name, "cutline", "gigabytes", peak / 1e9)
    if sys.argv[3:]:
        record(
            Path(source).name, "baseline", "seconds", one_pass(workspace / "data/corpora/photos")
        )


if __name__ == "__main__":
    main()
