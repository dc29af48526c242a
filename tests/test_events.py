"""CIFAR's files, event data, groups, and data that stays on the host."""

import struct
import tarfile

import chex
import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import jswarm
from jswarm import data as sets
from jswarm import snn
from jswarm.data.host import HostArray
from jswarm.data.partitions import deal
from jswarm.simulation.sizing import Device, staged
from tests import helpers


def write_cifar(folder, names, label_bytes):
    folder.mkdir(parents=True)
    pixels = np.random.default_rng(0).integers(256, size=(12, 3072))
    records = np.column_stack(
        [*[np.arange(12) % 10] * (label_bytes - 1), np.arange(12) % 7, pixels]
    )
    for name in names:
        (folder / name).write_bytes(records.astype(np.uint8).tobytes())
    return pixels


def test_cifar_is_read_alike_from_a_folder_an_archive_and_a_download(tmp_path, monkeypatch):
    folder = tmp_path / "cifar-10-batches-bin"
    pixels = write_cifar(folder, ["data_batch_1.bin", "DATA_BATCH_2.BIN", "test_batch.bin"], 1)
    with tarfile.open(tmp_path / "c.tar.gz", "w:gz") as archive:
        archive.add(folder, folder.name)
    dataset = sets.Cifar10(path=str(tmp_path)).load()
    assert_array_equal(dataset.train.inputs[13, 2, 5], pixels[1, 2 * 32 + 5 :: 1024])
    assert_array_equal(dataset.test.labels, np.arange(12) % 7)

    monkeypatch.setenv("JSWARM_CACHE", str(tmp_path / "cache"))
    (tmp_path / "cut.tar.gz").write_bytes((tmp_path / "c.tar.gz").read_bytes()[:-9])
    with helpers.serve(tmp_path) as address:
        with pytest.raises(jswarm.InputError, match=r"cut\.tar\.gz: it is damaged or cut off"):
            sets.Cifar10(url=f"{address}/cut.tar.gz").load()
        assert sets.Cifar10(url=f"{address}/c.tar.gz").load().fingerprint() == dataset.fingerprint()


def test_cifar100_has_fine_and_coarse_labels_and_names_a_bad_file(tmp_path):
    write_cifar(folder := tmp_path / "c", ["train.bin", "test.bin"], 2)
    for labels, classes, period in (("fine", 100, 7), ("coarse", 20, 10)):
        dataset = sets.Cifar100(path=str(folder), labels=labels).load()
        assert dataset.classes == classes
        assert_array_equal(dataset.train.labels, np.arange(12) % period)
    whole = (folder / "test.bin").read_bytes()
    for content in (whole[:-1], b"", b"\xff" * len(whole)):
        (folder / "test.bin").write_bytes(content)
        with pytest.raises(jswarm.InputError, match=r"test\.bin"):
            sets.Cifar100(path=str(folder)).load()
    with pytest.raises(jswarm.InputError, match="pickled"):
        sets.Cifar10(path=str(folder)).load()


def nmnist_bytes(*events):
    return b"".join(bytes([x, y]) + (on << 23 | us).to_bytes(3) for x, y, on, us in events)


def test_nmnist_is_binned_once_and_a_bad_file_is_named(tmp_path, caplog):
    recording = nmnist_bytes(
        (3, 5, 1, 10), (3, 5, 1, 31_000), (33, 0, 0, 300_000), (1, 1, 0, 10**6)
    )
    for name in ("Train/0/a", "Train/1/b", "Test/0/c", "Test/1/d"):
        (path := tmp_path / f"{name}.bin").parent.mkdir(parents=True)
        path.write_bytes(recording)
    source = sets.NMnist(path=str(tmp_path))
    with caplog.at_level("INFO"):
        frames = [source.load().train.inputs[0] for _ in range(2)][1]
    assert caplog.text.count("Binning") == 1
    assert (frames.shape, frames.sum()) == ((10, 34, 34, 2), 3)
    assert (frames[0, 5, 3, 1], frames[9, 0, 33, 0]) == (2, 1)
    for content in (recording[:-2], recording[:10], b"", nmnist_bytes((34, 0, 0, 300_000))):
        path.write_bytes(content)
        with pytest.raises(jswarm.InputError, match=r"d\.bin: it is damaged or cut off"):
            source.load()


def test_shd_is_summed_over_channels_and_knows_its_speakers(tmp_path):
    h5py = pytest.importorskip("h5py")
    for split, speakers in (("train", [7, 2, 7, 2]), ("test", [4, 4, 5, 5])):
        with h5py.File(tmp_path / f"shd_{split}.h5", "w") as file:
            for name, kind, row in (("times", "f2", [0, 0.01, 0.71]), ("units", "u2", [0, 4, 699])):
                column = file.create_dataset(f"spikes/{name}", (4,), h5py.vlen_dtype(kind))
                for i in range(4):
                    column[i] = row[: 3 - i % 2]
            file["labels"], file["extra/speaker"] = [0, 1, 0, 1], speakers
    dataset = sets.Shd(path=str(tmp_path)).load()
    assert dataset.spikes and dataset.groups.tolist() == [1, 0, 1, 0]
    assert np.argwhere(dataset.train.inputs[0]).tolist() == [[0, 0], [50, 139]]
    assert dataset.test.inputs.sum((1, 2)).tolist() == [3, 2, 3, 2]
    (path := tmp_path / "shd_test.h5").write_bytes(path.read_bytes()[:-100])
    with pytest.raises(jswarm.InputError, match=r"shd_test\.h5: it is damaged or cut off"):
        sets.Shd(path=str(tmp_path)).load()


def gesture_events():
    return np.array([[0, 2, 1, 0], [1, 3, 1, 1000], [127, 64, 0, 600_000], [5, 5, 0, 990_000]])


