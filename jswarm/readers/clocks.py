"""Dates and times of day, as seconds."""

from typing import Any

import numpy as np
import pandas as pd

_DAY_S = 86400
_ROWS_AT_ONCE = 50_000  # A time's parts, as text, take ten times its own memory.
_TIME_OF_DAY = (
    r"(?i)^(?:(?P<date>.*?)[\sT,]+)?(?:(?P<hour>\d{1,2}):)?(?P<minute>\d{1,2}):"
    r"(?P<second>\d\d(?P<fraction>[.,]\d+)?)\s*(?:(?P<half>[ap])\.?m\.?)?\s*(?:Z|UTC)?$"
)


def to_seconds(texts: pd.Series) -> np.ndarray:
    """Seconds since 1970, or for times with no date, since a midnight. NaN where unclear."""
    texts = texts.str.strip()
    if texts[:1].str.match(r"\d{4}-\d\d-\d\d").all():
        seconds = _since_1970(texts, format="ISO8601")
        if not np.isnan(seconds).all():
            return seconds
    blocks = range(0, len(texts), _ROWS_AT_ONCE)
    parts = pd.concat(_parts(texts.iloc[start : start + _ROWS_AT_ONCE]) for start in blocks)
    seconds, hour = parts["seconds"].to_numpy(), parts["hour"].to_numpy()
    # Spreadsheets show times as 05:09.3. With no fraction, 05:09 could as well be in hours.
    if np.isnan(hour).all() and parts["has_fraction"].any():
        return _unwrapped(seconds, 3600)
    seconds = seconds + 3600 * hour
    if parts["date"].nunique() > 1:
        return seconds + _dates_s(parts["date"])
    return _unwrapped(seconds, _DAY_S)


def _parts(texts: pd.Series) -> pd.DataFrame:
    """Each time's date, hour, and seconds within that hour."""
    parts = texts.str.extract(_TIME_OF_DAY)
    hour, minute = parts["hour"].astype(float), parts["minute"].astype(float)
    hour = hour.mask(parts["half"].notna(), hour % 12 + 12 * (parts["half"].str.lower() == "p"))
    return (
        parts[["date"]]
        .astype("category")
        .assign(
            hour=hour,
            seconds=60 * minute + parts["second"].str.replace(",", ".").astype(float),
            has_fraction=parts["fraction"].notna(),
        )
    )


def _unwrapped(seconds: np.ndarray, period_s: int) -> np.ndarray:
    """A clock that falls back has passed midnight, or the hour."""
    return np.unwrap(seconds, period=period_s) if np.isfinite(seconds).all() else seconds


def _dates_s(dates: pd.Series) -> np.ndarray:
    """A flight's dates are neighbours, which tells whether the day or the month comes first."""
    codes, distinct = dates.factorize(use_na_sentinel=False)
    readings = [_since_1970(distinct, format="mixed", dayfirst=first) for first in (True, False)]
    return min(readings, key=lambda x: np.nan_to_num(np.ptp(x), nan=np.inf))[codes]


def _since_1970(texts: Any, **options: Any) -> np.ndarray:
    moments = pd.to_datetime(texts, utc=True, errors="coerce", **options)
    return np.asarray((moments - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(seconds=1))
