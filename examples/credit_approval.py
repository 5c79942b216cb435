"""Credit approval: from a bank's export to a cost-sensitive decision, with reasons.

The applicants are made up. Usage: python examples/credit_approval.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

import widemargin

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)

random = np.random.default_rng(0)
n_samples = 4000
income = random.lognormal(10.3, 0.5, n_samples).round(-2)
debt = (income * random.beta(2, 5, n_samples)).round(-1)
late = random.poisson(0.4, n_samples)
home = random.choice(["own", "rent", "with family"], n_samples)
risk = debt / 6000 - income / 20_000 + 1.1 * late + 0.7 * (home == "rent") - 2
loans = pl.DataFrame(
    {
        "Loan ID": np.arange(n_samples) + 70_001,
        "Income": pl.Series(income).scatter(range(0, n_samples, 30), None),
        "Debt": debt,
        "Late payments": late,
        "Home": home,
        "Sex": random.choice(["female", "male"], n_samples),
        "Outcome": np.where(random.logistic(size=n_samples) < risk, "bad", "good"),
    }
)
for name, rows in {"past.csv": loans[:3000], "recent.csv": loans[3000:]}.items():
    table = rows.write_csv(separator=";", decimal_comma=True)
    (folder / name).write_text(f"Made-up loans\n\n{table}", "utf-8")

# Approving a bad loan costs five times as much as refusing a good one.
# Sex is kept out of the model...
model = widemargin.train(folder / "past.csv", "Outcome", cost={"bad": 5}, ignore="Sex")
print(model.schema.describe(), *model.encoder.describe(), model.certificate_, sep="\n")

# ...and can still be used to evaluate it by group.
metrics = widemargin.write_report(model, folder / "recent.csv", folder / "credit.html", by="Sex")
print(f"Mean cost {metrics.mean_cost:.2f}, against {metrics.baseline_cost:.2f} for the baseline")
for sex, group in metrics.groups["Sex"].items():
    print(f"Approved, {sex}: {group.per_label[1].predicted:.0%}")

applicant = pl.DataFrame(
    {"Income": [24_000], "Debt": [15_000], "Late payments": [2], "Home": ["Rent"]}
)
print(model.explain(applicant))
widemargin.save(model, folder / "credit.wm")
