"""scikit-learn's conventions for an estimator's arguments, without that library."""

import inspect
from collections.abc import Mapping
from typing import Any, Self

from graphwright.base.errors import InputError

_LONGEST = 60  # characters of one argument in a repr


class Parameters:
    """An estimator that remembers its constructor's arguments as they were given."""

    _fitted: Any

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        return {name: parameter.default for name, parameter in inspect.signature(cls).parameters.items()}

    def _remember(self, arguments: Mapping[str, Any]) -> None:
        self._parameters = {name: arguments[name] for name in self._defaults() if name in arguments}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments. None of them is an estimator, so ``deep`` changes nothing."""
        return dict(self._parameters)

    def set_params(self, **changes: Any) -> Self:
        """Change some of the constructor's arguments. A fitted model stays until the next `fit`."""
        if unknown := [name for name in changes if name not in self._parameters]:
            raise InputError(f"unknown parameter {unknown[0]!r}.\nThe parameters are: {', '.join(self._parameters)}.")
        changed = type(self)(**self._parameters | changes)
        vars(self).update(vars(changed), _fitted=self._fitted)
        return self

    def clone(self) -> Self:
        """Return an unfitted estimator with the same arguments."""
        return type(self)(**self._parameters)

    def __sklearn_clone__(self) -> Self:
        return self.clone()

    def __repr__(self) -> str:
        defaults, shown = self._defaults(), []
        for name, value in self._parameters.items():
            if value != defaults[name]:
                text = repr(value)
                shown.append(f"{name}={text if len(text) <= _LONGEST else '...'}")
        return f"{type(self).__name__}({', '.join(shown)})"
