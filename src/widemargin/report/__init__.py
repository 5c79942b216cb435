"""Presentation of models: text summaries, the HTML report, and plots of decision boundaries."""
