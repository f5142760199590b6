"""From the rows of several arms to a table of scores, with its tests, audit and notes."""
