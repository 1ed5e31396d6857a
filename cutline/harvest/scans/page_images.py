"""Images of pages, such as a folder of them or one TIFF of many, as one document."""

from collections.abc import Iterator, Sequence

from PIL import Image

from cutline.corpus.readers.files import File
from cutline.corpus.readers.records import Problem, read_image_file
from cutline.harvest.figures import PrintedPicture
from cutline.harvest.pdf.layout import Figure, arrange
from cutline.harvest.pdf.pictures import MAX_PAGES, as_file, side_by_side
from cutline.harvest.scans.scanner import Scanner
from cutline.pictures.decode import BadImageError, decode_reduced, open_image

_LEAST_SIDE = 600  # pixels along a page, under which no caption can be read


class PageImages:
    def __init__(self, files: Sequence[File], scanner: Scanner, max_pixels: int) -> None:
        self.problems: list[tuple[File, Problem]] = []
        self._pages: list[tuple[File, int]] = []
        self._max_pixels = max_pixels
        frames = [(file, frame) for file in files for frame in self._frames(file)]
        self._scans = list(scanner.read(self._images(frames), len(frames)))
        for (file, _), scan in zip(self._pages, self._scans, strict=True):
            if not scan.is_page:
                scan.sheet.pictures.clear()
                self.problems.append((file, Problem("not a page", "it has no printed text", False)))

    def pictures(self) -> Iterator[tuple[File, PrintedPicture]]:
        for figure in arrange([scan.sheet for scan in self._scans]):
            (file, frame), box = (
                self._pages[figure.page],
                self._scans[figure.page].on_image(figure.box),
            )
            yield file, PrintedPicture(frame + 1, box, figure)

    def pixels(self, picture: PrintedPicture) -> bytes:
        return as_file(side_by_side(picture.figure, self._crop))

    def _crop(self, figure: Figure) -> Image.Image:
        return self._scans[figure.page].crop(self._image(*self._pages[figure.page]), figure.box)

    def _frames(self, file: File) -> range:
        try:
            with open_image(read_image_file(file), self._max_pixels) as image:
                count = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
                if count > MAX_PAGES:
                    raise BadImageError("oversized image", f"over {MAX_PAGES:,} pages; split it")
                if max(image.size) >= _LEAST_SIDE:
                    return range(count)
            self.problems.append((file, Problem("not a page", "it is too small", fault=False)))
        except BadImageError as error:
            self.problems.append((file, Problem(error.reason, error.detail)))
        return range(0)

    def _images(self, frames: Sequence[tuple[File, int]]) -> Iterator[Image.Image]:
        for file, frame in frames:
            try:
                image = self._image(file, frame)
            except BadImageError as error:
                self.problems.append((file, Problem(error.reason, error.detail)))
            else:
                self._pages.append((file, frame))
                yield image

    def _image(self, file: File, frame: int) -> Image.Image:
        with open_image(read_image_file(file), self._max_pixels) as image:
            image.seek(frame)
            if image.width * image.height > self._max_pixels:
                raise BadImageError("oversized image", f"page {frame + 1} is over max_pixels")
            return decode_reduced(image, image.size).copy()


def are_pages(files: Sequence[File]) -> bool:
    """Rather than photographs, by a few of them."""
    large = []
    for file in files[:: max(1, len(files) // 5)][:5]:
        try:
            with open_image(read_image_file(file)) as image:
                if max(image.size) >= _LEAST_SIDE:
                    large.append(decode_reduced(image, image.size).copy())
        except BadImageError:
            continue
    papery = [image for image in large if _may_be_paper(image)]
    return 2 * sum(scan.is_page for scan in Scanner().read(papery, len(papery))) > min(
        5, len(files)
    )


def _may_be_paper(image: Image.Image) -> bool:
    """A page has much of one light shade, which spares most photographs the cost of OCR."""
    shades = image.convert("L").resize((64, 64)).histogram()
    return max(sum(shades[low : low + 40]) for low in range(120, 217)) > 0.12 * 64 * 64
