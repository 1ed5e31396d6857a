"""Small backbones, each with its real batches."""

from cutline.backbones.batches import CaptionBatches
from cutline.backbones.inputs import build_model
from cutline.backbones.tokenizer import Tokenizer
from cutline.corpus.artifact import Corpus
from cutline.corpus.captions import CaptionsByImage
from cutline.corpus.shards import ImageFile
from cutline.learn.dce import DceSpec
from tests.helpers import tiny
from tests.vl_helpers import NextPicture


def backbone_runs(scenes, scratch, batch_size):
    captions = Corpus.read(scenes / "corpus").split("train")
    grouped = CaptionsByImage(captions)
    images = ImageFile(scenes / "corpus", grouped.ids.to_pylist(), scratch / f"images{batch_size}")
    tokenizer = Tokenizer.train(captions["text"].to_pylist(), 100)
    for objective in ("bicaption", "mlm", "mrm", "simclr"):
        settings = tiny(objective=objective, head={"dropout": 0}, train={"batch_size": batch_size})
        model = build_model(settings, len(tokenizer))
        model.add_dce(DceSpec())
        batches = CaptionBatches(
            images, grouped, tokenizer if settings.reads_tokens else None, settings
        )
        batches.matches = NextPicture(len(grouped))
        yield model, batches
