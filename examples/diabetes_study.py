"""The diabetes study (Efron, Hastie, Johnstone and Tibshirani, 2004), from a split to a report."""

from sklearn.model_selection import train_test_split

import leastwise as lw

train, test = train_test_split(lw.read_table("example:diabetes"), test_size=100, random_state=0)
print(lw.fit("progression ~ .", train).summary(), end="\n\n")

comparison = lw.compare(train, "progression")
print(comparison.summary(), end="\n\n")
print(f"R² on the test rows: {comparison.best_.score(test, test['progression']):.2f}")
comparison.to_html("diabetes.html")
lw.save(comparison.best_, "diabetes.json")
