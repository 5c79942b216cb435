"""Convert certificates, metrics and the record of a search to and from free-form metadata.

Certificates and metrics are saved under the names that users see as attributes and in ``--json``.
A new metric therefore needs no new format: it is None for an older model. A name that this release
does not know is refused, so nothing is ever lost in silence.
"""

import dataclasses
from collections.abc import Collection

from widemargin.core import certificates
from widemargin.core.certificates import Certificate
from widemargin.core.driver import Record
from widemargin.explain.band_counts import BandCounts
from widemargin.inference.records import RankedLearner, TrainingRecord, Trial
from widemargin.metrics.scores import LabelMetrics, Metrics
from widemargin.serialization import file_schema as fs
from widemargin.serialization.container import check_fields

_CERTIFICATE_CLASSES: dict[str, type[Certificate]] = {
    "gap": certificates.GapCertificate,
    "kernel": certificates.KernelCertificate,
    "low_rank": certificates.LowRankCertificate,
    "mistake": certificates.MistakeCertificate,
    "network": certificates.NetworkCertificate,
    "boosting": certificates.BoostingCertificate,
    "stream": certificates.StreamCertificate,
}
_CERTIFICATE_TAGS = {kind: tag for tag, kind in _CERTIFICATE_CLASSES.items()}


class _Trial(fs.Struct, frozen=True):
    parameters: dict[str, float | str]
    loss: float


class _RankedLearner(fs.Struct, frozen=True):
    learner: str
    loss: float
    standard_error: float
    metrics: fs.Metadata


class _TrainingDiagnostics(fs.Struct, frozen=True):
    certificate: fs.Metadata | None
    history: tuple[Record, ...]
    trials: tuple[_Trial, ...]
    estimate: fs.Metadata | None
    ranking: tuple[_RankedLearner, ...]
    leaky_columns: tuple[str, ...]
    validation: str


def dump_training(record: TrainingRecord) -> tuple[fs.TrainingInfo, fs.Metadata]:
    """Return the facts of training that `learn` and `explain` use, and the diagnostics."""
    info = fs.TrainingInfo(
        learner=record.learner,
        n_samples=record.rows,
        parameters=record.parameters,
        unlabelled_rows=record.unlabelled,
        bands=None if record.bands is None else fs.BandCounts(*record.bands),
        text_means=record.text_means,
    )
    diagnostics = {
        "certificate": record.certificate and dump_certificate(record.certificate),
        "history": record.history,
        "trials": [_Trial(trial.parameters, trial.loss) for trial in record.trials],
        "estimate": record.estimate and dataclasses.asdict(record.estimate),
        "ranking": [
            _RankedLearner(
                entry.learner, entry.loss, entry.standard_error, dataclasses.asdict(entry.metrics)
            )
            for entry in record.ranking
        ],
        "leaky_columns": record.leaky_columns,
        "validation": record.validation,
    }
    return info, diagnostics


def load_training(info: fs.TrainingInfo, diagnostics: fs.Metadata) -> TrainingRecord:
    saved = fs.validate(diagnostics, _TrainingDiagnostics)
    return TrainingRecord(
        learner=info.learner,
        rows=info.n_samples,
        parameters=info.parameters,
        unlabelled=info.unlabelled_rows,
        bands=None if info.bands is None else _load_bands(info.bands),
        text_means=info.text_means,
        certificate=None if saved.certificate is None else load_certificate(saved.certificate),
        history=saved.history,
        trials=tuple(Trial(parameters=trial.parameters, loss=trial.loss) for trial in saved.trials),
        estimate=None if saved.estimate is None else _load_metrics(saved.estimate),
        ranking=tuple(map(_load_ranked_learner, saved.ranking)),
        leaky_columns=saved.leaky_columns,
        validation=saved.validation,
    )


def dump_certificate(certificate: Certificate) -> fs.Metadata:
    assert dataclasses.is_dataclass(certificate)
    return {"type": _CERTIFICATE_TAGS[type(certificate)], **dataclasses.asdict(certificate)}


def load_certificate(saved: object) -> Certificate:
    values = fs.validate(saved, fs.Metadata)
    kind = _CERTIFICATE_CLASSES[values["type"]]
    check_fields(values, {"type", *_field_names(kind)}, "the certificate")
    return fs.validate(values, kind)


def _load_bands(saved: fs.BandCounts) -> BandCounts:
    return BandCounts(saved.rows, saved.weights, saved.event_weights, saved.progress)


def _load_ranked_learner(saved: _RankedLearner) -> RankedLearner:
    return RankedLearner(
        learner=saved.learner,
        loss=saved.loss,
        standard_error=saved.standard_error,
        metrics=_load_metrics(saved.metrics),
    )


def _load_metrics(saved: fs.Metadata) -> Metrics:
    metrics = fs.validate(saved, Metrics)
    _refuse_unknown(saved, Metrics)
    for label_metrics in saved.get("per_label") or ():
        _refuse_unknown(label_metrics, LabelMetrics)
    return metrics


def _refuse_unknown(names: Collection[str], kind: type) -> None:
    if unknown := set(names) - _field_names(kind):
        raise ValueError(f"{min(unknown)!r} is not a metric")


def _field_names(kind: type) -> set[str]:
    return {field.name for field in dataclasses.fields(kind)}
