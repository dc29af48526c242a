"""Folders of images and sound, and arrays, as people really keep them."""

import logging
import zipfile

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image

import jswarm
from jswarm.data import AudioFolder, ImageFolder, Npz, encode_speech, splitting
from jswarm.data.image_files import read_images
from jswarm.runs.config.plan import Plan
from jswarm.runs.model.trained import Model, describe_model
from tests import helpers

SHADES = {"class 2": 40, "Class 10": 200}


def save(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)
    return path


def fill(root, count=5):
    for name, shade in SHADES.items():
        for i in range(count):
            save(root / name / f"{i}.png", Image.new("L", (12, 8), shade + i))
    return root


def splits(dataset):
    return [split for split in (dataset.train, dataset.validation, dataset.test) if split]


def test_a_messy_folder_gives_what_a_clean_one_does_and_says_what_was_done(tmp_path, caplog):
    clean, root = ImageFolder(str(fill(tmp_path / "clean"))).load(), tmp_path / "messy" / "unpacked"
    assert clean.class_names == ("class 2", "Class 10")
    assert (clean.train.inputs.shape, clean.test.inputs.shape) == ((8, 8, 12, 1), (2, 8, 12, 1))
    for name, shade in SHADES.items():
        save(root / name / "0.PNG", Image.new("L", (12, 8), shade).convert("P"))
        save(root / name / "1.Tiff", Image.new("I;16", (12, 8), 257 * (shade + 1)))
        save(root / name / "2.BMP", Image.new("RGB", (50, 70), (shade + 2,) * 3))
        save(root / name / "3.png", Image.new("RGBA", (12, 8), (*(shade + 3,) * 3, 255)))
        save(root / name / "4.JPG", Image.new("L", (600, 400), shade + 4), quality=100)
        for stray in ("Thumbs.db", "._0.PNG", ".DS_Store"):
            (root / name / stray).write_text("?")
        (root / name / "loop").symlink_to(root)
    save(root / "cover.png", Image.new("L", (5, 5)))
    save(root / ".ipynb_checkpoints" / "0.png", Image.new("L", (5, 5)))
    save(root.parent / "__MACOSX" / "x" / "0.png", Image.new("L", (5, 5)))
    (root / "empty").mkdir()
    with caplog.at_level(logging.INFO):
        messy = ImageFolder(str(root.parent), color="grey").load()
    assert messy.fingerprint() == clean.fingerprint()
    for said in (
        "2 .db, 1 outside any class",
        "Scaling 4 images to 8x12",
        "2 RGBA",
        "no test split",
    ):
        assert said in caplog.text


def test_transparency_is_white_and_photographs_are_upright(tmp_path):
    clear = save(tmp_path / "a.png", Image.new("RGBA", (2, 2), (9, 9, 9, 0)))
    assert (read_images([clear], (2, 2, 3)) == 255).all()
    pixels, exif = np.uint8([[0, 50, 100], [150, 200, 250]]), Image.Exif()
    exif[0x0112] = 6  # To be turned a quarter clockwise.
    turned = save(tmp_path / "b.png", Image.fromarray(pixels), exif=exif)
    assert_array_equal(read_images([turned], (3, 2, 1))[0, ..., 0], np.rot90(pixels, -1))


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_portrait_photographs_get_a_portrait_size(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    for label, i in np.ndindex(2, 5):
        save(tmp_path / str(label) / f"{i}.{suffix}", Image.new("RGB", (12, 8)), exif=exif)
    assert ImageFolder(str(tmp_path)).load().train.inputs.shape[1:3] == (12, 8)


@pytest.mark.parametrize(
    ("folders", "sizes"), [(["Train", "TEST", "val"], [2, 6, 4]), (["train", "valid"], [2, 4])]
)
def test_a_folders_own_splits_are_kept(tmp_path, folders, sizes):
    for count, name in enumerate(folders, 1):
        fill(tmp_path / name, count)
    (tmp_path / folders[1] / "Class 10").rename(tmp_path / folders[1] / "CLASS 10")
    dataset = ImageFolder(str(tmp_path)).load()
    assert [len(split.labels) for split in splits(dataset)] == sizes
    assert all(np.array_equal(s.labels, s.inputs[:, 0, 0, 0] > 100) for s in splits(dataset))


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: b"<html>", lambda data: data[:-40]]
)
def test_a_damaged_image_is_named(tmp_path, damage):
    noise = Image.fromarray(np.random.default_rng(0).integers(256, size=(30, 30), dtype=np.uint8))
    path = save(fill(tmp_path) / "class 2" / "bad.jpg", noise)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(jswarm.InputError, match=r"Cannot read .*bad\.jpg"):
        ImageFolder(str(tmp_path)).load()


