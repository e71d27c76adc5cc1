"""Frames as FITS: an image with WCS for each reduction, and for a sky map also its HEALPix table."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from astropy import units
from astropy.io import fits

from targets.columns import Array
from targets.model.longitudes import ucd_of
from targets.model.reductions import Reduction
from targets.model.views import SkyMap
from targets.views.cells import Pixels, SkyCells
from targets.views.frame import Frame
from targets.views.labels import attribute_of
from targets.views.projection import projection

_CELESTIAL = {("pos.eq.ra", "pos.eq.dec"): ("RA--", "DEC-"), ("pos.galactic.lon", "pos.galactic.lat"): ("GLON", "GLAT")}


def hdus(frame: Frame, notes: Sequence[str] = ()) -> fits.HDUList:
    images: list[Any] = []
    for reduction in frame.node.reductions:
        data, header = _image(frame, reduction)
        header.update(REDUCE=_ascii(reduction), TARGET=frame.node.id, EXACT=frame.exact)
        header.update(FRACTION=frame.fraction, SOURCES=frame.rows, OUTSIDE=frame.outside)
        if unit := _unit(reduction.attribute.unit):
            header["BUNIT"] = unit
        if reduction.function == "count_by":
            data = np.moveaxis(data, -1, 0)
            labels = frame.summary.categories[reduction.name]
            header.update({f"CAT{n}": "" if label is None else _ascii(label) for n, label in enumerate(labels, 1)})
        for line in (frame.node.label, *notes):
            header.add_history(_ascii(line))
        kind: Any = fits.ImageHDU if images else fits.PrimaryHDU
        images.append(kind(data.view("u1") if data.dtype == bool else data, header))
        images[-1].header["EXTNAME"] = _ascii(reduction.name)[:60].replace("'", "")
    if isinstance(frame.node, SkyMap):
        images.insert(1, _healpix_table(frame, frame.node))  # where HEALPix readers look
    return fits.HDUList(images)


def _image(frame: Frame, reduction: Reduction) -> tuple[Array, fits.Header]:
    values, cells = frame.values(reduction.name), frame.summary.cells
    if isinstance(cells, Pixels):
        return values, _header(cells)
    assert isinstance(cells, SkyCells)
    assert isinstance(frame.node, SkyMap)
    sky = projection(cells, frame.node.frame)
    image = values[places := sky.places_showing(frame.summary.counts > 0)].astype(float)
    image[places < 0] = np.nan
    return image, sky.wcs.to_header()


def _header(pixels: Pixels) -> fits.Header:
    header, attributes = fits.Header(), [attribute_of(axis.expression) for axis in pixels.axes]
    words = tuple(ucd_of(axis.expression).removesuffix(".main").partition(";")[0] for axis in pixels.axes)
    (west, east), (south, north) = (pixels.edges[place][[0, -1]] for place in (0, -1))
    is_flat = all(not axis.log and each.unit == "deg" for axis, each in zip(pixels.axes, attributes, strict=True))
    celestial = _CELESTIAL.get(words) if is_flat and east - west <= 360 + 1e-12 and -90 <= south < north <= 90 else None  # type: ignore[arg-type]
    for number, (axis, edges, attribute) in enumerate(zip(pixels.axes, pixels.edges, attributes, strict=True), 1):
        kind, pixel, value, step = "LINEAR", 0.5, edges[0], (edges[-1] - edges[0]) / axis.bins
        if celestial:  # only with its reference on the equator is the plate carrée a plain grid
            kind, value = f"{celestial[number - 1]}-CAR", (west + east) / 2 if number == 1 else 0.0
            pixel += (value - edges[0]) / step
        elif axis.log:
            kind, step = f"{'XY'[number - 1]}----LOG", value * (math.log(edges[-1]) - math.log(edges[0])) / axis.bins
        cards = {"CTYPE": kind, "CNAME": _ascii(attribute.name)[:60], "CRPIX": pixel, "CRVAL": value, "CDELT": step}
        cards |= {"CUNIT": unit} if (unit := _unit(attribute.unit)) else {}
        header.update({f"{key}{number}": each for key, each in cards.items()})
    if celestial and celestial[0] == "RA--":
        header["RADESYS"] = "ICRS"
    return header


def _healpix_table(frame: Frame, view: SkyMap) -> fits.BinTableHDU:
    columns = [fits.Column("PIXEL", "K", array=frame.cells)] if view.disc else []
    for place, reduction in enumerate(view.reductions, 1):
        values, name = frame.values(reduction.name), f"{reduction.function.upper()}_{place}"
        if width := math.prod(values.shape[1:]):
            form = f"{width}{'D' if values.dtype.kind == 'f' else 'K'}"
            columns.append(fits.Column(name, form, _unit(reduction.attribute.unit), array=values * 1))
    table = fits.BinTableHDU.from_columns(columns, name="HEALPIX")
    table.header.update(PIXTYPE="HEALPIX", ORDERING="NESTED", NSIDE=2**view.order, TARGET=view.id)
    table.header["COORDSYS"] = "C" if view.frame == "icrs" else "G"
    if view.disc:
        table.header.update(INDXSCHM="EXPLICIT", OBJECT="PARTIAL")
    else:
        table.header.update(INDXSCHM="IMPLICIT", OBJECT="FULLSKY", FIRSTPIX=0, LASTPIX=12 * 4**view.order - 1)
    return table


def _unit(text: str | None) -> str | None:
    """None where FITS has no way to write it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return str(units.Unit(text).to_string("fits")) if text else None
    except ValueError:
        return None


def _ascii(value: object) -> str:
    return str(value).encode("unicode_escape").decode()
