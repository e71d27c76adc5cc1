"""Frames to files, which appear whole."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from targets.errors import TargetsError, user_path
from targets.formats.writing import check_path, replacing
from targets.views.frame import Frame

_PICTURES, _FITS = (".png", ".pdf", ".svg", ".eps", ".jpg", ".jpeg"), (".fits", ".fit", ".fts")
_NOTES = {".png": "Description", ".svg": "Description", ".pdf": "Subject"}


def saver(
    path: str | os.PathLike[str], title: str | None, overwrite: bool, style: Mapping[str, Any]
) -> Callable[..., None]:
    """Refuses now, before any work is spent, what it could not write. A FITS file may be someone's catalog."""
    from targets.views.shading import Style

    file = user_path(path, "a picture goes to a file")
    if (suffix := file.suffix.lower()) not in _PICTURES + _FITS:
        raise TargetsError(
            f"cannot tell a picture format from {file.name!r}; end the name in .png, .pdf, .svg or .fits"
        )
    check_path(file, overwrite or suffix in _PICTURES)
    Style.of(style)

    def save(frame: Frame, notes: Sequence[str] = ()) -> None:
        """The notes go in the file's header, where its format has one."""
        with replacing(file) as temporary:
            if suffix in _FITS:
                from targets.views.fits_images import hdus

                hdus(frame, notes).writeto(temporary)
            else:
                header: Any = {"metadata": {_NOTES[suffix]: "\n".join(notes)}} if notes and suffix in _NOTES else {}
                frame.figure(title, **style).savefig(temporary, format=suffix[1:], dpi="figure", **header)

    return save