def test_folders_that_cannot_serve_are_explained(tmp_path, monkeypatch):
    fill(tmp_path)
    for path, message in (
        (tmp_path / "absent", "No such file"),
        (tmp_path / "class 2", "subfolder for each"),
    ):
        with pytest.raises(jswarm.InputError, match=message):
            ImageFolder(str(path)).load()
    with pytest.raises(jswarm.InputError, match=r"data\.path must say"):
        jswarm.configure("quickstart", {"data.name": "image_folder"})
    monkeypatch.setattr(splitting, "MAX_BYTES", 900)
    monkeypatch.setattr(Image.Image, "tobytes", None)
    with pytest.raises(jswarm.InputError, match=r"the limit is .* smaller data\.size"):
        ImageFolder(str(tmp_path)).load()


def chirp(rate_hz, seconds, pitch_hz):
    time = np.arange(round(rate_hz * seconds)) / rate_hz
    return 0.5 * np.sin(2 * np.pi * pitch_hz * time * (1 + time / 2))


def test_sound_at_any_rate_and_length_gives_the_same_spikes(tmp_path, caplog):
    forms = [
        (8000, "\u00e4\u97f3.WAV", 1),
        (16000, "b.flac", 2),
        (22050, "c.aiff", 1),
        (44100, "d.wav", 2),
        (48000, "e.flac", 1),
    ]
    for pitch_hz in (200, 700):
        (tmp_path / str(pitch_hz)).mkdir()
        for rate_hz, name, channels in forms:
            samples = np.tile(
                chirp(rate_hz, 2.5 if channels == 2 else 2, pitch_hz)[:, None], channels
            )
            soundfile.write(tmp_path / str(pitch_hz) / name, samples, rate_hz)
    with caplog.at_level(logging.INFO):
        dataset = AudioFolder(str(tmp_path)).load()
    assert "4 mixed to mono, 8 resampled to 16 kHz, 4 cut to 2 s" in caplog.text
    expected = encode_speech(np.stack([chirp(16000, 2, pitch_hz) for pitch_hz in (200, 700)]))
    for inputs, labels in splits(dataset):
        assert inputs.shape[1:] == (400, 20)
        # The level that the spikes track, to within a step or so.
        errors = np.abs(inputs.cumsum(1)[:, None] - np.cumsum(expected, 1)).mean((2, 3))
        assert_array_equal(errors.argmin(1), labels)
        assert errors.min(1).max() < 1
    (tmp_path / "200" / "bad.mp3").write_text("?")
    with pytest.raises(jswarm.InputError, match=r"Cannot read .*bad\.mp3"):
        AudioFolder(str(tmp_path)).load()


X = np.random.default_rng(0).integers(256, size=(30, 6, 6), dtype=np.uint8)
Y = np.arange(30) % 3


def from_arrays(folder, settings=None, **arrays):
    np.savez_compressed(folder / "data.npz", **arrays)
    return Npz(str(folder / "data.npz"), **settings or {}).load()


@pytest.mark.parametrize(
    ("arrays", "names"),
    [
        ({"X": X[..., None], "Y": Y + 1}, ("1", "2", "3")),
        (
            {"images": X[:, None].astype(float), "labels": Y[:, None] * 5.0, "ids": Y},
            ("0", "5", "10"),
        ),
        ({"arr_0": X, "arr_1": np.eye(3)[Y]}, ("0", "1", "2")),
        (
            {"train_data": X, "TrainTargets": np.array(["ant", "Bee ", "cat"])[Y]},
            ("ant", "Bee", "cat"),
        ),
        ({"x_train": X, "y_train": np.array([b"8", b"9", b"10"])[Y]}, ("8", "9", "10")),
    ],
)
def test_arrays_saved_another_way_give_the_same_data(tmp_path, arrays, names):
    dataset, clean = from_arrays(tmp_path, **arrays), from_arrays(tmp_path, x=X, y=Y)
    assert (dataset.fingerprint(), dataset.transform) == (clean.fingerprint(), clean.transform)
    assert dataset.class_names == names


@pytest.mark.parametrize(
    ("x", "kind", "shape", "dtype"),
    [
        (X[:, :4] > 200, "auto", (4, 6), np.uint8),
        (X[:, :4] / 255, "auto", (4, 6), np.float32),
        (np.sign(X - 100.0), "series", (6, 6), np.int8),
        (X.reshape(30, 3, 2, 3, 2) > 9, "series", (3, 12), np.uint8),
        (X.reshape(30, 3, 2, 3, 2) > 9, "auto", (3, 2, 3, 2), np.uint8),
        (X[:, 0] * 1e-3, "auto", (6,), np.float32),
    ],
)
def test_series_spikes_and_vectors_keep_their_values(tmp_path, x, kind, shape, dtype):
    dataset = from_arrays(
        tmp_path, {"kind": kind}, x_train=x[:20], y_train=Y[:20], x_test=x[20:], y_test=Y[20:]
    )
    assert dataset.test.inputs.dtype == dtype
    np.testing.assert_allclose(
        dataset.transform(dataset.test.inputs), x[20:].reshape(10, *shape), rtol=1e-6
    )


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": X, "b": Y}, "holds a, b. It needs"),
        ({"x": X, "images": X, "y": Y}, "one array of inputs"),
        ({"x": X, "y": Y[1:]}, "30 inputs, and labels of shape"),
        ({"x": X, "y": Y / 2}, "neither whole numbers nor text"),
        ({"x": X, "y": Y * 0}, "has 1 classes"),
        ({"x": X / 255, "y": Y}, "may be images or time series"),
        ({"x": X[:, 0] * np.nan, "y": Y}, "NaN"),
        ({"x": X, "y": Y.astype(object)}, "Python objects"),
        ({"x_test": X, "y_test": Y}, "no training split"),
    ],
)
def test_arrays_that_cannot_serve_are_explained(tmp_path, arrays, message):
    with pytest.raises(jswarm.InputError, match=f"data.npz.*{message}"):
        from_arrays(tmp_path, **arrays)


