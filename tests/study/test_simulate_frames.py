import dataclasses

import numpy as np

from lesionscope.app.study.simulate import FAMILIES, GRID, settled_frames, with_unlabelled_band


def test_a_block_gains_a_lesion_at_each_step_and_averaging_lowers_its_noise():
    frames = list(settled_frames(3, [780], (1, 100)))
    areas = [frame.truth.sum() for frame in frames]
    assert 0 == areas[0] < areas[1] < areas[2] < areas[3]
    water = {count: images[0, 14:40].mean() for count, images in frames[0].images.items()}
    assert water[1] > 3 * water[100] and frames[0].bmode.shape == GRID.shape


def test_the_band_is_the_papers():
    truth = np.zeros(GRID.shape, bool)
    truth[100:200, 100:200] = True
    unlabelled = with_unlabelled_band(truth) < 0
    # Two edges, and both sides of each.
    np.testing.assert_allclose(unlabelled[:, 150].sum() * GRID.pixel_mm / 4, 0.6, atol=GRID.pixel_mm / 2)
    np.testing.assert_allclose(unlabelled[150].sum() * GRID.pixel_mm / 4, 0.3, atol=GRID.pixel_mm / 2)


def test_where_the_shifted_family_differs_it_does_not_overlap():
    usual, shifted = (dataclasses.asdict(FAMILIES[name]) for name in ("usual", "shifted"))
    changed = [name for name in usual if usual[name] != shifted[name]]
    assert {"sound_speed_m_per_s", "ablated_spectral_power", "surface_ripple_mm"} <= set(changed)
    for name in changed:
        assert shifted[name][0] >= usual[name][1] or shifted[name][1] <= usual[name][0]
