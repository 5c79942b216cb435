"""Convert a trained model, its input schema and its task to and from the file schema."""

from widemargin.inference.batch_scorer import Encoder
from widemargin.inference.model import TrainedModel
from widemargin.inference.online_state import PackedOnlineState
from widemargin.io.schema import Column, Schema
from widemargin.preprocessing.table import TableEncoder
from widemargin.serialization import file_schema as fs
from widemargin.serialization import preprocessors
from widemargin.serialization.container import unsupported
from widemargin.serialization.diagnostics import dump_training, load_training
from widemargin.serialization.drift_reference import dump_reference, load_reference
from widemargin.serialization.predictors import dump_predictor, load_predictor
from widemargin.tasks.base import Task
from widemargin.tasks.calibration import Calibration
from widemargin.tasks.classification import Classification
from widemargin.tasks.decision import DecisionRule, FalsePositiveLimit
from widemargin.tasks.labels import Labels
from widemargin.tasks.multilabel import Multilabel
from widemargin.tasks.points import PointsScale
from widemargin.tasks.regression import Regression


def dump_trained_model(model: TrainedModel) -> fs.TrainedModelFile:
    training, diagnostics = dump_training(model.training)
    online_state = model.online_state and model.online_state.saved
    assert isinstance(online_state, fs.OnlineState | None)
    return fs.TrainedModelFile(
        input_schema=_dump_schema(model.schema),
        preprocessor=_dump_preprocessor(model),
        predictor=dump_predictor(model.predictor),
        task=_dump_task(model.task),
        online_state=online_state,
        drift_reference=dump_reference(model.drift_reference),
        training=training,
        diagnostics=diagnostics,
    )


def load_trained_model(saved: fs.TrainedModelFile) -> TrainedModel:
    encoder: Encoder | None = None
    scaling = None
    match saved.preprocessor:
        case fs.TablePreprocessor():
            encoder = preprocessors.load_table(saved.preprocessor)
        case fs.HashingPreprocessor():
            encoder = preprocessors.load_hashing(saved.preprocessor)
        case fs.ScalingPreprocessor():
            scaling = preprocessors.load_scaling(saved.preprocessor)
    return TrainedModel(
        schema=_load_schema(saved.input_schema),
        encoder=encoder,
        scaling=scaling,
        task=_load_task(saved.task),
        predictor=load_predictor(saved.predictor),
        training=load_training(saved.training, saved.diagnostics),
        online_state=None if saved.online_state is None else PackedOnlineState(saved.online_state),
        drift_reference=load_reference(saved.drift_reference),
    )


def _dump_preprocessor(model: TrainedModel) -> fs.Preprocessor | None:
    if model.encoder is None:
        return None if model.scaling is None else preprocessors.dump_scaling(model.scaling)
    if isinstance(model.encoder, TableEncoder):
        return preprocessors.dump_table(model.encoder)

    from widemargin.preprocessing.hashing import HashEncoder  # imports the compiler

    if isinstance(model.encoder, HashEncoder):
        return preprocessors.dump_hashing(model.encoder)
    raise unsupported("the encoder", model.encoder)


def _dump_schema(schema: Schema) -> fs.InputSchema:
    return fs.InputSchema(
        format=schema.format,
        target=schema.target,
        columns=tuple(map(_dump_column, schema.columns)),
        frequent_labels=schema.labels,
        header=schema.header,
        first_line=schema.first_line,
        separator=schema.separator,
        quoted=schema.quoted,
        decimal=schema.decimal,
        encoding=schema.encoding,
        sheet=schema.sheet,
        index_base=schema.index_base,
        n_features=schema.n_features,
        refuses_totals=schema.refuses_totals,
        group=schema.group,
        time=schema.time,
        weight=schema.weight,
    )


def _load_schema(saved: fs.InputSchema) -> Schema:
    return Schema(
        format=saved.format,
        target=saved.target,
        columns=tuple(map(_load_column, saved.columns)),
        labels=saved.frequent_labels,
        header=saved.header,
        first_line=saved.first_line,
        separator=saved.separator,
        quoted=saved.quoted,
        decimal=saved.decimal,
        encoding=saved.encoding,
        sheet=saved.sheet,
        index_base=saved.index_base,
        n_features=saved.n_features,
        refuses_totals=saved.refuses_totals,
        group=saved.group,
        time=saved.time,
        weight=saved.weight,
    )


