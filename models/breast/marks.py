"""Synthetic burnt-in marks, to train on and to test with."""

import numpy as np
from PIL import Image, ImageDraw

from .frame import Grey, Mask


def draw_marks(image: Grey, mask: Mask, random: np.random.Generator) -> Grey:
    """Burn in calipers, a Doppler box and text.

    Real calipers sit on lesions. Most of these sit on dark normal tissue, so that a mark tells nothing.
    """
    canvas = Image.fromarray(image)
    pen = ImageDraw.Draw(canvas)
    size = np.array(image.shape[::-1])  # (x, z), as are all points here
    ink = int(random.integers(170, 256))
    arm = random.uniform(0.008, 0.02) * size[0]
    if mask.any() and random.random() < 0.2:
        points = np.argwhere(mask)[:, ::-1]
        centre = points.mean(0)
        radii = np.ptp(points, axis=0) / 2
    else:
        places = random.uniform((0.15, 0.1), (0.85, 0.6), (4, 2)) * size
        centre = min(places, key=lambda place: image[int(place[1]), int(place[0])])
        radii = random.uniform(0.04, 0.2) * size * (1, random.uniform(0.5, 1))
    tilt = random.normal(0, 0.3)
    dotted = random.random() < 0.5
    for angle in tilt + np.pi / 2 * np.arange(random.integers(1, 3)):
        reach = radii * (np.cos(angle), np.sin(angle))
        strokes = arm * np.array([[(1, 0), (0, 1)], [(0.8, 0.8), (0.8, -0.8)]][random.integers(2)])
        for end in (centre - reach, centre + reach):
            for stroke in strokes:
                pen.line([*(end - stroke), *(end + stroke)], ink)
        if dotted:
            dots = np.linspace(centre - reach, centre + reach, int(np.hypot(*reach) / 2.5))
            pen.point(dots.ravel().tolist(), ink)
    if random.random() < 0.2:
        pen.rectangle([*(centre - radii - 0.12 * size), *(centre + radii + 0.12 * size)], outline=ink - 50)
    if random.random() < 0.5:
        text = "".join(random.choice(list("RTLBEASUOQ 0123 cm"), random.integers(3, 14)))
        pen.text(tuple(random.uniform(0, (0.7, 0.95)) * size), text, ink)
    return np.array(canvas)
