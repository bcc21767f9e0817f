"""The rule that turns probabilities into a class."""

import numpy as np

from graphwright.base.records import record


@record
class Decision:
    """Predict the class whose probability times its factor is largest."""

    factors: tuple[float, ...]
    positive: int | None = None  # the rarer of two classes

    @property
    def threshold(self) -> float | None:
        """The probability above which the positive class is predicted."""
        return None if self.positive is None else 1 - self.factors[self.positive] / sum(self.factors)

    def __call__(self, probabilities: np.ndarray) -> np.ndarray:
        return (probabilities * np.array(self.factors)).argmax(1)