def _dump_column(column: Column) -> fs.InputColumn:
    return fs.InputColumn(
        name=column.name,
        dtype=column.dtype,
        optional=column.optional,
        numeric_strings=column.spellings,
        declared_type=column.type,
        percent=column.percent,
        unit=column.unit,
        words=column.words,
        magnitudes=column.magnitudes,
        is_boolean=column.is_boolean,
    )


def _load_column(saved: fs.InputColumn) -> Column:
    return Column(
        name=saved.name,
        dtype=saved.dtype,
        optional=saved.optional,
        spellings=saved.numeric_strings,
        type=saved.declared_type,
        percent=saved.percent,
        unit=saved.unit,
        words=saved.words,
        magnitudes=saved.magnitudes,
        is_boolean=saved.is_boolean,
    )


def _dump_task(task: Task) -> fs.Task:
    match task:
        case Classification():
            return fs.ClassificationTask(
                labels=_dump_labels(task.labels),
                calibration=fs.Calibration(task.calibration.slope, task.calibration.offset),
                decision_rule=_dump_decision_rule(task.decision),
                positive=task.positive,
                points=_dump_points(task.points),
            )
        case Multilabel():
            return fs.MultilabelTask(
                labels=_dump_labels(task.labels),
                calibration=fs.Calibration(task.calibration.slope, task.calibration.offset),
                separator=task.separator,
                at_least_one=task.at_least_one,
                thresholds=task.thresholds,
            )
        case Regression():
            return fs.RegressionTask(label_map=task.label_map, robust=task.is_robust)
    raise unsupported("the task", task)


def _load_task(saved: fs.Task) -> Task:
    match saved:
        case fs.ClassificationTask():
            return Classification(
                labels=_load_labels(saved.labels),
                calibration=Calibration(saved.calibration.slope, saved.calibration.offset),
                decision=_load_decision_rule(saved.decision_rule),
                positive=saved.positive,
                points=_load_points(saved.points),
            )
        case fs.MultilabelTask():
            return Multilabel(
                labels=_load_labels(saved.labels),
                calibration=Calibration(saved.calibration.slope, saved.calibration.offset),
                separator=saved.separator,
                at_least_one=saved.at_least_one,
                thresholds=saved.thresholds,
            )
        case fs.RegressionTask():
            return Regression(label_map=saved.label_map, is_robust=saved.robust)


def _dump_labels(labels: Labels) -> fs.Labels:
    return fs.Labels(
        names=labels.names,
        dtype=labels.type,
        case_sensitive=labels.case_matters,
        label_map=labels.label_map,
    )


def _load_labels(saved: fs.Labels) -> Labels:
    return Labels(
        names=saved.names,
        type=saved.dtype,
        case_matters=saved.case_sensitive,
        label_map=saved.label_map,
    )


def _dump_decision_rule(rule: DecisionRule) -> fs.DecisionRule:
    limit = rule.false_positive_limit
    return fs.DecisionRule(
        class_costs=rule.costs,
        false_positive_limit=(
            None
            if limit is None
            else fs.FalsePositiveLimit(limit.label, limit.rate, limit.threshold)
        ),
    )


def _load_decision_rule(saved: fs.DecisionRule) -> DecisionRule:
    limit = saved.false_positive_limit
    return DecisionRule(
        costs=saved.class_costs,
        false_positive_limit=(
            None if limit is None else FalsePositiveLimit(limit.label, limit.rate, limit.threshold)
        ),
    )


def _dump_points(scale: PointsScale | None) -> fs.PointsScale | None:
    return None if scale is None else fs.PointsScale(scale.score, scale.odds, scale.to_double)


def _load_points(saved: fs.PointsScale | None) -> PointsScale | None:
    return None if saved is None else PointsScale(saved.score, saved.odds, saved.points_to_double)
