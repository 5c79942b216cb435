"""The schema of the current model file format.

These structs are the format. They are independent of the runtime classes, which may therefore be
renamed freely. Every field is required and an unknown one is refused, so once a format is released,
any change here needs a new `FORMAT_VERSION` and an entry in `migrations`.

A member of a union is identified by its field "type". An *output* is one column of scores: there is
one for two classes or a regression target, and otherwise one for each class or label.
"""

from typing import Any, Literal, TypeAlias, TypeVar, get_args, get_origin

import msgspec
import numpy as np
from numpy.typing import NDArray

FORMAT_VERSION = 2

Array: TypeAlias = NDArray[Any]
Float64s: TypeAlias = NDArray[np.float64]
Int64s: TypeAlias = NDArray[np.int64]
Reals: TypeAlias = NDArray[np.floating[Any]]
Indices: TypeAlias = NDArray[np.integer[Any]]
Metadata: TypeAlias = dict[str, Any]
"""Free-form values under the names that users see. No prediction is computed from diagnostics."""

T = TypeVar("T")


class Struct(msgspec.Struct, frozen=True, eq=False, forbid_unknown_fields=True):
    """The base of every struct in the schema."""


# Matrices


class DenseMatrix(Struct, frozen=True, tag="dense"):
    values: Reals


class CsrMatrix(Struct, frozen=True, tag="csr"):
    data: Reals
    indices: Indices
    indptr: Indices
    shape: tuple[int, int]


Matrix: TypeAlias = DenseMatrix | CsrMatrix


# The input schema


class InputColumn(Struct, frozen=True):
    name: str
    dtype: Literal["number", "string"]
    optional: bool
    """Whether new data may lack the column."""
    numeric_strings: tuple[str, ...]
    """Values such as "007", which a data frame would hold as numbers."""
    declared_type: Literal["number", "category", "text", "date", "date-dmy", "date-mdy"] | None
    percent: Literal["signed", "fraction", "percentage"]
    """Whether training wrote twelve percent as 12%, 0.12 or 12."""
    unit: str
    """What may stand beside a number, such as "km", or on its two sides, as "$ /yr" does; "h:mm" or
    "m:ss" if it is read as seconds."""
    words: tuple[str, ...]
    """Lower-case words that may replace a number. An input's make the category "NAME (word)"."""
    magnitudes: tuple[float, float] | None
    """The range of the nonzero numbers' absolute values in training."""
    is_boolean: bool
    """Whether 1 and 0 stand for the strings "true" and "false"."""


class InputSchema(Struct, frozen=True):
    """How the training file was read. New data is matched to it."""

    format: Literal[
        "delimited", "libsvm", "workbook", "mail", "parquet", "frame", "jsonl", "fasttext"
    ]
    target: str
    columns: tuple[InputColumn, ...]
    """In file order, with the target. Empty for LIBSVM."""
    frequent_labels: tuple[str, ...]
    """These show whether a file without a header includes the target."""
    header: bool
    first_line: int
    separator: str
    quoted: bool
    decimal: Literal[".", ","]
    encoding: str
    sheet: str
    index_base: int
    n_features: int
    """Of a LIBSVM file."""
    refuses_totals: bool
    """Whether a last row that begins with "Total" is refused."""
    group: str | None
    time: str | None
    weight: str | None
    """The columns that had these roles in training. New data may lack them."""


# Preprocessors


class NumericTerms(Struct, frozen=True):
    columns: tuple[str, ...]
    encoding: Literal["piecewise_linear", "raw"]
    """A column's piecewise-linear feature j rises from 0 at knot j to 1 at knot j + 1, and a
    missing value or a special code counts as the median. An indicator follows for each code, and
    then one for missing if its rate is positive. A raw column has NaN for missing instead."""
    knots: Float64s
    """Those of each column in turn."""
    n_knots: Int64s
    medians: Float64s
    missing_rates: Float64s
    quantiles: Float64s
    """Of shape (n_columns, n_quantiles)."""
    tails: Float64s
    """The rows low, high and slope, of n_columns each. Distances below low and above high are
    multiplied by the slope, in the value and in the knots, before the features are computed."""
    special_codes: Float64s
    """A row of increasing codes for each column, filled up with NaN."""
    special_rates: Float64s
    extrapolation: Literal["flat", "trend"]
    """Under "trend", each feature goes on beyond an outer knot with its least-squares slope over
    the distinct knots, quantiles and mid-range, from that knot to the median or the mid-range,
    whichever is farther."""


