"""Save a model of every kind, with its outputs, as the fixtures of a released file format.

Run `python tests/serialization/make_fixtures.py VERSION` once, at the release that freezes that
version. Never change the fixtures of an earlier one. Only the public API is used here, and all the
data come from formulas that no library's version can change.
"""

import dataclasses
import json
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import csr_array

import widemargin as wm

SAVED = Path(__file__).with_name("saved")
N_SHOWN = 6

NUMBERS = np.sin(np.arange(36 * 3.0) ** 2).reshape(36, 3)
CLASSES = np.arange(36) % 3
NUMBERS[:, 0] += CLASSES
TABLE = pl.DataFrame(
    {
        "size": pl.Series(NUMBERS[:, 0]).scatter(5, None),
        "colour": [["red", "blue", "red", None][k % 4] for k in range(36)],
        "note": [f"this one is of kind {k % 3} or {k % 2}" for k in range(36)],
        "kind": [["low", "middle", "high"][k] for k in CLASSES],
        "topics": [["a", "a,b", "b"][k] for k in CLASSES],
    }
)
ARRAYS = {
    "dense": NUMBERS,
    "float32": NUMBERS.astype(np.float32),
    "sparse": csr_array(NUMBERS * (np.abs(NUMBERS) > 0.4)),
    "positive": np.abs(NUMBERS),
    "gram": NUMBERS @ NUMBERS.T,
    "named": pl.DataFrame(NUMBERS, ["a", "b", "c"]),
    "table": TABLE,
    "texts": TABLE[["note"]],
}
TARGETS = {
    "multiclass": CLASSES,
    "binary": CLASSES > 0,
    "strings": TABLE["kind"].to_numpy(),
    "multilabel": np.column_stack([CLASSES > 0, CLASSES < 2]).astype(int),
    "regression": NUMBERS @ [1.0, -2, 0.5],
    "separable": NUMBERS[:, 1] > 0,
    "unrelated": np.arange(36) % 2,
    "none": None,
}


