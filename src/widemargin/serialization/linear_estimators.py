"""Convert the fitted state of the linear estimators to and from the file schema."""

from msgspec.structs import asdict

from widemargin.estimators.lasso_cv import LassoCV
from widemargin.estimators.least_squares import LinearRegression
from widemargin.estimators.linear import LinearClassifier, LinearEstimator
from widemargin.estimators.logistic_cv import LogisticRegressionCV, PenaltySearch
from widemargin.estimators.regressor import BaseLinearRegressor
from widemargin.serialization import file_schema as fs
from widemargin.serialization.predictors import dump_linear, load_linear


def dump_linear_state(estimator: LinearEstimator) -> fs.EstimatorState:
    predictor = dump_linear(estimator.model_)
    if isinstance(estimator, LinearClassifier):
        classifier = fs.LinearClassifierState(predictor, estimator.classes_, estimator.multilabel_)
        if isinstance(estimator, LogisticRegressionCV):
            return fs.LogisticCvState(classifier, **vars(estimator.search_))
        return classifier
    regressor = fs.LinearRegressorState(predictor, estimator.y_ndim)
    if isinstance(estimator, LinearRegression):
        return fs.LeastSquaresState(regressor, estimator.rank_, estimator.singular_)
    if isinstance(estimator, LassoCV):
        return fs.LassoCvState(regressor, estimator.alpha_, estimator.alphas_, estimator.mse_path_)
    return regressor


def restore_linear_state(estimator: LinearEstimator, state: fs.EstimatorState) -> bool:
    """Set the estimator's attributes, and return whether the state was one of its kind."""
    match estimator, state:
        case LogisticRegressionCV() as search, fs.LogisticCvState() as saved:
            fields = asdict(saved)
            state = fields.pop("fit")
            search.search_ = PenaltySearch(**fields)
        case LinearRegression() as regression, fs.LeastSquaresState(state, rank, singular):
            regression.rank_ = rank
            regression.singular_ = singular
        case LassoCV() as lasso, fs.LassoCvState(state, alpha, alphas, mse_path):
            lasso.alpha_ = alpha
            lasso.alphas_ = alphas
            lasso.mse_path_ = mse_path
        case LogisticRegressionCV() | LinearRegression() | LassoCV(), _:
            return False

    if isinstance(state, fs.LinearClassifierState) and isinstance(estimator, LinearClassifier):
        estimator.classes_ = state.classes
        estimator.multilabel_ = state.multilabel
    elif isinstance(state, fs.LinearRegressorState) and isinstance(estimator, BaseLinearRegressor):
        estimator.y_ndim = state.y_ndim
    else:
        return False
    estimator.model_ = load_linear(state.predictor)
    return True
