"""A fitted linear reducer."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Projection:
    """`(X - centre) @ matrix.T`, where `centre` is (bands,) and `matrix` is (components, bands).

    `mean_` and `components_` are the same two, as scikit-learn and `LDTSA` name them.
    """

    centre: np.ndarray
    matrix: np.ndarray

    @classmethod
    def identity(cls, depth: int) -> Projection:
        return cls(np.zeros(depth), np.eye(depth))

    def __len__(self) -> int:
        return len(self.matrix)

    @property
    def mean_(self) -> np.ndarray:
        return self.centre

    @property
    def components_(self) -> np.ndarray:
        return self.matrix

    def transform(self, X: np.ndarray) -> np.ndarray:
        return (X - self.centre) @ self.matrix.T
