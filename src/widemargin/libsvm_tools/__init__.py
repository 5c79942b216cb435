"""The programs of LIBSVM and LIBLINEAR, with their flags, result lines and model files.

`svm_train` and `liblinear_train` fit the estimators. `predict` needs only `svm_model` and
`liblinear_model`, and so does not import scikit-learn.
"""