def write_sources(folder, n_samples=60):
    """Write a small file of each layout, and return every source by its name."""
    noise = np.sin(np.arange(n_samples * 4.0) ** 2).reshape(n_samples, 4).round(3)
    lines = {
        "loans.csv": ["id,debt,home,code,outcome"],
        "european.csv": ["Kreditübersicht", "Höhe;Zins;Datum;Stadt;Ergebnis"],
        "headerless.txt": [],
        "messages.tsv": [],
        "binary.libsvm": [],
        "multiclass.libsvm": [],
        "regression.libsvm": [],
        "sorted.libsvm": [],
        "outliers.libsvm": [],
        "visits.jsonl": [],
        "tagged.txt": [],
        "crossed.csv": ["customer,day,share,trip,wait,lates,owner,region,weight,outcome"],
    }
    for i, (a, b, c, d) in enumerate(noise):
        bad = int(a + b / 2 + c / 3 > 0.2)
        debt = "" if i % 17 == 3 else f"{20 + 15 * a:.1f}"
        home = "rent" if b > 0 else ["own", "Own", "free"][i % 3]
        lines["loans.csv"].append(f"{i},{debt},{home},00{i % 3},{['good', 'bad'][bad]}")
        numbers = f"{2000 + 900 * a:.2f};{5 + 3 * b:.1f}%".replace(".", ",")
        date = f"{1 + i % 28:02}.{1 + i % 12:02}.{1990 + i % 20}"
        label = [["gut", "ok"], ["schlecht", "schlecht"]][bad][i % 2] if i % 20 else "offen"
        lines["european.csv"].append(f"{numbers};{date};{['Köln', 'Ulm'][i % 2]};{label}")
        lines["headerless.txt"].append(f"{a} {b} {c} {2 * bad - 1}")
        words = ["See you at lunch, OK? 明天吃饭", "WIN £100 cash now! Call 0800 免费"]
        text = f"{words[bad if i % 9 else 1 - bad]} {['today', 'soon', 'Café'][i % 3]}"
        lines["messages.tsv"].append(f"{['ham', 'spam'][bad]}\t{text}")
        pairs = f"1:{a} 2:{100 * b:.1f}" + (f" {3 + i % 4}:{d}" if c > 0 else "")
        lines["binary.libsvm"].append(f"{2 * bad - 1:+} {pairs}")
        lines["multiclass.libsvm"].append(f"{bad + (a > 0.8)} 0:{c} {pairs}")
        lines["regression.libsvm"].append(f"{3 * a - b + c / 5:.4f} {pairs}")
        lines["sorted.libsvm"].append(f"{int(i >= 15)} 1:{a + (i >= 15):.3f} 2:{b}")
        lines["outliers.libsvm"].append(f"{bad} 1:{a} 2:{b if i else 5000}")
        lines["visits.jsonl"].append(json.dumps({"a": a, "member": bool(b > 0), "spent": 3 * a}))
        lines["tagged.txt"].append(f"__label__{['ham', 'spam'][bad]} {text}")
        mailbox = folder / "mail" / f"{['ham', 'spam'][bad]}.mbox"
        mailbox.parent.mkdir(exist_ok=True)
        with mailbox.open("a", encoding="utf-8", newline="\n") as file:
            file.write(
                f"From u{i % 4}@example.org Mon Jan  1 00:00:00 2024\nFrom: u{i % 4}@example.org\n"
                f"Subject: {text[:9]}\nContent-Type: text/plain; charset=utf-8\n\n{text}\n\n"
            )
    for i, (a, b, c, d) in enumerate(np.sin(np.arange(400 * 4.0) ** 2).reshape(400, 4)):
        region = ["north", "south", "east"][i % 3]
        bad = (a > 0.3) != (region == "north" or b > 0.8) if i % 13 else c > 0
        trip = f"{50 + 40 * b:.0f} km" if i % 11 else "unknown"
        lates = 98 if i % 7 == 0 else int(3 + 3 * d)
        lines["crossed.csv"].append(
            f"c{i // 2},{i},{50 + 40 * a:.1f}%,{trip},{i % 9}:{i % 60:02},{lates},{c > 0},"
            f"{region},{1 + i % 3},{'bad' if bad else 'good'}"
        )
    for name, content in lines.items():
        encoding = "cp1252" if name == "european.csv" else "utf-8"
        (folder / name).write_bytes(("\n".join(content) + "\n").encode(encoding))
    return {path.name: path for path in folder.iterdir()} | {"table": TABLE}


