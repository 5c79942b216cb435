"""What people read and look at: facts in words, a page of plots, and pictures of a plane."""
