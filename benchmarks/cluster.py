"""Ingest from S3 and encoding, on one machine and on a Ray cluster of two local one-core nodes.

    python -m benchmarks.cluster DATA [COPIES]

It needs two idle cores and SeaweedFS. It ingests COPIES copies of ww2photos as loose files, and
encodes 512 of its pictures with SigLIP 2. The driver's processor time for each picture bounds the
rate of any cluster. The rates themselves show only Ray's overhead, as all share the same cores.
"""

import csv
import io
import os
import sys
import tempfile
import time
import zipfile
from contextlib import closing
from itertools import islice
from pathlib import Path

import cutline
from benchmarks.record import record
from cutline.adapt.settings import AdaptSettings
from cutline.corpus.shards import read_images
from tests.services import RAY_VARIABLES, ray_cluster, s3_server, s3_variables

ENCODED = 512


def upload(files, photos, copies):
    """Put the photos on S3. A trailing number makes each copy distinct."""
    files.mkdir("archive")
    with (photos / "captions.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    column, table = next(iter(rows[0])), io.StringIO()
    with zipfile.ZipFile(photos / "images.zip") as archive:
        originals = {Path(name).name: archive.read(name) for name in archive.namelist()}
    writer = csv.writer(table)
    writer.writerow(["image", "caption"])
    for copy in range(copies):
        names = {f"{copy}/{Path(row[column]).name}": row["caption"] for row in rows}
        writer.writerows(names.items())
        contents = {f"archive/{n}": originals[Path(n).name] + b"%d" % copy for n in names}
        files.pipe(contents, batch_size=16)
    files.pipe("archive/captions.csv", table.getvalue().encode())
    return copies * len(rows)


def timed(task, way, count, work):
    began, used = time.perf_counter(), time.process_time()
    work()
    seconds, each = time.perf_counter() - began, 1000 * (time.process_time() - used) / count
    record(task, way, "seconds", seconds, n=count)
    record(task, way, "driver_ms", each, n=count)


def encode(base, corpus):
    from cutline.encoders.features import FeatureCache

    files = {each.image_id: each.image for each in islice(read_images(corpus), ENCODED)}
    with closing(FeatureCache(base)) as cache:
        return cache.picture_features(files, lambda names: ((n, files[n]) for n in names))[1]


def main(data, copies="2"):
    import ray.data

    from cutline.encoders.hub import HubEmbedder

    base, vectors = HubEmbedder(AdaptSettings(corpus="-").base), []
    with tempfile.TemporaryDirectory() as name, s3_server(top := Path(name)) as (url, files):
        count = upload(files, Path(data, "ww2photos"), int(copies))
        os.environ.update(s3_variables(url))

        def measure(way):
            os.environ["XDG_CACHE_HOME"], out = str(top / f"cache of {way}"), top / way
            for run in ("ingest", "ingest again"):
                timed(run, way, count, lambda: cutline.ingest("s3://archive", out))
            timed("encoding", way, ENCODED, lambda: vectors.append(encode(base, out)))
            return [file.read_bytes() for file in sorted(out.rglob("*.*"))]

        alone = measure("one machine")
        with ray_cluster(**s3_variables(url)) as cluster:
            cluster.add_node("second")
            os.environ["CUTLINE_RAY_ADDRESS"] = cluster.address
            is_same = measure("cluster") == alone
            ray.shutdown()
    record("ingest", "cluster", "is_same", is_same)
    record("encoding", "cluster", "is_same", vectors[0].equal(vectors[1]))


if __name__ == "__main__":
    os.environ.update(RAY_VARIABLES)
    main(*sys.argv[1:])
