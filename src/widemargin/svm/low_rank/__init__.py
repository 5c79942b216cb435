"""The kernel SVM over a few landmarks, with a certificate for the exact problem."""