LOANS = {"target": "outcome"}
CROSSED = LOANS | {"ignore": ["day", "weight"], "special": {"lates": [98]}}
TRAINED = {
    "additive-pairs": ("crossed.csv", CROSSED | {"points": "600:50:20", "positive": "bad"}),
    "additive-monotone": ("loans.csv", LOANS | {"monotone": {"debt": "up"}}),
    "additive-regression": ("visits.jsonl", {"target": "spent"}),
    "column-roles": (
        "crossed.csv",
        LOANS | {"group": "customer", "time": "day", "weight": "weight", "model": "linear-svm"},
    ),
    "class-weights": ("loans.csv", LOANS | {"parameters": {"class_weight": {"bad": 3}}}),
    "boolean-labels": ("visits.jsonl", {"target": "member"}),
    "libsvm-outliers": ("outliers.libsvm", {"model": "svm"}),
    "low-rank": ("loans.csv", LOANS | {"model": "svm", "parameters": {"solver": "low_rank"}}),
    "text-pairs": ("tagged.txt", {"parameters": {"terms": "pairs", "weighting": "naive-bayes"}}),
    "text-characters": ("messages.tsv", {"parameters": {"terms": "characters"}}),
    "costs": ("loans.csv", LOANS | {"cost": {"bad": 5}, "model": "logistic"}),
    "false-positive-limit": ("loans.csv", LOANS | {"max_false_positives": {"bad": 0.2}}),
    "auto": ("loans.csv", LOANS | {"model": "auto"}),
    "column-types": ("loans.csv", LOANS | {"types": {"code": "category"}, "ignore": ["home"]}),
    "boosted-trees": ("loans.csv", LOANS | {"model": "adaboost", "parameters": {"max_depth": 2}}),
    "boosted-stumps": ("loans.csv", LOANS | {"model": "adaboost"}),
    "table-perceptron": ("loans.csv", LOANS | {"model": "perceptron"}),
    "out-of-core-table": ("loans.csv", LOANS | {"memory": "1MB", "model": "logistic"}),
    "european": (
        "european.csv",
        {
            "target": "Ergebnis",
            "types": {"Datum": "date"},
            "map_label": {"ok": "gut", "offen": None},
            "encoding": "cp1252",
        },
    ),
    "unlabelled-knn": (
        "european.csv",
        {"target": "Ergebnis", "model": "knn", "map_label": {"offen": None}, "encoding": "cp1252"},
    ),
    "headerless": ("headerless.txt", {"model": "svm"}),
    "text": ("messages.tsv", {}),
    "mail": ("mail", {}),
    "libsvm": ("binary.libsvm", {}),
    "libsvm-scaled-svm": ("multiclass.libsvm", {"model": "svm"}),
    "libsvm-scaled-knn": ("binary.libsvm", {"model": "knn"}),
    "libsvm-svr": ("regression.libsvm", {"model": "svm"}),
    "libsvm-kernel-regression": ("regression.libsvm", {"model": "kernel-regression"}),
    "libsvm-robust": ("regression.libsvm", {"parameters": {"loss": "absolute_error"}}),
    "out-of-core-libsvm": ("multiclass.libsvm", {"memory": "1MB"}),
    "multilabel": ("table", {"target": "topics", "model": "logistic", "ignore": ["kind"]}),
    "target-leakage": ("table", {"target": "kind"}),
}
LEARNT = {
    "learn-text": ("messages.tsv", {}),
    "learn-regression": ("visits.jsonl", {"target": "spent"}),
    "learn-perceptron": ("loans.csv", LOANS | {"model": "perceptron", "bits": 7}),
    "learn-sgd": ("messages.tsv", {"model": "sgd", "bits": 7}),
    "learn-winnow": ("table", {"target": "kind", "model": "winnow", "bits": 6}),
    "learn-libsvm": ("multiclass.libsvm", {"model": "sgd", "parameters": {"penalty": "l1"}}),
    "learn-sorted": ("sorted.libsvm", {}),
}
CONTINUED = ["additive-pairs", "class-weights", "costs", "libsvm", "table-perceptron", "text"]
ESTIMATORS = {
    "AdaBoost-LinearSVC": (
        wm.AdaBoostClassifier(wm.LinearSVC(), n_estimators=3),
        "dense",
        "multiclass",
    ),
    "AdaBoost-SVC": (wm.AdaBoostClassifier(wm.SVC(C=0.5), n_estimators=3), "dense", "binary"),
    "AdaBoost-MH": (
        wm.AdaBoostClassifier(n_estimators=5, algorithm="MH"),
        "dense",
        "strings",
    ),
    "KNeighbors-sparse": (
        wm.KNeighborsClassifier(3, weights="distance", metric="cosine"),
        "sparse",
        "strings",
    ),
    "KNeighbors-auto": (wm.KNeighborsRegressor("auto", p=1), "float32", "regression"),
    "KNeighbors-minkowski": (wm.KNeighborsClassifier(p=3), "dense", "multilabel"),
    "NearestNeighbors-lsh": (wm.NearestNeighbors(algorithm="lsh"), "dense", "none"),
    "KernelRegressor-sparse": (wm.KernelRegressor(), "sparse", "regression"),
    "LinearSVC-named": (wm.LinearSVC(class_weight={True: 2}, loss="hinge"), "named", "binary"),
    "LinearSVC-hard-margin": (wm.LinearSVC(C=np.inf), "gram", "separable"),
    "LogisticRegression-multilabel": (wm.LogisticRegression(), "dense", "multilabel"),
    "LogisticRegression-unpenalised": (wm.LogisticRegression(C=np.inf), "dense", "unrelated"),
    "Ridge-targets": (wm.Ridge(), "sparse", "multilabel"),
    "SVC-probability": (wm.SVC(probability=True, random_state=0), "dense", "strings"),
    "SVC-low-rank": (wm.SVC(solver="low_rank", n_components=8), "dense", "multiclass"),
    "SVR-low-rank": (wm.SVR(solver="low_rank", n_components=8), "dense", "regression"),
    "SVC-sparse": (wm.SVC(kernel="poly", degree=2, coef0=1), "sparse", "strings"),
    "SVC-precomputed": (wm.SVC(kernel="precomputed"), "gram", "multiclass"),
    "SVC-ovr": (wm.SVC(kernel="linear", multi_class="ovr"), "float32", "multiclass"),
    "SVR-sigmoid": (wm.SVR(kernel="sigmoid", gamma=0.1), "dense", "regression"),
    "Perceptron-pocket": (
        wm.Perceptron(keep="pocket", max_updates=8, record=True),
        "dense",
        "binary",
    ),
    "Perceptron-code": (wm.Perceptron(multi_class="code", max_updates=20), "dense", "multiclass"),
    "TableFeatures": (wm.TableFeatures(), "table", "none"),
    "TableFeatures-raw": (wm.TableFeatures(numbers="raw"), "named", "none"),
    "TextFeatures": (wm.TextFeatures(), "texts", "none"),
    "TextFeatures-ngrams": (
        wm.TextFeatures(ngram_range=(1, 2), char_ngram_range=(3, 4), lowercase=False),
        "texts",
        "none",
    ),
}
PARTIAL = {
    "partial-Perceptron": (wm.Perceptron(keep="average", margin=1), "sparse", "strings"),
    "partial-Winnow": (wm.Winnow(learning_rate="falling", t0=5), "dense", "binary"),
    "partial-SGDClassifier": (
        wm.SGDClassifier(loss="log_loss", penalty="elasticnet", average=True),
        "dense",
        "multiclass",
    ),
    "partial-Winnow-positive": (wm.Winnow(balanced=False), "positive", "binary"),
    "partial-SGDRegressor": (wm.SGDRegressor(), "sparse", "regression"),
}


