"""Reading tables as users really save them."""