class OneHotTerms(Struct, frozen=True):
    columns: tuple[str, ...]
    categories: tuple[str, ...]
    """Those of each column in turn. The empty string stands for a missing value."""
    n_categories: Int64s
    counts: Int64s
    matching: Literal["nfc_lowercase_no_spaces", "folded"]
    """The normalisation under which a value is compared with the categories. "folded" has NFKC in
    place of NFC, and then drops a final "." or "。" that follows a letter. Under it "60" also
    matches "60 months", if the column's categories have no other unit."""


class NumberAxis(Struct, frozen=True, tag="number"):
    """Bands of a column of `NumericTerms`: the intervals, each from its lower cut point; one for
    all the special codes of positive rate, if any; and one for missing, if its rate is positive.
    A code or a missing value without a band counts as the median."""

    column: str
    cuts: Float64s


class CategoryAxis(Struct, frozen=True, tag="category"):
    """Bands of a column of `OneHotTerms`. An unknown category is in none."""

    column: str
    groups: Int64s
    """The band of each of the column's categories."""


class PairTerm(Struct, frozen=True):
    """An indicator for each cell of a two-way table, row by row."""

    rows: NumberAxis | CategoryAxis
    columns: NumberAxis | CategoryAxis
    counts: Int64s
    """The number of training rows in each cell."""


class Tokenizer(Struct, frozen=True):
    normalization: Literal["NFKC", "NFC", "none"]
    """Before "NFKC", Unicode's default ignorable code points are removed."""
    lowercase: bool
    tokens: Literal["words_and_symbols"]
    """Each run of word characters is a token, and so is each other visible character."""
    character_classes: Literal["unicode", "fixed_ranges"]
    word_ngram_range: tuple[int, int]
    unspaced_ngram_range: tuple[int, int]
    """Of characters, in scripts that are written without spaces."""
    unspaced_scripts: tuple[str, ...]
    """The Unicode names of those scripts."""
    char_ngram_range: tuple[int, int] | None
    """Within the words of other scripts, each end of which counts as a character. An n-gram has "*"
    on each side where it does not reach the end. The whole word is not one."""
    digit_shapes: bool
    """Whether a token with digits also counts with each digit replaced by 0."""


class TfidfVectorizer(Struct, frozen=True):
    tokenizer: Tokenizer
    vocabulary: tuple[str, ...]
    idf: Float64s
    tf_form: Literal["sublinear"]
    """1 + ln count."""
    idf_form: Literal["smooth"]
    """1 + ln((1 + n_samples) / (1 + document frequency))."""
    norm: Literal["l2"]


class TextTerm(Struct, frozen=True):
    column: str
    vectorizer: TfidfVectorizer


class DroppedColumn(Struct, frozen=True):
    name: str
    reason: Literal["empty", "constant", "id", "date"]


class HashingPreprocessor(Struct, frozen=True, tag="hashing"):
    numeric_columns: tuple[str, ...]
    string_columns: tuple[str, ...]
    untyped_columns: tuple[str, ...]
    """The string columns that were empty at first, whose values are also hashed as numbers."""
    n_bits: int
    tokenizer: Tokenizer
    token_hash: Literal["fnv1a_crc32_salt"]
    """FNV-1a over code points, salted with the CRC-32 of the column's name."""
    token_weight: Literal["sublinear_l2", "sublinear_over_4"]
    """1 + ln count, divided by the norm of a string's weights, or by 4."""
    number_hash: Literal["five_nested_intervals"]
    column_scales: dict[str, float]
    """The factor of a column's features, if it is not 1."""


class TablePreprocessor(Struct, frozen=True, tag="table"):
    """The features of the columns lie side by side, in the order of these fields."""

    numbers: NumericTerms
    categories: OneHotTerms
    pairs: tuple[PairTerm, ...]
    texts: tuple[TextTerm, ...]
    hashed_texts: HashingPreprocessor | None
    dropped: tuple[DroppedColumn, ...]