def trained_outputs(model, source):
    """Return what a trained model says of a source, and of its own training."""
    outputs = {"predict": model.predict(source)[:N_SHOWN]}
    if hasattr(model, "classes_"):
        outputs["classes"] = model.classes_
        outputs["predict_proba"] = model.predict_proba(source)[:N_SHOWN]
    reasons = model.explain(source, top=3).filter(pl.col("row") <= 2)
    outputs["explain"] = reasons["points"].to_numpy()
    if event := getattr(model.task, "event", None):  # format 1's points favoured the prediction
        outputs["explain"] = outputs["explain"] * np.where(reasons["prediction"] == event, 1, -1)
    outputs["certificate"] = certificate_values(model)
    outputs["trials"] = [trial.loss for trial in model.training.trials]
    return outputs


def estimator_outputs(estimator, X):
    """Return the result of each prediction method that an estimator has."""
    outputs = {"certificate": certificate_values(estimator)}
    for method in ("predict", "predict_proba", "decision_function", "transform", "kneighbors"):
        if hasattr(estimator, method):
            result = getattr(estimator, method)(X)
            result = result[0] if method == "kneighbors" else result
            outputs[method] = (result.toarray() if hasattr(result, "toarray") else result)[:N_SHOWN]
    return outputs


def certificate_values(model):
    certificate = getattr(model, "certificate_", None)
    return certificate and dataclasses.asdict(certificate)


