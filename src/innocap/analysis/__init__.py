"""From trials, stored or in arrays, to results and findings."""
