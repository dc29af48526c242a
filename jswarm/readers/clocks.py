"""Dates and times of day, as seconds."""

from typing import Any

import numpy as np
import pandas as pd

_DAY_S = 86400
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
    parts = texts.str.extract(_TIME_OF_DAY)
    hour, minute = parts["hour"].astype(float), parts["minute"].astype(float)
    hour = hour.mask(parts["half"].notna(), hour % 12 + 12 * (parts["half"].str.lower() == "p"))
    seconds = (60 * minute + parts["second"].str.replace(",", ".").astype(float)).to_numpy()
    # Spreadsheets show times as 05:09.3. With no fraction, 05:09 could as well be in hours.
    if hour.isna().all() and parts["fraction"].notna().any():
        return np.unwrap(seconds, period=3600) if np.isfinite(seconds).all() else seconds
    seconds = seconds + 3600 * hour.to_numpy()
    if parts["date"].nunique() > 1:
        return seconds + _dates_s(parts["date"])
    return np.unwrap(seconds, period=_DAY_S) if np.isfinite(seconds).all() else seconds


def _dates_s(dates: pd.Series) -> np.ndarray:
    """A flight's dates are neighbours, which tells whether the day or the month comes first."""
    codes, distinct = dates.factorize(use_na_sentinel=False)
    readings = [_since_1970(distinct, format="mixed", dayfirst=first) for first in (True, False)]
    return min(readings, key=lambda x: np.nan_to_num(np.ptp(x), nan=np.inf))[codes]


def _since_1970(texts: Any, **options: Any) -> np.ndarray:
    moments = pd.to_datetime(texts, utc=True, errors="coerce", **options)
    return np.asarray((moments - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(seconds=1))
