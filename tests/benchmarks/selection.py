"""Time the forward search against scikit-learn's: python -m benchmarks.selection STUDY [WAVELENGTHS]"""

import sys
import time

import numpy as np
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.model_selection import PredefinedSplit

from lesionscope.app.study.samples import BalancedPixels, StoredBlocks, split
from lesionscope.app.study.store import Study
from lesionscope.models.pixels import normalised
from lesionscope.models.selection import forward_search, hold_out

if __name__ == "__main__":
    study, count = Study(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 10
    source = StoredBlocks(study, study.wavelengths_nm)
    pixels = BalancedPixels.draw(source, split(list(source.blocks), 0)[0], study.wavelengths_nm, 0)
    spectra = normalised(pixels.spectra).astype(np.float64)
    test = hold_out(len(spectra), np.random.default_rng(0))
    began = time.process_time()
    order = [index for index, _ in forward_search(spectra, pixels.ablated, test)]
    ours_s, began = time.process_time() - began, time.process_time()
    qda, folds = QuadraticDiscriminantAnalysis(tol=1e-12), PredefinedSplit(test - 1)
    theirs = SequentialFeatureSelector(qda, n_features_to_select=count, cv=folds).fit(spectra, pixels.ablated)
    print(f"{len(spectra)} pixels. Ours ranks all {len(order)} in {ours_s:.2f} s of CPU time.")
    print(f"scikit-learn chooses {count} in {time.process_time() - began:.1f} s.")
    print("The same choices:", sorted(order[:count]) == list(theirs.get_support(indices=True)))
