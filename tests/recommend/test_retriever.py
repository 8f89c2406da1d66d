"""A model without user vectors gets the whole interface from `BaseRecommender`."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from sklearn_recsys.recommend._base import BaseRecommender
from sklearn_recsys.recommend._ids import Ids
from sklearn_recsys.recommend._lists import Lists
from sklearn_recsys.recommend._search import Index


class Cooccurrence:
    def __init__(self, table, id_columns):
        columns = [table.columns[j] for j in id_columns]
        self.id_columns = id_columns
        self.user_ids, self.item_ids = (Ids.among(c.factorize()[0]) for c in columns)
        pairs = self.user_ids.encode(columns[0], "user"), self.item_ids.encode(columns[1], "item")
        matrix = sp.csr_array((np.ones(table.n_rows), pairs))
        self.seen, self.item_support = Lists(matrix), matrix.sum(axis=0)
        self.index = Index((matrix.T @ matrix).toarray())

    def seen_by(self, users):
        return self.seen.take(users, len(self.item_ids))

    def encode_context(self, columns, n_rows):
        return sp.csr_array((n_rows, 0))

    def top_k(self, queries, k, candidates, excluded):
        def queries_of(rows):
            return queries.history(rows).toarray(), excluded(rows)

        return self.index.search(len(queries.users), queries_of, candidates, k)


@dataclass
class BoughtTogether(BaseRecommender):
    user: int = 0
    item: int = 1

    def fit(self, X):
        self._model = Cooccurrence(self._read(X, reset=True), self._id_columns())
        return self


def test_a_retriever_that_reads_only_the_history():
    bought = [["ann", "tent"], ["ann", "stove"], ["bob", "pen"], ["bob", "ink"], ["cy", "tent"]]
    model = BoughtTogether().fit(bought)
    assert model.recommend(["cy"], k=1)[0].tolist() == ["stove"]
    assert model.recommend(["cy"], k=1, exclude_seen=False)[0].tolist() == ["tent"]
    assert model.recommend(["cy"], candidates=["pen", "tent"])[0].tolist() == ["pen"]
    assert model.score([["cy", "stove"]]) == 1
