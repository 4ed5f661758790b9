"""Three classifiers on the Wisconsin breast cancer data (Wolberg, Street and Mangasarian, 1995)."""

from matplotlib import pyplot
from sklearn.model_selection import train_test_split

import leastwise as lw

train, test = train_test_split(lw.read_table("example:breast-cancer"), random_state=0)
two = lw.fit("diagnosis ~ `mean radius` + `mean texture`", train, lw.Logistic())
lda = lw.fit("diagnosis ~ .", train, lw.LDA(shrinkage="auto"))
lasso = lw.fit("diagnosis ~ .", train, lw.LogisticLassoCV(alphas=30, standardize=True, rule="1se"))

print(two.summary(), lasso.summary(), sep="\n\n")
for model in (two, lda, lasso):
    print(f"{type(model).__name__}: {model.score(test, test['diagnosis']):.1%} of test rows right")

figure, axes = pyplot.subplots(1, 3, figsize=(13, 4), layout="constrained")
two.plot("boundary", train, ax=axes[0])
lasso.plot("cv", ax=axes[1])
lasso.plot("roc", test, ax=axes[2])
figure.savefig("classification.png")
