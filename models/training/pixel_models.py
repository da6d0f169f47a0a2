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
    """The slow methods see at most `pixels`, and a forest's leaves shrink in proportion."""
    if method in PLAIN:
        return PLAIN[method](spectra, ablated)
    kept = np.random.default_rng(seed).permutation(len(spectra))[:pixels]
    if method == "svm":
        model = SVC(C=penalty)
    elif method == "forest":
        leaf = math.ceil(leaf * len(kept) / len(spectra))
        model = RandomForestClassifier(trees, min_samples_leaf=leaf, random_state=seed, n_jobs=-1)
    else:
        # Scaling is absorbed by the first layer, and lets it converge in a few epochs.
        model = make_pipeline(StandardScaler(), MLPClassifier((nodes,), max_iter=epochs, random_state=seed))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the epochs are a budget
        return model.fit(spectra[kept], ablated[kept].astype(int))


def probability(model: Any, spectra: NDArray) -> NDArray:
    """For an SVM and the two baselines, only the side of 0.5 has a meaning."""
    if type(model) in GRAPHS:
        return scipy.special.expit(model(spectra))
    if isinstance(model, SVC):
        return scipy.special.expit(model.decision_function(spectra))
    return model.predict_proba(spectra)[:, 1]


def export(model: Any, spectra: NDArray, card: Card, path: Path) -> None:
    """Export, and check the file against the model on an image tiled with some of `spectra`."""
    (rows, columns), count = card.shape, spectra.shape[1]
    row = (_plain_row if type(model) in GRAPHS else _sklearn_row)(model, columns, count)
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
    proto.graph.node[3].attribute.append(helper.make_attribute("body", row))
    sample = spectra[:: len(spectra) // CHECKED_PIXELS + 1].astype(np.float32)
    tiles = np.arange(rows * columns).reshape(card.shape) % len(sample)
    save_checked(proto, card, path, sample.T[:, tiles], probability(model, sample)[tiles])


def _model(graph: str) -> onnx.ModelProto:
    opsets = [helper.make_opsetid(*each) for each in OPSETS.items()]
    return helper.make_model(onnx.parser.parse_graph(graph), opset_imports=opsets, ir_version=IR_VERSION)


def _row(columns: int, count: int, nodes: str) -> onnx.GraphProto:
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
    svm = isinstance(model, SVC)  # its columns are the decision value and its negative
    graph = _row(
        columns,
        count,
        f"""column = Constant<value_int={0 if svm else 1}>()
        score = Gather<axis=1>({converted.graph.output[1].name}, column)
        chance = {"Sigmoid" if svm else "Identity"}(score)""",
    )
    return helper.make_graph(
        [*converted.graph.node, *graph.node], "row", graph.input, graph.output, converted.graph.initializer
    )
