"""Prints seeded samples with SciPy's statistics of them, as JSON, for a test to hold ours against."""

import json

import numpy as np
from scipy import stats  # type: ignore[import-untyped]

random = np.random.default_rng(1)
rows = []
for size in [2, 2, 3, 5, 10, 30, 200, 2000] * 8 + [50_000]:
    a = random.lognormal(-3, 1, size)
    b = random.normal(random.choice([0.08, 0.1, 1.0]), random.choice([0.001, 0.1]), random.integers(2, size + 2))
    percent = random.choice([0, 100, 95, random.uniform(0, 100)])
    successes = int(random.choice([0, size, int(random.integers(size))]))
    welch = stats.ttest_ind(a, b, equal_var=False)
    wilson = stats.binomtest(successes, size).proportion_ci(method="wilson")
    expected = {
        "mean(a)": np.mean(a),
        "median(a)": np.median(a),
        "stdev(a)": np.std(a, ddof=1),
        "percentile(a, percent)": np.percentile(a, percent),
        "wilson(successes, size(a)).low": wilson.low,
        "wilson(successes, size(a)).high": wilson.high,
        "mean_diff(a, b).low": welch.confidence_interval().low,
        "mean_diff(a, b).high": welch.confidence_interval().high,
        "mean_diff(a, b).p": welch.pvalue,
    }
    rows.append({"a": a.tolist(), "b": b.tolist(), "percent": percent, "successes": successes, "expected": expected})
print(json.dumps(rows))