def observe(path, case, sources):
    """Return a saved model's outputs, and those after it has learnt from its data once more."""
    model = wm.load(path)
    if isinstance(model, wm.TrainedModel):
        source = sources[case["data"]]
        outputs = trained_outputs(model, source)
        if case["learns"]:
            with tempfile.TemporaryDirectory() as folder:
                copy = shutil.copyfile(path, Path(folder, "model.wm"))
                outputs["online_accuracy"] = wm.learn(copy, source).accuracy
                outputs["after_learning"] = trained_outputs(wm.load(copy), source)
    else:
        X = ARRAYS[case["data"]]
        outputs = estimator_outputs(model, X)
        if case["learns"]:
            model.partial_fit(X, TARGETS[case["target"]])
            outputs["after_learning"] = estimator_outputs(model, X)
    return json.loads(json.dumps(outputs, default=lambda value: value.tolist()))


def enlarged(path):
    """Return a copy of a file with its rows repeated, so that it exceeds a budget of 1 MB."""
    first, *rows = path.read_bytes().splitlines(keepends=True)
    copy = path.with_stem(f"large-{path.stem}")
    copy.write_bytes(b"".join([first, *rows * (60 if path.suffix == ".csv" else 300)]))
    return copy


def save_all(folder, sources):
    """Save every model, and return for each its data and whether it can go on learning."""
    cases = {}
    for name, (data, options) in TRAINED.items():
        source = enlarged(sources[data]) if "memory" in options else sources[data]
        wm.save(wm.train(source, **options), folder / f"{name}.wm")
        cases[name] = {"data": data, "learns": name in CONTINUED}
    for name, (data, options) in LEARNT.items():
        wm.learn(folder / f"{name}.wm", sources[data], **options)
        cases[name] = {"data": data, "learns": True}
    for name in CONTINUED:
        path = shutil.copyfile(folder / f"{name}.wm", folder / f"{name}-continued.wm")
        wm.learn(path, sources[cases[name]["data"]])
        cases[path.stem] = cases[name]
    for name, (estimator, data, target) in (ESTIMATORS | PARTIAL).items():
        fit = estimator.partial_fit if name in PARTIAL else estimator.fit
        wm.save(fit(ARRAYS[data], TARGETS[target]), folder / f"{name}.wm")
        cases[name] = {"data": data, "target": target, "learns": name in PARTIAL}
    for name in ["linear-svm", "svm", "sgd", "winnow", "network", "adaboost", "knn"]:
        wm.save(wm.train(TABLE, "kind", model=name), folder / f"{name}.wm")
        cases[name] = {"data": "table", "learns": name in ("linear-svm", "sgd", "winnow")}
    for target in ("size", "topics"):
        wm.save(wm.train(TABLE, target), folder / f"{target}.wm")
        cases[target] = {"data": "table", "learns": False}
    wm.learn(folder / "learnt.wm", TABLE, "kind", bits=7)
    cases["learnt"] = {"data": "table", "learns": True}
    for name in sorted(set(wm.__all__) - cases.keys()):
        if hasattr(kind := getattr(wm, name), "fit"):
            wm.save(kind().fit(NUMBERS, CLASSES), folder / f"{name}.wm")
            learns = hasattr(kind, "partial_fit")
            cases[name] = {"data": "dense", "target": "multiclass", "learns": learns}
    return cases


def main(version):
    folder = SAVED / version
    folder.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        sources = write_sources(Path(scratch))
        lines = []
        for name, case in sorted(save_all(folder, sources).items()):
            outputs = observe(folder / f"{name}.wm", case, sources)
            lines.append(f"{json.dumps(name)}: {json.dumps(case | {'outputs': outputs})}")
    (folder / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(sys.argv[1])
