"""Matching by brute force: every source against every other. Separations are in arcsec."""

import numpy as np
import pyarrow as pa

HOWS, FINDS = ["inner", "left", "anti", "outer"], ["nearest", "all", "mutual"]


def vectors(ra, dec):
    """NaN for a source without a position."""
    lon, lat = np.radians(np.array(ra, float)), np.radians(np.array(dec, float))
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat) + 0 * lon], axis=-1)


def velocities(ra, dec, pmra, pmdec):
    """In radians a year, from mas a year; 0 where either is null."""
    lon, lat, pmra, pmdec = (np.radians(np.array(each, float))[:, None] for each in (ra, dec, pmra, pmdec))
    east = np.hstack([-np.sin(lon), np.cos(lon), 0 * lon])
    north = np.hstack([-np.sin(lat) * np.cos(lon), -np.sin(lat) * np.sin(lon), np.cos(lat)])
    return np.nan_to_num(east * pmra + north * pmdec) / 3.6e6


def angles(first, second):
    """Between vectors of any length."""
    return np.degrees(np.arctan2(np.linalg.norm(np.cross(first, second), axis=-1), (first * second).sum(-1))) * 3600


def separations(left, right):
    """Between the rows of two Arrow tables, as [left, right]."""
    ours, theirs = (vectors(each["ra"].to_pylist(), each["dec"].to_pylist()) for each in (left, right))
    return angles(ours[:, None], theirs[None])


def partners(distances, radius):
    """For each left source: the nearest first, and then in row order."""
    near = [np.flatnonzero(row <= radius) for row in distances]
    return [own[np.argsort(row[own], kind="stable")].tolist() for row, own in zip(distances, near, strict=True)]


def matched(distances, radius, how="inner", find="nearest"):
    """The rows of a match: left, right, separation, n_matches and match_rank."""
    forward, backward = partners(distances, radius), partners(distances.T, radius)
    rows, taken = [], set()
    for left, near in enumerate(forward):
        chosen = near if find == "all" else [each for each in near[:1] if find != "mutual" or backward[each][0] == left]
        taken.update(chosen)
        if how != "anti":
            rows += [(left, each, float(distances[left, each]), len(near), rank) for rank, each in enumerate(chosen, 1)]
        if how != "inner" and not chosen:
            rows.append((left, None, None, len(near), None))
    unmatched = [each for each in range(distances.shape[1]) if each not in taken] if how == "outer" else []
    return rows + [(None, each, None, None, None) for each in unmatched]


def field(rows, ra=0.0, dec=0.0, arcsec=100.0, seed=0, first=0, **columns):
    """Sources scattered over a square about this far to each side of a position. `id` counts from `first`."""
    offsets = np.random.default_rng([seed, first]).uniform(-1, 1, (2, rows)) * arcsec * 1000
    x, y, z = (vectors(ra, dec) + velocities([ra] * rows, [dec] * rows, *offsets)).T
    position = {"ra": np.degrees(np.arctan2(y, x)) % 360, "dec": np.degrees(np.arctan2(z, np.hypot(x, y)))}
    return pa.table({"id": np.arange(first, first + rows), **position, **columns})


def at(*positions, first=0, **columns):
    """Sources at these pairs of RA and declination."""
    ra, dec = (pa.array([each[axis] for each in positions], pa.float64()) for axis in (0, 1))
    return pa.table({"id": np.arange(first, first + len(positions)), "ra": ra, "dec": dec, **columns})


def rows(catalog, *attributes):
    table = (catalog.pull(attributes, save=False) if attributes else catalog).to_arrow()
    return list(zip(*table.to_pydict().values(), strict=True))


def assert_matches(left, right, radius, how="inner", find="nearest", distances=separations, tolerance=1e-8, **options):
    """Row for row, on catalogs whose `id` differs between any two sources. Gives the number of pairs."""
    ours, theirs = left.to_arrow(), right.to_arrow()
    ids, others = (dict(enumerate(each["id"].to_pylist())) for each in (ours, theirs))
    apart = distances(ours, theirs)
    if not options.get("include_self"):
        apart[ours["id"].to_numpy()[:, None] == theirs["id"].to_numpy()] = np.nan
    expected = matched(apart, radius, how, find)
    match = left.crossmatch(right, radius, how, find, "r_", save=False, **options)
    found = rows(match, "id", "r_id", "separation", "n_matches", "match_rank")
    assert [(*row[:2], *row[3:]) for row in found] == [
        (ids.get(a), others.get(b), *rest) for a, b, _, *rest in expected
    ]
    got, wanted = (np.array([row[2] for row in each], float) for each in (found, expected))
    np.testing.assert_allclose(got, wanted, rtol=1e-9, atol=tolerance)
    return int(np.isfinite(wanted).sum())