class ScalingPreprocessor(Struct, frozen=True, tag="scaling"):
    """Multiplies some features of a LIBSVM file by a factor each."""

    features: Int64s
    factors: Float64s
    tails: Float64s | None
    """Of shape (3, n_features), as in `NumericTerms`, and applied first."""


Preprocessor: TypeAlias = TablePreprocessor | HashingPreprocessor | ScalingPreprocessor


# Predictors


class LinearPredictor(Struct, frozen=True, tag="linear"):
    coef: Float64s
    """Of shape (n_outputs, n_features)."""
    intercept: Float64s


class CompactLinearPredictor(Struct, frozen=True, tag="compact_linear"):
    """A linear predictor whose weights are zero outside ``features``."""

    features: Indices
    is_nonzero: NDArray[np.uint8]
    """A bit for each of (n_outputs, len(features)) weights, as `numpy.packbits` gives them."""
    nonzero_coef: Reals
    intercept: Float64s
    n_features: int


class KernelFunction(Struct, frozen=True):
    name: str
    """The estimators' parameter ``kernel``, such as "rbf"."""
    gamma: float
    degree: int
    coef0: float


class Landmarks(Struct, frozen=True):
    """What a low-rank SVM adds. Its ``dual_coef`` has a row for each decision function."""

    classes: Int64s
    """The class code of each landmark, or zeros in regression."""
    is_class_present: NDArray[np.bool_]
    """Under one-vs-one, whether each class had weight in training. Otherwise it is empty."""


class KernelPredictor(Struct, frozen=True, tag="kernel_svm"):
    kernel: KernelFunction | Literal["precomputed"]
    n_features: int
    support: Int64s
    support_vectors: Matrix
    dual_coef: Float64s
    intercept: Float64s
    n_support: Int64s
    """For each class under one-vs-one, laid out as in LIBSVM. Otherwise only the total."""
    coef: Matrix | None
    """The primal weights of a linear kernel. If None, they are ``dual_coef`` times the vectors."""
    landmarks: Landmarks | None


class ThresholdNetworkPredictor(Struct, frozen=True, tag="threshold_network"):
    half_spaces: LinearPredictor
    and_layer: LinearPredictor
    or_layer: LinearPredictor


class TreeEnsemble(Struct, frozen=True, tag="trees"):
    """Apart from ``base_score`` and ``roots``, each array has an entry for each node."""

    n_features: int
    base_score: Float64s
    roots: Int64s
    feature: Int64s
    """−1 at a leaf."""
    threshold: Float64s
    missing_goes_right: NDArray[np.bool_]
    left_child: Int64s
    """The right child is the next node, and takes the values above the threshold."""
    value: Float64s
    importance: Float64s


class VotingEnsemble(Struct, frozen=True, tag="voting"):
    n_features: int
    base_score: Float64s
    members: "tuple[Predictor, ...]"
    votes: Float64s
    """What each member adds to each output, for each class that it may predict."""


class AdaBoostPredictor(Struct, frozen=True, tag="adaboost"):
    ensemble: TreeEnsemble | VotingEnsemble
    n_classes: int
    present_classes: Int64s
    """The classes that had weight in training, which are those that the ensemble scores."""
    real_valued: bool


class NeighborIndex(Struct, frozen=True):
    """The rows to search. The index itself is rebuilt on first use."""

    samples: Matrix
    metric: Literal[
        "euclidean",
        "manhattan",
        "cosine",
        "haversine",
        "braycurtis",
        "canberra",
        "chebyshev",
        "correlation",
        "hamming",
        "jaccard",
        "minkowski",
        "sqeuclidean",
        "precomputed",
    ]
    algorithm: Literal["brute", "kd_tree", "lsh"]
    n_neighbors: int
    recall: float
    """LSH is tuned to find this share of ``n_neighbors`` neighbours."""
    seed: int
    p: float
    """The power of the "minkowski" metric."""


class KNeighborsPredictor(Struct, frozen=True, tag="k_neighbors"):
    index: NeighborIndex
    targets: Float64s
    n_classes: int
    """0 for regression."""
    n_neighbors: int
    distance_weighted: bool


class KernelRegressionPredictor(Struct, frozen=True, tag="kernel_regression"):
    samples: Matrix
    targets: Float64s
    sample_weight: Float64s
    bandwidth: float
    tol: float
    """Positive if a k-d tree approximates the sums."""


