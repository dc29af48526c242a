import hashlib
import io
import os
import tarfile

import jax
import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal
from scipy import signal

import jswarm
from jswarm.data import SpeechCommands, audio, encoder, speech_commands
from jswarm.runs.config.plan import Plan
from tests import helpers

SPEAKERS = [f"{i:08x}" for i in range(24)]


def chirp(seed, rate_hz=16_000, seconds=1.0):
    """A swelling sweep, as a test signal for the reader."""
    t = np.arange(int(rate_hz * seconds)) / rate_hz
    return 0.5 * np.sin(np.pi * t) ** 2 * signal.chirp(t, 200 + 30 * seed, 1, 3000)


def clip(samples, rate_hz=16_000, **options):
    file = io.BytesIO()
    soundfile.write(file, samples, rate_hz, **{"format": "WAV", "subtype": "PCM_16"} | options)
    return file.getvalue()


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    monkeypatch.setenv("JSWARM_CACHE", str(tmp_path / "cache"))
    for w, word in enumerate(["yes", "no", "up", "_background_noise_"]):
        (tmp_path / "corpus" / word).mkdir(parents=True)
        for i, speaker in enumerate(SPEAKERS):
            path = tmp_path / "corpus" / word / f"{speaker}_nohash_0.wav"
            path.write_bytes(clip(chirp(20 * w + i, seconds=1 - i / 100)))
    for stray in ("README.md", "yes/notes.txt", "yes/._junk.wav"):
        (tmp_path / "corpus" / stray).write_text("not audio")
    return tmp_path / "corpus"


def test_the_mel_filter_bank():
    assert encoder.mel_filters().shape == (257, 20)
    assert_allclose(encoder.mel_filters().sum(), 119.867, 1e-5)


def test_delta_modulation():
    spikes = encoder.delta_modulate(np.array([0.2, 1.5, 3.2, 3.3, 0.9, 0.8, 1.0]))
    assert_array_equal(spikes, [0, 1, 1, 1, -1, -1, 0])


def test_the_spectrogram_agrees_with_scipy():
    samples = chirp(0) + np.random.default_rng(0).normal(0, 0.01, 16_000)
    spectrum = signal.stft(samples, window="hann", nperseg=512, noverlap=432, boundary="even")[2]
    expected = np.log(np.abs(256 * spectrum.T) ** 2 @ encoder.mel_filters() + 1e-6)
    assert_allclose(encoder.log_mel(samples), expected, atol=1e-3)


def test_a_corpus_is_split_by_speaker_and_labelled_in_order(corpus):
    dataset = SpeechCommands(path=str(corpus)).load()
    assert (dataset.classes, dataset.train.inputs.dtype) == (3, np.int8)
    for name in ("train", "validation", "test"):
        speakers = [i for i, s in enumerate(SPEAKERS) if speech_commands.split_of(s) == name]
        inputs, labels = getattr(dataset, name)
        assert_array_equal(labels, np.repeat(range(3), len(speakers)))
        last = audio.decode("", clip(chirp(speakers[-1], seconds=1 - speakers[-1] / 100)))
        assert inputs[-1].shape == (200, 20)
        assert (inputs[-1] != encoder.encode_speech(last[None])[0]).mean() < 0.002


def test_any_subset_of_the_words(corpus):
    whole, some = (SpeechCommands(str(corpus), words).load() for words in (None, "Yes, no"))
    assert some.classes == 2
    assert_array_equal(some.test.inputs, whole.test.inputs[whole.test.labels != 1])
    with pytest.raises(jswarm.InputError, match="Did you mean yes"):
        SpeechCommands(str(corpus), "no,yess").load()


def test_a_clip_kept_in_two_formats_counts_once(corpus):
    before = SpeechCommands(path=str(corpus)).load().fingerprint()
    path = corpus / "no" / f"{SPEAKERS[0]}_nohash_0.wav"
    path.with_suffix(".flac").write_bytes(clip(soundfile.read(path)[0], format="FLAC"))
    assert SpeechCommands(path=str(corpus)).load().fingerprint() == before


