"""A fitted estimator as a whole ONNX model."""

from typing import Any

from onnx import ModelProto

from .._base.pipelines import steps_of
from .._base.turns import inspects
from .._core import parameters as accepts
from ..decision_tree._estimator import DecisionTree
from ._declaration import declare_rows
from ._graph import INTEGER, NUMBER
from ._outputs import outputs_of, predictions
from ._recommenders import RECOMMENDERS, write_lists
from ._steps import MODELS, check_exportable, convert, readers_of
from ._writer import Writer

LIST_OPTIONS = "k", "exclude_seen", "min_support", "candidates"


@inspects
def to_onnx(estimator: Any, X: Any, *, offset: bool = False, **list_options: Any) -> ModelProto:
    """Export a fitted model, a Pipeline of this package's steps, or a factor recommender.

    For a Pipeline with other steps, use `skl2onnx.to_onnx`, which knows the models once this
    package has been imported.

    Parameters
    ----------
    estimator : estimator
        A linear model, factorization machine, CART or ID3 tree, or booster, alone or after a
        `FieldHasher`, a `LeafEncoder` or a FeatureUnion of those. Or an `ImplicitALS` or a
        `Recommender`. It is not changed.
    X : data frame, list of dicts, array, sparse matrix or list of ids
        A row or more, as `predict` takes them, or for a recommender as `recommend` does. Their form
        decides the graph's inputs. A table gives an input for each column, an array of numbers
        gives ``X``, and a sparse matrix gives ``indices`` and ``values``.
    offset : bool, default=False
        Whether to add the input ``offset``, which shifts the raw scores as it does in `predict`.
    **list_options
        For a recommender: `k`, `exclude_seen`, `min_support` and `candidates`, as in `recommend`.

    Returns
    -------
    onnx.ModelProto
        A classifier's outputs are ``label`` and ``probabilities``. A regressor or ranker has
        ``variable``, of shape (n_samples, 1). A recommender has ``items`` and ``scores``, and an
        encoder on its own ``indices`` and ``values``.

    See Also
    --------
    to_inputs : Turn rows into the tensors that the exported model takes.

    Examples
    --------
    >>> from sklearn_recsys import CARTTree
    >>> from sklearn_recsys.onnx import to_onnx
    >>> log = [{"site": "news", "age": 20}, {"site": "games", "age": None}]
    >>> exported = to_onnx(CARTTree().fit(log, ["no", "yes"]), log)
    >>> [tensor.name for tensor in [*exported.graph.input, *exported.graph.output]]
    ['site', 'age', 'label', 'probabilities']
    """
    check_exportable(estimator)
    accepts.BOOLEAN.check("offset", offset)
    last = steps_of(estimator, thaw=True)[-1]
    name = type(last).__name__
    if offset and (not isinstance(last, MODELS) or isinstance(last, DecisionTree)):
        raise ValueError(f"The graph of {name} takes no offset. Leave that argument out.")
    if unknown := list_options.keys() - (LIST_OPTIONS if isinstance(last, RECOMMENDERS) else ()):
        raise TypeError(
            f"to_onnx takes no {sorted(unknown)} for {name}. A recommender takes {LIST_OPTIONS}."
        )
    writer = Writer(name)
    if isinstance(last, RECOMMENDERS):
        write_lists(writer, last, X, **list_options)
        return writer.finish()
    result = convert(estimator, declare_rows(writer, list(readers_of(estimator)), X))
    if not isinstance(last, MODELS):
        writer.output("indices", INTEGER, ["n_found"], result.indices)
        writer.output("values", NUMBER, ["n_found"], result.values)
        return writer.finish()
    if offset:
        result += writer.input("offset", NUMBER, last._model.objective.n_outputs)
        writer.metadata["offset"] = True
    for output, tensor in zip(outputs_of(last), predictions(last, result), strict=True):
        writer.output(output.name, output.dtype, output.shape[1:], tensor)
    return writer.finish()
