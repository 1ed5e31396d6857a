"""Users' work on a collection: classes, marks, selections and corrections.

A *mark* says that a picture is, or is not, of a class. A *selection* is a named set of pictures. A
*correction* replaces a picture's captions. Pictures are given by their ids.

Each method that changes something returns the id of its change, for `undo`, or None if there was
nothing to change.
"""

from collections.abc import Callable, Iterable, Sequence

from cutline.core.errors import CutlineError
from cutline.corpus.changes import (
    CAPTIONS,
    CLASS,
    HAS_CLASS,
    IN_SELECTION,
    LEFT_OUT,
    NOT_CLASS,
    ChangeLog,
    Edit,
)
from cutline.corpus.readers.files import tidy

NONE = "None of these"  # the built-in class for pictures that fit no other
MAX_CAPTION_LENGTH = 10_000


class Work:
    """Reads and writes users' work in the log of changes.

    `remember` records in the log where some pictures' files are, and raises for an unknown picture.
    """

    def __init__(self, log: ChangeLog, remember: Callable[[Sequence[str]], None]) -> None:
        self._log, self._remember = log, remember

    def correct(self, picture: str, captions: str | Sequence[str]) -> str | None:
        """Replace all of a picture's captions. With none, those of its source count again."""
        return self.revise(picture, captions=[captions] if isinstance(captions, str) else captions)

    def leave_out(self, picture: str, left_out: bool = True) -> str | None:
        """Keep a picture out of searches, exports and training, or put it back."""
        return self.revise(picture, left_out=left_out)

    def revise(
        self, picture: str, captions: Sequence[str] | None = None, left_out: bool | None = None
    ) -> str | None:
        """Set a picture's captions, `left_out` or both, as one change. None leaves one as it is."""
        texts = list(filter(None, map(tidy, captions or ())))
        if any(len(text) > MAX_CAPTION_LENGTH for text in texts):
            raise CutlineError(f"a caption may have up to {MAX_CAPTION_LENGTH:,} characters")
        edits = [] if captions is None else [Edit(picture, CAPTIONS, texts or None)]
        edits += [] if left_out is None else [Edit(picture, LEFT_OUT, left_out or None)]
        return self._write(edits)

    def corrections(self) -> dict[str, list[str]]:
        return self._log.values(CAPTIONS)

    def left_out(self) -> list[str]:
        return list(self._log.values(LEFT_OUT))

    def classes(self) -> list[str]:
        return self._log.names(HAS_CLASS)

    def add_classes(self, names: Iterable[str]) -> str | None:
        """Add classes, ignoring letter case. A class that was removed gets its marks back."""
        with self._log.locked():
            known = {each.casefold(): each for each in self._log.names(HAS_CLASS, existing=False)}
            known |= {each.casefold(): each for each in self._log.values(CLASS).values()}
            spelt = dict.fromkeys(known.setdefault(name.casefold(), name) for name in names)
            new = [name for name in spelt if name.casefold() != NONE.casefold()]
            return self._write([Edit(None, HAS_CLASS + name, True) for name in new])

    def require_class(self, name: str) -> None:
        if name not in (*self.classes(), NONE):
            raise CutlineError(f"there is no class '{name}'")

    def remove_class(self, name: str) -> str | None:
        return self._write([Edit(None, HAS_CLASS + name, None)])

    def marks(self) -> list[tuple[str, str, bool]]:
        """Return (picture, class, whether it is of that class) for each mark of a current class."""
        labels, classed = [*self.classes(), NONE], self._log.values(CLASS)
        wrong = ((p, label) for label in labels for p in self._log.values(NOT_CLASS + label))
        return [(picture, label, True) for picture, label in classed.items() if label in labels] + [
            (picture, label, False) for picture, label in wrong if classed.get(picture) != label
        ]

    def mark(self, picture: str, label: str, fits: bool | None) -> str | None:
        """Mark a picture as being of a class or not. `fits=None` removes the mark.

        A picture is of one class at most.
        """
        with self._log.locked():
            self.require_class(label)
            edits = [Edit(picture, NOT_CLASS + label, fits is False or None)]
            if fits or self._log.value(picture, CLASS) == label:
                edits.append(Edit(picture, CLASS, label if fits else None))
            return self._write(edits)

    def selections(self) -> dict[str, list[str]]:
        """The pictures of each selection, in the order in which they were added."""
        names = self._log.names(IN_SELECTION, existing=False)
        members = {name: list(self._log.values(IN_SELECTION + name)) for name in names}
        # A merge may bring new pictures for a selection that has been deleted here.
        return {
            n: ids for n, ids in members.items() if ids or self._log.value(None, IN_SELECTION + n)
        }

    def select(self, name: str, add: Iterable[str] = (), remove: Iterable[str] = ()) -> str | None:
        """Add pictures to a selection, and remove others. A new name makes a selection."""
        # The edit with no picture records that the selection exists, even while it is empty.
        members = dict.fromkeys([None, *add], True) | dict.fromkeys(remove)
        return self._write(
            [Edit(each, IN_SELECTION + name, is_in) for each, is_in in members.items()]
        )

    def remove_selection(self, name: str) -> str | None:
        with self._log.locked():
            members = [None, *self._log.values(IN_SELECTION + name)]
            return self._write([Edit(each, IN_SELECTION + name, None) for each in members])

    def undo(
        self, change: str | None = None, *, picture: str | None = None, field: str | None = None
    ) -> None:
        """Restore the values from before a change.

        With none named, that is the last of this picture and field, or else this user's last.
        """
        with self._log.locked():
            if not (change := change or self._log.last_change(picture, field)):
                raise CutlineError("there is no change to undo")
            self._log.undo(change)

    def _write(self, edits: list[Edit]) -> str | None:
        with self._log.locked():
            self._remember([edit.picture for edit in edits if edit.picture and edit.value])
            return self._log.write(edits)
