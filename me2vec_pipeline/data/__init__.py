"""From files to the contract tables, cohorts and samples, and the store that keeps them."""
