"""
A tree that people can read
===========================

C4.5 prunes itself. Its rules come out in the names of your columns and classes.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_iris

from sklearn_recsys import C45Classifier
from sklearn_recsys.inspection import export_text, plot_tree

iris = load_iris(as_frame=True)
tree = C45Classifier().fit(iris.data, iris.target_names[iris.target])
print(export_text(tree))
plot_tree(tree)
plt.show()
