"""Model versions, the traffic sample, and the learner that is kept in step with them."""
