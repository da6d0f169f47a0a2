import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.model_selection import PredefinedSplit

from lesionscope.models.pixels import Correlation, Qda, Ratio, balanced
from lesionscope.models.selection import forward_search, hold_out, pair_errors


def gaussians(seed, wavelengths=6, pixels=3000):
    rng = np.random.default_rng(seed)
    ablated = rng.random(pixels) < 0.4
    mixing = np.eye(wavelengths) + 0.25 * rng.standard_normal((2, wavelengths, wavelengths))
    white = rng.standard_normal((pixels, wavelengths))
    return np.where(ablated[:, None], white @ mixing[1] + rng.random(wavelengths), white @ mixing[0]), ablated


@given(st.integers(0, 2**32 - 1))
def test_qda_gives_scikit_learns_log_odds(seed):
    spectra, ablated = gaussians(seed, pixels=300)
    expected = QuadraticDiscriminantAnalysis(tol=1e-12).fit(spectra, ablated).decision_function(spectra)
    np.testing.assert_allclose(Qda(spectra, ablated)(spectra), expected, rtol=0.02, atol=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_the_search_makes_scikit_learns_choices(seed):
    spectra, ablated = gaussians(seed)
    test = hold_out(len(ablated), np.random.default_rng(seed))
    order, errors = zip(*forward_search(spectra, ablated, test), strict=True)
    assert sorted(order) == list(range(6)) and test.sum() == 300
    for count in range(1, 6):
        qda = QuadraticDiscriminantAnalysis()
        selector = SequentialFeatureSelector(qda, n_features_to_select=count, cv=PredefinedSplit(test - 1))
        chosen = selector.fit(spectra, ablated).get_support(indices=True)
        assert sorted(order[:count]) == list(chosen)
        qda.fit(spectra[~test][:, chosen], ablated[~test])
        assert errors[count - 1] == pytest.approx(1 - qda.score(spectra[test][:, chosen], ablated[test]))


def planted(seed=0):
    """Brightness varies widely; ablation raises the second wavelength and lowers the fourth."""
    rng = np.random.default_rng(seed)
    ablated = np.arange(2000) % 2 == 0
    spectra = np.where(ablated[:, None], [1, 1.2, 1, 0.8, 1], 1) * rng.normal(
        [1, 1, 1, 1, 1.3], 0.04, (2000, 5)
    )
    return spectra * rng.lognormal(0, 1, (2000, 1)), ablated


def test_the_pair_search_and_the_ratio_find_a_planted_pair():
    spectra, ablated = planted()
    errors = pair_errors(spectra, ablated)
    assert min(errors, key=errors.get) == (1, 3) and errors[0, 2] > 0.4
    assert list(np.sign(Ratio(spectra, ablated).weights)) == [0, 1, 0, -1, 0]


@pytest.mark.parametrize("method", [Correlation, Ratio])
def test_the_baselines_tell_fresh_pixels_apart(method):
    spectra, ablated = planted(1)
    assert np.mean((method(*planted())(spectra) > 0) == ablated) > 0.98


def test_correlation_ranks_pixels_as_pearsons_coefficients_do():
    spectra, ablated = planted()
    native, lesion = spectra[~ablated].mean(axis=0), spectra[ablated].mean(axis=0)
    expected = [np.corrcoef(each, lesion)[0, 1] - np.corrcoef(each, native)[0, 1] for each in spectra[:50]]
    assert np.corrcoef(Correlation(spectra, ablated)(spectra[:50]), expected)[0, 1] > 0.99999


def test_what_cannot_be_fitted_is_named():
    spectra, ablated = planted()
    with pytest.raises(ValueError, match="three or more wavelengths"):
        Correlation(spectra[:, :2], ablated)
    with pytest.raises(ValueError, match="3 labelled pixels, too few for 5"):
        Qda(spectra[:6], ablated[:6])


@given(st.lists(st.sampled_from([-1, 0, 1]), min_size=1))
def test_balanced_pixels_are_every_ablated_one_and_as_many_others(labels):
    chosen = balanced(np.array(labels), np.random.default_rng(0))
    ablated = labels.count(1)
    assert len(set(chosen)) == len(chosen)
    assert [labels[index] for index in chosen] == [1] * ablated + [0] * min(ablated, labels.count(0))


def test_the_svm_as_matrix_products_is_scikit_learns():
    from sklearn.svm import SVC

    from lesionscope.models.training.pixel_models import Rbf

    rng = np.random.default_rng(0)
    ablated = rng.random(900) < 0.4
    spectra = rng.normal(0.9, 0.05, (900, 3)) + 0.04 * ablated[:, None]
    expected = SVC(C=16).fit(spectra[:600], ablated[:600]).decision_function(spectra)
    np.testing.assert_allclose(Rbf(spectra[:600], ablated[:600], 16)(spectra), expected, atol=1e-6)
