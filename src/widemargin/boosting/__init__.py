"""AdaBoost, with exact stumps and shallow trees of its own."""
