"""From a table with a row for each step to demonstrations."""
