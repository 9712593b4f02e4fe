def comparison_assets(d): return []
def comparison_checks(d): return []
