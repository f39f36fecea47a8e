"""Pure statistics: totals, intervals, comparisons and agreement."""
