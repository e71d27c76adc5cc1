"""The panels that a catalog opens with."""

import re
from collections.abc import Collection, Mapping

from explorer.wire import Answer
from targets import Description

_FEW_ROWS = 200_000  # a larger catalog opens with stored attributes, so that opening it starts no long calculation
_UNTELLING = re.compile(r"(?i)(^|_)(e|id|err\w*|flags?|epoch|ra|dec?)(_|$)|id$|j2000")
_UNTELLING_UCDS = ("meta.", "stat.", "pos.eq", "pos_eq", "time.")


def first_look(
    known: Mapping[str, Description], own: Collection[str], roles: Mapping[str, str], size: int | None
) -> Answer:
    """The sky, the most telling pair of attributes, and a histogram."""
    numbers = [each for name, each in known.items() if name in own and not (each.type.is_text or each.type.width)]
    position = {roles.get("ra"), roles.get("dec")}
    telling = sorted(numbers, key=lambda each: (each.name in position, _is_untelling(each), each.type.is_integer))
    magnitudes = [each for each in telling if each.is_magnitude]
    is_small = bool(size and size <= _FEW_ROWS)
    if is_small and not magnitudes:  # such as one that is defined from a flux
        magnitudes = [each for each in known.values() if each.is_magnitude and f"abs_{each.name}" in known][:1]
    names = [each.name for each in telling]
    pair, single, columns = names[:2], names[2:3] or names[:1], []
    distance = next((role for role in ("redshift", "parallax") if role in roles and role in known), None)
    if magnitudes:
        brightness = magnitudes[0].name
        if is_small and f"abs_{brightness}" in known:
            columns = [brightness := f"abs_{brightness}"]
        single = [distance or brightness]
        if distance == "redshift" and (columns or len(magnitudes) < 2):
            pair, single = [distance, brightness], [magnitudes[0].name]
        elif len(magnitudes) > 1:
            pair = [_colour(magnitudes), brightness]
        else:
            pair = [*[name for name in names if name != magnitudes[0].name][:1], brightness]
    elif distance:
        single = [distance]
    panels: list[Answer] = [{"kind": "sky"}] * ("ra" in roles)
    panels += [{"kind": "density", "x": pair[0], "y": pair[1]}] if len(pair) == 2 else []
    return {"panels": panels + [{"kind": "histogram", "x": name} for name in single], "columns": columns}


def _is_untelling(attribute: Description) -> bool:
    return bool(_UNTELLING.search(attribute.name)) or (attribute.ucd or "").lower().startswith(_UNTELLING_UCDS)


def _colour(magnitudes: list[Description]) -> str:
    """The bluer less the redder, as far as their names tell."""
    bands = ["bp", "rp", *"ubgvrizyjhk"]

    def place(magnitude: Description) -> int:
        words = re.split(r"[\W_]+", magnitude.name.lower().replace("mag", "_"))
        return next((bands.index(word) for word in words if word in bands), len(bands))

    blue, red, *_ = sorted(magnitudes, key=place)
    return f"{blue.term} - {red.term}"