@pytest.mark.parametrize("shape", [(5, 2, 3, 4), (3, 6, 7)], ids=["frames", "channels first"])
def test_a_model_takes_the_arrays_that_it_was_trained_on(tmp_path, shape):
    x = np.random.default_rng(0).integers(2, size=(30, *shape))
    dataset = from_arrays(tmp_path, x_train=x, y_train=Y, x_test=x, y_test=Y)
    noted = describe_model(jswarm.snn.Mlp(), dataset)
    classifier = jswarm.snn.Classifier(jswarm.snn.Mlp((), neuron=jswarm.snn.Relu()), 3)
    variables = classifier.init(helpers.key(), dataset.blank_batch())
    described = [noted[key] for key in ("input_shape", "class_names", "saved_shape")]
    model = Model(classifier, variables, dataset.transform, *described)
    assert_array_equal(model.outputs(x), model.outputs(dataset.test.inputs))
    with pytest.raises(jswarm.InputError, match="takes a batch of examples of shape"):
        model.predict(x.swapaxes(2, 3))
    with pytest.raises(jswarm.InputError, match="takes arrays"):
        model.predict_files(["photo.jpg"])


def test_a_damaged_or_oversized_file_is_refused_unread(tmp_path, monkeypatch):
    from_arrays(tmp_path, x=X, y=Y)
    path = tmp_path / "data.npz"
    with monkeypatch.context() as patch:
        patch.setattr(splitting, "MAX_BYTES", 900)
        patch.setattr(zipfile.ZipFile, "open", None)
        with pytest.raises(jswarm.InputError, match="the limit is"):
            Npz(str(path)).load()
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(jswarm.InputError, match=r"data\.npz: it is damaged"):
        Npz(str(path)).load()


@given(st.lists(st.integers(5, 40), min_size=2, max_size=4), st.integers(0, 4))
def test_held_out_splits_are_disjoint_and_follow_each_class(counts, validation):
    labels = np.repeat(range(len(counts)), counts)
    keys = list(map(str, range(len(labels))))
    arrangement = Npz("x", validation=validation).arrange(
        labels, np.full(len(labels), "train"), keys
    )
    dataset = arrangement.dataset(arrangement.order[:, None], jswarm.data.Normalize())
    rows = np.concatenate([split.inputs[:, 0] for split in splits(dataset)])
    assert sorted(rows) == list(range(len(labels)))
    assert_array_equal(labels[rows], np.concatenate([split.labels for split in splits(dataset)]))
    assert np.abs(np.bincount(dataset.test.labels) - 0.2 * np.array(counts)).max() <= 0.5
    assert len(dataset.validation.labels if validation else ()) == validation


def form_under_privacy(name, path):
    config = {"data.name": name, "data.path": str(path), "privacy.name": "dp_sgd"}
    dataset = Plan.resolve("quickstart", config).setup.data.load()
    return dataset.train.inputs.shape[1:], dataset.example_bits, dataset.transform, dataset.classes


@pytest.mark.parametrize("split", ["", "train"])
def test_under_privacy_no_training_image_shapes_the_model(tmp_path, split):
    fill(tmp_path / split)
    if split:
        fill(tmp_path / "test")
    before = form_under_privacy("image_folder", tmp_path)
    for i in range(30):
        save(tmp_path / split / "class 2" / f"new{i}.png", Image.new("RGB", (20, 20), "red"))
    assert form_under_privacy("image_folder", tmp_path) == before


def test_under_privacy_no_training_array_sets_the_scale_or_the_classes(tmp_path):
    def form(x, y):
        test = {"x_test": np.float32(X[..., None]), "y_test": Y}
        np.savez(tmp_path / "a.npz", x_train=np.float32(x[..., None]), y_train=y, **test)
        return form_under_privacy("npz", tmp_path / "a.npz")

    assert form(np.vstack([X, X[:1] + 0.5]), np.append(Y, 0)) == form(X, Y)
    with pytest.raises(jswarm.InputError, match="no test example of the class 7"):
        form(np.vstack([X, X[:1]]), np.append(Y, 7))