Predictor: TypeAlias = (
    LinearPredictor
    | CompactLinearPredictor
    | KernelPredictor
    | ThresholdNetworkPredictor
    | AdaBoostPredictor
    | KNeighborsPredictor
    | KernelRegressionPredictor
)


# Tasks and the decision rule


class Labels(Struct, frozen=True):
    names: tuple[str, ...]
    dtype: Literal["string", "integer", "float", "boolean"]
    case_sensitive: bool
    label_map: dict[str, str]


class Calibration(Struct, frozen=True):
    """The log-odds are slope × score + offset."""

    slope: float
    offset: float


class FalsePositiveLimit(Struct, frozen=True):
    label: str
    rate: float
    threshold: float
    """The label is predicted only if its log-odds against the runner-up exceed this."""


class DecisionRule(Struct, frozen=True):
    class_costs: dict[str, float]
    """A class that is not listed costs 1."""
    false_positive_limit: FalsePositiveLimit | None


class PointsScale(Struct, frozen=True):
    score: float
    odds: float
    """Those against the event, at that score."""
    points_to_double: float


class ClassificationTask(Struct, frozen=True, tag="classification"):
    labels: Labels
    calibration: Calibration
    decision_rule: DecisionRule
    positive: int | None
    """The event's position among two labels."""
    points: PointsScale | None


class MultilabelTask(Struct, frozen=True, tag="multilabel"):
    labels: Labels
    calibration: Calibration
    separator: str
    at_least_one: bool
    thresholds: tuple[float, ...]
    """The probability above which each label is predicted. If empty, it is ½ for all."""


class RegressionTask(Struct, frozen=True, tag="regression"):
    label_map: dict[str, str]
    robust: bool
    """Whether tuning minimised the absolute error instead of the squared error."""


Task: TypeAlias = ClassificationTask | MultilabelTask | RegressionTask


# Online learning

MistakeDrivenAlgorithm: TypeAlias = Literal["perceptron", "winnow", "balanced_winnow"]


class MistakeDrivenRule(Struct, frozen=True, tag="mistake_driven"):
    algorithm: MistakeDrivenAlgorithm
    eta0: float
    t0: float
    """The learning rate after t updates is eta0 / (t + t0), or eta0 if this is zero."""
    margin: float
    initial_intercept: float
    fit_intercept: bool
    average: bool


class SgdRule(Struct, frozen=True, tag="sgd"):
    """The learning rate at step t is eta0 / (1 + t / t0) ** power_t."""

    loss: str
    """The estimators' parameter ``loss``, such as "hinge"."""
    l1: float
    l2: float
    eta0: float
    t0: float
    power_t: float
    clip_steps: bool
    """Whether a step is capped at twice the loss over its squared gradient (Polyak's step)."""
    average_start: int
    """The step, from 1, at which averaging begins. 0 means never."""
    initial_intercept: float
    intercept_rate_ratio: float


UpdateRule: TypeAlias = MistakeDrivenRule | SgdRule


class ConfidenceWeightedRule(Struct, frozen=True, tag="confidence_weighted"):
    """The variances of the predictor's weights. Those of a vocabulary are zero."""

    prior_variance: float
    squared_norm: float
    """A feature that is not listed has prior_variance over this, or if 0 over its row's own."""
    class_counts: Float64s
    features: Indices
    variances: Reals
    intercept_variance: float
    mean_error: float
    n_updates: int
    run_class: int
    run_chance: float
    counts_at_decay: Float64s


class OnlineWeights(Struct, frozen=True):
    """The weights of one output in the middle of learning.

    They are scale × unscaled_coef, and their sum over the averaged steps is
    average_offset + scale_sum × unscaled_coef. An array that the rule does not use is empty.
    """

    unscaled_coef: Float64s
    average_offset: Float64s
    auxiliary: Float64s
    """Winnow's exponents, or the L1 penalty that each weight has received under SGD."""
    n_steps: float
    n_updates: float
    scale: float
    intercept: float
    n_averaged: float
    scale_sum: float
    intercept_sum: float
    auxiliary_scalar: float
    """Winnow's exponent for the intercept, or SGD's cumulative L1 penalty."""


class OnlineModel(Struct, frozen=True):
    rule: UpdateRule
    weights: tuple[OnlineWeights, ...]


