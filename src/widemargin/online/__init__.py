"""Learners that take one row at a time: the perceptron, Winnow and stochastic gradient descent."""
