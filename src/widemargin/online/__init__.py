"""Online learners: the perceptron, Winnow and stochastic gradient descent (SGD).

An update rule (`mistake_driven`, `sgd`) changes a weight vector (`weights`) one row at a time, and
`model` holds a rule with one weight vector per output. The ``*_fit`` modules run a rule for several
epochs over rows in memory. `confidence_weighted` is the default learner of a stream.

The separability test and the threshold network are here too, since they
deal with the data on which a perceptron cannot converge.
"""
