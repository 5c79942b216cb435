"""The commands of LIBSVM and LIBLINEAR. They parse their own flags, as those programs do."""

from typing import Annotated

from cyclopts import Parameter

Word = Annotated[str, Parameter(allow_leading_hyphen=True, show=False)]


def svm_train(*words: Word) -> None:
    """Train a kernel SVM, as LIBSVM's svm-train does.

    ```
    -s TYPE      0 C-SVC (default), 1 nu-SVC, 2 one-class,
                 3 epsilon-SVR, 4 nu-SVR
    -t KERNEL    0 linear, 1 polynomial, 2 RBF (default), 3 sigmoid,
                 4 precomputed
    -d DEGREE    of the polynomial kernel (3)
    -g GAMMA     of the kernel (1 / the largest index)
    -r COEF0     of the polynomial and sigmoid kernels (0)
    -c COST      C, for types 0, 3 and 4 (1)
    -wLABEL W    multiply C by W for one label, for type 0
    -n NU        for types 1, 2 and 4 (0.5)
    -p EPSILON   the largest error without loss, for type 3 (0.1)
    -e TOL       the largest violation of the KKT conditions (0.001)
    -m MB        the kernel cache (a quarter of the free memory)
    -h 0|1       shrinking (1)
    -b 0|1       fit probabilities too (0)
    -v FOLDS     cross-validate, and save no model
    -q           print only the result of -v
    ```
    """
    from widemargin.libsvm_tools.svm_train import svm_train

    svm_train(words)


def svm_predict(*words: Word) -> None:
    """Predict with a LIBSVM model, as svm-predict does.

    ```
    -b 0|1   also write probabilities, if the model has them (0)
    -q       do not print the score
    ```
    """
    from widemargin.libsvm_tools.predict import svm_predict

    svm_predict(words)


def liblinear_train(*words: Word) -> None:
    """Train a linear model, as LIBLINEAR's train does.

    ```
    -s TYPE      0, 7    logistic regression    6   with the L1 penalty
                 1, 2    squared hinge (1)      5   with the L1 penalty
                 3       hinge                  4   Crammer and Singer
                 11, 12  SVR, squared loss      13  SVR, absolute loss
                 21      one-class SVM
    -c COST      C (1)
    -wLABEL W    multiply C by W for one label
    -p EPSILON   the largest error without loss, for SVR (0.1)
    -n NU        for the one-class SVM (0.5)
    -B BIAS      if 0 or more, add a feature of this value (-1)
    -R           do not penalise its weight; needs -B 1
    -e TOL       the relative duality gap, which is at most 0.0001
    -v FOLDS     cross-validate, and save no model
    -C           search for C, and for -p too: types 0, 2 (default) and 11
    -q           print only the result of -v or -C
    ```
    """
    from widemargin.libsvm_tools.liblinear_train import liblinear_train

    liblinear_train(words)


def liblinear_predict(*words: Word) -> None:
    """Predict with a LIBLINEAR model, as its predict does.

    ```
    -b 0|1   also write the probabilities of a logistic regression (0)
    -q       do not print the score
    ```
    """
    from widemargin.libsvm_tools.predict import liblinear_predict

    liblinear_predict(words)


COMMANDS = {
    "svm-train": (svm_train, "DATA [MODEL]"),
    "svm-predict": (svm_predict, "DATA MODEL OUTPUT"),
    "liblinear-train": (liblinear_train, "DATA [MODEL]"),
    "liblinear-predict": (liblinear_predict, "DATA MODEL OUTPUT"),
}
"""Each command's function, and the files that follow its flags."""
