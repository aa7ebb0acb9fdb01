"""From results to statistics, figures and HTML."""