def write_gestures(folder, events):
    for name in (
        "Train/user01_led/0",
        "Train/user01_led/1",
        "Test/user24_led/0",
        "Test/user24_led/1",
    ):
        (path := folder / f"ibmGesture{name}.npy").parent.mkdir(parents=True, exist_ok=True)
        np.save(path, events / [1, 1, 1, 1000])
    return path


def test_dvs_gesture_is_cut_into_equal_times_and_a_bad_file_is_named(tmp_path):
    path = write_gestures(tmp_path, gesture_events())
    source = sets.DvsGesture(path=str(tmp_path), steps=4)
    frames = source.load().test.inputs[1]
    assert np.argwhere(frames).tolist() == [[0, 1, 0, 1], [2, 32, 63, 0], [3, 2, 2, 0]]
    assert frames.sum() == 4
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.raises(jswarm.InputError, match=r"1\.npy: it is damaged or cut off"):
        source.load()


@pytest.fixture
def recordings(tmp_path):
    """Frames with their channels first, from six speakers."""
    x = np.random.default_rng(0).poisson(0.3, (60, 3, 2, 8, 8))
    np.savez(tmp_path / "f.npz", x=x, y=np.arange(60) % 2, speaker=np.arange(60) // 10 + 8)
    return {"name": "npz", "path": str(tmp_path / "f.npz"), "test_groups": "09, 12"}, x


@pytest.mark.heavy
def test_frames_go_through_convolutions_with_a_speaker_on_each_uav(recordings, tmp_path):
    source, x = recordings
    settings = {"data": source, "partition": "by_group", "uavs": 4, "rounds": 1}
    settings |= {
        "network": snn.Vgg((4,), (1,), hidden=()),
        "training.augmentation": "flip_and_crop",
    }
    _, data = jswarm.prepare(jswarm.configure("quickstart", settings))
    first = data.partition.indices[data.partition.start]
    assert_array_equal(data.dataset.train.inputs[first], np.moveaxis(x[[0, 20, 30, 50]], 2, -1))
    model = jswarm.load_model(jswarm.train("quickstart", settings, tmp_path / "run").folder)
    assert model.outputs(x[:5]).shape == (3, 5, 2)
    with pytest.raises(jswarm.InputError, match="4 groups to train on, for 5"):
        jswarm.prepare(jswarm.configure("quickstart", settings | {"uavs": 5}))


def test_a_group_that_is_not_there_is_named(recordings):
    with pytest.raises(jswarm.InputError, match=r"test_groups has '3'"):
        sets.Npz(path=recordings[0]["path"], test_groups="3").load()


@given(st.integers(0, 10**6), st.integers(1, 8), st.floats(0, 0.9))
def test_groups_stay_whole_and_a_holdout_is_apart_from_what_trains(seed, uavs, share):
    dataset, groups = helpers.small_dataset(), np.random.default_rng(seed).integers(8, size=600)
    dataset = sets.Dataset(dataset.train, dataset.test, 10, spikes=False, groups=groups)
    indices, start, size, counts, held = deal(dataset, sets.ByGroup(), uavs, seed, holdout=share)
    whole = size + (0 if held is None else held)
    assert sorted(indices) == [*range(600)] and np.ptp(whole) <= np.bincount(groups).max()
    assert sum(len({*groups[indices[a : a + n]]}) for a, n in zip(start, whole, strict=True)) == 8
    assert np.all(abs(whole - size - share * whole + 0.5) <= 0.5 + 1e-6)
    for a, n, own in zip(start, size, counts, strict=True):
        assert_array_equal(np.bincount(dataset.train.labels[indices[a : a + n]], minlength=10), own)


@pytest.mark.heavy
def test_a_set_too_large_for_the_device_stays_on_the_host_and_gives_the_same_model(data):
    dataset = staged(helpers.small_dataset(), Device(False, 600 * 70))
    assert (
        isinstance(dataset.train.inputs, HostArray) and jax.tree.leaves(dataset.train)[0].ndim == 1
    )
    assert dataset.fingerprint() == helpers.small_dataset().fingerprint()
    experiment = jswarm.replace(helpers.experiment(), {"training.clients_per_chunk": 2})
    ends = [
        helpers.simulate(experiment, x, 1) for x in (data, data._replace(dataset=dataset.on_host()))
    ]
    chex.assert_trees_all_equal(*((state.model, record.test) for state, record in ends))


def test_the_original_recordings_of_dvs_gesture_give_the_frames_of_tonics_copies(tmp_path):
    events = gesture_events()
    write_gestures(tmp_path / "cut", events)
    (tmp_path / "raw").mkdir()
    for user in (1, 24):
        x, y, on, time = np.concatenate([events, events + np.array([0, 0, 0, 10**6])]).T
        body = np.column_stack([x << 17 | y << 2 | on << 1 | 1, time]).astype("<u4").tobytes()
        packet = struct.pack("<HHIIIIII", 1, 1, 8, 4, 0, len(x), len(x), len(x))
        path = tmp_path / "raw" / f"user{user:02}_led.aedat"
        path.write_bytes(b"#!AER-DAT3.1\r\n#!END-HEADER\r\n" + packet + body)
        table = "class,startTime_usec,endTime_usec\n1,0,1000000\n2,1000000,2000000\n"
        path.with_name(f"{path.stem}_labels.csv").write_text(table)
    cut, raw = (sets.DvsGesture(path=str(tmp_path / name)).load() for name in ("cut", "raw"))
    assert cut.fingerprint() == raw.fingerprint()

    path.write_bytes(path.read_bytes()[: -len(body) // 3])
    with pytest.raises(jswarm.InputError, match=r"user24_led\.aedat"):
        sets.DvsGesture(path=str(tmp_path / "raw")).load()
