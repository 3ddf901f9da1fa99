"""From labels and a traffic sample to a model: the learner, training and the gate."""
