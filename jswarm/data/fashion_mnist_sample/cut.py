"""Cuts the sample in this folder from Debian's package `dataset-fashion-mnist`.

    python jswarm/data/fashion_mnist_sample/cut.py

It keeps the first 400 training and the first 100 test images of each class, in their order.
"""

import gzip

import numpy as np

from jswarm.data import idx
from jswarm.data.mnist import DEBIAN_FOLDER, SAMPLE_FOLDER, FashionMnist


def main() -> None:
    dataset = FashionMnist(path=str(DEBIAN_FOLDER)).load()
    for prefix, split, each in (("train", dataset.train, 400), ("t10k", dataset.test, 100)):
        images, labels = np.asarray(split.inputs)[..., 0], np.asarray(split.labels)
        firsts = [np.flatnonzero(labels == label)[:each] for label in range(dataset.classes)]
        kept = np.sort(np.concatenate(firsts))
        for kind, array in (("images-idx3", images[kept]), ("labels-idx1", labels[kept])):
            packed = gzip.compress(idx.header(array) + array.tobytes(), mtime=0)
            (SAMPLE_FOLDER / f"{prefix}-{kind}-ubyte.gz").write_bytes(packed)


if __name__ == "__main__":
    main()
