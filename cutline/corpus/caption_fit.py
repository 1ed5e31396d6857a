"""How well a caption fits its picture, for the caption filter and for the app's Check page."""

import numpy as np


def caption_fits(true_cosines: np.ndarray, distractor_cosines: np.ndarray) -> np.ndarray:
    """Return the share of distractor pictures that match each caption no better than its own.

    Some captions have a low cosine with every picture, so the cosine itself would mislead. A good
    caption's fit is near 1. A wrong one's is spread evenly from 0 to 1, whatever it says.

    Args:
        true_cosines: (C,) of each caption with its own picture.
        distractor_cosines: (C, N) of each caption with other pictures.
    """
    return np.asarray((distractor_cosines <= true_cosines[:, None]).mean(1))