def test_clips_are_encoded_once_until_one_changes(corpus, tmp_path, monkeypatch):
    source, calls, encode_all = SpeechCommands(path=str(corpus)), [], audio.encode_all
    monkeypatch.setattr(audio, "encode_all", lambda *clips: calls.append(1) or encode_all(*clips))
    first = source.load().fingerprint()
    assert (source.load().fingerprint(), len(calls)) == (first, 1)

    (cache,) = (tmp_path / "cache").iterdir()
    cache.write_bytes(cache.read_bytes()[:5000])
    assert (source.load().fingerprint(), len(calls)) == (first, 2)

    path = corpus / "yes" / f"{SPEAKERS[0]}_nohash_0.wav"
    before = path.stat()
    path.write_bytes(clip(chirp(77)))  # The same name, size and date, and other audio.
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert source.load().fingerprint() != first


@pytest.mark.parametrize(
    "content",
    [
        clip(chirp(0), format="FLAC"),
        clip(chirp(0), subtype="FLOAT"),
        clip(chirp(0), subtype="PCM_24"),
        clip(np.stack([1.5 * chirp(0), 0.5 * chirp(0)], -1)),
        clip(chirp(0, 44_100), 44_100),
        clip(chirp(0, 8000), 8000),
        clip(chirp(0, seconds=2.5)),
    ],
    ids=["flac", "float", "24-bit", "stereo", "44 kHz", "8 kHz", "long"],
)
def test_a_clip_is_the_same_however_it_was_saved(content):
    assert_allclose(audio.decode("", content), chirp(0), atol=2e-3)


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"<html>",
        clip(chirp(0))[:9000],
        clip(chirp(0), format="FLAC")[:3000],
        clip(np.zeros(0)),
        clip(np.full(99, np.nan), subtype="FLOAT"),
    ],
    ids=["empty", "text", "cut WAV", "cut FLAC", "no samples", "NaN"],
)
def test_an_unreadable_clip_is_named(corpus, content):
    (corpus / "no" / "bad.WAV").write_bytes(content)
    with pytest.raises(jswarm.InputError, match=f"Cannot read {corpus}/no/bad.WAV"):
        SpeechCommands(path=str(corpus)).load()


def test_a_folder_without_clips_is_named(corpus):
    for path, message in ((corpus / "absent", "No such file"), (corpus / "yes", "no WAV or FLAC")):
        with pytest.raises(jswarm.InputError, match=f"{path}.*{message}"):
            SpeechCommands(path=str(path)).load()


def test_a_download_is_checked_and_gives_what_the_folder_gives(corpus, tmp_path, monkeypatch):
    archive = tmp_path / "served" / "corpus.tar.gz"
    archive.parent.mkdir()
    with tarfile.open(archive, "w:gz") as file:
        file.add(corpus, ".")
    with helpers.serve(archive.parent) as url:
        source = SpeechCommands(url=f"{url}/corpus.tar.gz", words="yes,up")
        with pytest.raises(jswarm.InputError, match=r"is not Speech Commands v0\.02"):
            source.load()
        assert not list((tmp_path / "cache").iterdir())
        monkeypatch.setattr(
            speech_commands, "SHA256", hashlib.sha256(archive.read_bytes()).hexdigest()
        )
        downloaded = source.load()
    assert downloaded.fingerprint() == SpeechCommands(str(corpus), "yes,up").load().fingerprint()


def test_the_papers_network_has_its_parameter_count():
    network = Plan.resolve("pereira").experiment.network
    shapes = jax.eval_shape(
        jswarm.snn.Classifier(network, 35).init, helpers.key(), np.ones((1, 200, 20))
    )
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes)) == 145_955


@pytest.mark.heavy
def test_a_private_speech_preset_runs(corpus, tmp_path):
    settings = {"data.path": str(corpus), "rounds": 1, "uavs": 3}
    summary = jswarm.train("private_speech", settings, tmp_path / "run").summary
    assert 4.95 < summary["epsilon"] <= 5
