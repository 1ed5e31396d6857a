"""Regularised canonical correlation analysis, from a stream of paired rows."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor


class Canonical(NamedTuple):
    """A fitted CCA. Each side's variates are (rows - mean) @ map, scaled by their correlations."""

    x_mean: Tensor
    x_map: Tensor
    y_mean: Tensor
    y_map: Tensor


def fit_cca(
    pairs: Iterable[tuple[Tensor, Tensor]], components: int, x_ridge: float, y_ridge: float
) -> Canonical:
    """Fit CCA to batches of paired rows, and keep the strongest `components`.

    Memory grows with the two widths, and not with the rows.

    Args:
        pairs: (B, X) and (B, Y) rows, of about unit length.
        x_ridge, y_ridge: Added to each variance of that side, as a share of their sum.
    """
    count, sums = 0, list[Tensor]()
    for x, y in pairs:
        count += len(x)
        terms = [x.sum(0), y.sum(0), x.T @ x, y.T @ y, x.T @ y]
        sums = (
            [total.add_(term) for total, term in zip(sums, terms, strict=True)] if sums else terms
        )
    x_mean, y_mean, xx, yy, xy = (total.div_(count) for total in sums)
    x_root = _cholesky(xx.addr_(x_mean, x_mean, alpha=-1), x_ridge)
    y_root = _cholesky(yy.addr_(y_mean, y_mean, alpha=-1), y_ridge)
    whitened = _solve(x_root, _solve(y_root, xy.addr_(x_mean, y_mean, alpha=-1).T).T)  # (X, Y)
    # Quicker than an SVD. The other side's singular vectors come out scaled by the correlations.
    squares, left = torch.linalg.eigh(whitened @ whitened.T)
    correlations = squares.flip(0)[:components].clamp(min=0).sqrt()
    left = left.flip(1)[:, :components]
    x_map = _solve(x_root.T, left * correlations, upper=True)
    return Canonical(x_mean, x_map, y_mean, _solve(y_root.T, whitened.T @ left, upper=True))


def _cholesky(covariance: Tensor, ridge: float) -> Tensor:
    """Add the ridge to a covariance matrix in place, and return its Cholesky factor."""
    covariance.diagonal().add_(max(ridge * float(covariance.trace()), 1e-5))
    return torch.linalg.cholesky(covariance)


def _solve(triangle: Tensor, right: Tensor, upper: bool = False) -> Tensor:
    return torch.linalg.solve_triangular(triangle, right, upper=upper)
