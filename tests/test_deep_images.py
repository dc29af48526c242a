"""Thermal and other images of more than 8 bits."""

import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import jswarm
from jswarm.data import ImageFolder
from jswarm.data.image_files import read_images

RAMP = np.arange(64).reshape(8, 8)


def fill(root, suffix, dtype, coldest, step):
    for label, i in np.ndindex(2, 5):
        (root / str(label)).mkdir(parents=True, exist_ok=True)
        values = (coldest + step * (RAMP + 64 * label)).astype(dtype)
        Image.fromarray(values).save(root / str(label) / f"{i}.{suffix}")


@pytest.mark.parametrize(
    ("suffix", "dtype", "coldest", "step"),
    [
        ("png", "u2", 29_300, 2),  # hundredths of a kelvin
        ("tif", "u2", 0, 32),  # 12 bits
        ("tif", ">u2", 7000, 1),
        ("pgm", "u2", 0, 1),
        ("tif", "f4", -5, 0.25),  # degrees Celsius
    ],
)
def test_every_level_is_kept_on_one_scale_for_all_images(tmp_path, suffix, dtype, coldest, step):
    fill(tmp_path, suffix, dtype, coldest, step)
    dataset = ImageFolder(str(tmp_path)).load()
    expected = 4 * np.stack([RAMP, RAMP + 64]) / 127 - 2
    assert_allclose(dataset.transform(dataset.test.inputs)[..., 0], expected, atol=1e-5)


def test_colour_keeps_its_low_bits(tmp_path):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    values = np.random.default_rng(0).integers(4096, size=(2, 3, 3)).astype(">u2")
    pixels = zlib.compress(b"".join(b"\0" + row.tobytes() for row in values))
    chunks = (b"IHDR", struct.pack(">IIBB3x", 3, 2, 16, 2)), (b"IDAT", pixels), (b"IEND", b"")
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*x) for x in chunks))
    assert_array_equal(read_images([tmp_path / "a.png"], (2, 3, 3), np.uint16)[0], values)


def test_one_8_bit_image_does_not_flatten_the_rest_in_silence(tmp_path):
    fill(tmp_path, "png", "u2", 29_300, 2)
    Image.new("L", (8, 8)).save(tmp_path / "0" / "preview.png")
    with pytest.raises(jswarm.InputError, match="in 8 bits, as the other images have"):
        ImageFolder(str(tmp_path)).load()


def test_under_privacy_the_scale_comes_from_the_test_folder_or_the_settings(tmp_path):
    fill(tmp_path / "train", "png", "u2", 0, 500)
    with pytest.raises(jswarm.InputError, match=r"data\.black and data\.white"):
        ImageFolder(str(tmp_path), private=True).load()
    given = ImageFolder(str(tmp_path), black=5, white=900, private=True).load().transform
    fill(tmp_path / "test", "png", "u2", 100, 1)
    found = ImageFolder(str(tmp_path), private=True).load().transform
    assert (given.low, given.high, found.low, found.high) == (5, 900, 100, 227)


def test_a_model_predicts_from_such_files_as_it_was_scored(tmp_path):
    fill(tmp_path / "heat", "png", "u2", 29_300, 2)
    settings = {
        "uavs": 2,
        "rounds": 5,
        "data.name": "image_folder",
        "data.path": f"{tmp_path}/heat",
    }
    settings |= {"network": {"name": "mlp", "hidden": (), "neuron": "relu"}}
    assert jswarm.train(settings, workdir=tmp_path / "run").summary["test_accuracy"] == 1
    files = sorted(tmp_path.glob("heat/*/0.png"))
    assert jswarm.load_model(tmp_path / "run").predict_files(files) == ["0", "1"]
