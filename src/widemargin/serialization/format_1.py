"""The migration from format 1 to format 2.

Format 1 was a dump of the classes of release 0.1.0, each as {"$kind": class name, field: value}.
Those class and field names survive only here. Every object must have exactly its fields. Their
types are checked afterwards, against the current schema.

Settings that format 1 left implicit are written out with the values of that release.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from widemargin.serialization import container
from widemargin.serialization.container import Document, check_fields
from widemargin.tasks.classification import rarer_of_two

_TOKENIZER = {
    "normalization": "NFC",
    "lowercase": True,
    "tokens": "words_and_symbols",
    "character_classes": "unicode",
    "word_ngram_range": [1, 1],
    "unspaced_ngram_range": [1, 2],
    "unspaced_scripts": ["Han", "Hiragana", "Katakana", "Thai"],
    "char_ngram_range": None,
    "digit_shapes": False,
}
_TFIDF_SETTINGS = {
    "tokenizer": _TOKENIZER,
    "tf_form": "sublinear",
    "idf_form": "smooth",
    "norm": "l2",
}
_HASHING_SETTINGS = {
    "tokenizer": _TOKENIZER
    | {"normalization": "none", "character_classes": "fixed_ranges", "digit_shapes": True},
    "token_hash": "fnv1a_crc32_salt",
    "token_weight": "sublinear_over_4",
    "number_hash": "five_nested_intervals",
}
_PERCENT_STYLES = {"signs": "signed", "shares": "fraction", "units": "percentage"}
_LOSSES = {0: "hinge", 1: "squared_hinge", 2: "log_loss", 3: "squared_error", 4: "absolute_error"}
_MISTAKE_DRIVEN_ALGORITHMS = {0: "perceptron", 1: "winnow", 2: "balanced_winnow"}
_ONLINE_SCALARS = """n_steps n_updates scale intercept n_averaged scale_sum intercept_sum
    auxiliary_scalar"""

_CERTIFICATES = {
    "GapCertificate": ("gap", "objective lower_bound gap"),
    "KernelCertificate": (
        "kernel",
        "objective lower_bound gap kkt_violation margin n_free n_bounded is_convex",
    ),
    "MistakeCertificate": ("mistake", "updates training_errors radius margin mistake_bound"),
    "NetworkCertificate": ("network", "units training_errors"),
    "BoostingCertificate": ("boosting", "rounds training_error hamming_loss error_bound"),
    "StreamCertificate": ("stream", "rows updates"),
}
_METRICS = """rows accuracy accuracy_interval baseline_accuracy roc_auc roc_auc_interval brier
    brier_interval baseline_brier mean_cost mean_cost_interval baseline_cost confusion per_label
    micro_f1 micro_f1_interval baseline_micro_f1 macro_f1 rmse rmse_interval baseline_rmse mae
    mae_interval groups"""
_LABEL_METRICS = """label rows predicted predicted_interval precision precision_interval recall
    recall_interval false_positive_rate false_positive_rate_interval"""

_CERTIFIED = "certificate_ history_"
_ONLINE = f"{_CERTIFIED} learning_ kept_ n_iter_"
_ESTIMATOR_STATES = {
    "AdaBoostClassifier": (
        "adaboost",
        f"{_CERTIFIED} model_ classes_ estimator_errors_ estimator_weights_ margins_",
    ),
    "KNeighborsClassifier": ("k_neighbors_classifier", "model_ classes_ loo_errors_"),
    "KNeighborsRegressor": ("k_neighbors_regressor", "model_ loo_errors_"),
    "KernelRegressor": ("kernel_regressor", "model_"),
    "LinearRegressor": ("linear_regressor", f"{_CERTIFIED} model_"),
    "LinearSVC": ("linear_classifier", f"{_CERTIFIED} model_ classes_ multilabel_"),
    "LogisticRegression": ("linear_classifier", f"{_CERTIFIED} model_ classes_ multilabel_"),
    "NearestNeighbors": ("nearest_neighbors", "store_"),
    "Perceptron": ("online_classifier", f"{_ONLINE} classes_ class_totals_ updates_"),
    "PolarFeatures": ("polar_features", "center_"),
    "SGDClassifier": ("online_classifier", f"{_ONLINE} classes_ class_totals_"),
    "SGDRegressor": ("online_regressor", _ONLINE),
    "SVC": ("svc", f"{_CERTIFIED} model_ classes_ n_iter_ n_support_ class_weight_"),
    "SVR": ("svr", f"{_CERTIFIED} model_ n_iter_"),
    "TableFeatures": ("table_features", "encoder_"),
    "TextFeatures": ("text_features", "encoder_"),
    "ThresholdNetwork": ("threshold_network", f"{_CERTIFIED} model_ classes_"),
    "Winnow": ("online_classifier", f"{_ONLINE} classes_ class_totals_ updates_"),
}
"""For each estimator, the type of its state in format 2, and its attributes in format 1."""


def to_format_2(document: Document) -> Document:
    """Return a format 1 document in format 2, or raise ValueError."""
    return _estimator(document) if _kind(document) == "SavedEstimator" else _trained_model(document)


# Reading objects


def _kind(node: object) -> str | None:
    kind = node.get("$kind") if isinstance(node, dict) else None
    return kind if isinstance(kind, str) else None


def _mapping(node: object) -> Document:
    if not isinstance(node, dict):
        raise ValueError(f"a {type(node).__name__} is in the place of an object")
    return node


def _take(node: object, kind: str, kept: str = "", /, **renamed: str) -> Document:
    """Return an object's fields under their new names, having checked its kind and its fields.

    ``kept`` lists the fields whose names stay, and ``renamed`` maps the others to their new names.
    """
    if _kind(node) != kind:
        raise ValueError(f"{_kind(node) or type(node).__name__!r} is in the place of a {kind}")
    names = {name: name for name in kept.split()} | renamed
    fields = check_fields(node, {"$kind", *names}, kind)
    return {new: fields[old] for old, new in names.items()}


def _each(migrate: Callable[[Any], Document], nodes: object) -> list[Document]:
    if not isinstance(nodes, list):
        raise ValueError(f"a {type(nodes).__name__} is in the place of a list")
    return [migrate(node) for node in nodes]


def _optional(migrate: Callable[[Any], Document], node: object) -> Document | None:
    return None if node is None else migrate(node)


def _matrix(node: object) -> Document:
    if isinstance(node, np.ndarray):
        return {"type": "dense", "values": node}
    old = check_fields(node, {"$csr", "shape"}, "a sparse matrix")
    data, indices, indptr = old["$csr"]
    return {
        "type": "csr",
        "data": data,
        "indices": indices,
        "indptr": indptr,
        "shape": old["shape"],
    }


# A trained model


def _trained_model(node: object) -> Document:
    old = _take(node, "TrainedModel", "layout encoder scaling task model training sequel")
    training = _take(
        old["training"],
        "Training",
        "learner parameters trials estimate certificate history ranking giveaways",
        rows="n_samples",
        unlabelled="unlabelled_rows",
    )
    diagnostics = {
        "certificate": _optional(_certificate, training.pop("certificate")),
        "history": training.pop("history"),
        "trials": _each(_trial, training.pop("trials")),
        "estimate": _optional(_metrics, training.pop("estimate")),
        "ranking": _each(_ranked_learner, training.pop("ranking")),
        "leaky_columns": training.pop("giveaways"),
        "validation": "cross-validation",
    }
    return {
        "type": "trained_model",
        "input_schema": _input_schema(old["layout"]),
        "preprocessor": _preprocessor(old["encoder"], old["scaling"]),
        "predictor": _predictor(old["model"]),
        "task": _task(old["task"], diagnostics["estimate"]),
        "online_state": _optional(_online_state, old["sequel"]),
        "drift_reference": None,
        "training": training | {"bands": None, "text_means": ()},
        "diagnostics": diagnostics,
    }


def _input_schema(node: object) -> Document:
    new = _take(
        node,
        "Layout",
        "format target columns header first_line separator quoted decimal encoding sheet "
        "index_base",
        labels="frequent_labels",
        width="n_features",
    )
    new |= {"refuses_totals": False, "group": None, "time": None, "weight": None}
    return new | {"columns": _each(_input_column, new["columns"])}


def _input_column(node: object) -> Document:
    new = _take(
        node,
        "Column",
        "name optional percent",
        kind="dtype",
        spellings="numeric_strings",
        type="declared_type",
    )
    new |= {"unit": "", "words": [], "magnitudes": None, "is_boolean": False}
    return new | {"percent": _PERCENT_STYLES[new["percent"]]}


def _task(node: object, estimate: Document | None) -> Document:
    if _kind(node) == "Regression":
        new = _take(node, "Regression", renamed="label_map", is_robust="robust")
        return new | {"type": "regression"}
    if _kind(node) == "Multilabel":
        new = _take(node, "Multilabel", "labels calibration separator at_least_one")
        new |= {"type": "multilabel", "thresholds": []}
    else:
        new = _take(node, "Classification", "labels calibration", decision="decision_rule")
        new["type"] = "classification"
        new["decision_rule"] = _decision_rule(new["decision_rule"])
        # The event is the rarer of two labels, or the second if their rows were not counted.
        counts = [label["rows"] for label in (estimate and estimate["per_label"]) or ()]
        new["positive"] = rarer_of_two(counts) if len(counts) == 2 else None
        new["points"] = None
    new["calibration"] = _take(new["calibration"], "Calibration", "slope offset")
    new["labels"] = _take(
        new["labels"],
        "Labels",
        "names",
        type="dtype",
        case_matters="case_sensitive",
        renamed="label_map",
    )
    return new


def _decision_rule(node: object) -> Document:
    old = _take(node, "Decision", "costs ceiling")
    limit = old["ceiling"]
    if limit is not None:
        limit = _take(limit, "Ceiling", "label rate threshold")
    return {"class_costs": old["costs"], "false_positive_limit": limit}


# Preprocessors


def _preprocessor(encoder: object, scaling: object) -> Document | None:
    if scaling is not None:
        if encoder is not None:
            raise ValueError("a model has both an encoder and a scaling")
        new = _take(scaling, "Scaling", "factors", columns="features")
        return new | {"type": "scaling", "tails": None}
    if _kind(encoder) == "HashEncoder":
        new = _take(
            encoder,
            "HashEncoder",
            numbers="numeric_columns",
            strings="string_columns",
            undecided="untyped_columns",
            bits="n_bits",
        )
        return new | _HASHING_SETTINGS | {"type": "hashing", "column_scales": {}}
    return _optional(_table_preprocessor, encoder)


def _table_preprocessor(node: object) -> Document:
    old = _take(node, "TableEncoder", "numbers categories texts left_out")
    return {
        "type": "table",
        "numbers": _numeric_terms(old["numbers"]),
        "categories": _one_hot_terms(old["categories"]),
        "pairs": [],
        "hashed_texts": None,
        "texts": _each(_text_term, old["texts"]),
        "dropped": _each(lambda column: _take(column, "LeftOut", "name reason"), old["left_out"]),
    }


def _numeric_terms(nodes: object) -> Document:
    fields = "name knots median missing quantiles is_raw"
    old = _each(lambda node: _take(node, "NumberColumn", fields), nodes)
    (is_raw,) = {column["is_raw"] for column in old} or {False}
    knots = [column["knots"] for column in old]
    tails = [(own[0], own[-1], 1.0) for own in knots]
    return {
        "columns": [column["name"] for column in old],
        "encoding": {False: "piecewise_linear", True: "raw"}[is_raw],
        "knots": np.concatenate(knots or [np.empty(0)]),
        "n_knots": np.array([len(own) for own in knots], np.int64),
        "medians": np.array([column["median"] for column in old]),
        "missing_rates": np.array([column["missing"] for column in old]),
        "quantiles": np.array([column["quantiles"] for column in old] or np.empty((0, 1))),
        "tails": np.reshape(tails, (-1, 3)).T,
        "special_codes": np.empty((len(old), 0)),
        "special_rates": np.empty((len(old), 0)),
        "extrapolation": "flat",
    }


def _one_hot_terms(nodes: object) -> Document:
    old = _each(lambda node: _take(node, "CategoryColumn", "name levels counts"), nodes)
    return {
        "columns": [column["name"] for column in old],
        "categories": [level for column in old for level in column["levels"]],
        "n_categories": np.array([len(column["levels"]) for column in old], np.int64),
        "counts": np.concatenate([column["counts"] for column in old] or [np.empty(0, np.int64)]),
        "matching": "nfc_lowercase_no_spaces",
    }


def _text_term(node: object) -> Document:
    old = _take(node, "TextColumn", "name encoder")
    return {"column": old["name"], "vectorizer": _vectorizer(old["encoder"])}


def _vectorizer(node: object) -> Document:
    return _take(node, "TextEncoder", "idf", terms="vocabulary") | _TFIDF_SETTINGS


# Predictors


def _predictor(node: object) -> Document:
    match _kind(node):
        case "KernelModel":
            return _kernel_svm(node)
        case "NetworkModel":
            layers = _take(
                node, "NetworkModel", "half_spaces", cells="and_layer", unions="or_layer"
            )
            new = {name: _linear(layer) for name, layer in layers.items()}
            return {"type": "threshold_network", **new}
        case "Boosted":
            return _adaboost(node)
        case "NeighborsModel":
            return _k_neighbors(node)
        case "Smoother":
            return _kernel_regression(node)
    return _linear(node)


def _linear(node: object) -> Document:
    return _take(node, "LinearModel", weights="coef", intercepts="intercept") | {"type": "linear"}


def _kernel_svm(node: object) -> Document:
    new = _take(
        node,
        "KernelModel",
        "kernel support",
        width="n_features",
        vectors="support_vectors",
        coefficients="dual_coef",
        intercepts="intercept",
        group_sizes="n_support",
    )
    if not isinstance(new["kernel"], str):
        new["kernel"] = _take(new["kernel"], "Kernel", "name gamma degree coef0")
    vectors = _matrix(new["support_vectors"])
    return new | {"type": "kernel_svm", "support_vectors": vectors, "coef": None, "landmarks": None}


def _adaboost(node: object) -> Document:
    new = _take(
        node,
        "Boosted",
        "ensemble",
        present="present_classes",
        count="n_classes",
        is_real="real_valued",
    )
    return new | {"type": "adaboost", "ensemble": _ensemble(new["ensemble"])}


def _ensemble(node: object) -> Document:
    if _kind(node) == "Committee":
        new = _take(node, "Committee", "members votes", width="n_features", base="base_score")
        return new | {"type": "voting", "members": _each(_predictor, new["members"])}
    new = _take(
        node,
        "Forest",
        "roots missing_goes_right",
        width="n_features",
        base="base_score",
        features="feature",
        thresholds="threshold",
        lefts="left_child",
        votes="value",
        importances="importance",
    )
    return new | {"type": "trees"}


def _k_neighbors(node: object) -> Document:
    new = _take(
        node,
        "NeighborsModel",
        "targets n_classes",
        store="index",
        count="n_neighbors",
        by_distance="distance_weighted",
    )
    return new | {"type": "k_neighbors", "index": _neighbor_index(new["index"])}


def _neighbor_index(node: object) -> Document:
    new = _take(node, "Store", "metric algorithm recall seed", rows="samples", count="n_neighbors")
    return new | {"samples": _matrix(new["samples"]), "p": 2.0}


def _kernel_regression(node: object) -> Document:
    new = _take(
        node, "Smoother", "targets bandwidth tol", rows="samples", row_weights="sample_weight"
    )
    return new | {"type": "kernel_regression", "samples": _matrix(new["samples"])}


# Online learning


def _online_state(node: object) -> Document:
    """Format 1 held this as the bytes of a nested file."""
    content = _take(node, "Sequel", "content")["content"]
    if not isinstance(content, np.ndarray) or content.dtype != np.uint8:
        raise ValueError("the online state is not an array of bytes")
    nested = container.from_bytes(content.tobytes())
    old = _take(nested, "StreamState", "rule learning rehearsal margins")
    return {
        "rule": _update_rule(old["rule"]),
        "model": _optional(_online_model, old["learning"]),
        "replay_buffer": _optional(_replay_buffer, old["rehearsal"]),
        "recent_margins": old["margins"],
        "class_weights": {},
        "weight_unit": {"total": 0.0, "count": 0},
    }


def _update_rule(node: object) -> Document:
    if _kind(node) == "MistakeRule":
        new = _take(
            node,
            "MistakeRule",
            "margin",
            kind="algorithm",
            rate="eta0",
            delay="t0",
            intercept="initial_intercept",
            learns_intercept="fit_intercept",
            averaged="average",
        )
        algorithm = _MISTAKE_DRIVEN_ALGORITHMS[new["algorithm"]]
        return new | {"type": "mistake_driven", "algorithm": algorithm}
    new = _take(
        node,
        "SgdRule",
        "loss l1 l2",
        rate="eta0",
        delay="t0",
        power="power_t",
        cautious="clip_steps",
        average_from="average_start",
        intercept="initial_intercept",
        intercept_gain="intercept_rate_ratio",
    )
    return new | {"type": "sgd", "loss": _LOSSES[new["loss"]]}


def _online_model(node: object) -> Document:
    old = _take(node, "Learning", "rule planes")
    return {"rule": _update_rule(old["rule"]), "weights": _each(_online_weights, old["planes"])}


def _online_weights(node: object) -> Document:
    new = _take(
        node, "Plane", "numbers", vector="unscaled_coef", sums="average_offset", spare="auxiliary"
    )
    scalars = np.asarray(new.pop("numbers")).tolist()
    return new | dict(zip(_ONLINE_SCALARS.split(), scalars, strict=True))


def _replay_buffer(node: object) -> Document:
    new = _take(
        node,
        "Rehearsal",
        rows="samples",
        codes="classes",
        seen="n_seen",
        last_code="last_class",
        run="run_length",
    )
    sample_weight = np.ones(len(new["classes"]))
    return new | {
        "samples": _matrix(new["samples"]),
        "sample_weight": sample_weight,
        "capacity": 2048,
        "max_replays": 1,
    }


# Diagnostics


def _certificate(node: object) -> Document:
    kind = _kind(node)
    if kind not in _CERTIFICATES:
        raise ValueError(f"{kind!r} is not a certificate")
    tag, fields = _CERTIFICATES[kind]
    return _take(node, kind, f"converged stop_reason {fields}") | {"type": tag}


def _trial(node: object) -> Document:
    return _take(node, "Trial", "parameters loss")


def _ranked_learner(node: object) -> Document:
    new = _take(node, "Standing", "learner loss metrics", noise="standard_error")
    return new | {"metrics": _metrics(new["metrics"])}


def _metrics(node: object) -> Document:
    new = _take(node, "Metrics", _METRICS)
    if new["per_label"] is not None:
        new["per_label"] = _each(_label_metrics, new["per_label"])
    new["groups"] = {
        column: {value: _metrics(metrics) for value, metrics in _mapping(groups).items()}
        for column, groups in _mapping(new["groups"]).items()
    }
    return new


def _label_metrics(node: object) -> Document:
    return _take(node, "LabelMetrics", _LABEL_METRICS) | {"f1": None}


def _update(node: object) -> Document:
    old = check_fields(node, {"plane", "row", "coef", "intercept"}, "an update")
    return {"output" if key == "plane" else key: value for key, value in old.items()}


# Estimators


def _estimator(node: object) -> Document:
    config = _estimator_config(node)
    name = config["name"]
    if name not in _ESTIMATOR_STATES:
        raise ValueError(f"it holds a {name!r}, which this release does not know")
    tag, attributes = _ESTIMATOR_STATES[name]
    old = dict(_mapping(_mapping(node)["state"]))
    feature_names = old.pop("feature_names_in_", None)
    check_fields(old, {"n_features_in_", *attributes.split()}, name)
    n_features = old.pop("n_features_in_")

    diagnostics: Document = {}
    if "certificate_" in old:
        diagnostics["certificate"] = _certificate(old.pop("certificate_"))
        diagnostics["history"] = old.pop("history_")
    if "updates_" in old:
        diagnostics["updates"] = _each(_update, old.pop("updates_"))
    state = dict(_estimator_attribute(tag, key, value) for key, value in old.items())
    if "online_model" in state:
        fit = {key: state.pop(key) for key in ("online_model", "predictor", "n_iter")}
        state["fit"] = fit
    if tag == "svc":
        state["sigmoids"] = None
    if tag == "linear_regressor":
        state["y_ndim"] = 1
    return {
        "type": "estimator",
        "config": config,
        "n_features_in": n_features,
        "feature_names_in": feature_names,
        "state": state | {"type": tag},
        "diagnostics": diagnostics,
    }


def _estimator_config(node: object) -> Document:
    old = _take(node, "SavedEstimator", "name parameters state")
    parameters = {}
    sub_estimators = {}
    for name, value in _mapping(old["parameters"]).items():
        if _kind(value) == "SavedEstimator":
            sub_estimators[name] = _estimator_config(value)
        else:
            parameters[name] = value
    is_exact_classifier = old["name"] in ("LinearSVC", "LogisticRegression")
    if is_exact_classifier and parameters.get("penalty") == "l2":
        parameters["penalty"] = "auto"  # it gave way to l1_ratio
    return {"name": old["name"], "parameters": parameters, "sub_estimators": sub_estimators}


def _estimator_attribute(tag: str, name: str, value: object) -> tuple[str, object]:
    """Return the field of an estimator's state, and its value, for one fitted attribute."""
    match name:
        case "model_":
            return "predictor", _predictor(value)
        case "kept_":
            return "predictor", _optional(_linear, value)
        case "learning_":
            return "online_model", _online_model(value)
        case "class_totals_":
            return "class_weight_sums", value
        case "store_":
            return "index", _neighbor_index(value)
        case "encoder_" if tag == "table_features":
            return "preprocessor", _table_preprocessor(value)
        case "encoder_":
            return "vectorizer", _vectorizer(value)
    return name.removesuffix("_"), value
