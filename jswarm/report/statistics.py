"""How far privacy moved a run from the same without it, by the measures of Pereira et al."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats


def rate_rmse(private: ArrayLike, reference: ArrayLike) -> float:
    """The root mean squared difference of firing rates, over the places where both have one."""
    errors = np.asarray(private, float) - np.asarray(reference, float)
    errors = errors[~np.isnan(errors)]
    return float(np.sqrt(np.mean(errors**2))) if errors.size else np.nan


def kendall_tau(private: ArrayLike, reference: ArrayLike) -> float:
    """Tau-b between two scorings of the same clients: 1 if they rank alike, -1 if in reverse."""
    return float(stats.kendalltau(private, reference).statistic) if np.size(private) > 1 else np.nan


def rank_displacement(private: ArrayLike, reference: ArrayLike) -> np.ndarray:
    """How many places each client moved between two rankings. Ties share their mean place."""
    return np.abs(stats.rankdata(private) - stats.rankdata(reference))


def pair_up(private: pd.DataFrame, reference: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows of two `uavs.csv` tables for the rounds and UAVs that trained in both."""
    a, b = (
        t.dropna(subset="firing_rate").set_index(["round", "uav"]) for t in (private, reference)
    )
    shared = a.index.intersection(b.index)
    return a.loc[shared], b.loc[shared]


def overall_rmse(private: pd.DataFrame, reference: pd.DataFrame) -> tuple[float, float]:
    """Over all rounds and UAVs: that of the network's rate, and the mean of its layers'."""
    ours, theirs = pair_up(private, reference)
    layers = [rate_rmse(ours[name], theirs[name]) for name in ours.filter(like="firing_rate_")]
    return rate_rmse(ours["firing_rate"], theirs["firing_rate"]), float(np.mean(layers))


def compare(private: pd.DataFrame, reference: pd.DataFrame, over: str = "classes") -> pd.DataFrame:
    """A row for each round, from two `uavs.csv` tables with firing rates.

    The columns are `rmse` for the network's rate and `rmse_LAYER` for each layer's; `kendall_tau`
    and `max_displacement` of the clients' ranking by rate change; and `clipped_share`.
    """
    ours, theirs = pair_up(private, reference)
    rates, change = ours.filter(regex="^firing_rate").columns, f"rate_change_{over}"
    rows = {}
    for (round_, a), (_, b) in zip(ours.groupby("round"), theirs.groupby("round"), strict=True):
        rows[round_] = {
            **{name.replace("firing_rate", "rmse"): rate_rmse(a[name], b[name]) for name in rates},
            "kendall_tau": kendall_tau(a[change], b[change]),
            "max_displacement": rank_displacement(a[change], b[change]).max(),
            "clipped_share": a["clipped_share"].mean(),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("round")
