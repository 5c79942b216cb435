"""Convert predictors to and from the file schema.

Each family is imported only when it is met. All but the linear one import the compiler, which would
slow the start of every command.
"""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from widemargin.core.model import Model
from widemargin.linear.compact_model import CompactLinearModel
from widemargin.linear.model import LinearModel
from widemargin.serialization import file_schema as fs
from widemargin.serialization.container import unsupported
from widemargin.serialization.matrices import dump_indices, dump_matrix, dump_reals, load_matrix

if TYPE_CHECKING:
    from widemargin.boosting.model import BoostedModel
    from widemargin.boosting.tree_ensemble import TreeEnsemble
    from widemargin.boosting.voting import VotingEnsemble
    from widemargin.neighbors.kernel_regression import KernelRegressionModel
    from widemargin.neighbors.model import NeighborsModel
    from widemargin.neighbors.search import NeighborSearch
    from widemargin.online.network import NetworkModel
    from widemargin.svm.model import KernelModel


def dump_predictor(model: Model) -> fs.Predictor:
    if isinstance(model, LinearModel):
        return dump_linear(model)
    if isinstance(model, CompactLinearModel):
        return _dump_compact(model)

    from widemargin.boosting.model import BoostedModel
    from widemargin.neighbors.kernel_regression import KernelRegressionModel
    from widemargin.neighbors.model import NeighborsModel
    from widemargin.online.network import NetworkModel
    from widemargin.svm.model import KernelModel

    match model:
        case KernelModel():
            return dump_kernel_svm(model)
        case NetworkModel():
            return dump_network(model)
        case BoostedModel():
            return dump_adaboost(model)
        case NeighborsModel():
            return dump_k_neighbors(model)
        case KernelRegressionModel():
            return dump_kernel_regression(model)
    raise unsupported("the predictor", model)


def load_predictor(saved: fs.Predictor) -> Model:
    match saved:
        case fs.LinearPredictor():
            return load_linear(saved)
        case fs.CompactLinearPredictor():
            return _load_compact(saved)
        case fs.KernelPredictor():
            return load_kernel_svm(saved)
        case fs.ThresholdNetworkPredictor():
            return load_network(saved)
        case fs.AdaBoostPredictor():
            return load_adaboost(saved)
        case fs.KNeighborsPredictor():
            return load_k_neighbors(saved)
        case fs.KernelRegressionPredictor():
            return load_kernel_regression(saved)


def dump_linear(model: LinearModel) -> fs.LinearPredictor:
    return fs.LinearPredictor(coef=model.coef, intercept=model.intercept)


def load_linear(saved: fs.LinearPredictor) -> LinearModel:
    return LinearModel(coef=saved.coef, intercept=saved.intercept)


def _dump_compact(model: CompactLinearModel) -> fs.CompactLinearPredictor:
    is_nonzero = model.stored.coef != 0
    return fs.CompactLinearPredictor(
        features=dump_indices(model.features),
        is_nonzero=np.packbits(is_nonzero),
        nonzero_coef=dump_reals(model.stored.coef[is_nonzero]),
        intercept=model.stored.intercept,
        n_features=model.n_features,
    )


def _load_compact(saved: fs.CompactLinearPredictor) -> CompactLinearModel:
    shape = (len(saved.intercept), len(saved.features))
    is_nonzero = np.unpackbits(saved.is_nonzero)[: shape[0] * shape[1]].reshape(shape).view(bool)
    coef = np.zeros(shape)
    coef[is_nonzero] = saved.nonzero_coef
    features = saved.features.astype(np.int64)
    return CompactLinearModel(LinearModel(coef, saved.intercept), features, saved.n_features)


def dump_kernel_svm(model: "KernelModel") -> fs.KernelPredictor:
    from widemargin.kernels.functions import Kernel
    from widemargin.svm.low_rank.model import LandmarkModel

    kernel = model.kernel
    if callable(kernel):
        raise unsupported("kernel", kernel)
    return fs.KernelPredictor(
        kernel=(
            fs.KernelFunction(kernel.name, kernel.gamma, kernel.degree, kernel.coef0)
            if isinstance(kernel, Kernel)
            else kernel
        ),
        n_features=model.n_features,
        support=model.support,
        support_vectors=dump_matrix(model.vectors),
        dual_coef=model.dual_coef,
        intercept=model.intercept,
        n_support=model.group_sizes,
        coef=None if model.coef is None else dump_matrix(model.coef),
        landmarks=(
            fs.Landmarks(model.landmark_classes, model.is_class_present)
            if isinstance(model, LandmarkModel)
            else None
        ),
    )


def load_kernel_svm(saved: fs.KernelPredictor) -> "KernelModel":
    from widemargin.kernels.functions import Kernel
    from widemargin.svm.low_rank.model import LandmarkModel
    from widemargin.svm.model import KernelModel

    make: Callable[..., KernelModel] = KernelModel
    if saved.landmarks:
        make = partial(
            LandmarkModel,
            landmark_classes=saved.landmarks.classes,
            is_class_present=saved.landmarks.is_class_present,
        )
    kernel = saved.kernel
    return make(
        kernel=(
            Kernel(name=kernel.name, gamma=kernel.gamma, degree=kernel.degree, coef0=kernel.coef0)
            if isinstance(kernel, fs.KernelFunction)
            else kernel
        ),
        n_features=saved.n_features,
        support=saved.support,
        vectors=load_matrix(saved.support_vectors),
        dual_coef=saved.dual_coef,
        intercept=saved.intercept,
        group_sizes=saved.n_support,
        coef=None if saved.coef is None else load_matrix(saved.coef),
    )


