"""AdaBoost (SAMME and AdaBoost.MH), with exact stumps and shallow trees as weak learners."""
