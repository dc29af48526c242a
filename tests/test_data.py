import gzip
import hashlib
import struct

import numpy as np
import pytest

from jswarm import InputError
from jswarm.data import FashionMnist, FashionMnistSample, Idx, Mnist, mnist
from tests import helpers


def test_the_sample_is_balanced_and_normalised():
    dataset = FashionMnistSample().load()
    assert dataset.train.inputs.shape == (4000, 28, 28, 1)
    assert np.bincount(dataset.train.labels).tolist() == [400] * 10
    assert np.bincount(dataset.test.labels).tolist() == [100] * 10
    assert dataset.example_bits == 785 * 8
    pixels = dataset.transform(dataset.train.inputs)
    np.testing.assert_allclose([pixels.mean(), pixels.std()], [0, 1], atol=0.02)


def test_the_sample_is_cut_from_the_published_set():
    if not mnist.DEBIAN_FOLDER.is_dir():
        pytest.skip("Debian's dataset-fashion-mnist is not installed")
    full, sample = FashionMnist().load(), FashionMnistSample().load()
    for whole, part, each in ((full.train, sample.train, 400), (full.test, sample.test, 100)):
        expected = whole.inputs[whole.labels == 3][:each]
        np.testing.assert_array_equal(part.inputs[part.labels == 3], expected)
    with pytest.raises(InputError, match="belongs to Fashion-MNIST, not to MNIST"):
        Mnist(path=str(mnist.DEBIAN_FOLDER)).load()


def test_validation_examples_are_not_trained_on():
    whole, split = FashionMnistSample().load(), FashionMnistSample(validation=300).load()
    np.testing.assert_array_equal(split.train.inputs, whole.train.inputs[:-300])
    np.testing.assert_array_equal(split.validation.inputs, whole.train.inputs[-300:])


@pytest.mark.parametrize(
    ("rename", "pack"),
    [
        (lambda name: name, bytes),
        (lambda name: name + ".gz", gzip.compress),
        (lambda name: name + ".gz", bytes),
        (lambda name: name, gzip.compress),
        (lambda name: name.replace("-idx", ".idx"), bytes),
        (lambda name: name.upper() + ".GZ", gzip.compress),
        (lambda name: f"MNIST/raw/{name}", bytes),
        (lambda name: f"{name}/{name.replace('-idx', '.idx')}", bytes),
    ],
)
def test_files_are_found_however_they_were_saved(tmp_path, rename, pack):
    helpers.write_idx_files(tmp_path, rename, pack)
    (tmp_path / "._train-images-idx3-ubyte").write_text("macOS leaves these")
    assert Mnist(path=str(tmp_path)).load().fingerprint() == helpers.small_dataset().fingerprint()


def test_the_other_sets_folder_is_passed_over(tmp_path):
    helpers.write_idx_files(tmp_path / "MNIST" / "raw")
    with pytest.raises(InputError, match="lacks train-images-idx3-ubyte"):
        FashionMnist(path=str(tmp_path)).load()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:-1], "cut off"),
        (lambda content: content[:9], "cut off"),
        (lambda content: b"", "cut off"),
        (lambda content: gzip.compress(content)[:-20], "cut off"),
        (lambda content: gzip.compress(content)[:-8] + bytes(8), "damaged"),
        (lambda content: content + b"\0", "longer than its header"),
        (lambda content: b"<html>Not found</html>", "not an IDX file"),
        (lambda content: content[:4] + struct.pack(">3I", *[2**31] * 3), "the limit is"),
        (lambda content: b"\0\0\x08\x01\0\0\0\x01\x07", "1 dimensions, not 3"),
        (lambda content: content[:4] + struct.pack(">3I", 1, 1, 1) + b"\0", "1 images, and"),
    ],
)
def test_a_bad_file_is_named(tmp_path, damage, message):
    path = helpers.write_idx_files(tmp_path, lambda name: name, bytes)[0]
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=f"{path}.*{message}"):
        Idx(path=str(tmp_path)).load()


def test_one_wrong_byte_in_a_full_sized_file_is_caught(tmp_path):
    labels = helpers.write_idx_files(tmp_path, lambda name: name, bytes)[1]
    labels.write_bytes(b"\0\0\x08\x01" + struct.pack(">I", 60000) + bytes(60000))
    with pytest.raises(InputError, match="differs from MNIST as published"):
        Mnist(path=str(tmp_path)).load()


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A local server with four small files, which stand as the published MNIST."""
    paths = helpers.write_idx_files(tmp_path / "served")
    hashes = tuple(hashlib.sha256(gzip.decompress(p.read_bytes())).hexdigest() for p in paths)
    monkeypatch.setattr(Mnist, "published", mnist.MNIST._replace(sha256=hashes))
    monkeypatch.setenv("JSWARM_CACHE", str(tmp_path / "cache"))
    with helpers.serve(tmp_path / "served") as url:
        yield Mnist(url=url), paths


def test_a_download_is_made_once(mirror):
    source, served = mirror
    assert source.load().fingerprint() == helpers.small_dataset().fingerprint()
    for path in served:
        path.unlink()
    assert source.load().fingerprint() == helpers.small_dataset().fingerprint()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "Cannot download"),
        (lambda path: path.write_bytes(path.read_bytes()[:100]), "cut off"),
        (lambda path: path.write_bytes(gzip.compress(b"\0\0\x08\x01\0\0\0\x01\x07")), "differs"),
    ],
)
def test_a_bad_download_is_not_kept_and_can_be_tried_again(mirror, tmp_path, damage, message):
    source, served = mirror
    good = served[2].read_bytes()
    damage(served[2])
    with pytest.raises(InputError, match=message) as error:
        source.load()
    assert f"{source.url}/t10k-images" in str(error.value)
    kept = sorted(path.name for path in (tmp_path / "cache" / "MNIST").iterdir())
    assert kept == [path.name for path in served[:2]]
    served[2].write_bytes(good)
    assert source.load().fingerprint() == helpers.small_dataset().fingerprint()