class ReplayBuffer(Struct, frozen=True):
    samples: CsrMatrix
    classes: Int64s
    sample_weight: Float64s
    max_replays: int
    """The most earlier rows that follow one new row."""
    n_seen: int
    last_class: int
    run_length: int
    capacity: int


class WeightUnit(Struct, frozen=True):
    """The sum and the number of a stream's first row weights, whose mean divides all of them."""

    total: float
    count: int


class OnlineState(Struct, frozen=True):
    """What `learn` continues from. After `train` there is only a rule, and the predictor."""

    rule: UpdateRule | ConfidenceWeightedRule
    model: OnlineModel | None
    """Has a weight for each one that the predictor stores."""
    replay_buffer: ReplayBuffer | None
    recent_margins: Float64s | None
    """Present if the calibration is refitted to these."""
    class_weights: dict[str, float]
    """A class that is not listed has weight 1."""
    weight_unit: WeightUnit


# A trained model


class BandCounts(Struct, frozen=True):
    """Sums over the training rows, for each line of the scorecard, with the terms in order."""

    rows: Float64s
    weights: Float64s
    event_weights: Float64s
    progress: Float64s
    """Of each row's weight times the fraction of its way from one knot to the next."""


class TrainingInfo(Struct, frozen=True):
    learner: str
    n_samples: int
    parameters: Metadata
    unlabelled_rows: tuple[int, ...]
    """The source's rows, from 0, that were skipped. Kept if the predictor holds training rows."""
    bands: BandCounts | None
    text_means: tuple[float, ...]
    """With two classes, what each text adds to the mean training row's score, if it is known."""


class NumberBins(Struct, frozen=True):
    columns: tuple[str, ...]
    edges: Float64s
    """A row for each column, padded with infinity. Bin j is above edge j − 1 and up to edge j."""
    counts: Indices
    """A row for each column: its bins, and lastly its missing values."""


class WordBins(Struct, frozen=True):
    column: str
    words: tuple[str, ...]
    words_per_text: float
    unspaced_scripts: tuple[str, ...]
    counts: Float64s
    """In one row: each word, all other words, and the empty texts times ``words_per_text``."""


class ScoreBins(Struct, frozen=True):
    labels: tuple[int, ...]
    """With several outputs, the classes whose rows have bins of their own."""
    edges: Float64s
    """In one row: predictions, or log-odds of the event or else of the likeliest label."""
    counts: Float64s
    """A row for the training rows' scores, and maybe one for their held-out scores."""


class DriftReference(Struct, frozen=True):
    """The counts of a sample of the training rows. Those of categories are in their terms."""

    numbers: NumberBins | None
    texts: tuple[WordBins, ...]
    score: ScoreBins | None


class TrainedModelFile(Struct, frozen=True, tag="trained_model"):
    input_schema: InputSchema
    preprocessor: Preprocessor | None
    predictor: Predictor
    task: Task
    online_state: OnlineState | None
    drift_reference: DriftReference | None
    training: TrainingInfo
    diagnostics: Metadata


# A scikit-learn estimator


class LinearClassifierState(Struct, frozen=True, tag="linear_classifier"):
    predictor: LinearPredictor
    classes: Array
    multilabel: bool


class LinearRegressorState(Struct, frozen=True, tag="linear_regressor"):
    predictor: LinearPredictor
    y_ndim: Literal[1, 2]


class LeastSquaresState(Struct, frozen=True, tag="least_squares"):
    fit: LinearRegressorState
    rank: int | None
    singular: Float64s | None


class LassoCvState(Struct, frozen=True, tag="lasso_cv"):
    fit: LinearRegressorState
    alpha: float
    alphas: Float64s
    mse_path: Float64s


class LogisticCvState(Struct, frozen=True, tag="logistic_cv"):
    fit: LinearClassifierState
    Cs: Float64s
    l1_ratios: Float64s
    scores: Float64s
    coefs: Float64s
    n_iter: Int64s
    C: float
    l1_ratio: float


class SvcState(Struct, frozen=True, tag="svc"):
    predictor: KernelPredictor
    classes: Array
    n_support: Int64s
    class_weight: Float64s
    n_iter: Indices
    sigmoids: tuple[Float64s, Float64s] | None
    """Platt's A and B for each pair of classes."""


