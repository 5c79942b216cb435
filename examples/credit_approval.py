"""Credit approval: from a bank's export to a scorecard, reasons for declines, and drift.

The applicants are made up. Usage: python examples/credit_approval.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

import widemargin

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)

# Three years of loans, in which debts creep up. The bureau writes 98 where it has no record.
random = np.random.default_rng(0)
n_samples = 6000
days = np.sort(random.integers(0, 3 * 365, n_samples))
income = random.lognormal(10.3, 0.5, n_samples).round(-2)
debt = (income * random.beta(2 + (days / 700) ** 3, 5)).round(-1)
late = random.poisson(0.4, n_samples)
has_record = random.random(n_samples) > 0.03
home = random.choice(["own", "rent", "with family"], n_samples)
risk = debt / 6000 - income / 20_000 + np.where(has_record, 1.1 * late, 1) + 0.7 * (home == "rent")
loans = pl.DataFrame(
    {
        "Loan ID": np.arange(n_samples) + 70_001,
        "Opened": np.datetime64("2022-01-01") + days,
        "Income": pl.Series(income).scatter(range(0, n_samples, 30), None),
        "Debt": debt,
        "Late payments": np.where(has_record, late, 98),
        "Home": home,
        "Sex": random.choice(["female", "male"], n_samples),
        "Outcome": np.where(random.logistic(size=n_samples) < risk - 3.5, "bad", "good"),
    }
)
exports = {
    "past.csv": loans[:4000],
    "recent.csv": loans[4000:5000],
    "applications.csv": loans[5000:].drop("Outcome"),
}
for name, rows in exports.items():
    table = rows.write_csv(separator=";", decimal_comma=True)
    (folder / name).write_text(f"Made-up loans\n\n{table}", "utf-8")

# 1. Train on the raw file. Each fold is validated on loans opened after those that it trains on.
model = widemargin.train(
    folder / "past.csv",
    "Outcome",
    time="Opened",
    positive="bad",
    points="600:50:20",  # 600 points at odds of 50 to 1, and 20 more double them
    monotone={"Income": "down", "Debt": "up", "Late payments": "up"},
    special={"Late payments": [98]},
    cost={"bad": 5},  # approving a bad loan costs five times as much as refusing a good one
    ignore="Sex",
)
widemargin.save(model, folder / "credit.wm")
print(model.schema.describe(), *model.encoder.describe(), model.certificate_, sep="\n")
print(f"Out-of-time AUC {model.training.estimate.roc_auc:.3f}, by {model.training.validation}")

# 2. Read the scorecard. `widemargin explain credit.wm` prints all of it.
print(model.explain().filter(column="Late payments"))

# 3. Check it on later loans. Sex is not in the model, and can still be used to evaluate it.
metrics = widemargin.write_report(model, folder / "recent.csv", folder / "credit.html", by="Sex")
print(f"Gini {metrics.gini:.3f}, KS {metrics.ks:.3f}")
print(f"Mean cost {metrics.mean_cost:.2f}, against {metrics.baseline_cost:.2f} for the baseline")
for sex, group in metrics.groups["Sex"].items():
    print(f"Approved, {sex}: {group.per_label[1].predicted:.0%}")

# 4. Decide on new applications, with the reasons for each decline.
decisions = pl.concat(model.predict_tables(folder / "applications.csv", keep="Loan ID", reasons=4))
print(decisions.filter(prediction="bad").select("Loan ID", "score", "^reason_.*$").head())

# 5. See whether the applicants still resemble those of training. This needs no outcomes.
drift = model.drift(folder / "applications.csv")
print(f"Stability index of the score: {drift.score_psi:.3f}")
for column, psi in drift.psi.items():
    print(f"Stability index of {column}: {psi:.3f}")
