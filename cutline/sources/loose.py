"""Pictures that carry their own captions: in a text file beside them, or embedded."""

import re
from collections.abc import Iterator

from cutline.config.data import SourceSettings
from cutline.errors import CutlineError
from cutline.images.decode import BadImageError
from cutline.images.embedded import embedded_captions, is_filler
from cutline.sources.files import File, Folder, to_text
from cutline.sources.records import Picture, Problem, Record, read_image_file, split_of_path

SIDECARS = (".txt", ".caption")
MAX_SIDECAR_BYTES = 1 << 20
_NOT_A_CAPTION = re.compile(r"(?i)readme|licen[cs]e|copying|notice")


def has_sidecars(folder: Folder) -> bool:
    files = folder.files()
    names = {name.casefold() for file in files if file.is_image for name in (file.name, file.stem)}
    here = any(file.suffix in SIDECARS and file.stem.casefold() in names for file in files)
    return here or any(map(has_sidecars, folder.folders()))


def loose_records(folder: Folder, settings: SourceSettings) -> Iterator[Record]:
    """A text file holds one caption a line, and wins over an embedded caption."""
    files = folder.files()
    sidecars = {file.stem.casefold(): file for file in files if file.suffix in SIDECARS}
    unused = dict(sidecars)
    for file in filter(lambda file: file.is_image, files):
        picture = Picture.of(file)
        name = next((n for n in (file.name.casefold(), file.stem.casefold()) if n in sidecars), "")
        unused.pop(name, None)
        try:
            texts = _lines(sidecars[name], settings) if name else []
            for text in texts or [_embedded(file, settings)]:
                yield Record(picture.path, picture, text, split_of_path(file.id))
        except BadImageError as error:
            yield Record(picture.path, Problem(error.reason, error.detail))
        except CutlineError as error:
            yield Record(picture.path, Problem("unreadable caption", str(error)))
    for file in unused.values():
        if not _NOT_A_CAPTION.match(file.stem):
            yield Record(file.path, Problem("missing image", f"no picture is named {file.stem}"))
    for inner in folder.folders():
        yield from loose_records(inner, settings)


def _lines(file: File, settings: SourceSettings) -> list[str]:
    return list(filter(str.strip, file.text(settings.encoding, MAX_SIDECAR_BYTES).splitlines()))


def _embedded(file: File, settings: SourceSettings) -> str:
    for data in embedded_captions(read_image_file(file), settings.max_pixels):
        text = (to_text(data).unicode_markup or "").strip("\0 \t\r\n")
        if text and not is_filler(text):
            return text
    return ""
