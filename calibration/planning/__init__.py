"""What there is to choose: the groups of tensors that share parameters, and a plan for them."""
