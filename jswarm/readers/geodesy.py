"""Latitude and longitude on the WGS-84 ellipsoid, as metres on a plane."""

import numpy as np

_SEMI_MAJOR_AXIS_M = 6_378_137.0
_FLATTENING = 1 / 298.257223563
_ECCENTRICITY_SQUARED = _FLATTENING * (2 - _FLATTENING)


def east_north_m(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """Degrees `[N]` as `[N, 2]`, on the plane that touches the middle of their area."""
    east, north = np.radians((lon - lon[0] + 180) % 360 - 180), np.radians(lat)
    east -= (east.min() + east.max()) / 2
    middle = (north.min() + north.max()) / 2
    (out, up), (middle_out, middle_up) = _in_meridian_m(north), _in_meridian_m(middle)
    north_m = np.cos(middle) * (up - middle_up) - np.sin(middle) * (out * np.cos(east) - middle_out)
    return np.column_stack([out * np.sin(east), north_m])


def _in_meridian_m(latitude: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distances from the Earth's axis and from the plane of the equator."""
    normal_m = _SEMI_MAJOR_AXIS_M / np.sqrt(1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2)
    return normal_m * np.cos(latitude), normal_m * (1 - _ECCENTRICITY_SQUARED) * np.sin(latitude)
