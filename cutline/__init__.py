"""Turn captioned pictures into vision models, with no class labels.

The names in `__all__` are the public interface. The submodules are not.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from cutline.errors import CutlineError

__all__ = [
    "CutlineError",
    "ask",
    "caption",
    "check",
    "clean",
    "estimate",
    "extract",
    "ingest",
    "init",
    "load",
    "mine",
    "order",
    "results",
    "scrape",
    "train",
]

# Loaded on first use, so that `import cutline` needs no torch.
_HOMES = {
    "ask": "inference.finetuned",
    "caption": "inference.captioner",
    "check": "workspace.check",
    "clean": "text.clean",
    "estimate": "workspace.estimate",
    "extract": "harvest.extract",
    "ingest": "sources.ingest",
    "init": "workspace.init",
    "load": "inference.model",
    "mine": "dynamics.mine",
    "order": "inference.finetuned",
    "results": "workspace.results",
    "scrape": "harvest.scrape",
    "train": "workspace.train",
}

if TYPE_CHECKING:
    from cutline.dynamics.mine import mine
    from cutline.harvest.extract import extract
    from cutline.harvest.scrape import scrape
    from cutline.inference.captioner import caption
    from cutline.inference.finetuned import ask, order
    from cutline.inference.model import load
    from cutline.sources.ingest import ingest
    from cutline.text.clean import clean
    from cutline.workspace.check import check
    from cutline.workspace.estimate import estimate
    from cutline.workspace.init import init
    from cutline.workspace.results import results
    from cutline.workspace.train import train
else:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'cutline' has no attribute '{name}'")
        return getattr(import_module(f"cutline.{_HOMES[name]}"), name)
