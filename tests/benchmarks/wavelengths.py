"""Which wavelengths show lesions best, over the wide simulator: python -m benchmarks.wavelengths [BLOCKS]"""

import sys

from lesionscope.app.study.card_scores import on_wide_family
from lesionscope.models.catalogue import LIVE, listed

SETS_NM = (
    (780, 775),
    (740, 760),
    (760, 780),
    (760, 800),
    (700, 760),
    (760, 850),
    (790, 930),
    (740, 760, 800),
)

if __name__ == "__main__":
    blocks = [str(seed) for seed in range(int(sys.argv[1]) if sys.argv[1:] else 40)]
    for wavelengths_nm in SETS_NM:
        print(listed(wavelengths_nm), on_wide_family(LIVE, blocks, wavelengths_nm), flush=True)
