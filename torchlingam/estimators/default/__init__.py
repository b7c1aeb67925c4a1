"""AutoLiNGAM: its search and its equations."""
