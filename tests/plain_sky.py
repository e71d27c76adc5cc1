"""Regions, one position at a time, by vector algebra. Angles are in degrees."""

import math


def separation(ra1, dec1, ra2, dec2):
    a, b = _vector(ra1, dec1), _vector(ra2, dec2)
    return math.degrees(math.atan2(math.hypot(*_cross(a, b)), _dot(a, b)))


def in_cone(ra, dec, centre_ra, centre_dec, radius):
    return separation(ra, dec, centre_ra, centre_dec) <= radius


def in_box(ra, dec, west, east, south, north):
    return south <= dec <= north and (east - west >= 360 or (ra - west) % 360 <= (east - west) % 360)


def in_polygon(ra, dec, *numbers):
    """Seen from inside, the corners go once around. So they do from the antipode, which the first test rules out."""
    point, corners = _vector(ra, dec), [_vector(*pair) for pair in zip(numbers[::2], numbers[1::2], strict=True)]
    if sum(_dot(point, corner) for corner in corners) <= 0:
        return False
    turn = 0.0
    for first, second in zip(corners, [*corners[1:], corners[0]], strict=True):
        a, b = _cross(point, first), _cross(point, second)
        turn += math.atan2(_dot(point, _cross(a, b)), _dot(a, b))
    return abs(turn) > math.pi


def _vector(ra, dec):
    lon, lat = math.radians(ra), math.radians(dec)
    return math.cos(lat) * math.cos(lon), math.cos(lat) * math.sin(lon), math.sin(lat)


def _dot(a, b):
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _cross(a, b):
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