class SvrState(Struct, frozen=True, tag="svr"):
    """Also that of the one-class SVM."""

    predictor: KernelPredictor
    n_iter: int


class OnlineFit(Struct, frozen=True):
    online_model: OnlineModel
    predictor: LinearPredictor | None
    """None if the predictor is to be read from the online model."""
    n_iter: int


class OnlineClassifierState(Struct, frozen=True, tag="online_classifier"):
    fit: OnlineFit
    classes: Array
    class_weight_sums: Float64s


class OnlineRegressorState(Struct, frozen=True, tag="online_regressor"):
    fit: OnlineFit


class ThresholdNetworkState(Struct, frozen=True, tag="threshold_network"):
    predictor: ThresholdNetworkPredictor
    classes: Array


class AdaBoostState(Struct, frozen=True, tag="adaboost"):
    predictor: AdaBoostPredictor
    classes: Array
    estimator_errors: Float64s
    estimator_weights: Float64s
    margins: Float64s


class KNeighborsClassifierState(Struct, frozen=True, tag="k_neighbors_classifier"):
    predictor: KNeighborsPredictor
    classes: Array
    loo_errors: dict[int, float]


class KNeighborsRegressorState(Struct, frozen=True, tag="k_neighbors_regressor"):
    predictor: KNeighborsPredictor
    loo_errors: dict[int, float]


class NearestNeighborsState(Struct, frozen=True, tag="nearest_neighbors"):
    index: NeighborIndex


class KernelRegressorState(Struct, frozen=True, tag="kernel_regressor"):
    predictor: KernelRegressionPredictor


class TableFeaturesState(Struct, frozen=True, tag="table_features"):
    preprocessor: TablePreprocessor


class TextFeaturesState(Struct, frozen=True, tag="text_features"):
    vectorizer: TfidfVectorizer


class PolarFeaturesState(Struct, frozen=True, tag="polar_features"):
    center: Float64s


EstimatorState: TypeAlias = (
    LinearClassifierState
    | LinearRegressorState
    | LeastSquaresState
    | LassoCvState
    | LogisticCvState
    | SvcState
    | SvrState
    | OnlineClassifierState
    | OnlineRegressorState
    | ThresholdNetworkState
    | AdaBoostState
    | KNeighborsClassifierState
    | KNeighborsRegressorState
    | NearestNeighborsState
    | KernelRegressorState
    | TableFeaturesState
    | TextFeaturesState
    | PolarFeaturesState
)


class EstimatorConfig(Struct, frozen=True):
    """An estimator's public class name and constructor arguments."""

    name: str
    parameters: Metadata
    sub_estimators: "dict[str, EstimatorConfig]"
    """The arguments that are themselves estimators."""


class EstimatorFile(Struct, frozen=True, tag="estimator"):
    config: EstimatorConfig
    n_features_in: int
    feature_names_in: Array | None
    state: EstimatorState
    diagnostics: Metadata


ModelFile: TypeAlias = TrainedModelFile | EstimatorFile


# The checkpoint of an out-of-core fit


class NewtonState(Struct, frozen=True):
    weights: Float64s
    """Of shape (n_features + 1, n_outputs), with the intercepts last."""
    smoothing: float


class CheckpointFile(Struct, frozen=True, tag="checkpoint"):
    """A temporary file that only the same release resumes, so it is never migrated."""

    fingerprint: str
    states: dict[str, NewtonState]
    scores: dict[str, Float64s]


def validate_model(document: object) -> ModelFile:
    """Return a plain document as the structs of a model file, or raise ValueError."""
    model: ModelFile = msgspec.convert(document, ModelFile, dec_hook=_check_dtype)
    return model


def validate(value: object, annotation: type[T]) -> T:
    """Return a plain value as the annotated type, or raise ValueError."""
    return msgspec.convert(value, annotation, dec_hook=_check_dtype)


def _check_dtype(annotation: object, value: object) -> object:
    """Check an array's dtype. msgspec itself checks only that the value is an array."""
    if isinstance(value, np.ndarray):
        (scalar,) = get_args(get_args(annotation)[1])
        if scalar is not Any and not np.issubdtype(value.dtype, get_origin(scalar) or scalar):
            raise ValueError(f"an array holds {value.dtype}")
    return value
