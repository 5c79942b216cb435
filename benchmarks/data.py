"""The data sets of the benchmarks: public files, and generated rows in the shape of RCV1."""

import os
from pathlib import Path

import numpy as np
import platformdirs
from numpy.typing import NDArray
from scipy.sparse import csr_array, load_npz, save_npz, vstack
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize
from xopen import xopen

PUBLIC = Path(os.environ.get("WIDEMARGIN_DATA", Path(__file__).parents[2] / "shared" / "data"))
FASHION = Path(os.environ.get("WIDEMARGIN_FASHION", "/usr/share/datasets/fashion-mnist"))
SCRATCH = platformdirs.user_cache_path("widemargin-benchmarks", ensure_exists=True)

Labelled = tuple[csr_array, NDArray[np.float64]]


def libsvm(name: str) -> Labelled:
    """Read a public LIBSVM file with scikit-learn's reader, so that no peer depends on ours."""
    with xopen(PUBLIC / "libsvm" / name, "rb") as file:
        X, y = load_svmlight_file(file)
    return csr_array((X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), X.shape), y


def newsgroups() -> Labelled:
    """Return the 20 Newsgroups training posts as scikit-learn's tf-idf, and each post's group."""
    with xopen(PUBLIC / "text" / "20news_train.tsv.xz") as file:
        groups, posts = zip(*(line.split("\t", 1) for line in file), strict=True)
    X = csr_array(TfidfVectorizer().fit_transform(posts))
    X.sort_indices()
    return X, np.unique(groups, return_inverse=True)[1].astype(np.float64)


def fashion(part: str) -> tuple[NDArray[np.float32], NDArray[np.uint8]]:
    """Read Fashion-MNIST's "train" or "t10k" part, with pixels from 0 to 1."""

    def read(name: str, header: int) -> NDArray[np.uint8]:
        with xopen(FASHION / f"{part}-{name}-ubyte.gz", "rb") as file:
            return np.frombuffer(file.read(), np.uint8, offset=header)

    return read("images-idx3", 16).reshape(-1, 784) / np.float32(255), read("labels-idx1", 8)


def letter() -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Read the usual 16,000 training rows, with columns from 0 to 1."""
    with xopen(PUBLIC / "dense" / "letter-recognition.data.xz") as file:
        table = np.loadtxt(file, delimiter=",", converters={0: ord}, max_rows=16_000)
    return table[:, 1:] / 15, table[:, 0].astype(np.int64)


def rcv1_shaped() -> Labelled:
    """Return 781,000 generated documents over 47,000 words, about 80 distinct words in each."""
    return _cached_documents("rcv1-shaped", 781_000, 47_000, 4.3)


def long_documents() -> Labelled:
    """Return 400,000 generated documents over 60,000 words, about 110 distinct words in each."""
    return _cached_documents("long-documents", 400_000, 60_000, 4.62)


def _cached_documents(name: str, n_samples: int, n_features: int, log_length: float) -> Labelled:
    rows = SCRATCH / f"{name}.npz"
    labels = SCRATCH / f"{name}-labels.npy"
    if not labels.exists():
        random = np.random.default_rng(0)
        X, y = generate_documents(n_samples, random, random, n_features, log_length)
        save_npz(rows, X, compressed=False)
        np.save(labels, y)
    return csr_array(load_npz(rows)), np.load(labels)


def generate_documents(
    n_samples: int,
    language: np.random.Generator,
    random: np.random.Generator,
    n_features: int = 47_000,
    log_length: float = 4.3,
) -> Labelled:
    """Draw words by Zipf's law, weight them by tf-idf, and label by a noisy hyperplane.

    Words are numbered in random order, as in an alphabetical vocabulary, so the frequent ones do
    not share cache lines. The hyperplane errs on about 5% of rows, as the best one does on RCV1.
    ``language`` draws the frequencies and the hyperplane, which the parts of one set must share.
    """
    frequencies = 1 / (language.permutation(n_features) + 10.0)
    frequencies /= frequencies.sum()
    blocks = []
    for block_size in np.diff(np.linspace(0, n_samples, 41, dtype=int)):
        lengths = 1 + random.lognormal(log_length, 0.6, block_size).astype(np.int32)
        words = random.choice(n_features, lengths.sum(), p=frequencies).astype(np.int32)
        documents = np.repeat(np.arange(block_size, dtype=np.int32), lengths)
        blocks.append(
            csr_array((np.ones(len(words)), (documents, words)), (block_size, n_features))
        )
    X = vstack(blocks, format="csr")
    rarity = np.log(n_samples / (1 + np.bincount(X.indices, minlength=n_features)))
    X.data = (1 + np.log(X.data)) * rarity[X.indices]
    X = normalize(X, copy=False)
    scores = X @ language.standard_normal(n_features)
    noise = 0.16 * scores.std() * random.standard_normal(n_samples)
    return X, np.where(scores + noise > np.median(scores), 1.0, -1.0)
