"""Prints seeded samples with SciPy's and statsmodels' statistics of them, as JSON, for a test to hold ours against."""

import json
import math

import numpy as np
from scipy import stats  # type: ignore[import-untyped]
from statsmodels.stats.contingency_tables import mcnemar  # type: ignore[import-untyped]
from statsmodels.stats.multitest import multipletests  # type: ignore[import-untyped]
from statsmodels.stats.proportion import confint_proportions_2indep  # type: ignore[import-untyped]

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

for size in [1, 2, 3, 5, 10, 30, 200, 3000] * 9 + [20_000]:
    hits = random.random(size) < random.choice([0, 0.1, 0.5, 1])
    others = hits ^ (random.random(size) < random.choice([0, 0.05, 0.5]))
    a = random.lognormal(0, 1, size)
    b = a + random.choice([0, 1]) * random.normal(random.choice([0, 0.3]), 1, size)
    k1, n2 = int(hits.sum()), int(random.integers(1, 2 * size + 1))
    k2, k = int(random.choice([0, n2, int(random.integers(n2))])), int(random.integers(1, min(size, 20) + 2))
    percent = random.choice([50, 95, 99, random.uniform(1, 99)])
    p_values = random.random(min(size, 6)) ** 3
    paired = stats.ttest_rel(a, b)
    low, high = confint_proportions_2indep(k1, size, k2, n2, method="newcomb")
    quantile = stats.quantile_test(a, p=percent / 100).confidence_interval()
    has_ends = math.isfinite(quantile.low + quantile.high)
    expected = {
        "mcnemar(hits, others).p": mcnemar([[0, sum(hits & ~others)], [sum(others & ~hits), 0]]).pvalue,
        "mcnemar(hits, others).diff": hits.mean() - others.mean(),
        "paired_diff(a, b).p": paired.pvalue,
        "paired_diff(a, b).low": paired.confidence_interval().low if np.any(a != b) else math.nan,
        "rate_diff(k1, size(a), k2, n2).p": stats.fisher_exact([[k1, size - k1], [k2, n2 - k2]]).pvalue,
        "rate_diff(k1, size(a), k2, n2).low": low,
        "rate_diff(k1, size(a), k2, n2).high": high,
        "pass_any(k, k1, size(a))": stats.hypergeom.sf(0, size, k1, k),
        "pass_all(k, k1, size(a))": stats.hypergeom.pmf(k, size, k1, k),
        "percentile_interval(a, percent).low": quantile.low if has_ends else math.nan,
        "percentile_interval(a, percent).high": quantile.high if has_ends else math.nan,
    } | {f"holm(p_values)[{n}]": p for n, p in enumerate(multipletests(p_values, method="holm")[1])}
    lists = {"a": a, "b": b, "hits": hits, "others": others, "p_values": p_values}
    numbers = {"k1": k1, "k2": k2, "n2": n2, "k": k, "percent": percent}
    known = {source: None if math.isnan(value) else float(value) for source, value in expected.items()}
    rows.append({name: values.tolist() for name, values in lists.items()} | numbers | {"expected": known})
print(json.dumps(rows))