def dump_network(model: "NetworkModel") -> fs.ThresholdNetworkPredictor:
    return fs.ThresholdNetworkPredictor(
        half_spaces=dump_linear(model.half_spaces),
        and_layer=dump_linear(model.cells),
        or_layer=dump_linear(model.unions),
    )


def load_network(saved: fs.ThresholdNetworkPredictor) -> "NetworkModel":
    from widemargin.online.network import NetworkModel

    return NetworkModel(
        half_spaces=load_linear(saved.half_spaces),
        cells=load_linear(saved.and_layer),
        unions=load_linear(saved.or_layer),
    )


def dump_adaboost(model: "BoostedModel") -> fs.AdaBoostPredictor:
    return fs.AdaBoostPredictor(
        ensemble=_dump_ensemble(model.ensemble),
        n_classes=model.n_classes,
        present_classes=model.present_classes,
        real_valued=model.is_real,
    )


def load_adaboost(saved: fs.AdaBoostPredictor) -> "BoostedModel":
    from widemargin.boosting.model import BoostedModel

    return BoostedModel(
        ensemble=_load_ensemble(saved.ensemble),
        n_classes=saved.n_classes,
        present_classes=saved.present_classes,
        is_real=saved.real_valued,
    )


def _dump_ensemble(
    ensemble: "TreeEnsemble | VotingEnsemble",
) -> fs.TreeEnsemble | fs.VotingEnsemble:
    from widemargin.boosting.voting import VotingEnsemble

    if isinstance(ensemble, VotingEnsemble):
        return fs.VotingEnsemble(
            n_features=ensemble.n_features,
            base_score=ensemble.intercept,
            members=tuple(map(dump_predictor, ensemble.estimators)),
            votes=ensemble.votes,
        )
    return fs.TreeEnsemble(
        n_features=ensemble.n_features,
        base_score=ensemble.intercept,
        roots=ensemble.roots,
        feature=ensemble.features,
        threshold=ensemble.thresholds,
        missing_goes_right=ensemble.missing_goes_right,
        left_child=ensemble.left_children,
        value=ensemble.votes,
        importance=ensemble.importances,
    )


def _load_ensemble(saved: fs.TreeEnsemble | fs.VotingEnsemble) -> "TreeEnsemble | VotingEnsemble":
    from widemargin.boosting.tree_ensemble import TreeEnsemble
    from widemargin.boosting.voting import VotingEnsemble

    if isinstance(saved, fs.VotingEnsemble):
        return VotingEnsemble(
            n_features=saved.n_features,
            intercept=saved.base_score,
            estimators=tuple(map(load_predictor, saved.members)),
            votes=saved.votes,
        )
    return TreeEnsemble(
        n_features=saved.n_features,
        intercept=saved.base_score,
        roots=saved.roots,
        features=saved.feature,
        thresholds=saved.threshold,
        missing_goes_right=saved.missing_goes_right,
        left_children=saved.left_child,
        votes=saved.value,
        importances=saved.importance,
    )


def dump_k_neighbors(model: "NeighborsModel") -> fs.KNeighborsPredictor:
    return fs.KNeighborsPredictor(
        index=dump_neighbor_index(model.search),
        targets=model.targets,
        n_classes=model.n_classes,
        n_neighbors=model.n_neighbors,
        distance_weighted=model.by_distance,
    )


def load_k_neighbors(saved: fs.KNeighborsPredictor) -> "NeighborsModel":
    from widemargin.neighbors.model import NeighborsModel

    return NeighborsModel(
        search=load_neighbor_index(saved.index),
        targets=saved.targets,
        n_classes=saved.n_classes,
        n_neighbors=saved.n_neighbors,
        by_distance=saved.distance_weighted,
    )


def dump_neighbor_index(search: "NeighborSearch") -> fs.NeighborIndex:
    return fs.NeighborIndex(
        samples=dump_matrix(search.rows),
        metric=search.metric,
        algorithm=search.algorithm,
        n_neighbors=search.n_neighbors,
        recall=search.recall,
        seed=search.seed,
        p=search.p,
    )


def load_neighbor_index(saved: fs.NeighborIndex) -> "NeighborSearch":
    from widemargin.neighbors.search import NeighborSearch

    return NeighborSearch(
        rows=load_matrix(saved.samples),
        metric=saved.metric,
        algorithm=saved.algorithm,
        n_neighbors=saved.n_neighbors,
        recall=saved.recall,
        seed=saved.seed,
        p=saved.p,
    )


def dump_kernel_regression(model: "KernelRegressionModel") -> fs.KernelRegressionPredictor:
    return fs.KernelRegressionPredictor(
        samples=dump_matrix(model.rows),
        targets=model.targets,
        sample_weight=model.sample_weight,
        bandwidth=model.bandwidth,
        tol=model.tol,
    )


def load_kernel_regression(saved: fs.KernelRegressionPredictor) -> "KernelRegressionModel":
    from widemargin.neighbors.kernel_regression import KernelRegressionModel

    return KernelRegressionModel(
        rows=load_matrix(saved.samples),
        targets=saved.targets,
        sample_weight=saved.sample_weight,
        bandwidth=saved.bandwidth,
        tol=saved.tol,
    )
