"""A synthetic survey: an even background, a crowded band, and clusters. The same for the same size and seed."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from targets.columns import Array

_BATCH = 1_000_000
_CLUSTERS = 2000


def write_survey(path: Path, rows: int, seed: int) -> None:
    draft = path.with_suffix(".draft")
    with pq.ParquetWriter(draft, next(survey_parts(1, seed)).schema, use_dictionary=False) as writer:
        for part in survey_parts(rows, seed):
            writer.write_table(part)
    draft.rename(path)


def survey_parts(rows: int, seed: int) -> Iterator[pa.Table]:
    sky = np.random.default_rng(seed)
    centres = sky.uniform(0, 360, _CLUSTERS), np.degrees(np.arcsin(sky.uniform(-0.98, 0.98, _CLUSTERS)))
    sizes = sky.lognormal(-1, 0.5, _CLUSTERS)
    for start in range(0, rows, _BATCH):
        yield _batch(sky, start, min(_BATCH, rows - start), centres, sizes)


def _batch(rng: np.random.Generator, start: int, count: int, centres: tuple[Array, Array], sizes: Array) -> pa.Table:
    ra, dec = rng.uniform(0, 360, count), np.degrees(np.arcsin(rng.uniform(-1, 1, count)))
    kind, cluster = rng.random(count), rng.integers(0, _CLUSTERS, count)
    band, member = kind < 0.25, kind > 0.8
    dec[band] = 55 * np.sin(np.radians(ra[band])) + rng.normal(0, 6, band.sum())
    spread = sizes[cluster] * rng.normal(size=(2, count))
    ra[member] = (centres[0][cluster] + spread[0] / np.cos(np.radians(centres[1][cluster])))[member] % 360
    dec[member] = (centres[1][cluster] + spread[1])[member]
    mag_r = 24 - rng.exponential(1.3, count)
    return pa.table(
        {
            "id": np.arange(start, start + count),
            "ra": ra,
            "dec": np.clip(dec, -90, 90),
            "redshift": (0.005 + rng.gamma(2.5, 0.15, count)).astype("f4"),
            "mag_r": mag_r.astype("f4"),
            "mag_g": (mag_r + rng.normal(0.7, 0.3, count)).astype("f4"),
        }
    )
