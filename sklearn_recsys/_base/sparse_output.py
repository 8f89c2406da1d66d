"""The base of the transformers whose output is too wide for a frame."""

from typing import Any, Self

from sklearn.base import TransformerMixin

from .._core import parameters as accepts


class SparseTransformer(TransformerMixin, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs | {"auto_wrap_output_keys": None})

    def set_output(self, *, transform: str | None = None) -> Self:
        """Let a Pipeline ask its other steps for frames. This step's output stays sparse.

        Parameters
        ----------
        transform : {"default", "pandas", "polars"}, default=None
            Checked, and otherwise ignored.

        Returns
        -------
        self
            This transformer.
        """
        (accepts.NONE | accepts.one_of("default", "pandas", "polars")).check("transform", transform)
        return self
