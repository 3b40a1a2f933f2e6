import base64
import zlib

import numpy as np

from web.results.heat_map import has_plane, heat_map


def pixels(picture):
    png = base64.b64decode(picture.url.partition(",")[2])
    rows = np.frombuffer(zlib.decompress(png[png.index(b"IDAT") + 4 :]), np.uint8).reshape(picture.rows, -1)
    return rows[:, 1:].reshape(picture.rows, picture.columns, 3).astype(int)


def test_larger_values_are_lighter_and_nan_is_red():
    picture = heat_map(np.array([[[-1e308, 0], [1e308, np.nan]], [[5, 5], [5, 5]]]))
    (low, middle), (high, missing) = pixels(picture)
    assert low.sum() < middle.sum() < high.sum()
    assert missing[0] > 200 > missing[1:].sum()
    assert (picture.subscript, picture.low, picture.high, picture.is_finite) == ("[0, :, :]", -1e308, 1e308, False)


def test_a_long_axis_is_sampled_and_says_so():
    picture = heat_map(np.ones((600, 3, 1), bool))
    assert (picture.subscript, pixels(picture).shape) == ("[::3, :, 0]", (200, 3, 3))


def test_a_plane_needs_two_long_axes():
    assert [has_plane(shape) for shape in [(), (1, 9), (0, 2, 2), (2, 1, 2)]] == [False, False, False, True]
