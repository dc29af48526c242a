"""Data sets in the layouts in which they are published, and the splits that are made of them."""

import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image

import jswarm
from jswarm.data import Idx, ImageFolder, Mnist, Npz, idx
from jswarm.data.holdout import whole_groups

SHADES = {"bus": 40, "train": 200}


def save(path, shade):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (2, 2), shade).save(path)


def fill(root, layout, count):
    for name, shade in SHADES.items():
        for i in range(count):
            save(root / layout.format(name=name, i=i), shade)


def assert_labelled(dataset, sizes):
    assert dataset.class_names == tuple(SHADES)
    assert [len(dataset.train.labels), len(dataset.test.labels)] == sizes
    for inputs, labels in (dataset.train, dataset.test):
        assert_array_equal(labels, inputs[:, 0, 0, 0] > 100)


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("training_set/{name}", "test_set/{name}"),
        ("train/train/{name}", "test/test/{name}"),
        ("a/seg_train/seg_train/{name}", "a/seg_test/seg_test/{name}"),
        ("TrainImages/{name}/images", "val2017/{name}"),
        ("Training/images/{name}", "Testing/{name}"),
        ("{name}/train", "{name}/test"),
    ],
)
def test_splits_are_found_and_are_not_taken_for_classes(tmp_path, train, test):
    fill(tmp_path, train + "/{i}.png", 3)
    fill(tmp_path, test + "/{i}.png", 2)
    assert_labelled(ImageFolder(str(tmp_path)).load(), [6, 4])


def test_a_class_may_be_called_train(tmp_path):
    fill(tmp_path, "{name}/{i}.png", 5)
    assert_labelled(ImageFolder(str(tmp_path)).load(), [8, 2])


def test_tiny_imagenet_is_scored_on_its_annotated_split(tmp_path):
    fill(tmp_path, "train/{name}/images/{i}.png", 3)
    fill(tmp_path, "test/images/{name}{i}.png", 4)
    lines = []
    for i, (name, shade) in enumerate(reversed(SHADES.items())):
        save(tmp_path / "val" / "images" / f"val_{i}.PNG", shade)
        lines.append(f"val_{i}.PNG\t{name}\t0\t0\t1\t1")
    notes = tmp_path / "val" / "val_annotations.txt"
    notes.write_text("\n".join(lines))
    assert_labelled(ImageFolder(str(tmp_path)).load(), [6, 2])
    notes.write_text(lines[0])
    with pytest.raises(jswarm.InputError, match=r"no line with val_1\.PNG"):
        ImageFolder(str(tmp_path)).load()


@pytest.mark.parametrize(
    ("layouts", "message"),
    [
        (["train/{name}", "test/{name}es"], "no training example of 2 of its classes: buses"),
        (["train", "test"], "no subfolder for each class"),
        (["train_images/{name}", "train_masks/{name}"], "unclear which are splits"),
    ],
)
def test_a_layout_that_would_mislead_is_refused(tmp_path, layouts, message):
    for layout in layouts:
        fill(tmp_path, layout + "/{name}{i}.png", 3)
    with pytest.raises(jswarm.InputError, match=message):
        ImageFolder(str(tmp_path)).load()


@pytest.mark.parametrize(
    ("layout", "pattern"),
    [
        ("all/{name}_s{speaker}_{i}.png", "{class}_{speaker}_*"),
        ("{name}/{speaker}{i}x.png", "{group:1}?x.PNG"),
        ("s{speaker}/{name}/{i}.png", "{scene}/{class}/*"),
    ],
)
def test_a_pattern_finds_classes_and_keeps_each_group_in_one_split(tmp_path, layout, pattern):
    for speaker, i in np.ndindex(5, 3):
        for name, shade in SHADES.items():
            save(tmp_path / layout.format(name=name, speaker=speaker, i=i), shade + speaker)
    dataset = ImageFolder(str(tmp_path), validation=6, pattern=pattern).load()
    assert_labelled(dataset, [18, 6])
    splits = dataset.train, dataset.validation, dataset.test
    assert sorted(x for split in splits for x in np.unique(split.inputs % 10)) == [*range(5)]
    with pytest.raises(jswarm.InputError, match=r"png does not match data\.pattern"):
        ImageFolder(str(tmp_path), pattern="{class}-*").load()


@given(st.integers(0, 2**31), st.booleans())
def test_held_out_groups_are_whole_and_near_their_share_of_each_class(seed, span_classes):
    rng = np.random.default_rng(seed)
    groups = rng.integers(60, size=1200)
    labels = rng.integers(3, size=1200) if span_classes else groups % 3
    held = whole_groups(labels, np.ones(1200, bool), groups.astype(str), 0.2)
    assert not np.isin(groups[held], groups[~held]).any()
    assert abs(np.bincount(labels[held]) / np.bincount(labels) - 0.2).max() < 0.08


def test_an_array_of_speakers_keeps_each_in_one_split(tmp_path):
    speakers = np.arange(40) // 8
    np.savez(tmp_path / "a.npz", x=speakers[:, None], y=np.arange(40) % 2, speakers=speakers)
    dataset = Npz(str(tmp_path / "a.npz")).load()
    assert len(np.unique(dataset.test.inputs)) == 1 == 5 - len(np.unique(dataset.train.inputs))


def write_idx(folder, prefix, labels):
    images = np.uint8(np.arange(len(labels))[:, None, None] * np.ones((3, 3)))
    for split in ("train", "test"):
        for name, array in (("images-idx3", images), ("labels-idx1", np.uint8(labels))):
            content = gzip.compress(idx.header(array) + array.tobytes())
            (folder / f"{prefix}{split}-{name}-ubyte.gz").write_bytes(content)
    return images


@pytest.mark.parametrize(("source", "prefix"), [(Idx, "emnist-letters-"), (Mnist, "")])
def test_sorted_idx_files_are_renumbered_and_held_out_as_arrays_are(tmp_path, source, prefix):
    labels = np.repeat([1, 2, 3], 20)
    images = write_idx(tmp_path, prefix, labels)
    dataset = source(path=str(tmp_path), validation=21).load()
    assert dataset.class_names == ("1", "2", "3")
    assert np.bincount(dataset.validation.labels).tolist() == [7] * 3

    np.savez(tmp_path / "a.npz", x_train=images, y_train=labels, x_test=images, y_test=labels)
    arrays = Npz(str(tmp_path / "a.npz"), validation=21).load()
    assert_array_equal(dataset.train.labels, arrays.train.labels)


def test_one_of_several_idx_sets_is_chosen_by_its_prefix(tmp_path):
    write_idx(tmp_path, "emnist-digits-", [0, 1])
    write_idx(tmp_path, "emnist-letters-", [1, 2, 3])
    with pytest.raises(jswarm.InputError, match=r"data\.prefix.*emnistdigits, emnistletters"):
        Idx(str(tmp_path)).load()
    assert Idx(str(tmp_path), prefix="emnist-letters").load().classes == 3
