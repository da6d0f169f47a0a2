"""Fit the per-pixel classifiers, and write each as an ONNX model that takes whole images."""

import math
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import scipy.special
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import FloatTensorType
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from ..card import Card
from ..pixels import FLOOR, Correlation, Flags, Qda, Ratio
from .export import save_checked

OPSETS = {"": 18, "ai.onnx.ml": 3}
IR_VERSION = 8
CHECKED_PIXELS = 2000


class Rbf:
    """A fitted SVM as matrix products, which ONNX Runtime runs many times faster than its SVM operator."""

    def __init__(self, spectra: NDArray, ablated: Flags, penalty: float) -> None:
        self.gamma = 1 / (spectra.shape[1] * (spectra.var(dtype=float) or 1))  # scikit-learn's "scale"
        svm: Any = SVC(C=penalty, gamma=self.gamma).fit(spectra, ablated)
        # Centring keeps single precision's digits for the distances.
        self.centre = np.median(svm.support_vectors_, axis=0)
        # The classes take turns, so that the running sum stays small too.
        order = np.argsort(np.concatenate([np.linspace(0, 1, count) for count in svm.n_support_]))
        vectors = svm.support_vectors_[order] - self.centre
        self.vectors = 2 * self.gamma * vectors.T
        self.lengths = -self.gamma * (vectors**2).sum(axis=1)
        self.weights = svm.dual_coef_[0, order]
        self.offset = svm.intercept_[0]

    def __call__(self, spectra: NDArray) -> NDArray:
        """The decision value of each (pixel, wavelength) spectrum, found a few at a time to save memory."""
        scores = []
        for part in np.array_split(spectra - self.centre, len(spectra) // 256 + 1):
            own_lengths = self.gamma * (part**2).sum(axis=1, keepdims=True)
            kernel = np.exp(part @ self.vectors + self.lengths - own_lengths)
            scores.append(kernel @ self.weights)
        return self.offset + np.concatenate(scores)


PLAIN = {"qda": Qda, "correlation": Correlation, "ratio": Ratio}
# Each takes the spectra of one image row, and the classifier's attributes by name.
GRAPHS = {
    Qda: """by_class = Constant<value_ints=[1]>()
        by_wavelength = Constant<value_ints=[2]>()
        centres = Unsqueeze(means, by_class)
        centred = Sub(spectra, centres)
        white = MatMul(centred, whiteners)
        distances = ReduceSumSquare<keepdims=0>(white, by_wavelength)
        halves = Constant<value_floats=[0.5, -0.5]>()
        score = MatMul(halves, distances)""",
    Correlation: """across = Constant<value_ints=[1]>()
        level = ReduceMean(spectra, across)
        centred = Sub(spectra, level)
        length = ReduceL2(centred, across)
        padded = Add(length, floor)
        shapes = Div(centred, padded)
        score = MatMul(shapes, weights)""",
    Rbf: """across = Constant<value_ints=[1]>()
        centred = Sub(spectra, centre)
        squares = ReduceSumSquare(centred, across)
        own = Mul(squares, gamma)
        cross = Gemm(centred, vectors, lengths)
        exponents = Sub(cross, own)
        least = Constant<value_float=-60.0>()
        normal = Clip(exponents, least)
        kernel = Exp(normal)
        score = MatMul(kernel, weights)""",
    Ratio: """padded = Add(spectra, floor)
        logs = Log(padded)
        score = MatMul(logs, weights)""",
}


def fit(
    method: str,
    spectra: NDArray,
    ablated: Flags,
    *,
    seed: int,
    nodes: int,
    epochs: int,
    penalty: float,
    pixels: int | None,
    trees: int,
    leaf: int,
) -> Any:
    """Fit a classifier to (pixel, wavelength) spectra.

    The slow methods see at most `pixels`, and a forest's leaves shrink in proportion.
    """
    if method in PLAIN:
        return PLAIN[method](spectra, ablated)
    kept = np.random.default_rng(seed).permutation(len(spectra))[:pixels]
    if method == "svm":
        return Rbf(spectra[kept], ablated[kept], penalty)
    if method == "forest":
        leaf = math.ceil(leaf * len(kept) / len(spectra))
        model = RandomForestClassifier(trees, min_samples_leaf=leaf, random_state=seed, n_jobs=-1)
    else:
        # Scaling is absorbed by the first layer, and lets it converge in a few epochs.
        model = make_pipeline(StandardScaler(), MLPClassifier((nodes,), max_iter=epochs, random_state=seed))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the epochs are a budget
        return model.fit(spectra[kept], ablated[kept].astype(int))


def probability(model: Any, spectra: NDArray) -> NDArray:
    """That each pixel is ablated. For an SVM and the two baselines, only the side of 0.5 has a meaning."""
    if type(model) in GRAPHS:
        return scipy.special.expit(model(spectra))
    return model.predict_proba(spectra)[:, 1]


def export(model: Any, spectra: NDArray, card: Card, path: Path) -> None:
    """Export, and check the file against the model on an image tiled with some of `spectra`."""
    rows, columns = card.shape
    count = spectra.shape[1]
    row_graph = _plain_row if type(model) in GRAPHS else _sklearn_row
    row = row_graph(model, columns, count)
    # Row by row, or an SVM would hold a kernel value for every pixel and support vector at once.
    # Clipped, because a forest's votes can round to more than one.
    proto = _model(
        f"""image (float[1,{count},{rows},{columns}] features) => (float[1,{rows},{columns}] probability) {{
            batch = Constant<value_ints=[0]>()
            cube = Squeeze(features, batch)
            rows = Transpose<perm=[1,2,0]>(cube)
            plane = Scan<num_scan_inputs=1>(rows)
            zero = Constant<value_float=0.0>()
            one = Constant<value_float=1.0>()
            bounded = Clip(plane, zero, one)
            probability = Unsqueeze(bounded, batch)
        }}"""
    )
    [scan] = (node for node in proto.graph.node if node.op_type == "Scan")
    scan.attribute.append(helper.make_attribute("body", row))
    sample = spectra[:: len(spectra) // CHECKED_PIXELS + 1].astype(np.float32)
    tiles = np.arange(rows * columns).reshape(card.shape) % len(sample)
    save_checked(proto, card, path, sample.T[:, tiles], probability(model, sample)[tiles])


def _model(graph: str) -> onnx.ModelProto:
    opsets = [helper.make_opsetid(*each) for each in OPSETS.items()]
    return helper.make_model(onnx.parser.parse_graph(graph), opset_imports=opsets, ir_version=IR_VERSION)


def _row(columns: int, count: int, nodes: str) -> onnx.GraphProto:
    """A graph from one image row's (column, wavelength) `spectra` to each pixel's `chance`."""
    return onnx.parser.parse_graph(
        f"row (float[{columns},{count}] spectra) => (float[{columns}] chance) {{ {nodes} }}"
    )


def _plain_row(model: Callable, columns: int, count: int) -> onnx.GraphProto:
    graph = _row(
        columns, count, GRAPHS[type(model)] + "\nlogit = Add(score, offset)\nchance = Sigmoid(logit)"
    )
    for name, value in {**vars(model), "floor": FLOOR}.items():
        graph.initializer.append(numpy_helper.from_array(np.asarray(value, np.float32), name))
    return graph


def _sklearn_row(model: Any, columns: int, count: int) -> onnx.GraphProto:
    with warnings.catch_warnings(action="ignore"):  # the converter reads attributes that are deprecated
        converted: Any = convert_sklearn(
            model,
            initial_types=[("spectra", FloatTensorType([columns, count]))],
            target_opset=OPSETS,
            options={"zipmap": False},
        )
    graph = _row(
        columns,
        count,
        f"""column = Constant<value_int=1>()
        chance = Gather<axis=1>({converted.graph.output[1].name}, column)""",
    )
    return helper.make_graph(
        [*converted.graph.node, *graph.node], "row", graph.input, graph.output, converted.graph.initializer
    )
