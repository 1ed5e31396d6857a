"""How soon `cutline train --serve` answers, and then how its app serves uploads and many clients.

    python benchmarks/first_hits.py train SOURCE WORKSPACE
    python benchmarks/first_hits.py clients WORKSPACE PICTURE

For `train`, WORKSPACE must be new, and the cache empty but for the downloaded base. The run is
stopped once the app has the adapted model.
"""

import itertools
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import psutil
from record import record
from serve import queries, serving


def train(source, workspace):
    command = ["cutline", "train", source, "--out", workspace, "--serve", "--port", "0"]
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        address = process.stdout.readline().split()[-1]
        api = httpx.Client(base_url=address + "api", timeout=120, trust_env=False)

        def hits():
            return api.get("search", params={"q": "tank"}).json().get("hits", [])

        for event, has_happened in {
            "hits_by_words": hits,
            "hits_by_base": lambda: any(hit["score"] for hit in hits()),
            "all_encoded": lambda: api.get("status").json()["ready"],
            "adapted": lambda: api.get("status").json()["has_base"],
        }.items():
            while not has_happened():
                time.sleep(0.5)
            record(event, "cutline", "seconds", time.perf_counter() - began)
        for each in (*psutil.Process(process.pid).children(recursive=True), process):
            each.kill()


def clients(workspace, picture):
    # The model remembers a text, so each query is a new one.
    texts = map(" ".join, itertools.permutations(queries(Path(workspace)), 2))
    with serving(workspace) as api:
        began = time.perf_counter()
        upload = api.post("/api/uploads", content=Path(picture).read_bytes()).json()["id"]
        api.get("/api/search", params={"like": upload}).raise_for_status()
        record("upload", "cutline", "seconds", time.perf_counter() - began)
        maps = psutil.Process(api.pid).memory_maps()
        print("torch is loaded:", any("libtorch" in each.path for each in maps))

        def search(text):
            began = time.perf_counter()
            api.get("/api/search", params={"q": text}).raise_for_status()
            return time.perf_counter() - began

        for count in (1, 16, 1, 16):  # The first two rounds warm up, and are replaced.
            began = time.perf_counter()
            with ThreadPoolExecutor(count) as pool:
                seconds = list(pool.map(search, list(itertools.islice(texts, 160))))
            rate = len(seconds) / (time.perf_counter() - began)
            record(f"clients_{count}", "cutline", "rate", rate, n=len(seconds))
            record(f"clients_{count}", "cutline", "seconds", np.median(seconds), n=len(seconds))


if __name__ == "__main__":
    {"train": train, "clients": clients}[sys.argv[1]](*sys.argv[2:])
