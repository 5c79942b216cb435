"""Convert update rules and partly learnt weights to and from the file schema.

Learning changes the weights in place, so they are copied in both directions.
"""

import numpy as np

from widemargin.numerics.losses import LOSSES
from widemargin.online.mistake_driven import ADDITIVE, BALANCED, POSITIVE, MistakeRule
from widemargin.online.model import OnlineModel
from widemargin.online.sgd import SgdRule
from widemargin.online.weights import (
    AUXILIARY,
    INTERCEPT,
    INTERCEPT_SUM,
    N_AVERAGED,
    N_STEPS,
    N_UPDATES,
    SCALE,
    SCALE_SUM,
    UpdateRule,
    WeightVector,
)
from widemargin.serialization import file_schema as fs
from widemargin.serialization.container import unsupported

_ALGORITHM_NAMES: dict[int, fs.MistakeDrivenAlgorithm] = {
    ADDITIVE: "perceptron",
    POSITIVE: "winnow",
    BALANCED: "balanced_winnow",
}
_ALGORITHM_TAGS = {name: tag for tag, name in _ALGORITHM_NAMES.items()}
_LOSS_NAMES = {tag: name for name, tag in LOSSES.items()}


def dump_online_model(model: OnlineModel) -> fs.OnlineModel:
    return fs.OnlineModel(
        rule=dump_rule(model.rule), weights=tuple(map(_dump_weights, model.weight_vectors))
    )


def load_online_model(saved: fs.OnlineModel) -> OnlineModel:
    return OnlineModel(
        rule=load_rule(saved.rule), weight_vectors=tuple(map(_load_weights, saved.weights))
    )


def dump_rule(rule: UpdateRule) -> fs.UpdateRule:
    match rule:
        case MistakeRule():
            return fs.MistakeDrivenRule(
                algorithm=_ALGORITHM_NAMES[rule.kind],
                eta0=rule.rate,
                t0=float(rule.t0),
                margin=rule.margin,
                initial_intercept=rule.initial_intercept,
                fit_intercept=rule.fit_intercept,
                average=rule.averaged,
            )
        case SgdRule():
            return fs.SgdRule(
                loss=_LOSS_NAMES[rule.loss],
                l1=rule.l1,
                l2=rule.l2,
                eta0=rule.rate,
                t0=float(rule.t0),
                power_t=rule.power_t,
                clip_steps=rule.clip_steps,
                average_start=rule.average_from,
                initial_intercept=rule.initial_intercept,
                intercept_rate_ratio=rule.intercept_rate_ratio,
            )
    raise unsupported("the update rule", rule)


def load_rule(saved: fs.UpdateRule) -> UpdateRule:
    match saved:
        case fs.MistakeDrivenRule():
            return MistakeRule(
                kind=_ALGORITHM_TAGS[saved.algorithm],
                rate=saved.eta0,
                t0=saved.t0,
                margin=saved.margin,
                initial_intercept=saved.initial_intercept,
                fit_intercept=saved.fit_intercept,
                averaged=saved.average,
            )
        case fs.SgdRule():
            if saved.loss not in LOSSES:
                raise ValueError(f"there is no loss called {saved.loss!r}")
            return SgdRule(
                loss=LOSSES[saved.loss],
                l1=saved.l1,
                l2=saved.l2,
                rate=saved.eta0,
                t0=saved.t0,
                power_t=saved.power_t,
                clip_steps=saved.clip_steps,
                average_from=saved.average_start,
                initial_intercept=saved.initial_intercept,
                intercept_rate_ratio=saved.intercept_rate_ratio,
            )


def _dump_weights(weights: WeightVector) -> fs.OnlineWeights:
    scalars = weights.scalars.tolist()
    return fs.OnlineWeights(
        unscaled_coef=weights.unscaled_coef.copy(),
        average_offset=weights.average_offset.copy(),
        auxiliary=weights.auxiliary.copy(),
        n_steps=scalars[N_STEPS],
        n_updates=scalars[N_UPDATES],
        scale=scalars[SCALE],
        intercept=scalars[INTERCEPT],
        n_averaged=scalars[N_AVERAGED],
        scale_sum=scalars[SCALE_SUM],
        intercept_sum=scalars[INTERCEPT_SUM],
        auxiliary_scalar=scalars[AUXILIARY],
    )


def _load_weights(saved: fs.OnlineWeights) -> WeightVector:
    scalars = {
        N_STEPS: saved.n_steps,
        N_UPDATES: saved.n_updates,
        SCALE: saved.scale,
        INTERCEPT: saved.intercept,
        N_AVERAGED: saved.n_averaged,
        SCALE_SUM: saved.scale_sum,
        INTERCEPT_SUM: saved.intercept_sum,
        AUXILIARY: saved.auxiliary_scalar,
    }
    return WeightVector(
        unscaled_coef=saved.unscaled_coef.copy(),
        average_offset=saved.average_offset.copy(),
        auxiliary=saved.auxiliary.copy(),
        scalars=np.array([scalars[index] for index in range(len(scalars))], np.float64),
    )
